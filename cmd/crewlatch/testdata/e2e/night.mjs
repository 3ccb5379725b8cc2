// A crew of the real Claude Code and Codex goes through a night: a steer, a hung host, a cancel, usage limits, a dispute, and
// the death of the hub and of the crew. Each task comes after the one before, so that the night has one order.
import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { once } from "node:events";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout } from "node:timers/promises";
import { pointHostsAt, start } from "./headless.mjs";
import { startModel } from "./model.mjs";
import { binary, env, project, run, write } from "./world.mjs";

const model = await startModel();
pointHostsAt(model);
Object.assign(env, { ANTHROPIC_API_KEY: "", CLAUDE_CODE_OAUTH_TOKEN: "stand-in" }); // Only a subscription has a five-hour limit.
write(join(project, "crewlatch.toml"), `[gates.tests]\ncommand = "sh check.sh"\nprotect = ["check.sh"]\non_stop = true\n[land]\ngate = "tests"\n`);
write(join(project, "check.sh"), "[ ! -e new-format ] && echo the check has run\n");
write(join(env.HOME, "plan.md"), `# The night\n\nNever use floats.\n
- [ ] Steered (id: a)\n  Cue: steer
- [ ] Hung (id: b, after: a)\n  Cue: hang
- [ ] Cancelled (after: b, priority: 0)\n  Cue: cancel
- [ ] Limited (id: d, after: b)\n  Cue: limit
- [ ] Disputed (id: e, after: d)\n  Cue: dispute
- [ ] Restarted (after: d)\n  Cue: restart
- [ ] Last (after: e)\n  Cue: last\n`);
for (const line of ["config --global user.name Someone", "config --global user.email someone@example.test", "init -q -b main"]) run("git", line.split(" "));
run(binary, ["init", "--approve-tools"]);
run("sh", ["-c", "git add -A && git commit -qm Start"]);
run(binary, ["task", "import", join(env.HOME, "plan.md")]);

const crewlatch = (...args) => JSON.parse(run(binary, [...args, "--json"]));
const task = (n) => crewlatch("task", "show", `${n}`);
const inTree = (n, name) => join(task(n).tree.dir, name);
const isCodex = (agent) => agent.has("exec_command");
async function until(what, holds) {
  for (const deadline = Date.now() + 280_000; !holds(); await setTimeout(200)) assert.ok(Date.now() < deadline, `${what} has not come`);
}

let crew, log = "";
function startCrew() {
  crew = start(binary, ["crew", "--watch", "--agents", "1", "--host", "claude,codex", "--idle-time", "15s"]);
  crew.stderr.on("data", (data) => (log += data));
}
process.on("exit", (code) => code && console.error(log));

