// Describing elements, and making the page equal to a description. Text only ever enters the page as text nodes.

export const $ = (selector) => document.querySelector(selector);

const present = (children) => [children].flat(Infinity).filter((child) => child);

// h describes an element. Beside attributes, it may get a key that tells it from its siblings, styles,
// a field's value, and functions: act for a click or a submission, and input for a change of the value.
export function h(spec, ...children) {
  const [tag, ...classes] = spec.split('.');
  const { key, style, act, input, ...attributes } = children[0]?.constructor === Object && !children[0].tag ? children.shift() : {};
  if (classes.length) attributes.class = classes.join(' ');
  return { tag, identity: `${tag} ${key ?? attributes.id ?? classes[0]}`, style, act, input, attributes, children: present(children) };
}

const described = new WeakMap();
export const descriptionOf = (node) => described.get(node);

const remembered = new WeakMap();

// once keeps what build has made of a source for as long as the version stays, which spares drawing that again.
export function once(source, version, build) {
  if (remembered.get(source)?.version !== version) remembered.set(source, { version, made: build() });
  return remembered.get(source).made;
}

// draw makes an element's content equal to children. It keeps the nodes that stay, and with them the selection and the
// scroll positions. The focus follows a link that moves, and else falls to the surrounding part, never to a neighbour.
export function draw(element, children) {
  const focused = document.activeElement;
  const parts = [];
  for (let part = focused; (part = part?.parentElement?.closest('section, main'));) parts.push(part);
  patch(element, present(children));
  if (!focused || focused === document.activeElement) return;
  const part = parts.find((one) => one.isConnected);
  const moved = focused.hash && [...part?.querySelectorAll('a') ?? []].find((link) => link.hash === focused.hash);
  (focused.isConnected ? focused : moved || part)?.focus({ preventScroll: true });
}

function patch(parent, wanted) {
  const spare = Map.groupBy(parent.childNodes, (node) => described.get(node)?.identity);
  const nodes = wanted.map((want) => update(spare.get(want.identity)?.shift() ?? create(want), want));
  for (const node of [...spare.values()].flat()) node.remove();
  let next = parent.firstChild;
  for (const node of nodes) {
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
}

function create({ tag }) {
  if (!tag) return document.createTextNode('');
  return tag === 'svg' || tag === 'path' ? document.createElementNS('http://www.w3.org/2000/svg', tag) : document.createElement(tag);
}

function update(node, want) {
  if (!want.tag) {
    if (node.data !== String(want)) node.data = want;
    return node;
  }
  const old = described.get(node);
  if (old === want) return node;
  described.set(node, want);
  const isField = node.matches('input, textarea, select');
  for (const name in { ...old?.attributes, ...want.attributes }) {
    const value = want.attributes[name];
    // Whether a <details> is open is the reader's to say.
    if (value === old?.attributes[name] || (name === 'open' && old) || (name === 'value' && isField)) continue;
    if (value === false || value == null) node.removeAttribute(name);
    else node.setAttribute(name, value === true ? '' : value);
  }
  for (const name in { ...old?.style, ...want.style }) node.style.setProperty(name, want.style?.[name] ?? '');
  patch(node, want.children);
  const text = isField && String(want.attributes.value).replace(/\r\n?/g, '\n');
  if (isField && node.value !== text) node.value = text;
  return node;
}
