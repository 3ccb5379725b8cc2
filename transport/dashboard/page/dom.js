// Building and updating elements. Text only ever enters the page as text nodes.

const drawn = new Set(['svg', 'path', 'foreignObject']);

export function h(spec, ...children) {
  const [tag, ...classes] = spec.split('.');
  const element = drawn.has(tag) ? document.createElementNS('http://www.w3.org/2000/svg', tag) : document.createElement(tag);
  if (classes.length) element.setAttribute('class', classes.join(' '));
  if (children[0]?.constructor === Object) {
    for (const [name, value] of Object.entries(children.shift())) {
      if (value !== false && value != null) element.setAttribute(name, value === true ? '' : value);
    }
  }
  element.append(...present(children));
  return element;
}

const present = (children) => [children].flat(Infinity).filter((child) => child);
const identity = (node) => `${node.nodeName} ${node.dataset?.key ?? ''}`;

// draw makes an element's content equal to children. It keeps the nodes that
// stay, and with them the focus, the selection and the scroll positions.
export function draw(element, children) {
  const focused = document.activeElement;
  patch(element, h('div', present(children)));
  if (focused !== document.activeElement && focused?.isConnected) focused.focus({ preventScroll: true });
}

function patch(have, want) {
  const spare = new Map();
  for (const node of have.childNodes) {
    if (!spare.has(identity(node))) spare.set(identity(node), []);
    spare.get(identity(node)).push(node);
  }
  const nodes = [...want.childNodes].map((wanted) => {
    const node = spare.get(identity(wanted))?.shift();
    if (node) update(node, wanted);
    return node ?? wanted;
  });
  for (const node of [...spare.values()].flat()) node.remove();
  nodes.forEach((node, i) => have.childNodes[i] === node || have.insertBefore(node, have.childNodes[i] ?? null));
}

function update(node, wanted) {
  if (node.nodeType === Node.TEXT_NODE) {
    if (node.data !== wanted.data) node.data = wanted.data;
    return;
  }
  // Whether a <details> is open is the reader's to say.
  for (const name of node.getAttributeNames()) if (name !== 'open' && !wanted.hasAttribute(name)) node.removeAttribute(name);
  for (const { name, value } of wanted.attributes) if (node.getAttribute(name) !== value) node.setAttribute(name, value);
  patch(node, wanted);
}

export const pill = (tone, text) => h(`span.pill.${tone}`, text);
export const who = (name) => h('bdi.who', name);
export const empty = (title, ...advice) => h('div.empty', h('strong', title), h('p', advice));
export const number = (n) => n.toLocaleString('en');
export const count = (n, noun) => `${number(n)} ${noun}${n === 1 ? '' : 's'}`;
export const lastPart = (path) => path.split('/').pop() || path;
export const output = (label, text) => text && h('pre.output', { tabindex: '0', role: 'group', 'aria-label': label }, readable(text).trimEnd());
export const holds = (filter, ...texts) => filter.toLowerCase().split(/\s+/).every((word) => texts.join('\n').toLowerCase().includes(word));
export const between = (from, to) => Math.max(Date.parse(to) - Date.parse(from), 0) / 1000;

// button runs the named action, which gets data.
export function button(style, action, data, text, more) {
  const attributes = Object.entries({ key: action, action, ...data }).map(([name, value]) => [`data-${name}`, String(value)]);
  return h(`button${style}`, { type: 'button', ...Object.fromEntries(attributes), ...more }, text);
}

// pager turns the pages of a list, of which this one has n entries.
export function pager(view, list, n, more) {
  const { offsets } = view.lists[list];
  const from = offsets.at(-1) ?? 0;
  return (more || from > 0) && h('div.line.pager', h('span.soft', n > 0 && `${number(from + 1)}–${number(from + n)}`),
    button('.push', 'newer', { list }, 'Newer', { disabled: from === 0 }), button('', 'older', { list, offset: from + n }, 'Older', { disabled: !more }));
}

// awaited stands in for a list that has not arrived.
export const awaited = (loaded) => (loaded?.problem ? h('p.refuted', loaded.problem) : h('p.soft', 'Loading…'));

// projectName has as much of a project's path as tells it from the others.
export function projectName(state, id) {
  const name = (of, parts) => (of.startsWith('name:') ? of.slice('name:'.length) : of.split('/').slice(-parts).join('/'));
  let parts = 1;
  while (parts < id.split('/').length && state.projects.some((other) => other.id !== id && name(other.id, parts) === name(id, parts))) parts++;
  return readable(name(id, parts) || id);
}

export function duration(seconds) {
  const s = Math.floor(seconds);
  const pair = (big, bigUnit, small, smallUnit) => `${Math.floor(big)}${bigUnit}` + (small >= 1 ? ` ${Math.floor(small)}${smallUnit}` : '');
  if (s < 60) return `${s}s`;
  if (s < 3600) return pair(s / 60, 'm', s % 60, 's');
  return s < 86400 ? pair(s / 3600, 'h', (s % 3600) / 60, 'm') : pair(s / 86400, 'd', (s % 86400) / 3600, 'h');
}

export function ago(time, now) {
  const seconds = between(time, now);
  return h('time.soft', { datetime: time, title: new Date(time).toLocaleString() }, seconds < 1 ? 'just now' : `${duration(seconds).split(' ')[0]} ago`);
}

// readable drops a terminal's colour codes, and spells out the controls that would hide or reorder text.
export const readable = (text) => text.replace(/\x1b\[[0-9;?]*[A-Za-z]|\r(?=\n)/g, '')
  .replace(/[\0-\x08\x0b-\x1f\x7f\u202a-\u202e\u2066-\u2069]/g, (c) => `\\u${c.charCodeAt(0).toString(16).padStart(4, '0')}`);
