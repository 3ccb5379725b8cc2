// The real Claude Code runs crewlatch's hooks, with a scripted stand-in for the model on loopback.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { json } from "node:stream/consumers";
import { binary, env, project, run, write } from "./world.mjs";

const held = join(project, "held.txt");
write(join(project, "crewlatch.toml"), '[gates.tests]\ncommand = "test -f fixed.txt || { echo FAIL: the fix is missing; exit 1; }"\n');
write(join(env.HOME, ".claude/settings.json"), JSON.stringify({ enabledMcpjsonServers: ["crewlatch"] }));
run("git", ["init", "-q"]);
run(binary, ["init", "--host", "claude"]);
const crewlatch = (tool, args) => JSON.parse(run(binary, ["call", "--agent", "other", tool, JSON.stringify(args)]));
crewlatch("mesh_lock", { file_path: held, action: "acquire" });

const tool = (name, input) => ({ type: "tool_use", name, input });
const say = (text) => ({ type: "text", text });
// Each step checks what the model has been told so far, and gives its answer.
const script = [
  (told) => {
    const name = told.match(/crewlatch: you are (claude-\w+)/)?.[1];
    assert.ok(name, "the briefing names the agent");
    crewlatch("mesh_send", { to: name, message: "a word from a peer" });
    return tool("Write", { file_path: held, content: "x" });
  },
  (told) => (assert.match(told, /other holds/), tool("mcp__crewlatch__loop_run", { name: "green", gate: "tests" })),
  (told) => (assert.match(told, /a word from a peer/), say("All done.")),
  (told) => (assert.match(told, /is not done.*the fix is missing/s), tool("Write", { file_path: join(project, "fixed.txt"), content: "x" })),
  () => say("Now it is done."),
];

let step = 0;
const model = createServer(async (request, response) => {
  const body = request.method === "POST" ? await json(request) : {};
  if (!body.stream) return response.end("{}");
  const block = body.tools?.length ? script[step++](JSON.stringify([body.system, body.messages])) : say("aside");
  const isTool = block.type === "tool_use";
  const events = [
    { type: "message_start", message: { id: `msg_${step}`, type: "message", role: "assistant", model: body.model, content: [], usage: { input_tokens: 1, output_tokens: 1 } } },
    { type: "content_block_start", index: 0, content_block: isTool ? { ...block, id: `toolu_${step}`, input: {} } : say("") },
    { type: "content_block_delta", index: 0, delta: isTool ? { type: "input_json_delta", partial_json: JSON.stringify(block.input) } : { type: "text_delta", text: block.text } },
    { type: "content_block_stop", index: 0 },
    { type: "message_delta", delta: { stop_reason: isTool ? "tool_use" : "end_turn" }, usage: { output_tokens: 1 } },
    { type: "message_stop" },
  ];
  response.setHeader("Content-Type", "text/event-stream");
  response.end(events.map((event) => `event: ${event.type}\ndata: ${JSON.stringify(event)}\n\n`).join(""));
}).listen(0, "127.0.0.1");
await once(model, "listening");

const claude = spawn("claude", ["-p", "Make it green.", "--permission-mode", "default", "--allowedTools", "Write,mcp__crewlatch__loop_run"], {
  cwd: project, stdio: ["ignore", "ignore", "inherit"], timeout: 120_000,
  env: { ...env, ANTHROPIC_BASE_URL: `http://127.0.0.1:${model.address().port}`, ANTHROPIC_API_KEY: "stand-in", CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1" },
});
process.prependListener("exit", () => claude.kill());
const [code] = await once(claude, "exit");
model.close();
assert.equal(code, 0);
assert.equal(step, script.length);
assert.ok(!existsSync(held), "the held file was not written");
const { status, laps } = crewlatch("loop_history", { name: "green" }).runs[0];
assert.deepEqual({ status, laps }, { status: "DONE", laps: 3 });
