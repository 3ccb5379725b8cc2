// Lists that the reader can filter, and turn the pages of.
import { h } from './dom.js';
import { need } from './link.js';
import { button, number } from './parts.js';

const typingMs = 250;
const lists = new Map();

// listOf returns the reader's choices for a list: the filter, and the offsets of the pages that lead to the present one.
export function listOf(...name) {
  const key = name.join(' ');
  if (!lists.has(key)) lists.set(key, { typed: '', filter: '', offsets: [] });
  return lists.get(key);
}

export function search(list, label, placeholder = 'Filter') {
  const input = async (typed) => {
    list.typed = typed;
    await new Promise((resolve) => setTimeout(resolve, typingMs));
    if (list.typed === typed) Object.assign(list, { filter: typed.trim(), offsets: [] });
  };
  return h('input', { type: 'search', 'aria-label': label, placeholder, value: list.typed, input });
}

// needPage is need for the list's present page, whose entries are the reply's field. From a page that has become empty it goes back.
export function needPage(list, route, field, request, options) {
  const loaded = need(route, { filter: list.filter, offset: list.offsets.at(-1) ?? 0, ...request }, options);
  if (!loaded.reply || loaded.reply[field].length > 0 || list.offsets.length === 0) return loaded;
  list.offsets.pop();
  return needPage(list, route, field, request, options);
}

// pager turns the pages of a list, of which this one has n entries.
export function pager({ offsets }, n, more) {
  const from = offsets.at(-1) ?? 0;
  return (more || from > 0) && h('div.line.pager', h('span.soft', `${number(from + 1)}–${number(from + n)}`),
    button('.small.push', 'Newer', () => { offsets.pop(); }, { disabled: from === 0 }),
    button('.small', 'Older', () => { offsets.push(from + n); }, { disabled: !more }));
}