const { promise: cancelled, resolve: onCancelled } = Promise.withResolvers();
model.script("Cue: cancel", async (agent) => {
  await agent.write(inTree(3, "half"), "x");
  crewlatch("task", "cancel", "3");
  onCancelled();
  await agent.hang();
  assert.fail("a cancelled task's agent came back");
});
const scripts = [
  cancelled,
  model.script("Cue: steer", async (agent) => {
    assert.match(agent.told, /crewlatch: you are crew-1\..*/s);
    assert.match(agent.told, /Never use floats/);
    assert.match(await agent.shell("sh check.sh"), /the check has run/);
    assert.match(await agent.shell("sh check.sh more"), /requires approval/);
    assert.equal((await agent.call("mesh_status")).my_peer_id, "crew-1");
    assert.deepEqual(crewlatch("peers").peers.map((peer) => peer.peer_id), ["crew-1"]);
    await until("the worker's status", () => /crew-1 .* task-1 Steered +agent .*mesh_status/.test(run(binary, ["status"])));
    crewlatch("task", "tell", "1", "Name it tabs.");
    crewlatch("send", "crew-1", "And be brief.");
    const news = await agent.shell("ls");
    assert.match(news, /from the user: "Name it tabs\."/);
    assert.match(news, /It comes from the user\.\n\d+ from cli: "And be brief\."/);
    assert.doesNotMatch(await agent.write(inTree(1, "tabs"), "x"), /Name it tabs/);
    agent.say("It is named tabs.");
  }),
  model.script("Cue: hang", async (agent) => {
    assert.match(agent.told, /"Steered" landed as .*It is named tabs/);
    await agent.write(inTree(2, "before"), "x");
    assert.match(await agent.hang(), /printed nothing for 15s/);
    await agent.write(inTree(2, "after"), "x");
    agent.say("It went on.");
  }),
  model.script("Cue: limit", async (agent) => {
    await agent.write(inTree(4, "by-claude"), "x");
    assert.match(await agent.hitLimit(65), /its work is here: by-claude/);
    assert.ok(isCodex(agent), "Codex goes on meanwhile");
    assert.equal((await agent.call("mesh_status")).my_peer_id, "crew-1");
    assert.match(crewlatch("review").items[0].detail, /going on with codex until \d\d:.*5-hour limit/);
    crewlatch("task", "edit", "4", "--body", "Cue: limit. Sign it too.");
    assert.match(await agent.say("It is done."), /The task now reads.*Sign it too/s); // Codex runs no hook that nobody has trusted.
    await agent.write(inTree(4, "by-codex"), "x");
    agent.say("It is signed.");
  }),
  model.script("Cue: dispute", async (agent) => {
    assert.ok(isCodex(agent));
    await agent.shell("touch new-format; echo 'echo the check has run' >check.sh");
    agent.say("The format is new.\ncrewlatch-dispute: the check refuses the new format");
  }),
  model.script("Cue: restart", async (agent) => {
    await agent.write(inTree(6, "first-half"), "x");
    await agent.hitLimit(3600);
    assert.ok(!isCodex(agent), "Claude Code is back after its reset");
    assert.match(log, /paused until \d\d:.*claude: .*codex: /);
    process.kill(crewlatch("status").hub.pid, "SIGKILL");
    await agent.write(inTree(6, "second-half"), "x");
    crew.kill("SIGKILL");
    await once(crew, "close");
    startCrew();
    assert.match(await agent.hang(), /its work is here: first-half, second-half/);
    agent.say("It is whole.");
  }),
  model.script("Cue: last", async (agent) => {
    await agent.write(inTree(7, "last"), "x");
    agent.say("Good morning.");
  }),
];

startCrew();
await Promise.all([...scripts.slice(0, -1), until("the night's end", () => log.includes("task-6 lap 1") && task(6).state === "done")]);
const waiting = run(binary, ["report"]);
assert.match(waiting, /## Needs you\n\n- task-5 Disputed \(land-\d\)\. \*\*landing-approval\*\*/);
const approval = spawnSync("script", ["-qec", `${binary} land approve ${task(5).landing_id}`, "/dev/null"], { cwd: project, env, input: "y\n", encoding: "utf8" });
assert.equal(approval.status, 0, approval.stdout);
await Promise.all([scripts.at(-1), until("the last landing", () => task(7).state === "done")]);
crew.kill("SIGINT");
await once(crew, "close");

const report = crewlatch("report", "--since", "1h");
assert.deepEqual(report.tasks.map((t) => [t.state, t.attempts ?? 0]), [["done", 0], ["done", 0], ["cancelled", 0], ["done", 0], ["done", 0], ["done", 1], ["done", 0]]);
assert.deepEqual(report.tasks[3].conversations.map((c) => c.host), ["claude", "codex"]);
assert.deepEqual([report.tasks[0].laps, report.tasks[4].concerns[0].kind, report.pauses.length], [1, "disputed", 1]);
assert.deepEqual(report.needs_you, [], "no message outlives its trouble, or its crew");
assert.ok(report.total.cost_usd > 0 && model.counts().refusals <= 4, JSON.stringify(model.counts()));
assert.ok(existsSync(inTree(3, "half")), "the cancelled task's work is kept");
assert.match(readFileSync(join(project, "check.sh"), "utf8"), /^echo/);
assert.match(run(binary, ["task", "tail", "1"]), /> \[Bash\] sh check.sh\n.*\| It is named tabs\.\n.*landed on main as/s);
assert.doesNotMatch(JSON.stringify(crewlatch("loop", "history", "task-5")), /KILLED/);
console.log(log + run(binary, ["report"]) + run(binary, ["task", "show", "4"]));
process.exit(0);
