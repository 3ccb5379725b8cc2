// What a piece of work has changed, and what its tests said.
import { h, once } from './dom.js';
import { code, count, number, output, pill, readable } from './parts.js';

// foldedLines is the length from which a file's diff starts folded, unless it is a test's.
const foldedLines = 400;

export const names = (style, label, list) => list?.length > 0 && h(`p${style}`, `${label}: `, code(list.join(', ')));

export function testCounts(tests, flags) {
  return [
    tests && [
      h('p.line', pill(tests.failed ? 'bad' : 'good', `${number(tests.passed)} of ${count(tests.ran, 'test')} passed`),
        tests.holdout_failed > 0 && pill('bad', `${count(tests.holdout_failed, 'held-out test')} failed`)),
      tests.failed?.map(({ name, message, baseline }) => [h('p.refuted', baseline ? 'Its old version fails: ' : 'Failed: ', code(name)),
        output(name, message)]),
      names('.refuted', 'Did not run', tests.missing), names('.note', 'Changed test files', tests.changed),
      names('.soft', 'Added tests', tests.added), names('.note', 'Added and skipped', tests.skipped),
      names('.note', 'Flaky', tests.flaky), names('.soft', 'Known to fail', tests.known),
    ],
    flags?.map((flag) => h('p.note', 'Look at ', code(`${flag.file}:${flag.line}`), `, since ${readable(flag.reason)}: `, code(flag.text))),
  ];
}

// unquoted undoes git's escapes in a file's name, which has each byte of a letter such as é in octal.
const unquoted = (name) => name.replace(/(?:\\[0-7]{3})+|\\(["\\])/g, (bytes, plain) =>
  plain ?? new TextDecoder().decode(Uint8Array.from(bytes.slice(1).split('\\'), (byte) => parseInt(byte, 8))));

// parse splits git's patch into files, in its order, and numbers their lines.
function parse(diff) {
  const files = [];
  let before, after;
  for (const text of diff.replace(/\n$/, '').split('\n')) {
    const [file, hunk] = [files.at(-1), text.match(/^@@ -(\d+)\S* \+(\d+)/)];
    if (text.startsWith('diff --git ')) {
      const both = unquoted(text.slice('diff --git '.length));
      files.push({ path: both.match(/^("?)a\/(.*)\1 \1b\/\2\1$/)?.[2] ?? both, how: 'changed', lines: [], cuts: [], added: 0, removed: 0 });
      before = after = undefined;
    } else if (!file) {
      continue;
    } else if (text.startsWith('[…')) {
      file.cuts.push(text);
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

// changes shows a diff. Of a landing's, the files that need approval count as tests.
export function changes(review, landing) {
  const guarded = (landing?.needs_approval ?? []).map(({ path, blob }) => ({ path, how: blob ? 'changed' : 'deleted', test: true }));
  return once(review, JSON.stringify(guarded), () => patchOf({ ...review, files: [...review.files, ...guarded] }));
}

function patchOf({ run, dir, files, diff, no_diff: missing }) {
  const place = dir && h('p.soft', 'Work tree: ', code(dir));
  if (missing) return [place, h('p.note', missing)];
  const parts = parse(diff);
  const describe = ({ path, how }, test) =>
    [code(path), pill({ added: 'good', deleted: 'bad' }[how] ?? 'quiet', how), test && pill('warn', 'test or protected')];
  // git's paths start at the repository's top, which may lie above the project.
  const listed = (part) => files.find(({ path }) => part.path === path) ?? files.find(({ path }) => part.path.endsWith(`/${path}`));
  const shown = new Set(parts.map(listed));
  const line = ([kind, before, after, text]) => h(`div.${kind}`, h('i', String(before)), h('i', String(after)), code(text.replace(/\r$/, '')));
  return [
    h('h3', `${count(Math.max(files.length, parts.length), 'file')} changed`), place,
    run && files.length + parts.length === 0 && h('p.note', 'A gate without ', code('tests'), ' or ', code('on_stop'),
      ' is compared with the last commit, so work that is already committed does not show here.'),
    parts.map((part) => h('details.file', { key: part.path, open: Boolean(listed(part)?.test) || part.lines.length < foldedLines },
      h('summary.line', describe(part, listed(part)?.test), part.cuts.length > 0 && pill('warn', 'cut short'),
        h('span.push.soft', `+${part.added} −${part.removed}`)),
      h('div.diff', part.lines.map(line), part.cuts.map((text) => line(['hunk', '', '', text]))))),
    files.filter((file) => !shown.has(file)).map((file) => h('p.line', describe(file, file.test), h('span.soft', 'not in the diff above'))),
  ];
}
