// Loaded into each node process of a gate. In jest or vitest, it adds the arguments that write a JSON report.
const program = process.argv[1] ?? "";
const jest = /[\\/](jest|jest\.js|react-scripts[\\/]scripts[\\/]test(\.js)?)$/.test(program);
const vitest = /[\\/](vitest|vitest\.mjs)$/.test(program);
if ((jest || vitest) && !process.env.CREWLATCH_IN_RUNNER) {
  process.env.CREWLATCH_IN_RUNNER = "1"; // A runner that a test starts is not the gate's.
  const file = `${process.env.CREWLATCH_REPORTS}/js-${process.pid}.json`;
  const given = (flag) => process.argv.some((argument) => argument.startsWith(flag));
  const added = jest ? ["--json", `--outputFile=${file}`] : ["--reporter=json", `--outputFile.json=${file}`];
  if (vitest && !given("--reporter")) added.push("--reporter=default");
  const end = process.argv.indexOf("--");
  process.argv.splice(end < 0 ? process.argv.length : end, 0, ...added);
}
