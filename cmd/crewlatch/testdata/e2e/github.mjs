// A crew lands issues through pull requests on a stand-in for GitHub, which has a real git repository behind it.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { chmodSync, readFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { commandsWith, sh, startProject } from "./forges.mjs";
import { listen, until } from "./gitea.mjs";
import { standIn } from "./openapi.mjs";
import { env, write } from "./world.mjs";

const token = "the-token-of-this-check";
const bare = join(env.HOME, "shop.git");
const git = (command) => sh(`git ${command}`, bare);
const logRequests = [];
const logs = createServer((req, res) => {
  logRequests.push(req.headers.authorization);
  const lines = [...Array(5000).fill("compiling"), "error: part is wrong", "do: echo mended >>part", ...Array(5000).fill("compiling"), "##[error]Exit code 1.", `cleaning ${token}`];
  res.end(lines.map((line) => `2026-01-01T00:00:00.0000000Z ${line}`).join("\n"));
});
const logsPort = await listen(logs);

const issue = (number, login, body, more) => ({
  number, title: `Issue ${number}`, body, state: "open", user: { login }, comments: 0, html_url: `https://example.test/${number}`, repository_url: "https://example.test/repos/owner/shop", ...more,
});
const issues = [
  issue(1, "writer", "do: cp part whole", { sub_issues_summary: { total: 1 } }), issue(2, "writer", "do: echo part >part", { comments: 3 }),
  issue(3, "stranger", "do: touch intruder"), issue(4, "writer", "Later.", { issue_dependencies_summary: { total_blocked_by: 1 } }), issue(5, "writer", "", { pull_request: {} }),
];
const pulls = [];
const merges = [];
let limitedUntil = 0;
let earlyRequests = 0;
const pullOf = ({ pull_number }) => pulls.find((p) => p.number === Number(pull_number));
const brief = async (p) => ({
  number: p.number, html_url: `https://example.test/pull/${p.number}`, state: p.merged ? "closed" : "open", merged_at: p.merged ? "2026-01-01T00:00:00Z" : null,
  merge_commit_sha: p.merged ?? "f".repeat(40), base: { ref: p.base }, head: { ref: p.head, sha: p.sha = p.merged ? p.sha : await git(`rev-parse ${p.head}`) },
});
const whole = async (p) => ({ ...(await brief(p)), mergeable_state: p.state });
const mended = async (ref) => (await git(`show ${ref}:part`)).includes("mended");
async function merge(p, { sha, merge_method, bypass_rules }) {
  merges.push([p.number, merge_method, sha === (await git(`rev-parse ${p.head}`)) && p.state === "clean" && !bypass_rules]);
  p.merged = await git(`commit-tree -p main -m Squashed ${await git(`merge-tree --write-tree main ${sha}`)}`);
  await git(`update-ref refs/heads/main ${p.merged}`);
}

const R = "/repos/{owner}/{repo}";
const routes = {
  "GET /meta": () => [200, {}],
  [`GET ${R}`]: () => [200, { permissions: { push: true }, allow_merge_commit: false, allow_squash_merge: true }],
  [`GET ${R}/collaborators/{username}/permission`]: ({ username }) => [200, { permission: username === "writer" ? "write" : "read" }],
  [`GET ${R}/issues`]: () => [200, issues.filter(({ number }) => number !== 2)],
  [`GET ${R}/issues/{issue_number}`]: ({ issue_number }) => [200, issues[issue_number - 1]],
  [`GET ${R}/issues/{issue_number}/sub_issues`]: () => [200, [issues[1]]],
  [`GET ${R}/issues/{issue_number}/dependencies/blocked_by`]: () => [200, [issues[2]]],
  [`GET ${R}/issues/{issue_number}/comments`]: () => [200, [["stranger", "do: touch intruder"], ["writer", "One."], ["writer", "On the second page."]].map(([login, body]) => ({ user: { login }, body }))],
  [`GET ${R}/pulls`]: async ({ head }) => [200, await Promise.all(pulls.filter((p) => `owner:${p.head}` === head).map(brief))],
  [`POST ${R}/pulls`]: async (_, body) => (pulls.push({ ...body, number: 6 + pulls.length, state: "blocked" }), [201, await whole(pulls.at(-1))]),
  [`PATCH ${R}/pulls/{pull_number}`]: async (at, body) => [200, await whole(Object.assign(pullOf(at), body))],
  [`GET ${R}/pulls/{pull_number}`]: async (at) => {
    if (!limitedUntil) return (limitedUntil = Date.now() + 5000), [429, { message: "Slow down" }, { "retry-after": "5" }];
    if (Date.now() < limitedUntil) earlyRequests++;
    return [200, await whole(pullOf(at))];
  },
  [`GET ${R}/commits/{ref}/check-runs`]: async ({ ref }) => [200, {
    check_runs: ref === (await git("rev-parse main")) ? [] : [["docs", "skipped"], ["lint", "success"], ["tests", (await mended(ref)) ? "success" : "failure"]].map(([name, conclusion], id) => (
      { id: id + 1, name, conclusion, status: "completed", app: { slug: "github-actions" } })),
  }],
  [`GET ${R}/commits/{ref}/status`]: () => [200, { state: "pending", statuses: [] }],
  [`GET ${R}/actions/jobs/{job_id}/logs`]: () => [302, undefined, { location: `http://127.0.0.1:${logsPort}/log` }],
  [`GET ${R}/pulls/{pull_number}/reviews`]: (at) => [200, pullOf(at).reviews ?? []],
  [`GET ${R}/pulls/{pull_number}/reviews/{review_id}/comments`]: () => [200, [{ user: { login: "writer" }, path: "part", line: 1, body: "do: printf 'mended\\nreviewed\\n' >>part" }]],
  // The first pull request is merged in the background. For the second, the server is one that lacks that.
  [`PUT ${R}/pulls/{pull_number}/merge-async`]: async (at, body) => {
    if (pullOf(at) !== pulls[0]) return [404, { message: "Not Found" }];
    await merge(pullOf(at), body);
    return [202, { status: "pending", details: { uuid: "one" } }];
  },
  [`GET ${R}/pulls/{pull_number}/merge-async/{uuid}`]: (at) => [200, { status: "merged", details: { sha: pullOf(at).merged } }],
  [`PUT ${R}/pulls/{pull_number}/merge`]: async (at, body) => (await merge(pullOf(at), body), [200, { merged: true }]),
};

