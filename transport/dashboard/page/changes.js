// What a piece of work has changed, and what its tests said.
import { count, h, number, output, pill, readable } from './dom.js';

// foldedLines is the length from which a file's diff starts folded, unless it is a test's.
const foldedLines = 400;

export const names = (style, label, list) => list?.length > 0 && h(`p${style}`, `${label}: `, h('code', readable(list.join(', '))));

export function testCounts(tests, flags) {
  return [
    tests && [
      h('p.line', pill(tests.failed ? 'bad' : 'good', `${number(tests.passed)} of ${count(tests.ran, 'test')} passed`),
        tests.holdout_failed > 0 && pill('bad', `${count(tests.holdout_failed, 'held-out test')} failed`)),
      tests.failed?.map(({ name, message }) => [h('p.refuted', h('code', readable(name))), output(name, message)]),
      names('.refuted', 'Did not run', tests.missing), names('.note', 'Changed test files', tests.changed), names('.soft', 'Added tests', tests.added),
      names('.note', 'Flaky', tests.flaky), names('.soft', 'Known to fail', tests.known),
    ],
    flags?.map((flag) => h('p.note', 'Look at ', h('code', readable(`${flag.file}:${flag.line}`)), `, since ${readable(flag.reason)}: `, h('code', readable(flag.text)))),
  ];
}

// parse splits git's patch into files, in its order, and numbers their lines.
function parse(diff) {
  const files = [];
  let before, after;
  for (const text of diff.replace(/\n$/, '').split('\n')) {
    const [file, hunk] = [files.at(-1), text.match(/^@@ -(\d+)\S* \+(\d+)/)];
    if (text.startsWith('diff --git ')) {
      const both = text.slice('diff --git '.length);
      files.push({ path: both.match(/^("?)a\/(.*)\1 \1b\/\2\1$/)?.[2] ?? both, how: 'changed', lines: [], added: 0, removed: 0 });
      before = after = undefined;
    } else if (!file) {
      continue;
    } else if (hunk) {
      [before, after] = [Number(hunk[1]), Number(hunk[2])];
      file.lines.push(['hunk', '', '', text]);
    } else if (before === undefined) {
      if (/^(new|deleted) file/.test(text)) file.how = text[0] === 'n' ? 'added' : 'deleted';
      else if (!/^(index|---|\+\+\+) /.test(text)) file.lines.push(['hunk', '', '', text]);
    } else if (text[0] === '+') {
      file.lines.push(['plus', '', after++, text]);
      file.added++;
    } else if (text[0] === '-') {
      file.lines.push(['minus', before++, '', text]);
      file.removed++;
    } else {
      file.lines.push(text[0] === ' ' ? ['same', before++, after++, text] : ['hunk', '', '', text]);
    }
  }
  return files;
}

export function changes({ dir, files, diff, no_diff: missing }) {
  const place = dir && h('p.soft', 'Work tree: ', h('code', readable(dir)));
  if (missing) return [place, h('p.note', missing)];
  const parts = parse(diff);
  const describe = ({ path, how }, test) => [h('code', readable(path)), pill({ added: 'good', deleted: 'bad' }[how] ?? 'quiet', how), test && pill('warn', 'test or protected')];
  // git's paths start at the repository's top, which may lie above the project.
  const listed = (part) => files.find(({ path }) => part.path === path) ?? files.find(({ path }) => part.path.endsWith(`/${path}`));
  const shown = new Set(parts.map(listed));
  return [
    h('h3', `${count(Math.max(files.length, parts.length), 'file')} changed`), place,
    files.length + parts.length === 0 && h('p.note', 'A gate without ', h('code', 'tests'), ' or ', h('code', 'on_stop'), ' is compared with the last commit, so work that is already committed does not show here.'),
    parts.map((part) => h('details.file', { open: listed(part)?.test || part.lines.length < foldedLines },
      h('summary.line', describe(part, listed(part)?.test), h('span.push.soft', `+${part.added} −${part.removed}`)),
      h('div.diff', part.lines.map(([kind, before, after, text]) => h(`div.${kind}`, h('i', String(before)), h('i', String(after)), h('code', readable(text.replace(/\r$/, '')))))))),
    files.filter((file) => !shown.has(file)).map((file) => h('p.line', describe(file, file.test), h('span.soft', 'not in the diff above'))),
  ];
}
