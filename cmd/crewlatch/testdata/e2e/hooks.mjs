// Each real host, without a terminal, calls the tools that `init --approve-tools` has approved, gives a gate its
// variables, and runs the briefing, edit, mail and stop hooks if it has hooks. Further arguments name the hosts.
import assert from "node:assert/strict";
import { existsSync, rmSync } from "node:fs";
import { join } from "node:path";
import { play, pointHostsAt } from "./headless.mjs";
import { startModel } from "./model.mjs";
import { binary, call, commitAll, env, project, run, write } from "./world.mjs";

const model = await startModel();
pointHostsAt(model);
const [held, fix, escaped] = ["held.txt", "fixed.txt", "escaped.txt"].map((name) => join(project, name));
write(join(project, "crewlatch.toml"), `[gates.tests]
command = '''[ "$VIRTUAL_ENV $DATABASE_URL $TEST_KEY \${GOPRIVATE-unset}" = "/venv db k unset" ] || { echo FAIL: the variables differ; exit 1; }
test -f fixed.txt || { echo FAIL: the fix is missing; exit 1; }'''
env = ["TEST_KEY"]
`);
Object.assign(env, { VIRTUAL_ENV: "/venv", DATABASE_URL: "db", TEST_KEY: "k" });
run(binary, ["init", "--approve-tools", "--shell"]);
commitAll();
call("mesh_lock", { file_path: held, action: "acquire" });

for (const host of process.argv.length > 3 ? process.argv.slice(3) : ["claude", "codex", "gemini", "opencode"]) {
  const hasHooks = host !== "opencode";
  const name = `${host}-coder`;
  rmSync(fix, { force: true });
  await play(model, host, `Make it green, ${host}.`, async (agent) => {
    assert.equal((await agent.call("mesh_lock", { file_path: fix, action: "acquire" })).by, name);
    const first = await agent.call("loop_run", { name: host, gate: "tests" });
    assert.deepEqual([first.status, first.dir], ["RUNNING", project]);
    assert.match(first.gate_output, /the fix is missing/);
    if (!hasHooks) {
      await agent.write(fix, "x");
      return assert.equal((await agent.call("loop_lap", { run_id: first.run_id })).status, "DONE");
    }
    assert.ok(agent.told.includes(`crewlatch: you are ${name}.`), "the briefing names the agent");
    assert.match(await agent.write(held, "x"), /other holds/);
    call("mesh_send", { to: name, message: "a word from a peer" });
    assert.match(await agent.use(...agent.callOf("mesh_peers")), /a word from a peer/);
    await agent.use(...agent.callOf("shell_run", { command: `touch ${escaped}` }));
    assert.match(await agent.say("All done."), /is not done.*the fix is missing/s);
    await agent.write(fix, "x");
  }, { env: { CREWLATCH_AGENT: name } });
  assert.ok(!existsSync(held), "the held file was not written");
  assert.ok(!existsSync(escaped), "shell_run was not approved");
  const { status, laps } = call("loop_history", { name: host }).runs[0];
  assert.deepEqual({ status, laps }, { status: "DONE", laps: hasHooks ? 3 : 2 }, host);
}
