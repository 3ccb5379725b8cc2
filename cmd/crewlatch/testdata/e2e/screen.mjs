// Runs a real host as a person does, on a terminal. tmux holds the screen.
import { spawnSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout } from "node:timers/promises";
import { env, project, write } from "./world.mjs";

const commandLines = {
  claude: ["claude", "--permission-mode", "acceptEdits"],
  codex: ["codex", "-s", "workspace-write", "--dangerously-bypass-hook-trust", "-c", 'notice.model_migrations={"gpt-5.5"="gpt-6-sol"}'],
};
const patienceMs = 120_000;

// sitAt starts a host with its first prompt, and returns what a person can do there.
export function sitAt(host, prompt) {
  const settings = join(env.HOME, ".claude.json");
  write(settings, JSON.stringify({ ...JSON.parse(readFileSync(settings)), customApiKeyResponses: { approved: [env.ANTHROPIC_API_KEY] } }));
  const options = { cwd: project, env: { ...env, LANG: "C.UTF-8" }, encoding: "utf8" };
  const tmux = (...args) => spawnSync("tmux", ["-S", join(env.HOME, "tmux"), ...args], options).stdout;
  tmux("new-session", "-d", "-x", "100", "-y", "400", ...commandLines[host], prompt);
  const screen = () => tmux("capture-pane", "-p", "-J").replace(/\s*\n/g, "\n");
  const leave = () => {
    tmux("kill-server");
    if (host === "codex") spawnSync("codex", ["app-server", "daemon", "stop"], options);
  };
  process.prependListener("exit", leave);

  // sees resolves once the screen has shown a text so many times.
  async function sees(text, times = 1) {
    for (const began = Date.now(); screen().replace(/\s+/g, " ").split(text).length <= times; await setTimeout(100)) {
      if (Date.now() - began > patienceMs) throw new Error(`${host} does not show ${text}:\n${screen().trim()}`);
    }
  }
  // A key that follows another at once is taken for part of a paste.
  async function presses(...keys) {
    for (const key of keys) await setTimeout(400).then(() => tmux("send-keys", key));
  }
  async function types(text) {
    tmux("send-keys", "-l", text);
    await sees(text);
    await presses("Enter");
  }
  return { sees, presses, types, screen, leave };
}
