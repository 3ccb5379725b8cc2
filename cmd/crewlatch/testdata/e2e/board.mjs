// The page's Work and Report views in headless Chromium: a whole crew from its plan to its report, the person's edits, and a large backlog.
// With the argument "team", the crew's first tasks run on a member of a team hub.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, rmSync } from "node:fs";
import { join } from "node:path";
import { startPuppet } from "./puppet.mjs";
import { agent, cleanly, cleanups, dashboard, file, joinTeam, makeProject, onTeam, openChromium } from "./shop.mjs";
import { binary, commitAll, env, project, run, write } from "./world.mjs";

const plan = `# Checkout

- [ ] Round discounts down to whole cents (id: round, priority: 0)
  A discount always rounds in the customer's favour.
- [ ] Describe the checkout in the README (priority: 0)
- [ ] Accept gift cards (priority: 0)
- [ ] Make shipping free from $40 (priority: 0)
- [ ] Apply coupon codes at checkout (id: coupons, after: round, priority: 1)
  A coupon takes a percentage off the cart.
- [ ] Charge sales tax by region (id: tax, after: round, priority: 1)
- [ ] Keep a cart for 30 days (after: round, priority: 1)
- [ ] Validate delivery addresses (after: round, priority: 1)
- [ ] Show stock levels in the cart (after: round, priority: 3)
- [ ] Email a receipt after payment (id: receipt, after: coupons, tax)
- [ ] Refund part of an order (after: receipt, round)
`;
const test = (name, module, call, want) =>
  `require("node:test")("${name}", () => require("node:assert").equal(require("./${module}.js")(${call}), ${want}));\n`;
const crewlatch = (...args) => JSON.parse(run(binary, [...args, "--json"]));
const taskOf = (n) => crewlatch("task", "show", `${n}`);
const column = (name) => `.column[aria-label="${name}"]`;
const hold = join(env.HOME, "hold");

function startCrew(...args) {
  const crew = spawn(binary, ["crew", "--watch", ...args], { cwd: project, env, stdio: "ignore" });
  const ended = once(crew, "close");
  cleanups.push(() => (crew.kill("SIGINT"), ended));
  return cleanups.at(-1);
}

await cleanly(async () => {
  makeProject();
  rmSync(file("cart.test.js"));
  write(file("crewlatch.toml"), `name = "shop"
[gates.tests]
command = "while [ -e ${hold} ]; do sleep 0.1; done; node --test"
tests = "node"
[land]
gate = "tests"
review_command = "echo 'crewlatch-review: {\\"verdict\\": \\"approve\\"}'"
[policy]
redact = ["hunter[0-9]+"]
`);
  write(file("shipping.js"), "module.exports = (cents) => (cents >= 5000 ? 0 : 495);\n");
  write(file("shipping.test.js"), test("a small order pays for shipping", "shipping", 4500, 495));
  commitAll();
  if (onTeam) await joinTeam();
  const browser = await openChromium();
  await browser.page.goto((await dashboard(true)).url);
  await followACrew(browser);
  if (!onTeam) for (const part of [editTasks, landBranches, manyTasks]) await part(browser);
  assert.deepEqual(browser.complaints, []);
});

