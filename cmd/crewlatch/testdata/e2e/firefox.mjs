// The dashboard's main path in Debian's Firefox, which Playwright cannot drive: see what needs the person, read the diff, approve.
import assert from "node:assert/strict";
import puppeteer from "puppeteer-core";
import { cleanly, cleanups, dashboard, makeProject, program, shotPath, work } from "./shop.mjs";
import { env } from "./world.mjs";

await cleanly(async () => {
  makeProject();
  const browser = await puppeteer.launch({ browser: "firefox", executablePath: program("firefox-esr"), env, timeout: 120_000, defaultViewport: { width: 1280, height: 900 } });
  cleanups.push(() => browser.close());
  const page = await browser.newPage();
  page.setDefaultTimeout(60_000);
  const complaints = [];
  page.on("pageerror", (error) => complaints.push(error.message));
  const sees = (panel, text) => page.waitForSelector(`${panel} ::-p-text(${JSON.stringify(text)})`);
  const shot = (name) => shotPath(name) && page.screenshot({ path: shotPath(name), fullPage: name === "firefox" });

  const { tester, release } = await work();
  await tester("task_add", { title: "Round prices" });
  await tester("task_add", { title: "Coupons", after: ["task-1"] });
  await page.goto((await dashboard(true)).url);
  await sees("#tasks", "Coupons");
  await shot("firefox");
  await page.click('a[href*="mode=graph"]');
  await sees(".graph", "Coupons");
  await shot("firefox-graph");
  await page.keyboard.press("3");
  await sees("#loops", "got 849.15, want 849");
  assert.equal(await page.title(), "(2) crewlatch");
  await page.click('[aria-label="Review release-1.4"]');
  await sees("#sheet", "Discounts are a percentage");
  await shot("firefox-review");
  await page.focus('#sheet button[value="approve"]');
  await page.keyboard.press("Enter");
  await sees("body", "Approved “release-1.4”");
  assert.equal((await tester("loop_show", { run_id: release.run_id })).status, "DONE");
  assert.deepEqual(complaints, []);
});
