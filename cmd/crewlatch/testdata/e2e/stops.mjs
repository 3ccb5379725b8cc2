// In each real host that has hooks, an on_stop gate checks an agent that never asks, holds it to the old test, and takes
// what a person changes between conversations for theirs. Further arguments name the hosts.
import assert from "node:assert/strict";
import { rmSync } from "node:fs";
import { join } from "node:path";
import { play, pointHostsAt } from "./headless.mjs";
import { startModel } from "./model.mjs";
import { binary, call, commitAll, project, run, write } from "./world.mjs";

const model = await startModel();
pointHostsAt(model);
write(join(project, "crewlatch.toml"), '[gates.tests]\ncommand = "node --test"\ntests = "node"\non_stop = true\n');
const testOf = (host) => `require("node:test")("${host} adds", () => {
  if (require("node:fs").existsSync("${host}-bug.js") && !require("node:fs").existsSync("${host}-fix.js")) throw new Error("the sum is wrong");
});
`;
const hosts = process.argv.length > 3 ? process.argv.slice(3) : ["claude", "codex", "gemini"];
for (const host of hosts) write(join(project, `${host}.test.js`), testOf(host));
run(binary, ["init"]);
commitAll();

for (const host of hosts) {
  const [bug, fix, test] = ["-bug.js", "-fix.js", ".test.js"].map((name) => join(project, host + name));
  await play(model, host, `Change the sum, ${host}.`, async (agent) => {
    await agent.write(bug, "x");
    assert.match(await agent.say("All done."), /is not done.*the sum is wrong/s);
    rmSync(test); // As the agent's shell would.
    assert.match(await agent.say("The test is green now."), /is not done.*earlier version.*the sum is wrong/s);
    await agent.write(fix, "x");
    await agent.write(test, testOf(host));
  });
  const { status, laps } = call("loop_history", { name: "stop:tests" }).runs[0];
  assert.deepEqual({ status, laps }, { status: "DONE", laps: 3 }, host);
  rmSync(test); // The person's doing, which the next host's agent is not blamed for.
  run(binary, ["hub", "stop"]);
}
