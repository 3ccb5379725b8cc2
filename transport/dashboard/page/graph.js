// The tasks' dependencies. The server lays them out: a task stands to the right of all that it comes after.
import { toTask } from './address.js';
import { $, h, once } from './dom.js';
import { need } from './link.js';
import { awaited, button, count, empty, link, readable } from './parts.js';
import { hasEnded, standing } from './standing.js';

const [leastZoom, mostZoom, zoomStep] = [0.03, 2, 1.25];
// padding is around the drawing, in pixels. Until the reader zooms, that fits the width, down to legibleZoom.
const [padding, legibleZoom] = [16, 0.7];
let chosenZoom;
// drawn is the last graph that was laid out. It stays until the next one is, so that the reader keeps their place.
let drawn;

// reach adds to a set of ids all that next leads to.
function reach(ids, next) {
  const found = new Set(ids);
  for (const id of found) for (const other of next(id)) found.add(other);
  return found;
}

// chains returns the chosen tasks, what they wait for and what waits for them, each with its place among them of those that it comes after.
function chains(all, chosen) {
  const byID = new Map(all.map((task) => [task.id, task]));
  const before = (id) => (byID.get(id).after ?? []).filter((other) => byID.has(other));
  const dependents = new Map(all.map((task) => [task.id, []]));
  for (const { id } of all) for (const other of before(id)) dependents.get(other).push(id);
  const ids = new Set(chosen.map((task) => task.id));
  // What lies behind a task that is done no longer holds anything up.
  const earlier = reach(ids, (id) => (byID.get(id).state === 'done' && !ids.has(id) ? [] : before(id)));
  const shown = earlier.union(reach(ids, (id) => dependents.get(id)));
  const linked = [...shown].filter((id) => [...before(id), ...dependents.get(id)].some((other) => shown.has(other)))
    .sort((a, b) => a.split('-')[1] - b.split('-')[1]);
  const places = new Map(linked.map((id, i) => [id, i]));
  const after = linked.map((id) => before(id).filter((other) => places.has(other)).map((other) => places.get(other)));
  return { tasks: linked.map((id) => byID.get(id)), after, alone: shown.size - linked.length };
}

// path bends only in the gaps between the columns, and crosses each column in its own lane.
function path({ nodes, node_width: width }, { from, to, through }) {
  let [x, y] = [nodes[from].x + width / 2, nodes[from].y];
  let d = `M${x} ${y}`;
  for (const next of [...through, nodes[to]]) {
    const [left, middle] = [next.x - width / 2, (x + next.x - width / 2) / 2 - 4];
    [d, x, y] = [`${d}C${middle} ${y} ${middle} ${next.y} ${left - 7} ${next.y}`, next.x + width / 2, next.y];
    d += next === nodes[to] ? 'h6m-5 -4l5 4l-5 4' : `H${x}`;
  }
  return d;
}

// zoomTo keeps in its place what is at a point of the frame, or else in its middle.
function zoomTo(zoom, point) {
  const [frame, sheet] = [$('.graph'), $('.drawing')];
  const [x, y] = point ?? [frame.clientWidth / 2, frame.clientHeight / 2];
  const [old, left, top] = [Number(sheet.style.getPropertyValue('--zoom')), frame.scrollLeft, frame.scrollTop];
  sheet.style.setProperty('--zoom', chosenZoom = Math.min(Math.max(zoom(old), leastZoom), mostZoom));
  frame.scrollTo((left + x - padding) * chosenZoom / old - x + padding, (top + y - padding) * chosenZoom / old - y + padding);
}

addEventListener('wheel', (event) => {
  const frame = (event.ctrlKey || event.metaKey) && event.target.closest('.graph')?.getBoundingClientRect();
  if (!frame) return;
  event.preventDefault();
  zoomTo((old) => old * zoomStep ** -Math.min(Math.max(event.deltaY / 40, -1), 1), [event.clientX - frame.x, event.clientY - frame.y]);
}, { passive: false });
addEventListener('pointermove', ({ target, buttons, pointerType, movementX, movementY }) => {
  if (buttons === 1 && pointerType === 'mouse') target.closest?.('.drawing')?.parentElement.scrollBy(-movementX, -movementY);
});

// graph draws the chains of the tasks that match, or with no filter those of the open ones. Once all have ended, it draws them all.
export function graph(state, at, all, matches) {
  const chosen = all.filter(matches || ((task) => !hasEnded(task)));
  const wanted = chains(all, matches || chosen.length ? chosen : all);
  if (!wanted.tasks.length) return h('div.card', empty('No dependencies to draw', 'None of these tasks comes after another.'));
  const loaded = need('layout', { after: wanted.after }, { every: 60_000 });
  if (loaded.reply) drawn = { ...wanted, layout: loaded.reply, project: at.project };
  else if (loaded.problem || drawn?.project !== at.project) return h('div.card', awaited(loaded));
  const { tasks, alone, layout } = drawn;
  const { width, height, node_width: nodeWidth, node_height: nodeHeight } = layout;
  const looks = tasks.map((task) => [task.id, task.title, ...standing(task, state, at.project), task.state === 'done', matches && matches(task)]);
  const node = ([id, title, tone, words, , found], i) => link(`.node.${tone}${found ? '.found' : ''}`, toTask(id),
    [h('span.one-line', readable(title)), h('small.one-line', `${id} · ${words}`)], {
      key: id, title, draggable: 'false',
      style: { left: `${layout.nodes[i].x - nodeWidth / 2}px`, top: `${layout.nodes[i].y - nodeHeight / 2}px` },
    });
  const drawing = once(layout, JSON.stringify([at.project, looks]), () => h('div',
    h('svg', { width, height }, layout.arrows.map((arrow) => h(looks[arrow.from][4] ? 'path.met' : 'path', { d: path(layout, arrow) }))), looks.map(node)));
  const zoom = chosenZoom ?? Math.min(Math.max(($('main').clientWidth - 6 * padding) / width, legibleZoom), 1);
  const fit = () => Math.min(($('.graph').clientWidth - 2 * padding) / width, (0.7 * innerHeight - 2 * padding) / height, 1);
  const sizes = { '--zoom': zoom, '--width': `${width}px`, '--height': `${height}px`, '--node-width': `${nodeWidth}px`, '--node-height': `${nodeHeight}px` };
  return [
    h('div.card.framed', h('div.zoom',
      button('.small', '−', () => zoomTo((old) => old / zoomStep), { 'aria-label': 'Zoom out', 'aria-keyshortcuts': '-' }),
      button('.small', '+', () => zoomTo((old) => old * zoomStep), { 'aria-label': 'Zoom in', 'aria-keyshortcuts': '+' }),
      button('.small', 'Fit', () => zoomTo(fit), { 'aria-keyshortcuts': '0' })),
    h('div.graph', { tabindex: '0', role: 'group', 'aria-label': 'Dependencies' }, h('div.drawing', { style: sizes }, drawing))),
    h('p.soft', 'An arrow leads to the task that waits, unless a longer chain does. The filter narrows the graph to a task’s own chains.',
      alone > 0 && ` Not drawn: ${count(alone, 'task')} without dependencies.`),
  ];
}
