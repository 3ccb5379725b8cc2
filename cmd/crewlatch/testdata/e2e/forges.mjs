// What the checks of pull requests share. A forge may be served by this very process, so nothing here blocks it.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { binary, env, project, write } from "./world.mjs";

const running = new Set();
process.prependListener("exit", () => running.forEach((child) => child.kill("SIGKILL")));

export function start(program, args, { cwd = project, ...moreEnv } = {}) {
  const child = spawn(program, args, { cwd, env: { ...env, ...moreEnv }, stdio: ["ignore", "pipe", "pipe"] });
  running.add(child.on("close", () => running.delete(child)));
  const ended = Promise.all([text(child.stdout), text(child.stderr), once(child, "close")]);
  return Object.assign(child, { ended: ended.then(([out, log, [code]]) => ({ out, log, code })) });
}

export async function sh(script, cwd = project) {
  const { out, log, code } = await start("sh", ["-ec", script], { cwd }).ended;
  assert.equal(code, 0, `${script}\n${out}${log}`);
  return out.trim();
}

// commandsWith returns a function that runs crewlatch with some variables, and returns its JSON.
export const commandsWith = (variables) => async (...args) => {
  const { out, log } = await start(binary, [...args, "--json"], variables).ended;
  assert.ok(out, log);
  return JSON.parse(out);
};

// startProject commits a project whose gate fails on a file named bad, and on left together with right. Its agent does as the lines of its task say.
export async function startProject(land) {
  write(join(project, "crewlatch.toml"), `[gates.tests]
command = '[ ! -e bad ] && { [ ! -e left ] || [ ! -e right ]; }'
[land]\ngate = "tests"\nremote = "origin"\nvia = "pull-request"\n${land}\n`);
  write(join(env.HOME, "agent.sh"), `tee -a "$HOME/prompts-$CREWLATCH_TASK_ID" | sed -n 's/^[> ]*\\([^ ]*: \\)\\{0,1\\}do: //p' >"$HOME/todo-$$"; . "$HOME/todo-$$"\n`);
  await sh("git config --global user.name Someone; git config --global user.email someone@example.test; git init -q -b main; git add -A; git commit -qm Start");
  return ["--runner", `sh ${join(env.HOME, "agent.sh")}`];
}
