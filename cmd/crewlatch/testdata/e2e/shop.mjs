// A project with agents at work in it and a dashboard on it, for the browser tests. DASHBOARD_SHOTS names a directory for screenshots.
import assert from "node:assert/strict";
import { execFileSync, spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { rmSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as pause } from "node:timers/promises";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { chromium } from "playwright-core";
import { binary, commitAll, env, project, run, write } from "./world.mjs";

export const cleanups = [];
export const file = (name) => join(project, name);

export async function agent(name, host, cwd = project) {
  const client = new Client({ name: host, version: "1" });
  await client.connect(new StdioClientTransport({ command: binary, args: ["serve", "--agent", name], cwd, env }));
  cleanups.push(() => client.close());
  const call = async (tool, args = {}) => {
    const result = await client.callTool({ name: tool, arguments: args }, undefined, { timeout: 180_000 });
    assert.ok(!result.isError, `${tool}: ${result.content[0].text}`);
    return result.structuredContent;
  };
  return Object.assign(call, { close: () => client.close() });
}

// dashboard starts the command with no controlling terminal, or on one of its own.
export async function dashboard(onTerminal) {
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

export const onTeam = process.argv[3] === "team";

export async function joinTeam() {
  const operator = { CREWLATCH_HOME: join(env.HOME, "hub"), CREWLATCH_AUTOSTART: "0" };
  const hub = spawn(binary, ["hub", "--listen", "127.0.0.1:0"], { env: { ...env, ...operator }, stdio: "ignore" });
  cleanups.push(() => hub.kill() && once(hub, "exit"));
  while (spawnSync(binary, ["hub", "ca"], { env: { ...env, ...operator } }).status !== 0) await pause(100);
  run(binary, ["tenant", "create", "acme"], operator);
  const input = spawnSync(binary, ["invite", "--tenant", "acme"], { env: { ...env, ...operator } }).stdout;
  assert.equal(spawnSync(binary, ["join"], { env, input }).status, 0);
}

export function makeProject() {
  write(file("crewlatch.toml"), `name = "shop"

[gates.tests]
command = "node cart.test.js"
protect = ["*.test.js"]

[gates.release]
command = "node --check cart.js"
protect = ["*.test.js"]
require_approval = true

[land]
gate = "tests"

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
  run("git", ["init", "-qb", "main"]);
  write(join(env.HOME, ".gitconfig"), "[user]\nname = test\nemail = test@example.invalid\n");
  write(file("NOTES.md"), "Prices are not decided yet.\n");
  commitAll();
}

export const editCart = (total) => write(file("cart.js"), `module.exports = (prices, off) => { const sum = prices.reduce((a, b) => a + b, 0); return ${total}; };\n`);

// work leaves three agents in the middle of their tasks.
export async function work() {
  const [builder, reviewer, tester] = await Promise.all([agent("builder", "claude-code"), agent("reviewer", "codex"), agent("tester", "gemini-cli")]);
  await builder("mesh_summary", { summary: "Fixing the rounding of discounts in cart.js" });
  await reviewer("mesh_summary", { summary: "Preparing the 1.4 release" });
  await tester("mesh_summary", { summary: "Adding cases for empty carts and coupons" });
  await reviewer("remember", { content: "Prices are whole cents. A discount always rounds down, in the customer's favour.", tags: ["pricing"], files: ["cart.js"] });
  await tester("loop_run", { name: "pricing-decided", gate_query: "prices are whole cents" });

  const fix = await builder("loop_run", { name: "fix-discounts", gate: "tests", max_iterations: 8, max_tokens: 60_000, max_wallclock_s: 600 });
  for (const [total, claimed_done, note] of [["prices.length", false], ["sum", true, "Totals add up, with hunter2"], ["sum - off", false], ["sum * (1 - off / 100)", true, "Discounts are now a percentage"]]) {
    editCart(total);
    await builder("loop_lap", { run_id: fix.run_id, claimed_done, note, tokens: 11_750 });
  }
  write(file("CHANGELOG.md"), "# 1.4\n\n- Discounts are a percentage.\n- The staging password is hunter2.\n");
  rmSync(file("NOTES.md"));
  const release = await reviewer("loop_run", { name: "release-1.4", gate: "release" });
  assert.equal(release.status, "PAUSE");

  await builder("mesh_lock", { action: "acquire", file_path: file("cart.js") });
  await reviewer("mesh_lock", { action: "acquire", file_path: file("CHANGELOG.md") });
  const granted = tester("mesh_lock", { action: "acquire", file_path: file("cart.js"), wait_s: 120 });
  granted.catch(() => {}); // It is awaited later, unless a check fails first.
  write(join(env.HOME, "bin/make"), "#!/bin/sh\necho building with hunter2\nwhile sleep 0.3; do echo step $((i=i+1)); done\n");
  run("chmod", ["+x", join(env.HOME, "bin/make")]);
  const job = (who, command, slot) => who("shell_run", { command, slot, run_in_background: true, env: { PATH: `${env.HOME}/bin:${env.PATH}` } });
  await job(reviewer, "make dist", "build");
  await job(tester, "make e2e PASSWORD=hunter2", "build");
  await job(builder, "make docs", "build");

  await reviewer("mesh_send", { to: "builder", message: "Round down, never to the nearest cent." });
  await builder("mesh_inbox", { ack_through: (await builder("mesh_inbox")).ack_through });
  await builder("mesh_send", { to: "broadcast", message: "I hold cart.js until the discount test passes." });
  await tester("mesh_inbox");
  await tester("mesh_send", { to: "dashboard", message: "May two coupons be combined?" });
  await tester("cache_get", { key: "coupons" });
  await tester("cache_set", { key: "coupons", value: ["SPRING"] });
  await builder("cache_get", { key: "coupons" });
  return { builder, reviewer, tester, fix, release, granted };
}

export const program = (name) => execFileSync("sh", ["-c", `command -v ${name}`], { encoding: "utf8" }).trim();
export const shotPath = (name) => process.env.DASHBOARD_SHOTS && join(process.env.DASHBOARD_SHOTS, `${name}.png`);

// openChromium returns a page, with the ways in which the tests look at it.
export async function openChromium() {
  const browser = await chromium.launch({
    executablePath: program("chromium"),
    args: ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update", "--disable-sync"],
  });
  cleanups.push(() => browser.close());
  const page = await browser.newPage({ viewport: { width: 1280, height: 800 } });
  page.setDefaultTimeout(60_000);
  const complaints = [];
  page.on("pageerror", (error) => complaints.push(error.message));
  page.on("console", (message) => message.type() === "error" && complaints.push(message.text()));
  page.on("request", (request) => new URL(request.url()).hostname === "127.0.0.1" || complaints.push(request.url()));
  const shot = (name, more) => shotPath(name) && page.screenshot({ path: shotPath(name), fullPage: true, ...more });
  const sees = (panel, text) => page.locator(panel).getByText(text).first().waitFor().catch(async (error) => {
    throw new Error(`${error.message}\n${complaints.join("\n")}\n${await page.locator("#toast").innerText()}\n${await page.locator(panel).first().innerText()}`);
  });
  const link = (name, within = "body") => page.locator(within).getByRole("link", { name, exact: true });
  // press clicks, and takes the pointer away, since the page ignores a click on what has just come to lie under it.
  const press = (control) => control.click().then(() => page.mouse.move(0, 0));
  return {
    page, complaints, shot, sees, link, press,
    openView: (name) => press(link(name, ".top")),
    lacks: (panel, text) => page.locator(panel).getByText(text).first().waitFor({ state: "detached" }),
    button: (name, within = "body") => page.locator(within).getByRole("button", { name, exact: true }),
    fitsWidth: async () => assert.ok(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth), "the page scrolls sideways"),
    // confirm presses a control by keyboard, and answers its question with yes.
    async confirm(control) {
      await control.press("Enter");
      await page.locator("#confirm[open]").waitFor();
      for (const key of ["Tab", "Enter"]) await page.keyboard.press(key);
    },
  };
}

export async function cleanly(check) {
  try {
    await check();
  } finally {
    for (const cleanup of cleanups.reverse()) await cleanup();
  }
}
