// The dashboard's tasks and merge queue in headless Chromium, and the page with many tasks and agents.
// With the argument "team", it runs on a member of a team hub.
import assert from "node:assert/strict";
import { rmSync } from "node:fs";
import { join } from "node:path";
import { agent, cleanly, dashboard, editCart, file, joinTeam, makeProject, onTeam, openChromium } from "./shop.mjs";
import { binary, commitAll, env, run, write } from "./world.mjs";

await cleanly(async () => {
  makeProject();
  const hold = join(env.HOME, "hold");
  editCart("Math.floor(sum * (1 - off / 100))");
  run("sed", ["-i", `s|command = "node cart|command = "while [ -e ${hold} ]; do sleep 0.1; done; node cart|`, file("crewlatch.toml")]);
  commitAll();
  if (onTeam) await joinTeam();
  const { page, complaints, shot, sees, lacks, button, fitsWidth, confirm } = await openChromium();
  await page.goto((await dashboard(true)).url);
  const builder = await agent("builder", "claude-code");
  const taskOf = async (id) => (await builder("task_list", { id })).tasks[0];
  const column = (state) => `.column[aria-label="${state}"]`;

  const markup = '<img src="x"> Coupons';
  for (const [title, after] of [["Round prices", ""], [markup, "task-1"], ["Gift cards", ""], ["Tax rates", ""]]) {
    await button("Add a task").click();
    await page.getByLabel("Title").fill(title);
    await page.getByLabel("Comes after").fill(after);
    await button("Save").click();
    await sees(column(after ? "waiting" : "ready"), title);
  }
  assert.equal(await page.locator("main img").count(), 0);
  await button("Round prices").click();
  await page.getByLabel("Comes after").fill("task-2");
  await button("Save").click();
  await sees("#toast.failed", "task-2");
  await page.getByLabel("Comes after").fill("");
  await page.getByLabel("Description").fill("Always down.");
  await button("Save").click();
  await sees("#toast", "Saved task-1");
  assert.equal((await taskOf("task-1")).body, "Always down.");
  await button("Move task-3 earlier").click();
  await sees(`${column("ready")} li:first-child`, "Gift cards");
  assert.equal((await builder("task_claim")).task.id, "task-3");
  await builder("task_update", { id: "task-3", action: "block", note: "Which provider do we use?" });
  await button("Open Gift cards").click();
  await page.getByLabel("Note").fill("The one in config.js");
  await button("Unblock", "#sheet").click();
  await sees(column("ready"), "Gift cards");
  assert.equal((await taskOf("task-3")).notes.at(-1).text, "The one in config.js");
  await button("Tax rates").click();
  await confirm(button("Cancel the task", "#sheet"));
  await sees(column("cancelled"), "Tax rates");

  const { dir } = await builder("task_claim", { id: "task-1" });
  write(join(dir, "round.js"), "module.exports = Math.floor;\n");
  assert.equal((await builder("task_finish", { id: "task-1" })).state, "done");
  await sees(column("ready"), "Coupons");
  await page.locator("#queue button.plain").click();
  for (const text of ["Landed as", "node cart.test.js", "+module.exports = Math.floor;"]) await sees("#sheet", text);
  await shot("landing", { fullPage: false });
  await button("Close").click();

  write(hold, "");
  for (const [branch, name, text] of [["receipts", "receipt.js", "1"], ["refunds", "refund.js", "2"], ["fewer-tests", "cart.test.js", "// Nothing is left.\n"]]) {
    const tree = join(env.HOME, branch);
    run("git", ["worktree", "add", "-qb", branch, tree]);
    write(join(tree, name), text);
    run("sh", ["-c", `cd ${tree} && git add -A && git commit -qm ${branch}`]);
    await builder("land", { branch, wait_s: 0 });
  }
  await sees("#queue", "is testing a batch of");
  await button("refunds").click();
  await confirm(button("Cancel the landing", "#sheet"));
  await sees("#queue", "cancelled");
  await shot("queue");
  rmSync(hold);
  await button("Review fewer-tests").click();
  await sees("#sheet", "+// Nothing is left.");
  await button("Approve").click();
  await sees('#queue li:has-text("fewer-tests")', /^landed$/);

  // A file of the person's is in the way.
  write(file("refund.js"), "mine");
  await builder("land", { branch: "refunds", wait_s: 0 });
  await button("Open refunds").click();
  for (const text of ["Blocked landing", "refund.js"]) await sees("#sheet", text);
  await shot("blocked", { fullPage: false });
  await button("Close").click();
  rmSync(file("refund.js"));
  await sees("#needs", "Nothing needs you");
  await sees('#queue li:has-text("refunds")', /^landed$/);

  const lines = Array.from({ length: 500 }, (_, i) => JSON.stringify({
    id: `t${i}`, title: `Port module ${i} of the checkout to the new price type`, status: "open", priority: i % 5,
    dependencies: (i % 25 ? [...new Set([i - i % 25 + Math.floor((i % 25 - 1) / 2), i % 25 > 8 ? i - 5 : i - i % 25])] : []).map((n) => ({ issue_id: `t${i}`, depends_on_id: `t${n}`, type: "blocks" })),
  }));
  write(join(env.HOME, "plan.jsonl"), lines.join("\n"));
  run(binary, ["task", "import", join(env.HOME, "plan.jsonl")]);
  await sees(column("waiting"), "Show more of 455");
  assert.ok((await page.locator("#tasks").boundingBox()).height < 700);
  await shot("board");
  await button("Graph").click();
  await page.locator(".node").nth(499).waitFor();
  await shot("graph");
  await page.getByLabel("Filter the tasks").fill("module 499 ");
  await lacks("#tasks", "module 0 ");
  await sees("#tasks", "module 475 ");
  await page.getByLabel("Filter the tasks").fill("");
  await button("Board").click();

  const long = "the-agent-that-ports-the-checkout-page";
  await Promise.all(Array.from({ length: 40 }, (_, i) => agent(`${long}-${i}`, "codex")));
  await builder("loop_run", { name: "check", gate: "release" });
  await page.setViewportSize({ width: 360, height: 740 });
  await sees("#agents", "37 more online");
  await fitsWidth();
  assert.ok(await page.evaluate(() => document.querySelector("#loops").getBoundingClientRect().top + scrollY < 740), "the loops are on the first screen");
  assert.ok((await page.getByRole("combobox", { name: "To" }).boundingBox()).width > 290);
  await shot("crowd");
  await button("Review check").click();
  await sees("#sheet", "changed");
  await shot("phone-review", { fullPage: false });
  assert.deepEqual(complaints, []);
});