async function followACrew({ page, shot, sees, lacks, button, link, press, confirm, fitsWidth, openView }) {
  await sees("#tasks", "task import");
  await shot("empty");
  const lapOf = await startPuppet();
  write(join(env.HOME, "plan.md"), plan);
  crewlatch("task", "import", join(env.HOME, "plan.md"));
  await sees("#crew", "0 of 11 tasks done");
  await sees(column("Waiting"), "after “Round discounts down");
  const columns = () => page.locator(".column").evaluateAll((all) => all.map((one) => [one.ariaLabel, one.offsetLeft, one.offsetWidth]));
  const columnsAtFirst = await columns();

  const stopCrew = startCrew("--agents", "4", "--host", "claude");
  const finish = (lap, name) => {
    lap.write(`${name}.js`, "module.exports = (n) => 2 * n;\n");
    lap.write(`${name}.test.js`, test(`${name} works`, name, 1, 2));
    lap.end("It is done.");
  };

  // One task fails a lap and lands, one has no test, one is given up, and one changes an old test.
  const [round, readme, gifts, shipping] = await Promise.all([1, 2, 3, 4].map(lapOf));
  round.write("round.js", "module.exports = (cents, off) => cents * (1 - off / 100);\n");
  round.write("round.test.js", test("a discount rounds down", "round", "999, 15", 849));
  round.end("Discounts are a percentage.");
  readme.write("README.md", "# The checkout\n");
  readme.end("crewlatch-no-test: it is only prose");
  gifts.end("crewlatch-blocked: Which provider issues the cards? The repository names none.");
  shipping.write("shipping.js", "module.exports = (cents) => (cents >= 4000 ? 0 : 495);\n");
  shipping.write("shipping.test.js", test("a small order pays for shipping", "shipping", 3500, 495) + test("$45 ships free", "shipping", 4500, 0));
  shipping.end("crewlatch-dispute: the old test has a $45 order pay for shipping");
  const again = await lapOf(1);
  again.write("round.js", "module.exports = (cents, off) => Math.floor(cents * (1 - off / 100));\n");
  again.end("Discounts round down.");
  const [coupons, tax, carts, addresses] = await Promise.all([5, 6, 7, 8].map(lapOf));
  coupons.say("I will look the code up first, and then take its percentage off.");
  coupons.write("coupons.js", "module.exports = (n) => n; // hunter2\n");
  tax.run(`grep -rn region ${tax.dir}/ ${carts.dir}/cart.js`);
  carts.say("A cart needs the date of its last change.");
  addresses.write('adressé "1".txt', `-----BEGIN PRIVATE KEY-----\n${"k3y".repeat(21)}A\n-----END PRIVATE KEY-----\n`);
  for (const text of ["Apply coupon codes", "[Write] coupons.js", "grep -rn region", "agent at work", "2 of 11 tasks done", "$1.25"]) await sees("#crew", text);
  await sees("#crew", `grep -rn region ${tax.dir}/ ${carts.dir}/cart.js`); // Only the way to a file of its own is left out.
  await sees(column("Landing"), "awaits your approval");
  await sees("#needs", "Make shipping free");
  await sees("#needs", "Which provider");
  assert.deepEqual(await columns(), columnsAtFirst);
  await page.setViewportSize({ width: 1366, height: 768 });
  const card = await page.locator(`${column("Working")} li`).nth(1).boundingBox();
  assert.ok(card.y + card.height < 768, "the board is on a laptop's first screen");
  await page.setViewportSize({ width: 1280, height: 800 });
  await shot("work", { fullPage: false });
  await page.emulateMedia({ colorScheme: "dark" });
  await shot("work-dark");
  await page.emulateMedia({ colorScheme: "light" });

  await press(link("Graph"));
  await sees(".graph", "Refund part of an order");
  await shot("graph");
  await page.goBack();
  await sees(column("Working"), "Apply coupon codes");

  await press(link("Validate delivery addresses", "#workers"));
  for (const text of ['adressé "1".txt', "[redacted]"]) await sees("#changes", text);
  assert.doesNotMatch(await page.locator("#changes").innerText(), /k3y/);
  rmSync(join(addresses.dir, 'adressé "1".txt'));
  await page.route("**/api/transcript", (route) => route.fulfill({ body: "" }));
  await sees("#activity", "No answer");
  await page.unrouteAll({ behavior: "wait" });
  await openView("Work");

  // A task's page follows its agent, and keeps its place and what was typed through a reload.
  await press(link("Apply coupon codes at checkout", "#workers"));
  await sees("#activity", "I will look the code up first");
  await sees("#changes", "+module.exports = (n) => n; // [redacted]");
  await sees("#changes", "1 file changed");
  assert.equal(run("git", ["-C", coupons.dir, "status", "--porcelain"]), "?? coupons.js\n", "looking leaves the agent's index alone");
  await page.getByLabel(/^Tell crew-\d something/).fill("Only one coupon to an order.");
  await page.reload();
  await page.getByLabel(/^Tell crew-\d something/).press("Control+Enter");
  await sees("#toast", "is given this before its work can land");
  finish(coupons, "coupons");
  const steered = await lapOf(5);
  assert.match(steered.prompt, /from the user: "Only one coupon to an order\."/);
  steered.say("One coupon it is.");
  await sees("#activity", "One coupon it is.");
  await sees("#changes", "2 files changed");
  await sees("#laps", "there is news for the agent");
  await shot("task");
  await page.setViewportSize({ width: 360, height: 740 });
  await fitsWidth();
  await shot("phone-task");
  await openView("Work");
  await sees(column("Working"), "Charge sales tax");
  await fitsWidth();
  await shot("phone-work");
  await page.setViewportSize({ width: 1280, height: 800 });

  write(hold, "");
  steered.end("It is done.");
  await sees("#workers", "gate running");
  await openView("Machine");
  await sees("#jobs", "is running the gate of “Apply coupon codes at checkout”");
  await sees("#agents", "Charge sales tax by region");
  rmSync(hold);

  await press(link("Review Make shipping free from $40"));
  for (const text of ["Its landing waits for your approval", "the old test has a $45 order"]) await sees("#waits", text);
  await sees("#changes", "+module.exports = (cents) => (cents >= 4000");
  await shot("approval");
  await page.getByLabel("Reason, which").fill("Mind the banner");
  await press(button("Approve"));
  await sees("#waits", "It landed on main");
  await sees('.callout:has-text("it was not sent")', "Mind the banner");
  if (onTeam) return openView("Report").then(() => sees("#rows", "Make shipping free")); // The rest asks the hub nothing new.

  // A description that was being typed outlasts Escape and the unblocking.
  const stock = await lapOf(9);
  await press(link("Open Accept gift cards"));
  await press(link("Edit"));
  await page.getByLabel("Description", { exact: true }).fill("Half a descr");
  await page.keyboard.press("Escape");
  await page.getByLabel("A note for the agent").fill("The one in config.js");
  await shot("blocked");
  await press(button("Unblock"));
  await sees("#waits", "It waits for a free worker");
  await press(link("Edit (draft)"));
  assert.equal(await page.locator('[name="body"]').inputValue(), "Half a descr");
  await press(button("Discard"));
  await press(button("Close"));

  await openView("Work");
  await press(link("Show stock levels in the cart", "#workers"));
  await page.getByLabel(/^Tell crew-\d something/).fill("Too late");
  await confirm(button("Cancel the task"));
  await sees("main", "You had typed this, and it was not sent");
  await sees("main", "Too late");
  assert.ok(existsSync(stock.dir));
  const unblocked = await lapOf(3);
  assert.match(unblocked.prompt, /The one in config.js/);

  await openView("Work");
  unblocked.hitLimit(4);
  await sees("#crew", /Paused until .*5-hour limit/);
  await sees("#crew", "to go");
  await shot("paused", { fullPage: false });
  for (const [lap, name] of [[tax, "tax"], [carts, "carts"], [addresses, "addresses"]]) finish(lap, name);
  for (const [n, name] of [[3, "gifts"], [10, "receipt"], [11, "refund"]]) finish(await lapOf(n), name);
  await sees("#crew", "10 of 10 tasks done");
  await lacks("#crew", "Paused");
  await page.locator("#needs").waitFor({ state: "detached" });
  assert.deepEqual(await columns(), columnsAtFirst);
  await stopCrew();

  await openView("Report");
  const report = crewlatch("report");
  await sees("#totals", `$${report.total.cost_usd.toFixed(2)}`);
  await sees("#rows tfoot", report.total.tokens.toLocaleString("en"));
  assert.deepEqual(await page.locator("#rows tbody a").allInnerTexts(), report.tasks.map((task) => task.title));
  await sees("#looks", "the old test has a $45 order");
  await sees("#pauses", "5-hour limit");
  assert.deepEqual(await page.locator(".timeline .who").allInnerTexts(), ["crew-1", "crew-2", "crew-3", "crew-4"]);
  for (const phase of ["agent", "gate", "queue", "paused"]) assert.ok(await page.locator(`.lane .${phase}`).count() > 0, phase);
  await shot("report");
  await page.setViewportSize({ width: 360, height: 740 });
  await fitsWidth();
  await shot("phone-report");
  await page.setViewportSize({ width: 1280, height: 800 });

  await press(link("Round discounts down to whole cents", "#rows"));
  await sees("#changes", "2 files changed");
  await page.locator("#laps summary").click();
  for (const [panel, text] of [["#laps", "849.15"], ["#proof", "a discount rounds down"], ["#proof", "by the reviewer"], ["#cost", "$0.50"]]) await sees(panel, text);
  assert.equal(await page.locator("main :is(form, textarea)").count(), 0, "a done task is a record");
  await shot("done");
  await confirm(button("Revert"));
  await press(link("See the reversal"));
  await sees("#sheet", "Revert: Round discounts down");
  await press(link("Review", "#sheet"));
  await press(button("Approve"));
  await sees("#waits", "its work was reverted");
  assert.ok(!existsSync(file("round.js")));
  crewlatch("task", "cancel", "1");
}

