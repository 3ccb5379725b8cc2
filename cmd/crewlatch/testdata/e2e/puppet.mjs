// A stand-in for Claude Code whose every step a test takes, so that a crew can be looked at in any state. crew.mjs has the real hosts.
import { once } from "node:events";
import { chmodSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { json } from "node:stream/consumers";
import { env, write } from "./world.mjs";

// startPuppet puts the stand-in on the PATH. It returns a function that resolves with a task's next lap, once that has begun.
export async function startPuppet() {
  const laps = new Map();
  const lapOf = (id) => laps.get(id) ?? laps.set(id, Promise.withResolvers()).get(id);
  const costs = new Map();
  let messages = 0;
  const server = createServer(async (request, response) => {
    const { id, dir, prompt, resumes } = await json(request);
    const print = (event) => response.write(`${JSON.stringify({ session_id: `conversation-${id}`, ...event })}\n`);
    const step = (block) => print({ type: "assistant", message: { id: `m${++messages}`, usage: { input_tokens: 6150, output_tokens: 420 }, content: [block] } });
    const end = (result) => print({ type: "result", ...result }) + response.end();
    lapOf(id).resolve({
      prompt, dir,
      say: (text) => step({ type: "text", text }),
      run: (command) => step({ type: "tool_use", name: "Bash", input: { command } }),
      write(name, text) {
        write(join(dir, name), text);
        step({ type: "tool_use", name: "Write", input: { file_path: join(dir, name) } });
      },
      // Each lap costs 25 cents, and the host reports a conversation's total.
      end: (result) => end({ result, total_cost_usd: costs.set(id, (resumes ? costs.get(id) ?? 0 : 0) + 0.25).get(id) }),
      hitLimit(seconds) {
        print({ type: "rate_limit_event", rate_limit_info: { status: "rejected", resetsAt: Math.ceil(Date.now() / 1000) + seconds } });
        end({ is_error: true, api_error_status: 429, result: "You've hit your 5-hour limit" });
      },
    });
  }).listen(0, "127.0.0.1");
  await once(server, "listening");
  server.unref();
  const program = join(env.HOME, "puppet/claude");
  write(program, `#!${process.execPath}
const lap = { id: process.env.CREWLATCH_TASK_ID, dir: process.cwd(), prompt: require("fs").readFileSync(0, "utf8"), resumes: process.argv.includes("--resume") };
require("http").request("http://127.0.0.1:${server.address().port}", { method: "POST", agent: false }, (said) => said.pipe(process.stdout)).end(JSON.stringify(lap));
`);
  chmodSync(program, 0o755);
  env.PATH = `${join(env.HOME, "puppet")}:${env.PATH}`;
  return async (n) => {
    const late = setTimeout(lapOf(`task-${n}`).reject, 90_000, new Error(`no lap of task-${n} has begun`));
    return lapOf(`task-${n}`).promise.finally(() => (clearTimeout(late), laps.delete(`task-${n}`)));
  };
}
