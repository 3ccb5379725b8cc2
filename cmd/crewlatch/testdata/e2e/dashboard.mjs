// The dashboard in headless Chromium, with real agents behind it. DASHBOARD_SHOTS names a directory for screenshots.
import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { chromium } from "playwright-core";
import { binary, env, project, run, write } from "./world.mjs";

const cleanups = [];
const file = (name) => join(project, name);

async function agent(name, host) {
  const client = new Client({ name: host, version: "1" });
  await client.connect(new StdioClientTransport({ command: binary, args: ["serve", "--agent", name], cwd: project, env }));
  cleanups.push(() => client.close());
  return async (tool, args = {}) => {
    const result = await client.callTool({ name: tool, arguments: args }, undefined, { timeout: 180_000 });
    assert.ok(!result.isError, `${tool}: ${result.content[0].text}`);
    return result.structuredContent;
  };
}

// dashboard starts the command with no controlling terminal, or on one of its own.
async function dashboard(onTerminal) {
  const [program, ...args] = onTerminal ? ["script", "-qec", 'exec "$BINARY" dashboard', "/dev/null"] : [binary, "dashboard"];
  const child = spawn(program, args, { cwd: project, env: { ...env, BINARY: binary }, detached: true });
  const ended = once(child, "exit");
  const stop = () => {
    if (child.exitCode === null) onTerminal ? child.stdin.write("\x03") : child.kill("SIGINT");
    return ended;
  };
  cleanups.push(stop);
  let printed = "";
  for await (const chunk of child.stdout.iterator({ destroyOnReturn: false })) {
    const url = (printed += chunk).match(/(http:\S+)\s/);
    if (url) return { url: url[1], stop };
  }
  throw new Error(`the dashboard printed no URL: ${printed}`);
}

function makeProject() {
  write(file("crewlatch.toml"), `name = "shop"

[gates.tests]
command = "node cart.test.js"
protect = ["*.test.js"]

[gates.release]
command = "node --check cart.js"
protect = ["*.test.js"]
require_approval = true

[policy]
redact = ["hunter[0-9]+"]
`);
  write(file("cart.test.js"), `const total = require("./cart.js");
for (const [name, prices, off, want] of [["an empty cart", [], 0, 0], ["two items", [250, 199], 0, 449], ["a discount rounds down", [999], 15, 849]]) {
  const got = total(prices, off);
  console.log(got === want ? \`ok    \${name}\` : \`FAIL  \${name}: got \${got}, want \${want}\`);
  if (got !== want) process.exitCode = 1;
}
`);
  editCart("0");
  run("git", ["init", "-q"]);
  run("git", ["add", "-A"]);
  run("git", ["-c", "user.name=test", "-c", "user.email=test@example.invalid", "commit", "-qm", "start"]);
}

const editCart = (total) => write(file("cart.js"), `module.exports = (prices, off) => { const sum = prices.reduce((a, b) => a + b, 0); return ${total}; };\n`);

// work leaves three agents in the middle of their tasks.
async function work() {
  const [builder, reviewer, tester] = await Promise.all([agent("builder", "claude-code"), agent("reviewer", "codex"), agent("tester", "gemini-cli")]);
  await builder("mesh_summary", { summary: "Fixing the rounding of discounts in cart.js" });
  await reviewer("mesh_summary", { summary: "Preparing the 1.4 release" });
  await tester("mesh_summary", { summary: "Adding cases for empty carts and coupons" });
  await reviewer("remember", { content: "Prices are whole cents. A discount always rounds down, in the customer's favour.", tags: ["pricing"] });
  await tester("loop_run", { name: "pricing-decided", gate_query: "prices are whole cents" });

  const fix = await builder("loop_run", { name: "fix-discounts", gate: "tests", max_iterations: 8, max_tokens: 60_000, max_wallclock_s: 600 });
  for (const [total, claimed_done, note] of [["prices.length", false], ["sum", true, "Totals add up"], ["sum - off", false], ["sum * (1 - off / 100)", true, "Discounts are now a percentage"]]) {
    editCart(total);
    await builder("loop_lap", { run_id: fix.run_id, claimed_done, note, tokens: 11_750 });
  }
  const release = await reviewer("loop_run", { name: "release-1.4", gate: "release" });
  assert.equal(release.status, "PAUSE");

  await builder("mesh_lock", { action: "acquire", file_path: file("cart.js") });
  await reviewer("mesh_lock", { action: "acquire", file_path: file("CHANGELOG.md") });
  const granted = tester("mesh_lock", { action: "acquire", file_path: file("cart.js"), wait_s: 120 });
  granted.catch(() => {}); // It is awaited later, unless a check fails first.
  write(join(env.HOME, "bin/make"), "#!/bin/sh\nexec sleep 600\n");
  run("chmod", ["+x", join(env.HOME, "bin/make")]);
  const job = (who, command, slot) => who("shell_run", { command, slot, run_in_background: true, env: { PATH: `${env.HOME}/bin:${env.PATH}` } });
  await job(reviewer, "make dist", "build");
  await job(tester, "make e2e PASSWORD=hunter2", "build");

  await reviewer("mesh_send", { to: "builder", message: "Round down, never to the nearest cent." });
  await builder("mesh_inbox", { ack_through: (await builder("mesh_inbox")).ack_through });
  await builder("mesh_send", { to: "broadcast", message: "I hold cart.js until the discount test passes." });
  await tester("mesh_inbox");
  await tester("cache_get", { key: "coupons" });
  await tester("cache_set", { key: "coupons", value: ["SPRING"] });
  await builder("cache_get", { key: "coupons" });
  return { builder, reviewer, tester, fix, release, granted };
}

