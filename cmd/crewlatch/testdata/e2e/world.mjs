// A scratch home and project for one end-to-end script, whose argument is the crewlatch binary.
import { spawnSync } from "node:child_process";
import { mkdirSync, mkdtempSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";

export const binary = realpathSync(process.argv[2]);
const root = realpathSync(mkdtempSync(join(tmpdir(), "crewlatch-e2e")));
export const project = join(root, "project");
const hostPrograms = join(dirname(fileURLToPath(import.meta.url)), "node_modules/.bin");
export const env = {
  HOME: join(root, "home"),
  CREWLATCH_HOME: join(root, "data"),
  PATH: [hostPrograms, dirname(process.execPath), "/usr/bin", "/bin"].join(":"),
};
mkdirSync(project);
mkdirSync(env.HOME);
process.on("exit", () => {
  spawnSync(binary, ["hub", "stop"], { env });
  rmSync(root, { recursive: true, force: true });
});

// run returns all that a program printed, and throws unless it succeeded.
export function run(program, args, moreEnv = {}) {
  const done = spawnSync(program, args, { cwd: project, env: { ...env, ...moreEnv }, encoding: "utf8", timeout: 120_000, input: "" });
  if (done.status !== 0) throw new Error(`${program} ${args.join(" ")}: ${done.error ?? done.status}\n${done.stdout}${done.stderr}`);
  return done.stdout + done.stderr;
}

export function write(path, text) {
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, text);
}

// call uses a tool from the command line, as the agent "other".
export const call = (tool, args) => JSON.parse(run(binary, ["call", "--agent", "other", tool, JSON.stringify(args)]));

// commitAll makes the project a repository, if it is none yet, and commits all that is in it.
export function commitAll() {
  run("sh", ["-c", "git init -q && git add -A && git -c user.name=t -c user.email=t@example.test commit -qm files"]);
}
