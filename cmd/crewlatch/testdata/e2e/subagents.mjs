// In the real Claude Code, gates run in the worktree that the agent or its subagent is in. There and in
// Codex, subagents are agents of their own.
import assert from "node:assert/strict";
import { join } from "node:path";
import { play, pointHostsAt } from "./headless.mjs";
import { startModel } from "./model.mjs";
import { binary, call, commitAll, project, run, write } from "./world.mjs";

const model = await startModel();
pointHostsAt(model);
write(join(project, "crewlatch.toml"), '[gates.tests]\ncommand = "! test -f broken.txt"\n');
run(binary, ["init", "--approve-tools", "--host", "claude", "--host", "codex"]);
commitAll();
const green = { name: "green", gate: "tests", no_progress_window: 10 };
const shared = { file_path: join(project, "shared.txt"), action: "acquire" };
const delegate = (agent, prompt, more) => agent.use("Agent", { description: "A part", prompt, run_in_background: false, ...more });
const mayRemove = { args: ["--allowedTools", "Bash(rm:*)"] };

// breakAndRun breaks the code in the agent's worktree, and sees the gate fail there.
async function breakAndRun(agent, dir) {
  await agent.write(join(dir, "broken.txt"), "x");
  const result = await agent.call("loop_run", green);
  assert.deepEqual([result.status, result.dir], ["RUNNING", dir]);
  assert.equal((await agent.call("file_read", { path: "broken.txt" })).ok, true);
  return result;
}

const isolated = model.script("Work in isolation.", async (agent) => {
  const { run_id } = await breakAndRun(agent, agent.told.match(new RegExp(`${project}/.claude/worktrees/[\\w-]+`))[0]);
  assert.match(await agent.say("Finished."), /is not done/);
  await agent.shell("rm broken.txt");
  return run_id;
});
await play(model, "claude", "Use worktrees.", async (agent) => {
  await delegate(agent, "Work in isolation.", { isolation: "worktree" });
  assert.equal(call("loop_show", { run_id: await isolated }).laps.at(-1).decision, "done");
  await agent.use("EnterWorktree", { name: "side" });
  await breakAndRun(agent, join(project, ".claude/worktrees/side"));
  await agent.shell("rm broken.txt");
}, mayRemove);

// The first subagent takes a lock under its parent's, and stays until the second has been refused it.
function twoSubagents(host, parent) {
  const [taken, refused] = [Promise.withResolvers(), Promise.withResolvers()];
  const first = model.script(`First part for ${host}.`, async (agent) => {
    assert.match((await agent.call("mesh_lock", shared)).by, new RegExp(`^${parent}\\+\\w+$`));
    assert.doesNotMatch(await agent.write(shared.file_path, host), /holds/);
    assert.equal((await agent.call("mesh_inbox")).count, 0);
    assert.doesNotMatch(agent.told, /for the parent/);
    taken.resolve();
    await refused.promise;
  });
  const second = model.script(`Second part for ${host}.`, async (agent) => {
    await taken.promise;
    assert.equal((await agent.call("mesh_lock", shared)).code, "locked");
    assert.match(await agent.write(shared.file_path, "second"), /holds/);
    refused.resolve();
  });
  return Promise.all([first, second]);
}

async function takeLockAndMail(agent) {
  const { by } = await agent.call("mesh_lock", shared);
  call("mesh_send", { to: by, message: "for the parent" });
  return by;
}

await play(model, "claude", "Delegate, Claude.", async (agent) => {
  write(join(project, "broken.txt"), "x");
  const { run_id } = await agent.call("loop_run", green);
  const parts = twoSubagents("claude", await takeLockAndMail(agent));
  await delegate(agent, "First part for claude.", { run_in_background: true });
  await delegate(agent, "Second part for claude.", { run_in_background: true });
  // A third outlasts the two, so the parent still has one to wait for whenever it stops.
  const slow = Promise.withResolvers();
  model.script("Slow part.", () => slow.promise);
  await delegate(agent, "Slow part.", { run_in_background: true });
  assert.doesNotMatch(await agent.say("I wait for them."), /is not done/);
  await parts;
  assert.equal(call("loop_show", { run_id }).count, 1, "waiting spends no lap");
  slow.resolve();
  await agent.shell("rm broken.txt shared.txt");
}, mayRemove);

await play(model, "codex", "Delegate, Codex.", async (agent) => {
  const parts = twoSubagents("codex", await takeLockAndMail(agent));
  for (const part of ["First", "Second"]) await agent.use("spawn_agent", { message: `${part} part for codex.` }, { name: "spawn_agent", namespace: "multi_agent_v1" });
  await parts;
});

// Without hooks, Claude Code's roots still tell where it is.
run(binary, ["uninstall", "--host", "claude"]);
run(binary, ["init", "--approve-tools", "--no-hooks", "--host", "claude"]);
commitAll();
await play(model, "claude", "Use a worktree without hooks.", async (agent) => {
  await agent.use("EnterWorktree", { name: "bare" });
  await breakAndRun(agent, join(project, ".claude/worktrees/bare"));
});