async function check() {
  makeProject();
  const browser = await chromium.launch({
    executablePath: execFileSync("sh", ["-c", "command -v chromium"], { encoding: "utf8" }).trim(),
    args: ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update", "--disable-sync"],
  });
  cleanups.push(() => browser.close());
  const page = await browser.newPage({ viewport: { width: 1280, height: 900 } });
  const complaints = [];
  const hosts = new Set();
  page.on("pageerror", (error) => complaints.push(error.message));
  page.on("console", (message) => message.type() === "error" && complaints.push(message.text()));
  page.on("request", (request) => hosts.add(new URL(request.url()).hostname));
  const sees = (panel, text) => page.locator(panel).getByText(text).first().waitFor();
  const button = (name) => page.getByRole("button", { name, exact: true });
  const shot = (name, more) => process.env.DASHBOARD_SHOTS && page.screenshot({ path: join(process.env.DASHBOARD_SHOTS, `${name}.png`), fullPage: true, ...more });
  const background = () => page.evaluate(() => getComputedStyle(document.body).backgroundColor);
  const fitsWidth = async () => assert.ok(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth), "the page scrolls sideways");

  const plain = await dashboard(false);
  await page.goto(plain.url);
  for (const [panel, advice] of [["#agents", "crewlatch init"], ["#loops", "loop_run"], ["#locks", "mesh_lock"], ["#jobs", "shell_run"], ["#mail", "mesh_send"]]) await sees(panel, advice);
  assert.doesNotMatch(page.url(), /token/);
  await page.reload();
  await sees("#link", "Live");
  await shot("empty");

  // All of this arrives without a reload.
  const { builder, tester, fix, release, granted } = await work();
  await sees("#agents", "Preparing the 1.4 release");
  await sees("#loops", "2 claims of “done” refuted by the gate");
  await sees("#loops", "47,000 of 60,000");
  await sees("#loops", "got 849.15, want 849");
  await sees("#locks", "tester has waited");
  await sees("#jobs", "1 of 1 taken, 1 waiting");
  await sees("#jobs", "make e2e");
  assert.doesNotMatch(await page.content(), /hunter2/);
  await sees("#mail", "acknowledged");
  await sees("#mail", "1 read");
  await sees("#figures", "3 closed");
  await page.locator(".figures div", { hasText: "cache hits" }).getByText("1", { exact: true }).waitFor();
  await sees("#loops", `crewlatch loop approve ${release.run_id}`);
  assert.equal(await button("Approve").count(), 0);

  const terminal = await dashboard(true);
  await page.goto(terminal.url);
  await button("Approve").waitFor();
  await page.getByLabel("Words to find").fill("discount");
  await page.keyboard.press("Enter");
  await sees("#memory", "always rounds down");
  await page.getByLabel("Words to find").blur();
  await page.evaluate(() => scrollTo(0, 0));
  await shot("light");
  await shot("dashboard", { clip: { x: 0, y: 0, width: 1280, height: 1046 } });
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
  await sees("#loops", "Totals add up");

  const confirm = async (control) => {
    await control.press("Enter");
    for (const key of ["Tab", "Enter"]) await page.keyboard.press(key);
  };
  await button("Break the lock on CHANGELOG.md").press("Enter");
  await shot("dialog", { fullPage: false });
  await page.keyboard.press("Escape");
  await confirm(button("Break the lock on cart.js"));
  assert.equal((await granted).by, "tester");
  assert.equal((await tester("mesh_lock", { file_path: file("CHANGELOG.md") })).by, "reviewer");

  const statusOf = async ({ run_id }) => (await tester("loop_show", { run_id })).status;
  editCart("sum");
  await confirm(button("Approve"));
  await sees("#toast", "has changed since the pass");
  editCart("sum * (1 - off / 100)");
  await confirm(button("Approve"));
  await sees("#toast", "Approved");
  assert.equal(await statusOf(release), "DONE");
  const second = await tester("loop_run", { name: "release-1.5", gate: "release" });
  await confirm(page.getByRole("article", { name: "release-1.5" }).getByRole("button", { name: "Reject" }));
  await sees("#toast", "Rejected");
  assert.equal(await statusOf(second), "HALT");
  await confirm(fixing.getByRole("button", { name: "Cancel" }));
  await sees("#toast", "Cancelled");
  assert.equal(await statusOf(fix), "KILLED");
  await page.locator("summary", { hasText: "fix-discounts" }).press("Enter");
  await page.locator("summary", { hasText: "release-1.4" }).press("Enter");
  await sees("#loops", "a person approved");
  await shot("ended");

  assert.deepEqual(complaints, []);
  assert.deepEqual([...hosts], ["127.0.0.1"]);
  await terminal.stop();
  await sees("#problem", "open its new URL");
  await page.goto(plain.url.replace(/#.*/, "#token=stale"));
  await sees("#problem", "out of date");
  assert.deepEqual(await plain.stop(), [0, null]);
}

try {
  await check();
} finally {
  for (const cleanup of cleanups.reverse()) await cleanup();
}
