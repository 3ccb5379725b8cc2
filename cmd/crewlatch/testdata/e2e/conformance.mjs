// The MCP conformance suite against a team hub's /mcp. The suite takes only a URL, so a loopback proxy adds TLS and the key.
import assert from "node:assert/strict";
import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import http from "node:http";
import https from "node:https";
import { createInterface } from "node:readline";
import { promisify, stripVTControlCharacters } from "node:util";
import { binary, env, project, run } from "./world.mjs";

// The other scenarios call tools, prompts and resources that only the suite's own server has.
const scenarios = {
  "2025-11-25": ["server-initialize", "server-session-lifecycle", "ping", "logging-set-level", "tools-list", "resources-list", "prompts-list", "server-sse-multiple-streams", "dns-rebinding-protection"],
  "2026-07-28": ["server-stateless", "tools-list", "caching", "http-header-validation", "server-sse-multiple-streams", "dns-rebinding-protection"],
};
// So do these two checks of server-stateless.
const needFixture = ["sep-2575-server-rejects-undeclared-capability", "sep-2575-missing-capability-http-400"];

const hub = spawn(binary, ["hub", "--listen", "127.0.0.1:0"], { env, stdio: ["ignore", "ignore", "pipe"] });
for await (const line of createInterface(hub.stderr)) if (line.includes("the hub is running")) break;
const json = (...args) => JSON.parse(run(binary, [...args, "--json"]));
json("tenant", "create", "suite");
const { key } = json("key", "create", "--tenant", "suite");
const { address, ca } = json("hub", "ca");

const proxy = http.createServer((request, response) => {
  const headers = { ...request.headers, authorization: `Bearer ${key}` };
  // A page of the proxy's own origin stands for one of the hub's.
  if (headers.origin === origin) headers.origin = `https://${address}`;
  const onward = https.request(`https://${address}${request.url}`, { method: request.method, headers, ca, servername: "hub.crewlatch.invalid" }, (answer) => {
    response.writeHead(answer.statusCode, answer.headers).flushHeaders();
    answer.pipe(response);
  });
  onward.on("error", () => response.destroy());
  response.on("close", () => onward.destroy());
  request.pipe(onward);
});
await once(proxy.listen(0, "127.0.0.1"), "listening");
const origin = `http://127.0.0.1:${proxy.address().port}`;

const failed = [];
for (const [revision, names] of Object.entries(scenarios)) {
  for (const name of names) {
    const args = ["server", "--url", `${origin}/mcp`, "--scenario", name, "--spec-version", revision];
    const { stdout, stderr } = await promisify(execFile)("conformance", args, { env, cwd: project, timeout: 120_000 }).catch((failure) => failure);
    const report = stripVTControlCharacters(stdout);
    const [, passed, failures] = report.match(/Passed: (\d+)\/\d+, (\d+) failed/)?.map(Number) ?? [];
    const excused = [...report.matchAll(/\[(\S+) *\] FAILURE/g)].filter(([, check]) => needFixture.includes(check)).length;
    const ok = passed > 0 && failures === excused;
    console.log(`      ${revision} ${name}: ${ok ? `${passed} checks` : "FAILED"}`);
    if (!ok) failed.push(report + stderr);
  }
}
assert.equal(failed.length, 0, failed.join("\n"));
process.exit(0);
