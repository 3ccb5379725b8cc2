// Loaded into each node process of a gate. In jest, vitest and mocha, it has a report written and watching switched off.
// Task runners pass on NODE_OPTIONS and drop other variables, so all that it needs is in files beside it.
const fs = require("node:fs");
const path = require("node:path");
const { pathToFileURL } = require("node:url");

const run = path.dirname(__dirname);
const program = process.argv[1] ?? "";
const is = (names) => new RegExp(`[\\\\/](${names})(\\.[cm]?js)?$`).test(program);
const given = (flag) => process.argv.some((argument) => argument.startsWith(flag));
const drop = (pattern) => process.argv.splice(2, Infinity, ...process.argv.slice(2).filter((argument) => !pattern.test(argument)));
const add = (...added) => process.argv.splice(process.argv.includes("--") ? process.argv.indexOf("--") : Infinity, 0, ...added);
const reportFile = `${run}/reports/js-${process.pid}.json`;
const vitestReporter = JSON.stringify(pathToFileURL(`${__dirname}/vitest-reporter.mjs`).href);
// A run for a part of the suite has the test files in only, and may have the tests' titles, and files whose coverage is wanted.
const list = (name) => fs.readFileSync(`${run}/${name}`, "utf8").split("\n").filter(Boolean);
const [only, titles, cover] = fs.existsSync(`${run}/only-units`) ? ["only-units", "only-titles", "cover"].map(list) : [];
const literally = (text) => text.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");
const titlePattern = titles?.length && titles.length < 100 && !["-t", "--testNamePattern", "-g", "--grep", "-f", "--fgrep"].some(given) && `(${titles.map(literally).join("|")})$`;
const coverageDir = `${run}/reports/${process.pid}`;
const covered = cover?.map((file) => `**/${path.basename(file)}`);
const measure = () => cover?.length && require("./coverage.cjs")(cover, coverageDir);

function isInstalled(name) {
  try {
    return require.resolve(`${name}/package.json`, { paths: [process.cwd()] });
  } catch {
    return false;
  }
}

function jest() {
  drop(/^--watch(All)?(=.*)?$/);
  add("--watchAll=false", "--json", `--outputFile=${reportFile}`);
  if (!only) return;
  process.argv.splice(2, 0, ...only.map((file) => literally(file) + "$"));
  drop(/^--(passWithNoTests|coverage|collectCoverage)(=.*)?$/);
  add("--passWithNoTests", `--coverage=${cover.length > 0}`, ...(titlePattern ? [`--testNamePattern=${titlePattern}`] : []));
  if (cover.length) add("--coverageReporters=lcovonly", `--coverageDirectory=${coverageDir}`, ...covered.map((glob) => `--collectCoverageFrom=${glob}`));
}

function vitest() {
  drop(/^(-w|--watch(=.*)?|--run)$/);
  if (["watch", "dev"].includes(process.argv[2])) process.argv[2] = "run";
  if (only) process.argv.splice(process.argv[2] === "run" ? 3 : 2, 0, ...only);
  // Vite may refuse to read a file outside the project. It leaves a data URL, and what that imports, to Node.js.
  const reporter = Buffer.from(`export { default } from ${vitestReporter};`).toString("hex").replace(/../g, "%$&");
  add("--run", ...(given("--reporter") ? [] : ["--reporter=default"]), `--reporter=data:text/javascript,${reporter}`);
  if (!only) return;
  drop(/^--(passWithNoTests|coverage(\.\w+)?(=.*)?)$/);
  const provider = cover.length && ["v8", "istanbul"].find((name) => isInstalled(`@vitest/coverage-${name}`));
  add("--passWithNoTests", `--coverage.enabled=${Boolean(provider)}`, ...(titlePattern ? [`--testNamePattern=${titlePattern}`] : []));
  if (provider) add(`--coverage.provider=${provider}`, "--coverage.reporter=lcovonly", `--coverage.reportsDirectory=${coverageDir}`, ...covered.map((glob) => `--coverage.include=${glob}`));
}

