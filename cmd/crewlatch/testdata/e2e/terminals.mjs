// Codex's terminals are threads of one app server. Two in one directory and a third in a worktree are three agents.
import assert from "node:assert/strict";
import { appendFileSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { pointHostsAt, start } from "./headless.mjs";
import { startModel } from "./model.mjs";
import { binary, commitAll, env, project, run, write } from "./world.mjs";

const side = `${project}-side`;
const model = await startModel();
pointHostsAt(model, [project, side]);
write(join(project, "crewlatch.toml"), '[gates.tests]\ncommand = "! test -f a.txt"\n');
run(binary, ["init", "--approve-tools", "--host", "codex"]);
commitAll();
run("git", ["worktree", "add", "-q", side]);

// appServer starts the server that terminals talk to, and returns a function that asks it.
async function appServer() {
  const server = start("codex", ["app-server"]);
  const waiting = [];
  createInterface(server.stdout).on("line", (line) => {
    const message = JSON.parse(line);
    if (!message.method) waiting[message.id](message);
  });
  server.stderr.resume();
  async function ask(method, params) {
    const { result, error } = await new Promise((resolve) => server.stdin.write(`${JSON.stringify({ id: waiting.push(resolve) - 1, method, params })}\n`));
    assert.ifError(error);
    return result;
  }
  await ask("initialize", { clientInfo: { name: "terminal", version: "1" } });
  return ask;
}
const ask = await appServer();

// What a person does in /hooks.
assert.match(run(binary, ["doctor"]), /warning codex: it skips the hooks/);
const hooks = new Map((await ask("hooks/list", { cwds: [project, side] })).data.flatMap(({ hooks }) => hooks.map((hook) => [hook.key, hook.currentHash])));
for (const [key, hash] of hooks) appendFileSync(join(env.HOME, ".codex/config.toml"), `[hooks.state.${JSON.stringify(key)}]\ntrusted_hash = "${hash}"\n`);
assert.doesNotMatch(run(binary, ["doctor"]), /warning/);

// terminal resolves with the model's side of a new conversation, and keeps its turn open.
async function terminal(prompt, cwd) {
  const { thread } = await ask("thread/start", { cwd, sandbox: "workspace-write", approvalPolicy: "never" });
  const agent = new Promise((resolve) => model.script(prompt, (agent) => (resolve(agent), new Promise(() => {}))));
  await ask("turn/start", { threadId: thread.id, input: [{ type: "text", text: prompt }] });
  return agent;
}
const agents = [await terminal("First terminal.", project), await terminal("Second terminal.", project), await terminal("Third terminal.", side)];
const [first, second, third] = agents;
const names = agents.map((agent) => agent.told.match(/you are (codex[\w-]+)\./)[1]);
assert.equal(new Set(names).size, 3);

const file = join(project, "a.txt");
assert.doesNotMatch(await first.write(file, "first"), /holds/);
assert.ok((await second.write(file, "second")).includes(`${names[0]} holds`));
assert.equal((await second.call("mesh_lock", { file_path: file, action: "acquire" })).code, "locked");
for (const [i, agent] of agents.entries()) assert.equal((await agent.call("mesh_status")).my_peer_id, names[i]);

const passed = await third.call("loop_run", { name: "green", gate: "tests" });
assert.deepEqual([passed.status, passed.dir], ["DONE", side]);
assert.ok((await third.write(join(side, "a.txt"), "third")).includes(`${names[0]} is also changing "a.txt"`));
assert.ok((await first.write(join(project, "b.txt"), "first")).includes(`${names[2]} is also changing "a.txt"`));
assert.ok((await first.write(join(side, "a.txt"), "first")).includes(`${names[2]} holds`));
process.exit(0);
