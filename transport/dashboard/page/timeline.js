// The workers' time, with a lane for each.
import { toTask } from './address.js';
import { h } from './dom.js';
import { dayOf, duration, minuteOf, readable, secondOf, sum } from './parts.js';
import { phases } from './standing.js';

// A time of more than gapMs in which no crew ran is left out. ticks is the number of times on the axis.
const [gapMs, ticks] = [10 * 60_000, 5];

// axisOf returns the stretches in which a crew ran, each with where it starts on the axis. The spans are oldest first.
function axisOf(spans) {
  const stretches = [];
  for (const { from, until } of spans) {
    const last = stretches.at(-1);
    if (last && from - last.until <= gapMs) last.until = Math.max(last.until, until);
    else stretches.push({ from, until, start: last ? last.start + last.until - last.from : 0 });
  }
  return stretches;
}

export function timeline(stored, tasks) {
  // No task had the use of a lap that could not begin.
  const spans = stored.map((span) =>
    ({ ...span, ...(span.void && { phase: 'paused', task: '' }), from: Date.parse(span.began), until: Date.parse(span.ended) }));
  const stretches = axisOf(spans);
  const length = sum(stretches.map(({ from, until }) => until - from)) || 1;
  const percent = (ms) => `${100 * ms / length}%`;
  const titles = new Map(tasks.map((task) => [task.id, readable(task.title)]));

  function bar({ task, phase, from, until }) {
    const stretch = stretches.findLast((one) => one.from <= from);
    const style = { left: percent(stretch.start + from - stretch.from), width: percent(until - from) };
    const name = titles.get(task) ?? task;
    const title = [name, `${phases[phase][0]}, ${duration((until - from) / 1000)} from ${secondOf(from)}`].filter(Boolean).join('\n');
    // The table below has the same links, for the keyboard.
    return h(`${task ? 'a' : 'i'}.${phase}`, { style, title, ...(task && { href: toTask(task), tabindex: '-1' }) },
      phase === 'agent' && until - from > length / 20 && h('span', name));
  }
  const inWords = (own) => [...Map.groupBy(own, (span) => span.phase)]
    .map(([phase, some]) => `${phases[phase][0]} ${duration(sum(some.map(({ from, until }) => until - from)) / 1000)}`).join(', ');
  const format = stretches.at(-1).until - stretches[0].from > 20 * 3600_000 ? dayOf : length < 10 * 60_000 ? secondOf : minuteOf;
  const timeAt = (offset) => (({ from, start }) => from + offset - start)(stretches.findLast(({ start }) => start <= offset));
  const lanes = [...Map.groupBy(spans, (span) => span.worker)].sort(([a], [b]) => a.localeCompare(b, 'en', { numeric: true }));
  const breaks = stretches.slice(1).map(({ start, from }) => h('b', { style: { left: percent(start) }, title: `Nothing ran until ${dayOf(from)}` }));
  return h('div.timeline',
    lanes.map(([worker, own]) => [h('bdi.who.one-line', worker), h('div.lane', { role: 'img', 'aria-label': inWords(own) }, own.map(bar), breaks)]),
    h('span'), h('div.axis.soft', Array.from({ length: ticks }, (_, i) => h('span', format(timeAt(length * i / (ticks - 1)))))));
}
