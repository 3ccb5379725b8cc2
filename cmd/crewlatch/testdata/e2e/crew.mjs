// Each real host writes a plan, and a crew of it lands the two tasks. The agent runs the gate itself, its first lap fails, and its conversation
// goes on with that. Last, Claude Code spends its budget, and a subagent's tokens count.
import assert from "node:assert/strict";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { pointHostsAt, start } from "./headless.mjs";
import { startModel } from "./model.mjs";
import { binary, env, project, run, write } from "./world.mjs";

const model = await startModel();
pointHostsAt(model);
write(join(project, "crewlatch.toml"), `[gates.tests]\ncommand = 'for f in *.wanted; do [ ! -e "$f" ] || [ -e "$f.given" ] || { echo "$f is not given"; exit 1; }; done'\n[land]\ngate = "tests"\n`);
for (const line of ["config --global user.name Someone", "config --global user.email someone@example.test", "init -q -b main", "add -A", "commit -qm Start"]) run("git", line.split(" "));
const crewlatch = (...args) => JSON.parse(run(binary, [...args, "--json"]));
const treeOf = (id) => crewlatch("task", "show", id).tree.dir;

async function crew(...args) {
  const child = start(binary, ["crew", "--json", "--verbose", "--runner-retries", "0", ...args]);
  const [summary, log] = await Promise.all([text(child.stdout), text(child.stderr), once(child, "close")]);
  return { ...JSON.parse(summary), log };
}

const hosts = process.argv[3] ? [process.argv[3]] : ["claude", "codex", "gemini", "opencode"];
for (const host of hosts) {
  // The cues are in the bodies, since a host may show the model the titles of recent commits.
  const plan = `# For ${host}\n\n- [ ] First (id: first)\n  Done when: Want it, ${host}\n- [ ] Second (after: first)\n  Done when: Follow it, ${host}\n`;
  const planning = model.script(`Plan it, ${host}`, async (agent) => {
    await agent.write("stray.txt", "x");
    agent.say(`Here it is.\n\n${plan}`);
  });
  const planner = start(binary, ["task", "plan", `Plan it, ${host}`, "--host", host]);
  const [printed, said] = await Promise.all([text(planner.stdout), text(planner.stderr)]);
  assert.deepEqual([printed, run("git", ["status", "--porcelain"])], [plan, ""], said);
  await planning;
  write(join(env.HOME, "plan.md"), printed);
  crewlatch("task", "import", join(env.HOME, "plan.md"));
  const [first, second] = crewlatch("task", "list").tasks.slice(-2).map((task) => task.id);
  const scripts = [
    model.script(`Want it, ${host}`, async (agent) => {
      await agent.write(join(treeOf(first), `${host}.wanted`), "x");
      assert.match(await agent.shell(agent.told.match(/exactly as it is written:\n(.*)/)[1]), /wanted is not given/);
      assert.match(await agent.say("I want it."), /wanted is not given/);
      await agent.write(join(treeOf(first), `${host}.wanted.given`), "x");
      agent.say("It is given.");
    }),
    model.script(`Follow it, ${host}`, async (agent) => {
      await agent.write(join(treeOf(second), `${host}.followed`), readFileSync(join(treeOf(second), `${host}.wanted.given`), "utf8"));
      agent.say("It is followed.");
    }),
  ];
  const summary = await crew("--agents", "2", "--host", host);
  assert.deepEqual([summary.done.map((task) => task.id), summary.attempts], [[first, second], 2], summary.log);
  await Promise.all(scripts);
  assert.equal(summary.tokens, 7 * 15, `${host}: the model reports 15 tokens for each of its seven answers`);
  assert.match(run("git", ["log", "main"]), /It is followed\./);
  assert.equal(run("git", ["status", "--porcelain"]), "");
  console.log(`${host}: both tasks landed, for ${summary.tokens} tokens and $${summary.cost_usd ?? "?"}`);
}

if (hosts.includes("claude")) {
  const id = crewlatch("task", "add", "Third", "--body", "Spend it").id;
  model.script("Help with it", async (agent) => {
    for (let i = 0; i < 3; i++) await agent.shell("ls");
  });
  model.script("Spend it", async (agent) => {
    await agent.use("Agent", { description: "Help", prompt: "Help with it", subagent_type: "general-purpose" });
    for (;;) await agent.shell("ls");
  });
  const before = model.counts().answers;
  const summary = await crew("--agents", "2", "--host", "claude", "--max-cost", "0.002");
  assert.match(summary.stopped, /\$0.002 are spent/, summary.log);
  assert.ok(summary.cost_usd >= 0.002 && summary.cost_usd < 0.0025, `it spent $${summary.cost_usd}`);
  const uncounted = 15 * (model.counts().answers - before) - summary.tokens;
  assert.ok(uncounted >= 0 && uncounted <= 15, `${uncounted} tokens are not counted, and only one answer can be under way at the end`);
  assert.deepEqual([summary.open[0].id, summary.open[0].state], [id, "ready"]);
  console.log(`claude: a budget of $0.002 stopped it at $${summary.cost_usd} and ${summary.tokens} tokens`);
}
process.exit(0);
