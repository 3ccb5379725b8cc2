// After `crewlatch init`, the real Claude Code, Gemini CLI and OpenCode connect, and Codex lists the server.
import assert from "node:assert/strict";
import { join } from "node:path";
import { binary, env, project, run, write } from "./world.mjs";

// What a person grants by answering each host's question about a new project.
write(join(env.HOME, ".claude.json"), JSON.stringify({ projects: { [project]: { hasTrustDialogAccepted: true } } }));
write(join(env.HOME, ".claude/settings.json"), JSON.stringify({ enabledMcpjsonServers: ["crewlatch"] }));
write(join(env.HOME, ".codex/config.toml"), `[projects.${JSON.stringify(project)}]\ntrust_level = "trusted"\n`);
const lists = {
  claude: () => run("claude", ["mcp", "list"]),
  gemini: () => run("gemini", ["mcp", "list"], { GEMINI_CLI_TRUST_WORKSPACE: "true" }),
  codex: () => run("codex", ["mcp", "list"]),
  opencode: () => run("opencode", ["mcp", "list"], { OPENCODE_DISABLE_MODELS_FETCH: "1" }),
};

run("git", ["init", "-q"]);
for (const scope of [[], ["--user"]]) {
  run(binary, ["init", ...scope]);
  assert.match(lists.claude(), /crewlatch.*Connected/);
  assert.match(lists.gemini(), /crewlatch.*Connected/);
  assert.match(lists.codex(), /crewlatch.*enabled/);
  assert.match(lists.opencode(), /crewlatch.*connected/);
  run(binary, ["doctor"]);
  run(binary, ["uninstall", ...scope]);
  for (const [host, list] of Object.entries(lists)) assert.doesNotMatch(list(), /\bserve\b/, `${host} after uninstall`);
}
