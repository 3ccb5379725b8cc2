// A reporter for node:test that writes its results to a file, in the shape of jest's JSON.
import { readFileSync, writeFileSync } from "node:fs";
import { resolve } from "node:path";

// A file that only asserts is one test. A helper exports something.
function isPlainScript(name) {
  const source = readFileSync(name, "utf8");
  return /\bassert\b/.test(source) && !/node:test|^\s*(export\b|(module\.)?exports\b)|\b(it|test|describe)\(['"`]/m.test(source);
}

export default async function* report(events) {
  const files = new Map();
  const titles = [];
  for await (const { type, data } of events) {
    if (type === "test:start") titles[data.nesting] = data.name;
    if (type !== "test:pass" && type !== "test:fail") continue;
    const name = data.file?.replace(/^file:\/\//, "") ?? resolve(data.name);
    if (!files.has(name)) files.set(name, { name, assertionResults: [] });
    const file = files.get(name);
    const error = data.details?.error;
    const message = String(error?.cause?.message ?? error?.message ?? "");
    // A file that declares no test, or ends early, is reported as one test with the file's name.
    if (data.details?.type === "suite" || (data.nesting === 0 && resolve(data.name) === name)) {
      if (type === "test:fail") Object.assign(file, { status: "failed", message });
      else if (data.details?.type !== "suite" && isPlainScript(name)) file.assertionResults.push({ ancestorTitles: [], title: "the script", status: "passed" });
    } else {
      const unrun = data.skip !== undefined || data.todo !== undefined;
      file.assertionResults.push({
        ancestorTitles: titles.slice(0, data.nesting),
        title: data.name,
        status: unrun ? "skipped" : type === "test:pass" ? "passed" : "failed",
        failing: Boolean(data.expectFailure),
        failureMessages: [message],
      });
    }
  }
  writeFileSync(new URL(`../reports/node-${process.pid}.json`, import.meta.url), JSON.stringify({ testResults: [...files.values()] }));
}
