// A person's day with on_stop in Claude Code and Codex, at a terminal: what sends the agent back, what the person is shown, and how
// often the suite runs. Further arguments name the hosts.
import assert from "node:assert/strict";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { play, pointHostsAt } from "./headless.mjs";
import { startModel } from "./model.mjs";
import { sitAt } from "./screen.mjs";
import { binary, commitAll, env, project, run, write } from "./world.mjs";

const model = await startModel();
pointHostsAt(model);
const [log, file] = [join(env.HOME, "runs"), (name) => join(project, name)];
const testOf = (name, holds) => `require("node:test")("${name}", () => require("node:assert").ok(${holds}, "${name} is wrong"));\n`;
const addTest = (want) => testOf("add", `require("./sum.js")(2, 3) === ${want}`);
const sum = (more) => `module.exports = (a, b) => a + b${more};\n`;
write(file("crewlatch.toml"), `[gates.tests]\ncommand = "echo $PWD >>${log}; node --test"\ntests = "node"\non_stop = true\non_stop_ignore = ["**/*.md"]\n`);
write(file("sum.js"), sum(""));
write(file("add.test.js"), addTest(5));
run(binary, ["init", "--approve-tools", "--host", "claude", "--host", "codex", "--no-check"]);
commitAll();
const git = (script) => run("sh", ["-ec", `git() { command git -c user.name=t -c user.email=t@example.test "$@"; }; ${script}`]);
git("git branch -M main; git checkout -qb other; echo '// other' >>sum.js; git commit -qam other; git checkout -q main");

const accepts = { claude: ["Right", "Down", "Space", "Enter", "Enter"], codex: ["Down", "Enter"] };

// counted prints and checks how often the suite has run since it was last called: in the work tree, and on the baseline's side.
let before = 0;
function counted(host, row, own) {
  const all = existsSync(log) ? readFileSync(log, "utf8").trim().split("\n") : [];
  const runs = all.slice(before);
  before = all.length;
  console.log(`${host}: ${row}: ${runs.filter((dir) => dir === project).length} runs in the work tree, ${runs.length} in all`);
  assert.equal(runs.filter((dir) => dir === project).length, own, row);
}

for (const host of process.argv.length > 3 ? process.argv.slice(3) : ["claude", "codex"]) {
  const first = `Write only a failing test, ${host}.`;
  const day = model.script(first, async (agent) => {
    // ends ends the turn, which must not be sent back, and gives the next prompt once the person has been shown a notice.
    let turns = 0;
    async function ends(notice, times, next, between = () => {}) {
      const answer = `That was turn ${++turns}.`;
      const heard = agent.say(answer);
      await person.sees(answer);
      await person.sees(notice, times);
      between();
      await person.types(next);
      assert.doesNotMatch(await heard, /is not done/);
    }

    await agent.write(file("new.test.js"), testOf("new", false));
    const sentBack = await agent.say("Here it is.");
    assert.match(sentBack, /is not done.*FAILED new.*new is wrong.*If the user asked for this/s);
    assert.doesNotMatch(sentBack, /\x1b/);
    await ends("1 test failed: new", 1, "Check out the other branch, and summarise it.", () => (counted(host, "a failing test", 1), git("rm new.test.js")));

    git("git checkout -q other"); // As the agent's shell would.
    await ends("only checked out", 1, "Rename it.", () => (counted(host, "a checkout", 0), git("git checkout -q main")));

    await agent.write(file("broken.js"), "x");
    await agent.write(file("half.test.js"), testOf("half", false));
    const interrupted = agent.hangs();
    await person.presses("Escape");
    await person.sees("nterrupted");
    await person.types("Change nothing: why that name?");
    await interrupted;
    await ends("has NOT passed", 1, "Make it add one more.", () => counted(host, "a question after Esc", 0));

    git("rm half.test.js"); // It is the agent's own, so the dispute below must not ask about it.
    write(file("sum.js"), sum(" + 1"));
    write(file("add.test.js"), addTest(6));
    const runID = (await agent.say("Done.")).match(/earlier version.*run_id=\\?"(run-\w+)/s)[1];
    const answered = agent.call("loop_lap", { run_id: runID, dispute: "the user asked for one more" });
    await person.sees("Its reason");
    await person.sees(`change to ["add.test.js"]`);
    await person.presses(...accepts[host]);
    const { status, answer } = await answered;
    assert.deepEqual([status, answer.approved], ["RUNNING", true]);
    await ends("is DONE", 1, "Add a note.", () => (counted(host, "a dispute, answered in the conversation", 2), write(file("db.test.js"), testOf("db", false))));

    write(file("sum.js"), sum(" + 1 /* a note */"));
    assert.match(await agent.say("Done."), /db is wrong/);
    await ends("fails: tests that were red", 1, "Add another.", () => counted(host, "an old red test", 1));
    write(file("sum.js"), sum(" + 1 /* another */"));
    await ends("fails: tests that were red", 2, "That is all.", () => counted(host, "the same, a turn later", 1));
  });
  const person = sitAt(host, first);
  const stuck = setTimeout(() => assert.fail(`${host} is stuck:\n${person.screen().slice(-2000)}`), 280_000);
  await day;
  clearTimeout(stuck);
  person.leave();

  // Without a person nobody answers, even where the host is told to ask for nothing.
  git("git checkout -q .; git clean -qf");
  run(binary, ["hub", "stop"]);
  const askNothing = { claude: ["--dangerously-skip-permissions"], codex: ["-c", 'approval_policy="never"', "-c", 'sandbox_mode="danger-full-access"'] };
  await play(model, host, `Dispute it alone, ${host}.`, async (agent) => {
    const { run_id } = await (write(file("add.test.js"), addTest(7)), agent.call("loop_run", { name: "alone", gate: "tests" }));
    const paused = await agent.call("loop_lap", { run_id, dispute: "it is 7" });
    assert.equal(paused.status, "PAUSE");
    assert.match(paused.next, /crewlatch loop approve/);
  }, { args: askNothing[host], env: { IS_SANDBOX: "1" } });

  // In a crew the hook holds nobody back, whatever is open or fails.
  counted(host, "a dispute with nobody there", 1);
  await play(model, host, `Work for a crew, ${host}.`, async (agent) => {
    await agent.write(file(`${host}.test.js`), testOf("crew", false));
    agent.say("crewlatch-blocked: there is no database").then(() => assert.fail("it was sent back"));
  }, { env: { CREWLATCH_TASK_ID: "task-1" } });
  counted(host, "a crew's agent", 0);
  git("git checkout -q .; git clean -qf");
  run("sh", ["-c", `${binary} hub stop; rm -r ${env.CREWLATCH_HOME}/store`]); // The next host's day starts afresh.
}
process.exit(0);