// Build tools such as Angular's start vitest through its API, which they import or require.
function vitestAsLibrary() {
  require("node:module").registerHooks?.({
    resolve(specifier, context, next) {
      const found = next(specifier, context);
      if (specifier !== "vitest/node" || /\/node_modules\/@?vitest\//.test(context.parentURL) || found.url.endsWith(".cjs")) return found;
      const real = JSON.stringify(found.url);
      const source = `import * as real from ${real}; import { reporting } from ${vitestReporter}; export * from ${real};
        export const startVitest = reporting(real.startVitest), createVitest = reporting(real.createVitest);`;
      const file = `${run}/vitest-${require("node:crypto").randomUUID()}.mjs`; // require takes only a file.
      fs.writeFileSync(file, source);
      return { url: pathToFileURL(file).href, format: "module", shortCircuit: true };
    },
  });
}

// Any file can be a snapshot of vitest's, and only its reading tells.
function noteSnapshots() {
  const { readFile } = fs.promises;
  fs.promises.readFile = function (file, ...rest) {
    if (new Error().stack.includes("readSnapshotFile")) fs.appendFileSync(`${run}/reports/${process.pid}.snapshots`, `${file}\n`);
    return readFile.call(this, file, ...rest);
  };
}

function mocha() {
  drop(/^(-w|--watch)$/);
  measure();
  const loaded = require(require.resolve("mocha", { paths: [path.dirname(fs.realpathSync(program)), process.cwd()] }));
  const { prototype } = loaded.default ?? loaded;
  for (const name of only ? ["loadFiles", "loadFilesAsync"] : []) {
    const load = prototype[name];
    prototype[name] = function (...all) {
      this.files = this.files.filter((file) => only.includes(path.resolve(file)) || !fs.readFileSync(file, "utf8").match(/\b(describe|it|suite|test)\(/));
      return load.apply(this, all);
    };
  }
  const start = prototype.run;
  prototype.run = function (...all) {
    if (process.env.CREWLATCH_IN_RUNNER) return start.apply(this, all);
    process.env.CREWLATCH_IN_RUNNER = "1";
    if (titlePattern && !this.options.grep) this.grep(new RegExp(titlePattern));
    const files = new Map();
    const note = (status) => (test, error) => {
      const name = test.file ?? test.parent?.file ?? "mocha";
      if (!files.has(name)) files.set(name, { name, assertionResults: [] });
      const message = String(error?.stack ?? error?.message ?? "");
      if (test.type === "hook") return Object.assign(files.get(name), { status: "failed", message });
      files.get(name).assertionResults.push({ ancestorTitles: test.titlePath().slice(0, -1), title: test.title, status, failureMessages: [message] });
    };
    const write = () => fs.writeFileSync(reportFile, JSON.stringify({ testResults: [...files.values()] }));
    return start.apply(this, all).on("pass", note("passed")).on("fail", note("failed")).on("pending", note("skipped")).on("end", () => {
      write();
      process.on("uncaughtExceptionMonitor", (late) => {
        note("failed")({ type: "hook" }, late);
        write();
      });
    });
  };
}

if (process.env.CREWLATCH_IN_RUNNER) {
  // A runner that a test starts is not the gate's.
  if (process.env.VITEST) noteSnapshots();
} else if (is("jest|react-scripts[\\\\/]scripts[\\\\/]test")) {
  process.env.CREWLATCH_IN_RUNNER = "1";
  jest();
} else if (is("vitest")) {
  process.env.CREWLATCH_IN_RUNNER = "1";
  vitest();
} else if (is("_?mocha|mocha[\\\\/]lib[\\\\/]cli(?:[\\\\/]cli)?")) {
  mocha();
} else if (only && (is("eslint|prettier|xo|standard|oxlint|biome|stylelint|tsd|tstyche") || (is("tsc|vue-tsc") && given("--noEmit")))) {
  process.exit(0);
} else if (process.env.NODE_TEST_CONTEXT) {
  if (only && !process.env.CREWLATCH_IN_TEST && !only.includes(path.resolve(program))) process.exit(0);
  process.env.CREWLATCH_IN_TEST = "1";
  measure();
} else if (!is("npm|npx|npm-cli|npx-cli|pnpm|yarn") && fs.existsSync(`${run}/vitest`)) {
  vitestAsLibrary();
}
