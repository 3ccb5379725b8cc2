// The page's Loops, Machine, and Memory and mail views in headless Chromium, with real agents behind them.
// With the argument "team", it runs on a member of a team hub.
import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { rmSync } from "node:fs";
import { join } from "node:path";
import { agent, cleanly, dashboard, editCart, file, joinTeam, makeProject, onTeam, openChromium, work } from "./shop.mjs";
import { binary, env, project, run, write } from "./world.mjs";

async function check() {
  makeProject();
  if (onTeam) await joinTeam();
  const browser = await openChromium();
  const { page, complaints, shot, sees, lacks, button, link, press, fitsWidth, confirm, openView } = browser;
  const background = () => page.evaluate(() => getComputedStyle(document.documentElement).backgroundColor);

  const plain = await dashboard(false);
  await page.goto(plain.url);
  for (const [view, advice] of [["Report", "No task was worked on"], ["Memory and mail", "mesh_send"], ["Loops", "loop_run"], ["Machine", "crewlatch init"]]) {
    await openView(view);
    await sees("main", advice);
  }
  assert.doesNotMatch(page.url(), /token/);
  await page.reload();
  await sees("#agents", "crewlatch init");
  assert.equal(await page.locator("#needs, #locks, #jobs, #cache").count(), 0, "empty panels take no room");

  // All of this arrives without a reload.
  const { builder, reviewer, tester, fix, release, granted } = await work();
  await sees("#agents", "Preparing the 1.4 release");
  await sees("#locks", "tester has waited");
  await sees("#jobs", "1 of 1 taken, 2 waiting");
  for (const command of ["make dist", "make e2e", "make docs"]) await sees("#jobs", command);
  assert.deepEqual(await page.locator("#jobs .job .who").allInnerTexts(), ["reviewer", "tester", "builder"]);
  assert.doesNotMatch(await page.content(), /hunter2/);
  await page.locator(".figures div", { hasText: "cache hits" }).getByText("1", { exact: true }).waitFor();
  await shot("machine");
  await openView("Loops");
  await sees("#loops", "2 claims of “done” refuted by the gate");
  await sees("#loops", "47,000 of 60,000");
  await sees("#loops", "got 849.15, want 849");
  await sees("#loops", `crewlatch loop approve ${release.run_id}`);
  await sees("#needs", "May two coupons be combined?");
  assert.equal(await page.title(), "(2) crewlatch");
  await press(link("Review release-1.4"));
  await sees("#sheet", "This URL cannot approve");
  assert.equal(await button("Approve").count(), 0);
  await page.keyboard.press("Escape");

  const terminal = await dashboard(true);
  await page.goto(terminal.url);
  await sees("#needs", "release-1.4");
  await openView("Loops");
  await sees("#loops", "release-1.4");
  await lacks("#loops", "cannot approve");
  await shot("loops");
  const light = await background();
  await page.emulateMedia({ colorScheme: "dark" });
  assert.notEqual(await background(), light);
  await press(button("Theme: auto"));
  assert.equal(await background(), light);
  await openView("Memory and mail");
  for (const [panel, text] of [["#memory", "stale: cart.js"], ["#mail", "acknowledged"], ["#mail", "1 read"]]) await sees(panel, text);
  await shot("memory");
  await page.setViewportSize({ width: 360, height: 740 });

  // Markup stays text, and neither a long word nor an update disturbs the page.
  const markup = `<script>window.ran = true</script><img src="x" onerror="window.ran = true">${"W".repeat(300)}`;
  await page.getByLabel("Message").fill("half a thought");
  await tester("mesh_send", { to: "builder", message: markup });
  await tester("mesh_summary", { summary: markup });
  await sees("#mail", markup);
  await page.keyboard.type(", finished");
  for (const [view, panel, text] of [["Machine", "#agents", markup], ["Loops", "#loops", "fix-discounts"], ["Memory and mail", "#mail", markup]]) {
    await openView(view);
    await sees(panel, text);
    assert.deepEqual([await page.evaluate(() => window.ran), await page.locator("main script, main img").count()], [undefined, 0]);
    await fitsWidth();
    await shot(`phone-${panel.slice(1)}`);
  }
  await page.setViewportSize({ width: 1280, height: 800 });

  await page.getByRole("combobox", { name: "To" }).selectOption("builder");
  await page.getByLabel("Message").press("Control+Enter");
  await sees("#toast", "Sent to builder.");
  const { from_peer, content } = (await builder("mesh_inbox")).messages.at(-1);
  assert.deepEqual([from_peer, content], ["dashboard", "half a thought, finished"]);

  await openView("Loops");
  const fixing = page.getByRole("article", { name: "fix-discounts" });
  await fixing.getByRole("button", { name: "Cancel" }).focus();
  for (const key of ["Tab", "ArrowLeft", "ArrowLeft"]) await page.keyboard.press(key);
  await sees("#loops", "Totals add up, with [redacted]");
  await sees("#loops", "got 999, want 849");

  await page.keyboard.press("4");
  await button("Break the lock on CHANGELOG.md").press("Enter");
  await shot("dialog", { fullPage: false });
  // A button takes no second press until the browser has announced that its question was dismissed.
  await page.locator("#confirm[open]").evaluate((question) => {
    window.dismissed = new Promise((announced) => question.addEventListener("close", () => announced()));
  });
  await page.locator("#confirm[open]").press("Escape");
  await page.evaluate(() => window.dismissed);
  await button("Break the lock on CHANGELOG.md").press("Enter");
  // A busy browser may ask the next question before it has announced that the last was dismissed.
  await page.locator("#confirm[open]").evaluate((question) => new Promise((announced) => {
    question.addEventListener("close", () => announced());
    question.close();
    document.querySelector('[aria-label="Break the lock on cart.js"]').click();
  }));
  await press(button("Break the lock", "#confirm"));
  await sees("#toast", "Broke the lock of builder.");
  assert.equal((await granted).by, "tester");
  assert.match((await builder("mesh_inbox")).messages.at(-1).content, /cart.js was broken by dashboard/);
  assert.equal((await tester("mesh_lock", { file_path: file("CHANGELOG.md") })).by, "reviewer");

  await press(link("Output of make dist"));
  await sees("#sheet", "building with [redacted]");
  const steps = (await page.locator(".tail").innerText()).split("\n").length;
  await sees("#sheet", `step ${steps + 1}`);
  await shot("tail", { fullPage: false });
  await confirm(button("Cancel the job", "#sheet"));
  await sees("#sheet", "cancelled, exit code 130");
  await press(button("Close"));

  await tester("shell_run", { command: "printf ..F.; sleep 600", run_in_background: true });
  await press(link("Output of printf ..F.; sleep 600"));
  await sees("#sheet .tail", "..F.");
  await page.goBack();

  await openView("Loops");
  await press(link("Answer Mail from tester"));
  await page.getByLabel("Your reply").fill("No, only one.");
  await page.reload();
  await press(button("Reply"));
  await lacks("#needs", "coupons");
  assert.equal((await tester("mesh_inbox")).messages.at(-1).content, "No, only one.");

  const ending = async ({ run_id }) => (({ status, count }) => [status, count])(await tester("loop_show", { run_id }));
  await press(link("Review release-1.4"));
  for (const text of ["3 files changed", project, "The staging password is [redacted]", "-Prices are not decided yet.", "deleted", "sum * (1 - off / 100)"]) await sees("#sheet", text);
  await shot("review", { fullPage: false });
  editCart("sum");
  await press(button("Approve"));
  await sees("#toast", "has changed since the pass (cart.js)");
  editCart("sum * (1 - off / 100)");
  await press(button("Approve"));
  await sees("#toast", "Approved");
  assert.deepEqual(await ending(release), ["DONE", 1]);

  // An older lap that was chosen gives way to the one that is up for approval.
  editCart("(");
  const second = await reviewer("loop_run", { name: "release-1.5", gate: "release" });
  await reviewer("loop_lap", { run_id: second.run_id });
  const card = '[aria-label="release-1.5"]';
  await sees(card, "Lap 2: the gate failed");
  await press(button("Lap 1: the gate failed", card));
  await sees(card, "Lap 1: the gate failed");
  editCart("sum");
  await reviewer("loop_lap", { run_id: second.run_id });
  await sees(card, "Lap 3: the gate passed");
  await press(link("Review", card));
  await page.getByLabel("Reason").fill("The discount is gone");
  await press(button("Reject"));
  await sees("#toast", "Rejected");
  assert.deepEqual(await ending(second), ["HALT", 3]);
  assert.match((await reviewer("mesh_inbox")).messages.at(-1).content, /The discount is gone/);

  run("sed", ["-i", "s/849/999/", file("cart.test.js")]);
  await builder("loop_lap", { run_id: fix.run_id, dispute: "Discounts were dropped from the spec" });
  await press(link("Review fix-discounts"));
  await sees("#sheet", "Discounts were dropped from the spec");
  assert.match(await page.locator("#sheet summary").first().innerText(), /cart.test.js\s+changed\s+test/);
  await press(button("Reject"));
  await sees("#toast", "Rejected “fix");
  run("git", ["checkout", "cart.test.js"]);
  await builder.close();
  await sees("#loops", "Agent offline");
  await confirm(fixing.getByRole("button", { name: "Cancel" }));
  await sees("#toast", "Cancelled");
  assert.deepEqual(await ending(fix), ["KILLED", 6]);
  await page.locator("summary", { hasText: "fix-discounts" }).press("Enter");
  await page.locator("summary", { hasText: "release-1.4" }).press("Enter");
  await sees("#ended", "a person approved");
  await tester("loop_run", { name: "coupons", gate: "tests", max_iterations: 1 });
  await sees("#needs", "max-iterations");
  await shot("ended");
  await press(button("Dismiss coupons"));
  await lacks("#needs", "coupons");

  if (!onTeam) await lookBack(browser, tester);
  await memories(browser, tester);
  await testGate(browser, plain.url, terminal.url);
  await stopping(browser);
  await slowHub(browser);

  assert.deepEqual(complaints, []);
  await terminal.stop();
  await sees("#problem", "open its new URL");
  await page.goto(plain.url.replace(/#.*/, "#token=stale"));
  await sees("#problem", "out of date");
  assert.deepEqual(await plain.stop(), [0, null]);
}

async function lookBack({ page, sees, lacks, button, link, press, openView }, tester) {
  const long = await tester("loop_run", { name: "long", gate: "tests", max_iterations: 50, no_progress_window: 0 });
  for (let lap = 2; lap <= 42; lap++) await tester("loop_lap", { run_id: long.run_id, note: `try ${lap}.` });
  await press(link("All 42 laps"));
  await sees("#sheet", "try 42.");
  await press(button("Older", "#sheet"));
  await sees("#sheet", "try 32.");
  await page.getByLabel("Filter the laps").fill("lap 2: 2.");
  await sees("#sheet", "try 2.");
  await page.getByLabel("Filter the laps").fill("");
  await tester("loop_lap", { run_id: long.run_id, note: "try 43." });
  await sees("#sheet", "try 43.");
  await press(button("Close"));

  for (let i = 0; i < 32; i++) {
    if (i < 13) await tester("loop_run", { name: `wait-${i}`, gate_query: "prices are whole cents" });
    await tester("mesh_send", { to: "reviewer", message: `note ${i}.` });
  }
  await lacks("#ended", "release-1.4");
  await press(button("Older", "#ended"));
  await sees("#ended", "release-1.4");
  await page.getByLabel("Filter the loops").fill("cancelled builder");
  await lacks("#ended", "release-1.4");
  await sees("#ended", "fix-discounts");

  // A loop that passes stays under the filter.
  await page.getByLabel("Filter the loops").fill("long");
  await sees("#ended", "No loop has ended that matches");
  editCart("Math.floor(sum * (1 - off / 100))");
  await tester("loop_lap", { run_id: long.run_id });
  await sees("#ended summary", "Done");
  await page.getByLabel("Filter the loops").fill("");
  await page.getByLabel("Filter the loops").blur();

  await page.keyboard.press("4");
  await sees("#locks", "CHANGELOG.md");
  await page.keyboard.press("Tab");
  assert.match(await page.evaluate(() => document.activeElement.ariaLabel), /^Break the lock/, "the locks are two keys away");
  await page.getByLabel("Filter the activity").fill("broken");
  await sees("#events", "broken by dashboard");

  await openView("Memory and mail");
  await sees("#mail", "note 31.");
  await press(button("Older", "#mail"));
  await sees("#mail", "note 21.");
  await page.getByLabel("Filter the mail").fill("round down");
  await sees("#mail", "never to the nearest cent");

  const leaver = await agent("leaver", "codex");
  await page.getByRole("combobox", { name: "To" }).selectOption("leaver");
  await leaver.close();
  await sees("#send", "leaver is offline");
  run(binary, ["peers", "remove", "leaver"]);
  await sees("#send", "leaver has left");
  assert.equal(await page.getByRole("combobox", { name: "To" }).inputValue(), "leaver");
}

async function memories({ page, sees, lacks, button, link, press, confirm, openView }, tester) {
  await openView("Memory and mail");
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
  await page.reload();
  await sees("#memory", "service of east/api");
  assert.doesNotMatch(await page.locator("#memory").innerText(), /rounds down/);
  const keeper = await agent("keeper", "codex", join(env.HOME, "east/api"));
  for (const word of "one two three four five six seven eight".split(" ")) await keeper("remember", { content: word });
  await press(button("Older", "#memory"));
  await sees("#memory", "9–9");
  await confirm(page.getByRole("button", { name: /^Forget memory/ }));
  await sees("#memory", "eight");
  await page.goBack();
  await press(link("Correct memory 1"));
  await page.getByLabel("What is true").fill("A discount rounds to the nearest cent.");
  await press(button("Save"));
  await sees("#memory", "nearest cent");
  await lacks("#memory", "stale");
  assert.deepEqual((await tester("recall", { query: "discount" })).results.map(({ content, tags, files }) => [content, tags, files]), [["A discount rounds to the nearest cent.", ["pricing"], ["cart.js"]]]);
}

// testGate works in another project than the dashboard's, with a gate that knows its tests.
async function testGate({ page, sees, button, link, press, openView }, plainURL, terminalURL) {
  await openView("Loops");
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
  await press(button("Lap 1: the gate failed", '[aria-label="double"]'));
  await sees('[aria-label="double"]', /Failed: .*doubles/);
  await press(link("Review double"));
  for (const text of ["2 of 2 tests passed", "Look at double.js:1", "// [redacted]"]) await sees("#sheet", text);
  assert.match(await page.locator("#sheet summary").first().innerText(), /zero.test.js/);
  assert.doesNotMatch(await page.content(), /swordfish/);
  for (const url of [plainURL, terminalURL]) {
    await page.goto(url);
    await press(link("Open unseen"));
    await sees("#sheet", "1 held-out test failed");
    assert.equal((await page.locator("body").textContent()).includes("doubles others"), url === terminalURL);
  }
  await press(button("Close"));
  await coder.close();
  rmSync(dir, { recursive: true });
  await press(link("Review double"));
  await sees("#sheet", "on another machine");
  await press(button("Close"));
}

// An agent that ends its turn has not said that it is done.
async function stopping({ sees, openView }) {
  const cwd = join(env.HOME, "stops");
  write(join(cwd, "crewlatch.toml"), '[gates.check]\ncommand = "[ ! -e broken ]"\non_stop = true\n');
  run("sh", ["-c", `cd ${cwd} && git init -q && git add -A && git commit -qm start`]);
  const hook = (hook_event_name) => spawnSync(binary, ["hook"], { cwd, env, input: JSON.stringify({ hook_event_name, cwd, session_id: "one" }) });
  const stopper = await agent("stopper", "claude-code", cwd);
  hook("UserPromptSubmit");
  write(join(cwd, "broken"), "");
  hook("Stop");
  await openView("Loops");
  await sees('[aria-label="stop:check"]', "the agent ended its turn, but the gate failed");
  await stopper.close();
}

async function slowHub({ page, sees, button, press, openView }) {
  const hub = () => JSON.parse(run(binary, ["status", "--json"])).hub.pid;
  await openView("Memory and mail");
  await page.getByRole("combobox", { name: "To" }).selectOption("tester");
  await page.getByLabel("Message").fill("first");
  if (!onTeam) { // Nothing starts a team's hub again.
    process.kill(hub(), "SIGKILL");
    await sees("#restart", "The hub restarted");
  }
  const pid = hub();
  process.kill(pid, "SIGSTOP");
  try {
    await press(button("Send"));
    await page.getByLabel("Message").fill("first second");
    await sees("#toast", "Pending: send to tester");
    await sees("#link", "Hub not answering");
    await page.evaluate(() => scrollTo(0, document.body.scrollHeight));
    await page.locator("#problem", { hasText: "The hub is not answering" }).click({ trial: true }); // Nothing covers it.
  } finally {
    process.kill(pid, "SIGCONT");
  }
  await sees("#toast", "Sent to tester");
  assert.equal(await page.getByLabel("Message").inputValue(), "second");
}

await cleanly(check);
