// A scripted stand-in for the model, on loopback, that Claude Code, Codex, Gemini CLI and OpenCode can all talk to.
//
//   const model = await startModel();
//   const played = model.script("Make it green.", async (agent) => {
//     assert.equal((await agent.call("loop_run", { name: "green", gate: "tests" })).status, "RUNNING");
//     await agent.write("/abs/fixed.txt", "x");
//     agent.say("Done.");
//   });
//   await Promise.all([played, runHost("codex", "Make it green.")]);
//
// A script plays the conversations in which a user's text matches its cue. Each step answers the host's waiting
// request, and resolves with what the host tells the model next.
import { once } from "node:events";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { wireOf } from "./wires.mjs";

// Agent is the model's side of one conversation.
class Agent {
  // match is the cue's match, told all that the host has said, and news what it has said since the last answer.
  match;
  told = "";
  news = "";
  // claudeServer is what Claude Code calls the server.
  claudeServer = "mcp__crewlatch";
  #tools = [];
  #answer;
  #asked;

  constructor(match) {
    this.match = match;
  }

  hear({ tools, entries }, answer) {
    const said = (some) => some.filter((entry) => !entry.own).map((entry) => entry.text).join("\n");
    this.told = said(entries);
    this.news = said(entries.slice(entries.findLastIndex((entry) => entry.own) + 1));
    [this.#tools, this.#answer] = [tools, answer];
    this.#asked?.(this.news);
  }

  // end answers the request that a script which is over has left waiting.
  end() {
    if (this.#answer) this.say("Nothing more.");
  }

  #step(answer) {
    this.#answer(answer);
    this.#answer = undefined;
    return new Promise((resolve) => (this.#asked = resolve));
  }

  // hangs leaves the waiting request unanswered, and resolves with the host's next, as after an interrupt.
  hangs() {
    return new Promise((resolve) => (this.#asked = resolve));
  }

  // has reports whether the host lists a tool, its own or crewlatch's.
  has(name) {
    return this.#find(name) !== undefined;
  }

  #find(name) {
    return this.#tools.find((tool) => tool.name?.replace(/^(mcp_+)?crewlatch_+/, "") === name);
  }

  // say ends the turn. It resolves only if the host comes back, as it does when a stop hook objects.
  say(text) {
    return this.#step({ text });
  }

  // hitLimit refuses this request, and all in the same wire format, for some seconds. It resolves when any host takes the conversation up.
  hitLimit(seconds) {
    return this.#step({ resetsAt: Math.ceil(Date.now() / 1000) + seconds });
  }

  // hang never answers the request, and resolves as hitLimit does.
  hang() {
    this.#answer = () => {};
    return this.#step();
  }

  // use calls a tool, and resolves with the text that comes back. Claude Code and Codex keep some tools
  // behind a search, and run them all the same when they are named as in unlisted.
  use(name, input, unlisted = { name }) {
    return this.#step({ tool: this.#find(name) ?? unlisted, input });
  }

  // callOf returns the arguments with which use calls one of crewlatch's tools.
  callOf(name, input = {}) {
    return [name, input, this.has("exec_command") ? { name, namespace: "mcp__crewlatch" } : { name: `${this.claudeServer}__${name}` }];
  }

  // call uses one of crewlatch's tools, and resolves with its result.
  async call(name, input) {
    const news = await this.use(...this.callOf(name, input));
    const result = news.match(/\{"ok":.*\}/) ?? news.match(/\{.*"ok":.*\}/);
    if (!result) throw new Error(`${name} gave no result: ${news.slice(-2000)}`);
    return JSON.parse(result[0]);
  }

  // write creates a file with the host's own tool for edits.
  write(path, content) {
    if (this.has("apply_patch")) return this.use("apply_patch", `*** Begin Patch\n*** Add File: ${path}\n${content.trimEnd().replace(/^/gm, "+")}\n*** End Patch\n`);
    if (this.has("write")) return this.use("write", { filePath: path, content });
    return this.use(this.has("Write") ? "Write" : "write_file", { file_path: path, content });
  }

  // shell runs a command in the host's own shell.
  shell(command) {
    if (this.has("exec_command")) return this.use("exec_command", { cmd: command });
    return this.use(["Bash", "bash", "run_shell_command"].find((name) => this.has(name)), { command, description: "A command" });
  }
}

export async function startModel() {
  const scripts = [];
  const agents = new Map();
  const limits = new Map();
  let answers = 0;
  let refusals = 0;

  // A cue's matched text names the conversation. Once its script is over, a new conversation with that text plays it again.
  function converse(request, answer) {
    for (const prompt of request.tools.length ? request.prompts : []) {
      for (const { cue, play, resolve, reject } of scripts) {
        const match = typeof cue === "string" ? prompt.includes(cue) && [cue] : prompt.match(cue);
        if (!match) continue;
        if (agents.has(match[0])) return agents.get(match[0]).hear(request, answer);
        if (request.entries.some((entry) => entry.own)) return answer({ text: "Nothing more." });
        const agent = new Agent(match);
        agents.set(match[0], agent);
        agent.hear(request, answer);
        return void Promise.resolve(agent).then(play).then(resolve, reject).finally(() => (agents.delete(match[0]), agent.end()));
      }
    }
    answer({ text: "An aside." }); // A title, a summary or the like.
  }

  const server = createServer(async (request, response) => {
    const body = request.method === "POST" ? await json(request) : {};
    const wire = wireOf(request.url, body);
    if (!wire) return response.setHeader("Content-Type", "application/json").end("{}");
    const refuse = (resetsAt) => {
      const limit = wire.limit(resetsAt);
      limits.set(wire, resetsAt);
      refusals++;
      response.writeHead(429, { ...limit.headers, "Content-Type": "application/json" }).end(JSON.stringify(limit.body));
    };
    if (limits.get(wire) > Date.now() / 1000) return refuse(limits.get(wire));
    converse(wire.read(body), (answer) => {
      if (answer.resetsAt) return refuse(answer.resetsAt);
      response.setHeader("Content-Type", "text/event-stream").end(wire.write({ ...answer, id: ++answers }, body));
    });
  }).listen(0, "127.0.0.1");
  await once(server, "listening");
  server.unref();

  return {
    url: `http://127.0.0.1:${server.address().port}`,
    // counts has the requests that were answered, and those that a usage limit refused.
    counts: () => ({ answers, refusals }),
    // script resolves with what play first returns. The cue is a text or a regular expression.
    script: (cue, play) => new Promise((resolve, reject) => scripts.push({ cue, play, resolve, reject })),
  };
}
