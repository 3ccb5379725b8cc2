// The small parts and the formats that all views share.
import { h } from './dom.js';

// readable drops a terminal's colour codes, and spells out the controls that would hide or reorder text.
export const readable = (text = '') => text.replace(/\x1b\[[0-9;?]*[A-Za-z]|\r(?=\n)/g, '')
  .replace(/[\0-\x08\x0b-\x1f\x7f\u202a-\u202e\u2066-\u2069]/g, (c) => `\\u${c.charCodeAt(0).toString(16).padStart(4, '0')}`);
const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);
export const asSentence = (text) => readable(`${capital(text).replace(/\.$/, '')}.`);
export const holds = (filter, ...texts) => filter.toLowerCase().split(/\s+/).every((word) => texts.join('\n').toLowerCase().includes(word));
export const sum = (numbers) => numbers.reduce((a, b) => a + (b ?? 0), 0);

const [plain, compact] = [new Intl.NumberFormat('en'), new Intl.NumberFormat('en', { notation: 'compact' })];
export const number = (n) => plain.format(n);
export const roughly = (n) => compact.format(n);
export const count = (n, noun) => `${number(n)} ${noun}${n === 1 ? '' : 's'}`;
export const dollars = (usd) => (usd < 0.005 ? 'under $0.01' : `$${usd.toFixed(2)}`);

export const between = (from, to) => Math.max(Date.parse(to) - Date.parse(from), 0) / 1000;

export function duration(seconds) {
  const s = Math.floor(seconds);
  const pair = (big, bigUnit, small, smallUnit) => `${Math.floor(big)}${bigUnit}` + (small >= 1 ? ` ${Math.floor(small)}${smallUnit}` : '');
  if (s < 60) return `${s}s`;
  if (s < 3600) return pair(s / 60, 'm', s % 60, 's');
  return s < 86400 ? pair(s / 3600, 'h', (s % 3600) / 60, 'm') : pair(s / 86400, 'd', (s % 86400) / 3600, 'h');
}

const timeFormat = (options) => {
  const format = new Intl.DateTimeFormat(undefined, { hour: '2-digit', minute: '2-digit', hourCycle: 'h23', ...options });
  return (time) => format.format(new Date(time));
};
export const [minuteOf, secondOf, dayOf] = [{}, { second: '2-digit' }, { month: 'short', day: 'numeric' }].map(timeFormat);

export function ago(time, now) {
  const seconds = between(time, now);
  return h('time.soft', { datetime: time, title: dayOf(time) }, seconds < 1 ? 'just now' : `${duration(seconds).split(' ')[0]} ago`);
}

// projectName has as much of a project's path as tells it from the others.
export function projectName(state, id) {
  const name = (of, parts) => (of.startsWith('name:') ? of.slice('name:'.length) : of.split('/').slice(-parts).join('/'));
  let parts = 1;
  while (parts < id.split('/').length && state.projects.some((other) => other.id !== id && name(other.id, parts) === name(id, parts))) parts++;
  return readable(name(id, parts) || id);
}

export const pill = (tone, text) => h(`span.pill.${tone}`, text);
export const who = (name) => h('bdi.who', name);
export const code = (text) => h('code', readable(text));
export const prose = (style, text) => text && h(`p.text${style}`, { dir: 'auto' }, readable(text));
export const output = (label, text) => text && h('pre.output', { tabindex: '0', role: 'group', 'aria-label': label }, readable(text).trimEnd());
export const empty = (title, ...advice) => h('div.empty', h('strong', title), h('p', advice));
export const button = (style, text, act, more) => h(`button${style}`, { type: 'button', key: text, act, ...more }, text);
export const link = (style, href, text, more) => h(`a${style}`, { href, ...more }, text);
export const outward = (url, text) => (/^https?:\/\//.test(url) ? link('', url, readable(text), { target: '_blank', rel: 'noreferrer' }) : readable(text));

// facts lists the pairs of a name and a value that have a value.
export const facts = (...pairs) => h('dl.facts', pairs.map(([name, ...value]) => value[0] && [h('dt.soft', name), h('dd', value)]));
export const figures = (...pairs) => h('dl.figures', pairs.map(([name, value]) => value && h('div', h('dt.soft', name), h('dd', value))));

// panel is a part of a view. One with nothing in it takes no room.
export function panel(id, title, content, ...tools) {
  if (![content].flat(Infinity).some(Boolean)) return null;
  return h('section.card', { id, 'aria-label': title, tabindex: '-1' }, h('header.line', h('h2', title), h('span.push.line', tools)), content);
}

// awaited stands in for what has not arrived. problemOf says why what has arrived is not being renewed.
export const problemOf = (loaded) => loaded.problem && h('p.refuted', { role: 'alert' }, loaded.problem);
export const awaited = (loaded) => problemOf(loaded) || h('p.soft', 'Loading…');
