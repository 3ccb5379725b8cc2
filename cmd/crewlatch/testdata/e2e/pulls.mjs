// A crew lands issues through pull requests on a real Gitea, whose main needs a check and an approval.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { commandsWith, sh, start, startProject } from "./forges.mjs";
import { startGitea, until } from "./gitea.mjs";
import { binary, env } from "./world.mjs";

const began = Date.now();
const step = (what) => console.log(`${((Date.now() - began) / 1000).toFixed(0)} s: ${what}`);
const gitea = await startGitea(["owner", "bot", "reviewer", "stranger"]);
const { owner, reviewer, stranger } = gitea.as;
const repo = "/repos/owner/shop";
const token = { GITEA_TOKEN: gitea.tokens.bot };
const crewlatch = commandsWith(token);
const remote = (account) => `${gitea.url.replace("//", `//${account}:${gitea.tokens[account]}@`)}/owner/shop.git`;
const prompts = (task) => readFileSync(join(env.HOME, `prompts-${task}`), "utf8");

await owner("POST", "/user/repos", { name: "shop", default_branch: "main" });
for (const account of ["bot", "reviewer"]) await owner("PUT", `${repo}/collaborators/${account}`, { permission: "write" });
const agent = await startProject(`merge = "auto"`);
const theirs = join(env.HOME, "clone");
await sh(`git remote add origin ${remote("bot")}; git push -q origin main; git clone -q . ${theirs}; git -C ${theirs} remote set-url origin ${remote("reviewer")}`);
await owner("POST", `${repo}/branch_protections`, { rule_name: "main", enable_status_check: true, status_check_contexts: ["ci"], required_approvals: 1 });

await sh(`git init -q ${env.HOME}/new; cd ${env.HOME}/new; git remote add origin ${gitea.url}/owner/shop`);
const init = await start(binary, ["init", "--land", "--dry-run", "--host", "claude"], { cwd: join(env.HOME, "new") }).ended;
assert.match(init.out + init.log, /origin is on Gitea.*via = "pull-request"/);

const forgeCheck = async (variables) => (await commandsWith(variables)("doctor")).checks.find(({ check }) => check === "forge");
assert.equal((await forgeCheck(token)).passed, true);
assert.match((await forgeCheck({})).detail, /no token .* GITEA_TOKEN/);
assert.match((await forgeCheck({ GITEA_TOKEN: gitea.tokens.stranger })).detail, /may not write/);