async function editTasks({ page, sees, lacks, button, link, press, openView, complaints }) {
  await openView("Work");
  const field = (name) => page.locator(`#sheet [name="${name}"]`);

  // The answer to an add is lost, and the person tries again.
  const markup = '<img src="x"> Coupons';
  await page.route("**/api/add-task", async (route) => route.fetch().then(() => route.fulfill({ body: "" })), { times: 1 });
  await press(link("Add a task"));
  await field("title").fill(markup);
  await press(button("Save"));
  await sees("#toast.failed", "No answer");
  await press(button("Save"));
  await sees("#toast", "Added task-12");
  await sees(column("Ready"), markup);
  assert.deepEqual([crewlatch("task", "list").count, await page.locator("main img").count()], [12, 0]);

  // A slow save ends while another sheet is open.
  const slow = Promise.withResolvers();
  await page.route("**/api/update-task", (route) => slow.promise.then(() => route.continue()), { times: 1 });
  crewlatch("task", "add", "Line one\nline two");
  await press(link("Line one line two"));
  await press(link("Edit"));
  await field("priority").selectOption("3");
  await press(button("Save"));
  await press(button("Close"));
  await openView("Work");
  await press(link("Add a task"));
  await field("title").fill("Tax rates");
  slow.resolve();
  await sees("#toast", "Saved task-13");
  assert.deepEqual([taskOf(13).title, taskOf(13).priority], ["Line one\nline two", 3]);
  await field("after").fill("task-99");
  await press(button("Save"));
  await sees("#toast.failed", "task-99");
  await field("after").fill("");
  await press(button("Save"));
  await sees(column("Ready"), "Tax rates");

  await press(link("Tax rates"));
  await press(link("Edit"));
  await field("body").fill("Mine.");
  crewlatch("task", "edit", "14", "--body", "Theirs.", "--title", "Tax rules");
  await press(button("Save"));
  await sees("#toast.failed", "Another has edited task-14");
  await sees("#sheet .callout", "Theirs.");
  assert.equal(taskOf(14).body, "Theirs.");
  await press(button("Keep my changes"));
  await press(button("Save"));
  await sees("#asked", "Mine.");
  assert.equal(taskOf(14).title, "Tax rules");

  // A second click finds the next item where the first was. The page's clock stands still, so that a busy machine's is quick too.
  const twice = async (control, moved) => {
    await page.evaluate(() => void (Date.now = ((now) => () => now)(Date.now())));
    await control.click();
    await moved();
    await page.mouse.down();
    await page.mouse.up();
    await page.mouse.move(0, 0);
    await page.reload();
  };
  await openView("Work");
  await twice(button("Move task-14 earlier"), () => sees(`${column("Ready")} li:first-child`, "Tax rules"));
  for (const text of ["First?", "Second?"]) crewlatch("send", "dashboard", text, "--agent", "asker");
  await sees("#needs", "Second?");
  await twice(button("Dismiss Mail from asker").first(), () => lacks("#needs", "First?"));
  await sees("#needs", "Second?");
  assert.deepEqual([12, 13, 14].map((n) => taskOf(n).priority), [2, 3, 1]);
  await press(button("Dismiss Mail from asker"));
  await lacks("#needs", "Second?");

  await link("Tax rules").focus();
  for (const key of ["ArrowDown", "Enter"]) await page.keyboard.press(key);
  await sees("#subject", markup);
  assert.deepEqual(complaints, []);
}

