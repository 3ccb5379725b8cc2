// A reporter for vitest that writes its results to a file, in the shape of jest's JSON. The project's own outputFile has no say in it.
import { writeFileSync } from "node:fs";

const text = (result) => (result?.errors ?? []).map((error) => error.stack ?? error.message).join("\n");

function fileOf(file) {
  const entry = { name: file.filepath, assertionResults: [] };
  const visit = (task, titles) => {
    const state = task.result?.state;
    if (!task.tasks) {
      const status = state === "pass" ? "passed" : state === "fail" ? "failed" : "skipped";
      return entry.assertionResults.push({ ancestorTitles: titles, title: task.name, status, failing: task.fails, failureMessages: [text(task.result)] });
    }
    if (state === "fail") Object.assign(entry, { status: "failed", message: entry.message || text(task.result) });
    for (const child of task.tasks) visit(child, task === file ? titles : [...titles, task.name]);
  };
  visit(file, []);
  return entry;
}

let runs = 0;

export default class Reporter {
  path = new URL(`../reports/vitest-${process.pid}-${runs++}.json`, import.meta.url);

  onInit({ config }) {
    this.strict = !config.dangerouslyIgnoreUnhandledErrors;
  }

  onTestRunEnd(modules, errors) {
    this.onFinished(modules.map((module) => module.task), errors);
  }

  // Projects that share a file give its tests the same names, which are then numbered in this order.
  onFinished(files = [], errors = []) {
    const inOrder = [...files].sort((a, b) => (a.projectName ?? "").localeCompare(b.projectName ?? ""));
    const testResults = inOrder.map(fileOf);
    // An error outside of any test, as in a timer, fails its file.
    for (const error of this.strict && files.length ? errors : []) {
      Object.assign(testResults.find(({ name }) => name === error.VITEST_TEST_PATH) ?? testResults[0], { status: "failed", message: text({ errors: [error] }) });
    }
    writeFileSync(this.path, JSON.stringify({ testResults }));
  }
}

// reporting wraps a function that starts vitest, whose first argument that is an object has the options.
export function reporting(start) {
  return (...all) => {
    let at = all.findIndex((argument) => argument && typeof argument === "object" && !Array.isArray(argument));
    if (at < 0) at = start.name === "startVitest" ? 2 : 1;
    const options = all[at] ?? {};
    process.env.CREWLATCH_IN_RUNNER = "1";
    all[at] = { ...options, watch: false, reporters: [...[options.reporters ?? "default"].flat(), new Reporter()] };
    return start(...all);
  };
}
