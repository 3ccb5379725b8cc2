// A real Gitea on loopback, with a repository whose main is protected. GITEA names the program.
import assert from "node:assert/strict";
import { spawn, spawnSync } from "node:child_process";
import { chmodSync, chownSync, copyFileSync, mkdtempSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { createServer, request } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as pause } from "node:timers/promises";

export async function until(what, look, seconds = 120) {
  for (const end = Date.now() + seconds * 1000; Date.now() < end; await pause(100)) {
    const found = await look();
    if (found) return found;
  }
  throw new Error(`${what} has not happened in ${seconds} s`);
}

export const listen = (server) => new Promise((done) => server.listen(0, "127.0.0.1", () => done(server.address().port)));

// startGitea returns its address, a token and a client for each account, and the requests that have reached it there.
// When the hook afterRequest returns true, the reply is lost.
export async function startGitea(accounts) {
  const dir = realpathSync(mkdtempSync(join(tmpdir(), "crewlatch-gitea")));
  const program = join(dir, "gitea");
  copyFileSync(process.env.GITEA, program);
  chmodSync(program, 0o755);
  const socketPath = join(dir, "socket");
  const gitea = { requests: [], afterRequest: () => false, tokens: {}, as: {} };
  const front = createServer((req, res) => {
    const passed = request({ socketPath, path: req.url, method: req.method, headers: req.headers }, (reply) => {
      const seen = { method: req.method, url: req.url, status: reply.statusCode, ours: req.headers["user-agent"] === "crewlatch" };
      gitea.requests.push(seen);
      if (gitea.afterRequest(seen)) return reply.resume().on("end", () => res.destroy());
      reply.pipe(res.writeHead(reply.statusCode, reply.headers));
    });
    req.pipe(passed.on("error", () => res.destroy()));
  });
  gitea.url = `http://127.0.0.1:${await listen(front)}`;
  writeFileSync(join(dir, "app.ini"), `WORK_PATH = ${dir}\n[server]\nPROTOCOL = http+unix\nHTTP_ADDR = ${socketPath}\nROOT_URL = ${gitea.url}/\nDISABLE_SSH = true\nOFFLINE_MODE = true
[database]\nDB_TYPE = sqlite3\nSQLITE_JOURNAL_MODE = WAL\n[security]\nINSTALL_LOCK = true\nPASSWORD_HASH_ALGO = pbkdf2_v1\n[log]\nLEVEL = Error\n[cron]\nENABLED = false\n[api]\nMAX_RESPONSE_ITEMS = 3\n`);
  const options = { cwd: dir, env: { HOME: dir, PATH: "/usr/bin:/bin", USER: "nobody" }, encoding: "utf8" };
  if (process.getuid() === 0) { // Gitea does not run as root.
    Object.assign(options, { uid: 65534, gid: 65534 });
    for (const path of [dir, join(dir, "app.ini")]) chownSync(path, 65534, 65534);
  }
  const admin = (...args) => {
    const done = spawnSync(program, ["--config", join(dir, "app.ini"), ...args], options);
    assert.equal(done.status, 0, done.stdout + done.stderr);
    return done.stdout;
  };
  let server;
  process.on("exit", () => {
    server?.kill("SIGKILL");
    rmSync(dir, { recursive: true, force: true, maxRetries: 5 });
  });
  admin("migrate");
  const password = "for-this-check-only";
  admin("admin", "user", "create", "--admin", "--username", "site", "--password", password, "--email", "site@example.test", "--must-change-password=false");
  server = spawn(program, ["--config", join(dir, "app.ini"), "web"], { ...options, stdio: "ignore" });
  await until("Gitea's start", () => fetch(`${gitea.url}/api/v1/version`).then((r) => r.ok, () => false));
  const client = (authorization) => async (method, path, body, statuses = [200, 201, 204]) => {
    const reply = await fetch(`${gitea.url}/api/v1${path}`, { method, body: JSON.stringify(body), headers: { authorization, "content-type": "application/json" } });
    const text = await reply.text();
    assert.ok(statuses.includes(reply.status), `${method} ${path}: ${reply.status} ${text}`);
    return text ? JSON.parse(text) : null;
  };
  for (const username of accounts) {
    await client(`Basic ${btoa(`site:${password}`)}`)("POST", "/admin/users", { username, password, email: `${username}@example.test`, must_change_password: false });
    const made = await client(`Basic ${btoa(`${username}:${password}`)}`)("POST", `/users/${username}/tokens`, { name: "e2e", scopes: ["all"] });
    gitea.tokens[username] = made.sha1;
    gitea.as[username] = client(`token ${made.sha1}`);
  }
  return gitea;
}