async function landBranches({ page, shot, sees, button, link, press, confirm, openView }) {
  const builder = await agent("builder", "claude-code");
  await openView("Work");
  await press(link("Merge queue"));
  write(hold, "");
  const small = Object.fromEntries(Array.from({ length: 8 }, (_, i) => [`small-${i}.txt`, `small ${i}\n`]));
  for (const [branch, files] of [["prices", { "large.txt": "a line of a list of prices\n".repeat(20_000), ...small }], ["returns", { "returns.txt": "2" }]]) {
    const tree = join(env.HOME, branch);
    run("git", ["worktree", "add", "-qb", branch, tree]);
    for (const [name, text] of Object.entries(files)) write(join(tree, name), text);
    run("sh", ["-c", `cd ${tree} && git add -A && git commit -qm ${branch}`]);
    await builder("land", { branch, wait_s: 0 });
  }
  await sees("#queue", /is testing \d of/);
  await shot("queue");
  await press(link("returns"));
  await confirm(button("Cancel the landing", "#sheet"));
  await sees("#queue", "cancelled");
  await press(link("prices"));
  for (const text of ["9 files changed", "cut short", "+small 7"]) await sees("#sheet", text);
  rmSync(hold);
  await sees("#sheet", "Landed as");
  await shot("landing", { fullPage: false });
  await press(button("Close"));

  // A file of the person's is in the way.
  write(file("returns.txt"), "mine");
  await builder("land", { branch: "returns", wait_s: 0 });
  await press(link("Open returns"));
  for (const text of ["Blocked landing", "returns.txt"]) await sees("#sheet", text);
  rmSync(file("returns.txt"));
  await sees("#sheet", "This has been dealt with");
  await page.keyboard.press("Escape");

  // An agent outside a crew is among the workers, and so is its gate.
  write(hold, "");
  write(join((await builder("task_claim", { id: "task-14" })).dir, "rules.txt"), "1");
  await builder("task_finish", { id: "task-14", no_test: "it is prose", wait_s: 0 });
  await sees('#workers li:has-text("builder")', "gate running");
  rmSync(hold);

  // A pull request is a link, if its address is one of the web's. pulls.mjs has the real forge.
  await press(link("Tax rules", "#workers"));
  await sees("#waits", "It landed on main");
  for (const [url, number] of [["https://forge.example.test/shop/pulls/7", 7], ["javascript:void 0", 8]]) {
    await page.route("**/api/task", async (route) => {
      const json = await (await route.fetch()).json();
      Object.assign(json.task.evidence, { url, pull_request: { number, state: "merged" } });
      await route.fulfill({ json });
    });
    await sees("#landing", `#${number}, merged`);
    assert.deepEqual(await page.locator("#landing a").evaluateAll((all) => all.map((a) => a.href)), number === 7 ? [url] : []);
    await page.unrouteAll({ behavior: "wait" });
  }
}