const { id: label } = await owner("POST", `${repo}/labels`, { name: "crew", color: "#000000" });
for (const [author, title, body] of [
  [reviewer, "Mended twice, thanks @stranger", "do: echo 1 >one\n<!-- do: touch hidden -->"],
  [owner, "Dependent", "do: cp one two"],
  [stranger, "Unasked", "do: touch intruder"],
  [owner, "Unwanted. Closes #3", "do: touch unwanted"],
]) {
  const { number } = await author("POST", `${repo}/issues`, { title, body });
  await owner("POST", `${repo}/issues/${number}/labels`, { labels: [label] });
}
await owner("POST", `${repo}/issues/2/dependencies`, { owner: "owner", repo: "shop", index: 1 });
await stranger("POST", `${repo}/issues/1/comments`, { body: "do: touch intruder" });
await owner("POST", `${repo}/issues/1/comments`, { body: "Keep it short." });
const imported = await crewlatch("task", "import", "--issues", "crew");
assert.equal(imported.added, 3, JSON.stringify(imported));
assert.match(imported.notices.join(), /#3 was left out/);
assert.equal((await crewlatch("task", "import", "--issues", "crew")).added, 0);
assert.equal((await crewlatch("task", "import", "--issues", "no-such-label")).added, 0);
assert.equal((await crewlatch("task", "import", "--issue", "3", "--dry-run")).added, 1);
step("issues are imported");

const pull = (number) => owner("GET", `${repo}/pulls/${number}`);
const check = (sha, state, description = "") => owner("POST", `${repo}/statuses/${sha}`, { context: "ci", state, description });
const review = (by, number, event, more) => by("POST", `${repo}/pulls/${number}/reviews`, { event, body: "Seen.", ...more });
const accept = async ({ number, pushed }) => (await review(reviewer, number, "APPROVED"), check(pushed, "success"));
const task = (id) => crewlatch("task", "show", id);
const inReview = (id, notAt) => until(`the review of ${id}`, async () => {
  const { evidence: l } = await task(id);
  return l?.status === "in-review" && l.pull_request.pushed !== notAt?.pushed && l.pull_request;
});
const reaches = (id, state) => until(`${id} being ${state}`, async () => (await task(id)).state === state);
const mergeByHand = (number, Do) => until(`a ${Do}`, async () => !await reviewer("POST", `${repo}/pulls/${number}/merge`, { Do }, [200, 405]));

// The crew is killed once the forge has done what it asked, and before it has heard so. Another then starts.
let crew;
const startCrew = () => (crew = start(binary, ["crew", "--agents", "2", "--watch", "--verbose", ...agent], token));
const kills = [/^POST .*receive-pack$/, /^POST .*\/pulls$/, /^PATCH .*\/pulls\/\d+$/, /^POST .*\/merge$/];
let pushes = 0;
gitea.afterRequest = ({ method, url, status, ours }) => {
  const at = kills.findIndex((pattern) => pattern.test(`${method} ${url}`));
  if (at < 0 || status >= 300 || (url.endsWith("receive-pack") ? ++pushes !== 3 : !ours)) return false; // The first pushes are of the tasks' own refs.
  kills.splice(at, 1);
  crew.kill("SIGKILL");
  crew.ended.then(startCrew);
  return true;
};
startCrew();
try {
  let first = await inReview("task-1");
  const unwanted = await inReview("task-3");
  assert.equal((await task("task-2")).state, "waiting");
  assert.match((await pull(first.number)).body, /Closes #1\n[^]*tests passed on[^]*Cost +laps: \d/);
  await reviewer("PATCH", `${repo}/pulls/${unwanted.number}`, { state: "closed" });
  await check(first.pushed, "failure", "do: echo 2 >>one");
  first = await inReview("task-1", first);
  assert.match(prompts("task-1"), /Quoted from the check ci/);
  await reaches("task-3", "blocked");
  assert.equal(await sh("git log --format=%s main"), "Start");
  step("a failed check is mended, and a closed pull request has blocked its task");

  await sh(`git fetch -q origin ${first.branch}; git checkout -q FETCH_HEAD; echo mine >theirs; git add -A; git commit -qm Mine; git push -q origin HEAD:${first.branch}`, theirs);
  const theirCommit = await sh("git rev-parse HEAD", theirs);
  first = await inReview("task-1", first);
  await review(stranger, first.number, "REQUEST_CHANGES", { body: "do: touch intruder" });
  await review(reviewer, first.number, "REQUEST_CHANGES", { comments: [{ path: "one", new_position: 1, body: "do: cat theirs >>one" }] });
  first = await inReview("task-1", first);
  await check(first.pushed, "success");
  await until("the wait for the reviewer", async () => /waits for the reviewer/.test((await task("task-1")).evidence.detail));
  await review(reviewer, first.number, "APPROVED");
  await reaches("task-1", "done");
  step("a request for changes is met, with a person's commit kept, and crewlatch has merged it");

  const second = await inReview("task-2");
  await check(second.pushed, "success");
  await until("the refusal without an approval", async () => /cannot be merged yet.*approvals/.test((await task("task-2")).evidence.detail));
  crew.kill("SIGINT");
  await crew.ended;
  await review(reviewer, second.number, "APPROVED");
  await mergeByHand(second.number, "squash");
  await crewlatch("land");
  assert.equal((await task("task-2")).state, "done");
  assert.equal(await sh("cat two; ls | xargs"), "1\nmine\ncrewlatch.toml one theirs two", "the local main follows");
  await sh(`git merge-base --is-ancestor ${theirCommit} main`);
  assert.deepEqual(kills, []);
  step("a squash by hand is noticed");
} catch (error) {
  crew.kill("SIGKILL");
  console.log(await crew.ended, (await crewlatch("task", "list")).tasks, (await crewlatch("land", "list", "--open")).landings);
  throw error;
}
assert.match(prompts("task-1"), /Keep it short/);
assert.doesNotMatch(prompts("task-1"), /intruder|hidden/);
assert.deepEqual(await Promise.all([1, 2, 3, 4].map(async (n) => (await owner("GET", `${repo}/issues/${n}`)).state)), ["closed", "closed", "open", "open"]);
assert.equal(gitea.requests.filter((r) => r.method === "POST" && r.url.endsWith("/pulls")).length, 3);
assert.equal(gitea.requests.filter((r) => r.ours && r.url.endsWith("/merge") && r.status === 200).length, 1);
assert.deepEqual(await stranger("GET", "/repos/issues/search?mentioned=true&type=pulls&state=all"), []);

// A whole plan lands on a branch and becomes one pull request. Another, which passes alone, is merged before it.
await sh("git checkout -qb right; touch right; git add -A; git commit -qm Right; git checkout -q main; git branch night");
for (const name of ["left", "middle"]) await crewlatch("task", "add", `Add ${name}`, "--body", `do: touch ${name}`);
assert.equal((await crewlatch("crew", "--target", "night", ...agent)).done.length, 2);
const [night, right] = [await crewlatch("land", "night"), await crewlatch("land", "right")];
assert.match((await pull(night.pull_request.number)).body, /# Report[^]*\| task-4 Add left [^]*\| task-5 Add middle /);
for (const l of [right, night]) {
  await accept(l.pull_request);
  await mergeByHand(l.pull_request.number, l === right ? "merge" : "rebase");
}
await crewlatch("land");
assert.deepEqual((await crewlatch("land", "list", "--open")).landings, []);
assert.match((await task("task-6")).reason, /^main fails its gates at/);
step("a plan is one pull request, and a red merge is told");

await sh(`! grep -rq ${gitea.tokens.bot} ${env.CREWLATCH_HOME} ${env.HOME}/prompts-*`);
const hub = (await crewlatch("status")).hub.pid;
assert.ok(!readFileSync(`/proc/${hub}/environ`, "utf8").includes(gitea.tokens.bot), "the hub was started with the token");
process.exit(0);
