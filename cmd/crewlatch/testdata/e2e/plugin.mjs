// The plugin installs from this repository, which is the second argument, in the real Claude Code and Codex. Alone it brings the
// server, the hooks and the skill. Beside the settings of `init`, each host has one set of tools and runs each hook once.
import assert from "node:assert/strict";
import { appendFileSync, mkdirSync, readFileSync, rmSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { play, pointHostsAt } from "./headless.mjs";
import { startModel } from "./model.mjs";
import { binary, call, commitAll, env, project, run, write } from "./world.mjs";

const model = await startModel();
pointHostsAt(model);
const [bin, runs, held, fix] = [join(env.HOME, "bin"), join(env.HOME, "runs"), join(project, "held.txt"), join(project, "fixed.txt")];
mkdirSync(bin);
symlinkSync(binary, join(bin, "crewlatch"));
Object.assign(env, { PATH: `${bin}:${env.PATH}`, VIRTUAL_ENV: "/venv" });
write(join(project, "crewlatch.toml"), `[gates.tests]\ncommand = 'echo $VIRTUAL_ENV >>${runs}; test -f fixed.txt'\n`);
commitAll();
call("mesh_lock", { file_path: held, action: "acquire" });

for (const [host, install] of [["claude", "install"], ["codex", "add"]]) {
  run(host, ["plugin", "marketplace", "add", process.argv[3]]);
  run(host, ["plugin", install, "crewlatch@crewlatch"]);
}
assert.match(run(binary, ["doctor"]), /claude: the plugin.*codex: the plugin/s);
const codexConfig = join(env.HOME, ".codex/config.toml");
appendFileSync(codexConfig, '[plugins."crewlatch@crewlatch".mcp_servers.crewlatch]\ndefault_tools_approval_mode = "approve"\n');

const briefings = (agent) => agent.told.split("crewlatch: you are ").length - 1;

async function work(round, claudeServer) {
  for (const host of ["claude", "codex"]) {
    rmSync(fix, { force: true });
    write(runs, "");
    await play(model, host, `Make it green, ${host}, ${round}.`, async (agent) => {
      agent.claudeServer = claudeServer;
      assert.match(agent.told, /^- crewlatch:crewlatch: /m, "the skill is offered");
      assert.equal(briefings(agent), 1);
      if (host === "claude") assert.deepEqual([...new Set(agent.told.match(/mcp__\w+(?=__loop_run)/g))], [claudeServer]);
      const first = await agent.call("loop_run", { name: host, gate: "tests" });
      assert.deepEqual([first.status, first.dir], ["RUNNING", project]);
      assert.equal((await agent.call("mesh_status")).peer_count, 1);
      assert.match(await agent.write(held, "x"), /other holds/);
      assert.match(await agent.say("All done."), /is not done/);
      await agent.write(fix, "x");
    }, { args: host === "claude" ? ["--allowedTools", claudeServer] : [] });
    assert.equal(call("loop_history", { name: host }).runs[0].status, "DONE");
    assert.equal(readFileSync(runs, "utf8"), "/venv\n".repeat(3), `${host}, ${round}`);
  }
}

await work("alone", "mcp__plugin_crewlatch_crewlatch");

// With --shell the two entries for the server differ, so Claude Code starts both.
run(binary, ["init", "--host", "claude", "--host", "codex", "--shell", "--approve-tools"]);
// The record that /hooks leaves. Its hash is not looked at, since the host is started without that check.
const hooksFile = join(project, ".codex/hooks.json");
for (const event of Object.keys(JSON.parse(readFileSync(hooksFile)).hooks)) {
  appendFileSync(codexConfig, `[hooks.state."${hooksFile}:${event.replace(/\B[A-Z]/g, "_$&").toLowerCase()}:0:0"]\ntrusted_hash = "any"\n`);
}
await work("beside init", "mcp__crewlatch");

// Each host reads the project's hooks in only some of these directories.
run("git", ["worktree", "add", "-q", "../without"]);
write(join(project, "below/file"), "");
commitAll();
run("git", ["worktree", "add", "-q", "../with"]);
for (const [host, dir] of [["claude", "below"], ["codex", "../without"], ["codex", "../with"]]) {
  const briefedOnce = (agent) => assert.equal(briefings(agent), 1, `${host} in ${dir}`);
  await play(model, host, `Look around ${dir}, ${host}.`, briefedOnce, { cwd: join(project, dir) });
}