async function manyTasks({ page, shot, sees, lacks, button, link, press, fitsWidth, openView }) {
  const before = (i, first = i - i % 25) => (i > first ? [...new Set([first + Math.floor((i - first - 1) / 2), i - first > 8 ? i - 5 : first])] : []);
  write(join(env.HOME, "plan.jsonl"), Array.from({ length: 500 }, (_, i) => JSON.stringify({
    id: `t${i}`, title: `Port module ${i} of the checkout to the new price type`, status: "open", priority: i % 5,
    dependencies: before(i).map((n) => ({ issue_id: `t${i}`, depends_on_id: `t${n}`, type: "blocks" })),
  })).join("\n"));
  crewlatch("task", "import", join(env.HOME, "plan.jsonl"));
  startCrew("--agents", "40", "--runner", "while sleep 1; do echo step $((i=i+1)); done");
  await openView("Work");
  await page.locator("#workers li").nth(39).waitFor();
  await sees("#workers", /step \d/);
  await sees("#crew", "40 workers");
  assert.ok((await page.locator(".board").boundingBox()).y < 500, "the board is on the first screen");
  await sees(column("Waiting"), "Show more of 455");
  await shot("many");

  // The page's own work, as a share of three seconds in which it refreshes. The processor's time does not count the waits of a busy machine.
  const devtools = await page.context().newCDPSession(page);
  await devtools.send("Performance.enable", { timeDomain: "threadTicks" });
  const busy = async () => (await devtools.send("Performance.getMetrics")).metrics.find(({ name }) => name === "TaskDuration").value;
  async function isSmooth(what) {
    const began = await busy();
    for (let i = 0; i < 3; i++) await page.waitForResponse("**/api/state");
    const ms = (await busy() - began) * 1000 / 3;
    console.log(`${what}: ${ms.toFixed(0)} ms of work for each refresh`);
    assert.ok(ms < 100, what);
  }
  await isSmooth("the board");

  await press(link("Graph"));
  await page.locator(".node").nth(499).waitFor();
  await isSmooth("the graph");
  const hidden = await page.locator(".drawing").evaluate((drawing) => {
    const boxes = [...drawing.querySelectorAll(".node")].map((n) => [n.offsetLeft + 2, n.offsetTop, n.offsetLeft + n.offsetWidth - 2, n.offsetTop + n.offsetHeight]);
    const points = [...drawing.querySelectorAll("path")].slice(0, 100)
      .flatMap((path) => Array.from({ length: 20 }, (_, i) => path.getPointAtLength(path.getTotalLength() * i / 20)));
    return [points.length, points.filter(({ x, y }) => boxes.some(([left, top, right, bottom]) => x > left && x < right && y > top && y < bottom)).length];
  });
  assert.deepEqual(hidden, [2000, 0], "no arrow passes behind a task");
  await shot("large-graph");
  const width = async () => (await page.locator(".node").first().boundingBox()).width;
  const atFirst = await width();
  await page.keyboard.press("+");
  assert.ok(await width() > 1.2 * atFirst);
  await press(button("Fit"));
  assert.ok(await width() < atFirst / 2);
  await page.getByLabel("Filter the tasks").fill("module 499 ");
  await lacks("#tasks", "module 0 ");
  await sees("#tasks", "module 475 ");
  await page.getByLabel("Filter the tasks").fill("");

  await page.setViewportSize({ width: 360, height: 740 });
  await fitsWidth();
  await openView("Machine");
  await sees("#agents", "41 online");
  await fitsWidth();
  await isSmooth("the agents");
  await shot("phone-machine");
  await openView("Memory and mail");
  assert.ok((await page.getByRole("combobox", { name: "To" }).boundingBox()).width > 290);
  await fitsWidth();
}
