// A crew of each real host lands two dependent tasks. The first lap of one fails, and the host's conversation goes on with that.
import assert from "node:assert/strict";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { pointHostsAt, start } from "./headless.mjs";
import { startModel } from "./model.mjs";
import { binary, project, run, write } from "./world.mjs";

const model = await startModel();
pointHostsAt(model);
write(join(project, "crewlatch.toml"), `[gates.tests]\ncommand = 'for f in *.wanted; do [ ! -e "$f" ] || [ -e "$f.given" ] || { echo "$f is not given"; exit 1; }; done'\n[land]\ngate = "tests"\n`);
for (const line of ["config --global user.name Someone", "config --global user.email someone@example.test", "init -q -b main", "add -A", "commit -qm Start"]) run("git", line.split(" "));
const crewlatch = (...args) => JSON.parse(run(binary, [...args, "--json"]));
const treeOf = (id) => crewlatch("task", "show", id).tree.dir;

async function crew(...args) {
  const child = start(binary, ["crew", "--json", "--verbose", "--runner-retries", "0", ...args]);
  const [summary, log] = await Promise.all([text(child.stdout), text(child.stderr), once(child, "close")]);
  return { ...JSON.parse(summary), log };
}

for (const host of process.argv[3] ? [process.argv[3]] : ["claude", "codex", "gemini", "opencode"]) {
  // The cues are in the bodies, since a host may show the model the titles of recent commits.
  const first = crewlatch("task", "add", "First", "--body", `Want it, ${host}`).id;
  const second = crewlatch("task", "add", "Second", "--body", `Follow it, ${host}`, "--after", first).id;
  const scripts = [
    model.script(`Want it, ${host}`, async (agent) => {
      await agent.write(join(treeOf(first), `${host}.wanted`), "x");
      assert.match(await agent.say("I want it."), /wanted is not given/);
      await agent.write(join(treeOf(first), `${host}.wanted.given`), "x");
      agent.say("It is given.");
    }),
    model.script(`Follow it, ${host}`, async (agent) => {
      await agent.write(join(treeOf(second), `${host}.followed`), readFileSync(join(treeOf(second), `${host}.wanted.given`), "utf8"));
      agent.say("It is followed.");
    }),
  ];
  const summary = await crew("--agents", "2", "--host", host);
  assert.deepEqual([summary.done.map((task) => task.id), summary.attempts], [[first, second], 2], summary.log);
  await Promise.all(scripts);
  assert.equal(summary.tokens, 6 * 15, `${host}: the model reports 15 tokens for each of its six answers`);
  assert.match(run("git", ["log", "main"]), /It is followed\./);
  assert.equal(run("git", ["status", "--porcelain"]), "");
  console.log(`${host}: both tasks landed, for ${summary.tokens} tokens and $${summary.cost_usd ?? "?"}`);
}
process.exit(0);
