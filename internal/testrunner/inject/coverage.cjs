// Measures which lines of some files this process runs inside their functions, with V8's own counters, and writes that as LCOV.
const fs = require("node:fs");
const { fileURLToPath } = require("node:url");

function trace(file, functions) {
  const source = fs.readFileSync(file, "utf8");
  const [script, ...inner] = functions;
  if (script.ranges[0].endOffset !== source.length) return ""; // What ran was compiled from the file.
  const ranges = inner.flatMap((found) => found.ranges);
  let [offset, text] = [0, `SF:${file}\n`];
  source.split("\n").forEach((line, i) => {
    const [start, end] = [offset + line.search(/\S|$/), (offset += line.length + 1)];
    const around = ranges.findLast((range) => range.startOffset < start && start < range.endOffset);
    const begun = inner.find(({ ranges: [range] }) => start <= range.startOffset && range.startOffset < end)?.ranges[0];
    if (around) text += `DA:${i + 1},${around.count}\n`;
    else if (begun) text += `FN:${i + 1},f${i}\nFNDA:${begun.count},f${i}\n`;
  });
  return `${text}end_of_record\n`;
}

module.exports = (files, dir) => {
  const session = new (require("node:inspector").Session)();
  session.connect();
  session.post("Profiler.enable");
  session.post("Profiler.startPreciseCoverage", { callCount: true, detailed: true });
  process.on("exit", () =>
    session.post("Profiler.takePreciseCoverage", (_, taken) => {
      const scripts = (taken?.result ?? []).filter(({ url }) => url.startsWith("file:") && files.includes(fileURLToPath(url)));
      fs.mkdirSync(dir, { recursive: true });
      fs.writeFileSync(`${dir}/lcov.info`, scripts.map(({ url, functions }) => trace(fileURLToPath(url), functions)).join(""));
    }),
  );
};
