// Runs the real hosts without a terminal, against the scripted model.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { env, project, write } from "./world.mjs";

// pointHostsAt has every host in the scratch home use the model and trust the directories, as a person would by
// answering its questions. It adds the variables that they need to the world's env.
export function pointHostsAt(model, dirs = [project]) {
  const save = (path, value) => write(join(env.HOME, path), typeof value === "string" ? value : JSON.stringify(value));
  const each = (value) => Object.fromEntries(dirs.map((dir) => [dir, value]));
  save(".claude.json", { hasCompletedOnboarding: true, projects: each({ hasTrustDialogAccepted: true }) });
  save(".claude/settings.json", { enabledMcpjsonServers: ["crewlatch"] });
  save(
    ".codex/config.toml",
    `model_provider = "scripted"\nmodel = "gpt-5.5"\n[model_providers.scripted]\nname = "scripted"\nbase_url = "${model.url}/v1"\nwire_api = "responses"\n` +
      dirs.map((dir) => `[projects.${JSON.stringify(dir)}]\ntrust_level = "trusted"\n`).join(""),
  );
  save(".gemini/trustedFolders.json", each("TRUST_FOLDER"));
  save(".gemini/settings.json", { security: { auth: { selectedType: "gemini-api-key" } }, model: { name: "gemini-2.5-pro" }, privacy: { usageStatisticsEnabled: false } });
  save(".config/opencode/opencode.json", {
    model: "anthropic/claude-sonnet-4-5", autoupdate: false, provider: { anthropic: { options: { baseURL: `${model.url}/v1` } } },
  });
  Object.assign(env, {
    ANTHROPIC_BASE_URL: model.url, ANTHROPIC_API_KEY: "stand-in", CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1",
    GOOGLE_GEMINI_BASE_URL: model.url, GEMINI_API_KEY: "stand-in", OPENCODE_DISABLE_MODELS_FETCH: "1",
  });
}

// Each lets the host edit files, and no more: crewlatch's tools need `init --approve-tools`.
const commandLines = {
  claude: (prompt) => ["-p", prompt, "--permission-mode", "acceptEdits"],
  codex: (prompt) => ["exec", "-s", "workspace-write", "--dangerously-bypass-hook-trust", prompt],
  gemini: (prompt) => ["-p", prompt, "--approval-mode", "auto_edit"],
  opencode: (prompt) => ["run", prompt],
};

// start runs a program that ends with this script, at the latest.
export function start(program, args, { cwd = project, env: more = {} } = {}) {
  const child = spawn(program, args, { cwd, env: { ...env, PWD: cwd, ...more }, timeout: 300_000 });
  process.prependListener("exit", () => child.kill());
  return child;
}

// runHost gives a host one prompt, and resolves with all that it printed. It rejects unless the host succeeded.
export async function runHost(host, prompt, { args = [], ...options } = {}) {
  const child = start(host, [...commandLines[host](prompt), ...args], options);
  let printed = "";
  child.stdin.end();
  for (const stream of [child.stdout, child.stderr]) stream.on("data", (data) => (printed += data));
  const [code, signal] = await once(child, "close");
  if (code !== 0) throw new Error(`${host}: ${code ?? signal}\n${printed}`);
  return printed;
}

// play gives a host a prompt, and has the model answer it by a script. It resolves once both have ended well.
export async function play(model, host, prompt, script, options) {
  let over = false;
  const played = model.script(prompt, script).then(() => (over = true));
  const ran = runHost(host, prompt, options).then((printed) => {
    if (!over) throw new Error(`${host} ended before its script did:\n${printed}`);
  });
  await Promise.all([played, ran]);
}
