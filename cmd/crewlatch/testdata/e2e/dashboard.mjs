// The dashboard in headless Chromium, with real agents behind it. With the argument "team", it runs on a member of a team hub.
import assert from "node:assert/strict";
import { rmSync } from "node:fs";
import { join } from "node:path";
import { agent, cleanly, dashboard, editCart, file, joinTeam, makeProject, onTeam, openChromium, work } from "./shop.mjs";
import { binary, env, project, run, write } from "./world.mjs";

async function check() {
  makeProject();
  if (onTeam) await joinTeam();
  const { page, complaints, shot, sees, lacks, button, fitsWidth, confirm } = await openChromium();
  const background = () => page.evaluate(() => getComputedStyle(document.body).backgroundColor);

  const plain = await dashboard(false);
  await page.goto(plain.url);
  for (const [panel, advice] of [["#needs", "Nothing needs you"], ["#tasks", "task import"], ["#agents", "crewlatch init"], ["#loops", "loop_run"], ["#locks", "mesh_lock"], ["#jobs", "shell_run"], ["#mail", "mesh_send"]]) await sees(panel, advice);
  assert.doesNotMatch(page.url(), /token/);
  await page.reload();
  await sees("#link", "Live");
  await shot("empty");

  // All of this arrives without a reload.
  const { builder, reviewer, tester, fix, release, granted } = await work();
  await sees("#agents", "Preparing the 1.4 release");
  await sees("#loops", "2 claims of “done” refuted by the gate");
  await sees("#loops", "47,000 of 60,000");
  await sees("#loops", "got 849.15, want 849");
  await sees("#locks", "tester has waited");
  await sees("#jobs", "1 of 1 taken, 2 waiting");
  for (const command of ["make dist", "make e2e", "make docs"]) await sees("#jobs", command);
  assert.deepEqual(await page.locator("#jobs .who").allInnerTexts(), ["reviewer", "tester", "builder"]);
  assert.doesNotMatch(await page.content(), /hunter2/);
  await sees("#mail", "acknowledged");
  await sees("#mail", "1 read");
  await sees("#figures", "3 closed");
  await page.locator(".figures div", { hasText: "cache hits" }).getByText("1", { exact: true }).waitFor();
  await sees("#loops", `crewlatch loop approve ${release.run_id}`);
  await sees("#needs", "May two coupons be combined?");
  assert.equal(await page.title(), "(2) crewlatch");
  await button("Review release-1.4").click();
  await sees("#sheet", "This URL cannot approve");
  assert.equal(await button("Approve").count(), 0);
  await page.keyboard.press("Escape");

  const terminal = await dashboard(true);
  await page.goto(terminal.url);
  await sees("#needs", "release-1.4");
  await lacks("#loops", "cannot approve");
  await sees("#memory", "stale: cart.js");
  await page.evaluate(() => scrollTo(0, 0));
  await shot("light");
  await shot("dashboard", { clip: { x: 0, y: 0, width: 1280, height: 1200 } });
  const light = await background();
  await page.emulateMedia({ colorScheme: "dark" });
  assert.notEqual(await background(), light);
  await shot("dark");
  await page.locator("#theme").click();
  assert.equal(await background(), light);
  await page.setViewportSize({ width: 360, height: 740 });
  await fitsWidth();
  await shot("phone");

  // Markup stays text, and neither a long word nor an update disturbs the page.
  const markup = `<script>window.ran = true</script><img src="x" onerror="window.ran = true">${"W".repeat(300)}`;
  await page.getByLabel("Message").fill("half a thought");
  await tester("mesh_send", { to: "builder", message: markup });
  await tester("mesh_summary", { summary: markup });
  await sees("#mail", markup);
  await sees("#agents", markup);
  assert.equal(await page.evaluate(() => window.ran), undefined);
  assert.equal(await page.locator("main script, main img").count(), 0);
  await fitsWidth();
  await page.setViewportSize({ width: 1280, height: 900 });

  // From here on, by keyboard.
  await page.keyboard.type(", finished");
  await page.getByRole("combobox", { name: "To" }).selectOption("builder");
  await page.getByLabel("Message").press("Control+Enter");
  await sees("#toast", "Sent to builder.");
  const { from_peer, content } = (await builder("mesh_inbox")).messages.at(-1);
  assert.deepEqual([from_peer, content], ["dashboard", "half a thought, finished"]);

  const fixing = page.getByRole("article", { name: "fix-discounts" });
  await fixing.getByRole("button", { name: "Cancel" }).focus();
  for (const key of ["Tab", "ArrowLeft", "ArrowLeft"]) await page.keyboard.press(key);
  await sees("#loops", "Totals add up, with [redacted]");
  await sees("#loops", "got 999, want 849");

  await button("Break the lock on CHANGELOG.md").press("Enter");
  await shot("dialog", { fullPage: false });
  await page.keyboard.press("Escape");
  await confirm(button("Break the lock on cart.js"));
  assert.equal((await granted).by, "tester");
  assert.match((await builder("mesh_inbox")).messages.at(-1).content, /cart.js was broken by dashboard/);
  assert.equal((await tester("mesh_lock", { file_path: file("CHANGELOG.md") })).by, "reviewer");

  await button("Output of make dist").click();
  await sees("#sheet", "building with [redacted]");
  const steps = (await page.locator(".tail").innerText()).split("\n").length;
  await sees("#sheet", `step ${steps + 1}`);
  await shot("tail", { fullPage: false });
  await confirm(button("Cancel the job", "#sheet"));
  await sees("#sheet", "cancelled, exit code 130");
  await button("Close").click();

  await button("Answer Mail from tester").click();
  await page.getByLabel("Your reply").fill("No, only one.");
  await button("Reply").click();
  await lacks("#needs", "coupons");
  assert.equal((await tester("mesh_inbox")).messages.at(-1).content, "No, only one.");

  const ending = async ({ run_id }) => (({ status, count }) => [status, count])(await tester("loop_show", { run_id }));
  await button("Review release-1.4").click();
  for (const text of ["3 files changed", project, "The staging password is [redacted]", "-Prices are not decided yet.", "deleted", "sum * (1 - off / 100)"]) await sees("#sheet", text);
  await shot("review", { fullPage: false });
  editCart("sum");
  await button("Approve").click();
  await sees("#toast", "has changed since the pass (cart.js)");
  editCart("sum * (1 - off / 100)");
  await button("Approve").click();
  await sees("#toast", "Approved");
  assert.deepEqual(await ending(release), ["DONE", 1]);

  // An older lap that was chosen gives way to the one that is up for approval.
  editCart("(");
  const second = await reviewer("loop_run", { name: "release-1.5", gate: "release" });
  await reviewer("loop_lap", { run_id: second.run_id });
  const card = '[aria-label="release-1.5"]';
  await sees(card, "Lap 2: the gate failed");
  await button("Lap 1: the gate failed", card).click();
  await sees(card, "Lap 1: the gate failed");
  editCart("sum");
  await reviewer("loop_lap", { run_id: second.run_id });
  await sees(card, "Lap 3: the gate passed");
  await button("Review", card).click();
  await page.getByLabel("Reason").fill("The discount is gone");
  await button("Reject").click();
  await sees("#toast", "Rejected");
  assert.deepEqual(await ending(second), ["HALT", 3]);
  assert.match((await reviewer("mesh_inbox")).messages.at(-1).content, /The discount is gone/);

  run("sed", ["-i", "s/849/999/", file("cart.test.js")]);
  await builder("loop_lap", { run_id: fix.run_id, dispute: "Discounts were dropped from the spec" });
  await button("Review fix-discounts").click();
  await sees("#sheet", "Discounts were dropped from the spec");
  assert.match(await page.locator("#sheet summary").first().innerText(), /cart.test.js\s+changed\s+test/);
  await button("Reject").click();
  await sees("#toast", "Rejected “fix");
  run("git", ["checkout", "cart.test.js"]);
  await builder.close();
  await sees("#loops", "Agent offline");
  await confirm(fixing.getByRole("button", { name: "Cancel" }));
  await sees("#toast", "Cancelled");
  assert.deepEqual(await ending(fix), ["KILLED", 6]);
  await page.locator("summary", { hasText: "fix-discounts" }).press("Enter");
  await page.locator("summary", { hasText: "release-1.4" }).press("Enter");
  await sees("#loops", "a person approved");
  await tester("loop_run", { name: "coupons", gate: "tests", max_iterations: 1 });
  await sees("#needs", "max-iterations");
  await shot("ended");
  await button("Dismiss coupons").click();
  await sees("#needs", "Nothing needs you");

  await lookBack({ page, sees, lacks, button }, tester);
  await memories({ page, sees, lacks, button, confirm }, tester);
  await testGate({ page, sees, button }, plain.url, terminal.url);
  await slowHub({ page, sees, button });

  assert.deepEqual(complaints, []);
  await terminal.stop();
  await sees("#problem", "open its new URL");
  await page.goto(plain.url.replace(/#.*/, "#token=stale"));
  await sees("#problem", "out of date");
  assert.deepEqual(await plain.stop(), [0, null]);
}

async function lookBack({ page, sees, lacks, button }, tester) {
  const long = await tester("loop_run", { name: "long", gate: "tests", max_iterations: 43, no_progress_window: 0 });
  for (let lap = 2; lap <= 42; lap++) await tester("loop_lap", { run_id: long.run_id, note: `try ${lap}.` });
  await button("All 42 laps").click();
  await sees("#sheet", "try 42.");
  await button("Older", "#sheet").click();
  await sees("#sheet", "try 32.");
  await page.getByLabel("Filter the laps").fill("lap 2: 2.");
  await sees("#sheet", "try 2.");
  await button("Close").click();

  for (let i = 0; i < 32; i++) {
    if (i < 13) await tester("loop_run", { name: `wait-${i}`, gate_query: "prices are whole cents" });
    await tester("mesh_send", { to: "reviewer", message: `note ${i}.` });
  }
  await lacks("#loops", "release-1.4");
  await button("Older", "#loops").click();
  await sees("#loops", "release-1.4");
  await page.getByLabel("Filter the loops").fill("cancelled builder");
  await lacks("#loops", "release-1.4");
  await sees("#loops", "fix-discounts");
  await page.getByLabel("Filter the loops").fill("");
  await sees("#mail", "note 31.");
  await button("Older", "#mail").click();
  await sees("#mail", "note 21.");
  await page.getByLabel("Filter the mail").fill("round down");
  await sees("#mail", "never to the nearest cent");
  await page.getByLabel("Filter the activity").fill("broken");
  await sees("#activity", "broken by dashboard");
}

async function memories({ page, sees, lacks, button, confirm }, tester) {
  // One name passes through two folders that are both called api, and ends in a third.
  for (const place of ["east/api", "west/api", "web"]) {
    write(join(env.HOME, place, "file"), "");
    const rover = await agent("rover", "codex", join(env.HOME, place));
    await rover("remember", { content: `The discount service of ${place} is on port 80` });
    await rover.close();
  }
  await page.getByLabel("Words to find").fill("discount");
  await sees("#memory", "always rounds down");
  await page.locator("#project").selectOption({ label: "east/api" });
  assert.doesNotMatch(await page.locator("#memory").innerText(), /rounds down/);
  await sees("#memory", "service of east/api");
  await confirm(page.getByRole("button", { name: /^Forget memory/ }));
  await sees("#memory", "Nothing matches");
  await page.locator("#project").selectOption({ label: "shop" });
  await button("Correct memory 1").click();
  await page.getByLabel("What is true").fill("A discount rounds to the nearest cent.");
  await button("Save").click();
  await sees("#memory", "nearest cent");
  await lacks("#memory", "stale");
  assert.deepEqual((await tester("recall", { query: "discount" })).results.map(({ content, tags, files }) => [content, tags, files]), [["A discount rounds to the nearest cent.", ["pricing"], ["cart.js"]]]);
}

// testGate works in another project than the dashboard's, with a gate that knows its tests.
async function testGate({ page, sees, button }, plainURL, terminalURL) {
  const [dir, hidden] = [join(env.HOME, "sums"), join(env.HOME, "hidden")];
  const test = (name, a, want) => `const test = require("node:test");\ntest("${name}", () => require("node:assert").equal(require("./double.js")(${a}), ${want}));\n`;
  const gate = (name, more) => `[gates.${name}]\ncommand = "node --test"\ntests = "node"\n${more}\n`;
  write(join(dir, "crewlatch.toml"), `${gate("asks", "require_approval = true")}${gate("hides", `holdout = "${hidden}"`)}[policy]\nredact = ["swordfish"]\n`);
  write(join(dir, "double.js"), "module.exports = (n) => n;\n");
  write(join(dir, "double.test.js"), test("doubles", 48213, 96426));
  write(join(hidden, "more.test.js"), test("doubles others", 777, 1554));
  run("sh", ["-c", `cd ${dir} && git init -q && git add -A && git commit -qm start`]);
  const coder = await agent("coder", "codex", dir);
  const { run_id } = await coder("loop_run", { name: "double", gate: "asks" });
  write(join(dir, "double.js"), "module.exports = (n) => (n === 48213 ? 96426 : n); // swordfish\n");
  write(join(dir, "zero.test.js"), test("zero", 0, 0));
  assert.equal((await coder("loop_run", { name: "unseen", gate: "hides", max_iterations: 1 })).status, "HALT");
  await coder("loop_lap", { run_id });

  await sees('[aria-label="double"]', "Lap 2: the gate passed");
  await button("Lap 1: the gate failed", '[aria-label="double"]').click();
  await sees('[aria-label="double"]', /Failed: .*doubles/);
  await button("Review double").click();
  for (const text of ["2 of 2 tests passed", "Look at double.js:1", "// [redacted]"]) await sees("#sheet", text);
  assert.match(await page.locator("#sheet summary").first().innerText(), /zero.test.js/);
  assert.doesNotMatch(await page.content(), /swordfish/);
  for (const url of [plainURL, terminalURL]) {
    await page.goto(url);
    await button("Open unseen").click();
    await sees("#sheet", "1 held-out test failed");
    assert.equal((await page.locator("body").textContent()).includes("doubles others"), url === terminalURL);
  }
  await button("Close").click();
  await coder.close();
  rmSync(dir, { recursive: true });
  await button("Review double").click();
  await sees("#sheet", "on another machine");
  await button("Close").click();
}

async function slowHub({ page, sees, button }) {
  const { pid } = JSON.parse(run(binary, ["status", "--json"])).hub;
  await page.getByRole("combobox", { name: "To" }).selectOption("tester");
  await page.getByLabel("Message").fill("first");
  process.kill(pid, "SIGSTOP");
  try {
    await button("Send").click();
    await page.getByLabel("Message").fill("first second");
    await sees("#toast", "Pending: send to tester");
    await sees("#problem", "The hub is not answering");
    await sees("#link", "Hub not answering");
  } finally {
    process.kill(pid, "SIGCONT");
  }
  await sees("#toast", "Sent to tester");
  assert.equal(await page.getByLabel("Message").inputValue(), "second");
  if (onTeam) return; // Nothing starts a team's hub again.
  process.kill(pid, "SIGKILL");
  await sees("#restart", "The hub restarted");
}

await cleanly(check);