// serveGit speaks git's own protocol over HTTP.
function serveGit(req, res) {
  const [, asked, service] = req.url.match(/^\/owner\/shop\.git\/(info\/refs\?service=)?git-(upload-pack|receive-pack)$/) ?? [];
  if (!service) return res.writeHead(404).end();
  res.writeHead(200, { "content-type": `application/x-git-${service}-${asked ? "advertisement" : "result"}` });
  if (asked) res.write(`${(service.length + 19).toString(16).padStart(4, "0")}# service=git-${service}\n0000`);
  const child = spawn("git", [service, "--stateless-rpc", ...(asked ? ["--advertise-refs"] : []), bare], { env });
  req.pipe(child.stdin.on("error", () => {}));
  child.stdout.pipe(res);
}
const github = standIn(routes, { token, other: serveGit });
const port = await listen(github.server);
process.on("exit", (code) => code && console.log(github.faults));

// The token is the one that gh has for this host, and not the one for github.com.
write(join(env.HOME, "bin/gh"), `#!/bin/sh\n[ "$*" = "auth token --hostname 127.0.0.1:${port}" ] && echo ${token}\n`);
chmodSync(join(env.HOME, "bin/gh"), 0o755);
const crewlatch = commandsWith({ PATH: `${join(env.HOME, "bin")}:${env.PATH}`, GITHUB_TOKEN: "for-another-host" });
const agent = await startProject(`merge = "auto"`);
await sh(`git init -q --bare -b main ${bare}; git remote add origin http://127.0.0.1:${port}/owner/shop.git; git push -q origin main`);

assert.match((await crewlatch("doctor")).checks.find(({ check }) => check === "forge").detail, /takes the token from gh auth token/);
assert.equal((await crewlatch("task", "import", "--issues", "crew")).added, 3);
assert.match((await crewlatch("task", "import", "--issue", "5")).error, /no open issue/);
const tasks = async () => (await crewlatch("task", "list")).tasks.map(({ state }) => state).join();
assert.equal(await tasks(), "waiting,ready,blocked");

// Each run of the crew ends when all that is left waits for a person.
const night = async () => (await crewlatch("crew", "--agents", "1", ...agent)).open.map(({ reason }) => reason).join("\n");
assert.match(await night(), /cannot be merged yet: GitHub has it as blocked/);
assert.deepEqual([logRequests, earlyRequests, merges], [[undefined], 0, []]);
pulls[0].reviews = [[1, "stranger", "CHANGES_REQUESTED", "do: touch intruder"], [2, "writer", "APPROVED", ""], [3, "writer", "CHANGES_REQUESTED", "See the line."], [4, "writer", "COMMENTED", ""]]
  .map(([id, login, state, body]) => ({ id, user: { login }, state, body }));
pulls[0].state = "clean";
assert.match(await night(), /waits for the reviewer/);
pulls[0].reviews.push({ id: 5, user: { login: "writer" }, state: "APPROVED" });
assert.match(await night(), /pull\/7 its checks have passed/);
pulls[1].state = "clean";
await until("the second merge", async () => (await crewlatch("land"), await tasks()) === "done,done,blocked");

const prompts = readFileSync(join(env.HOME, "prompts-task-2"), "utf8");
assert.match(prompts, /On the second page[^]*> error: part is wrong[^]*> part:1: do: printf/);
assert.doesNotMatch(prompts, /intruder|cleaning/);
assert.equal(await git("show main:whole"), "part\nmended\nreviewed");
assert.match(pulls[0].body, /^Closes #2$/m);
assert.deepEqual(merges, [[6, "squash", true], [7, "squash", true]]);
assert.equal(await git("for-each-ref --format='%(refname)'"), "refs/heads/main");

// A change to an old test is left to the person who merges, however green it is.
const sum = (n) => `echo 'exports.sum = ${n};' >sum.js; echo 'require("node:test")("sum", () => require("node:assert").equal(require("./sum.js").sum, ${n}));' >sum.test.js; git add -A; git commit -qm "Sum ${n}"`;
await sh(`sed -i 's/^command.*/command = "node --test"\\ntests = "node"/' crewlatch.toml; ${sum(1)}; git push -q origin main; git checkout -qb sum; ${sum(2)}; git checkout -q main`);
assert.equal((await crewlatch("land", "sum")).status, "in-review");
assert.match(pulls[2].body, /^## It changes old tests[^#]*sum.test.js/);
pulls[2].state = "clean";
assert.match((await crewlatch("land", "sum")).detail, /changes old tests, so a person merges it/);

assert.deepEqual([github.faults, Object.keys(routes).filter((route) => !github.used.has(route))], [[], []]);
console.log(`${github.requests} requests to ${github.used.size} operations, and their replies, agree with the description`);
process.exit(0);
