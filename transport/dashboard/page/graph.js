// Drawing the tasks' dependencies. A task stands to the right of all that it comes after.
import { count, empty, h } from './dom.js';

const [width, height, columnStep, rowStep] = [168, 42, 212, 50];

// reach adds to a set of ids all that next leads to.
function reach(ids, next) {
  const found = new Set(ids);
  for (const id of found) for (const other of next(id)) found.add(other);
  return found;
}

// place gives each task of one connected group a column and a row, near the rows of those that it comes after.
function place(group, before, after, top, places) {
  const waiting = new Map([...group].map((id) => [id, before(id).length]));
  let bottom = top;
  for (let column = 0, due = [...group].filter((id) => !waiting.get(id)); due.length; column++) {
    const wish = (id) => before(id).reduce((sum, other) => sum + places.get(other).row, 0) / before(id).length || top;
    let free = top;
    for (const [row, id] of due.map((id) => [Math.floor(wish(id)), id]).sort((a, b) => a[0] - b[0])) {
      places.set(id, { column, row: (free = Math.max(free, row) + 1) - 1 });
    }
    bottom = Math.max(bottom, free);
    due = due.flatMap(after).filter((id) => waiting.set(id, waiting.get(id) - 1).get(id) === 0);
  }
  return bottom;
}

// graph draws the chosen tasks, what they wait for and what waits for them. node draws one task.
export function graph(all, chosen, node) {
  const byID = new Map(all.map((task) => [task.id, task]));
  const dependents = new Map(all.map((task) => [task.id, []]));
  for (const task of all) for (const id of new Set(task.after)) dependents.get(id)?.push(task.id);
  const prerequisites = (id) => [...new Set(byID.get(id).after)].filter((other) => byID.has(other));
  const ids = chosen.map((task) => task.id);
  const wanted = new Set(ids);
  // What lies behind a task that is done no longer holds anything up.
  const shown = new Set([...reach(ids, (id) => (byID.get(id).state === 'done' && !wanted.has(id) ? [] : prerequisites(id))), ...reach(ids, (id) => dependents.get(id))]);
  const before = (id) => prerequisites(id).filter((other) => shown.has(other));
  const after = (id) => dependents.get(id).filter((other) => shown.has(other));

  const places = new Map();
  let rows = 0;
  for (const id of [...shown].sort((a, b) => a.localeCompare(b, 'en', { numeric: true }))) {
    if (!places.has(id) && before(id).length + after(id).length > 0) rows = place(reach([id], (of) => [...before(of), ...after(of)]), before, after, rows, places);
  }
  if (!places.size) return h('div.card', empty('No dependencies to draw', 'None of these tasks comes after another.'));
  const at = (id) => ({ x: places.get(id).column * columnStep, y: places.get(id).row * rowStep });
  const edge = (from, to) => {
    const [x1, y1, x2, y2, bend] = [at(from).x + width, at(from).y + height / 2, at(to).x, at(to).y + height / 2, (columnStep - width) / 2];
    return h(byID.get(from).state === 'done' ? 'path.met' : 'path', { d: `M${x1} ${y1} C${x1 + bend} ${y1} ${x2 - bend - 6} ${y2} ${x2} ${y2} m-6 -4 l6 4 l-6 4` });
  };
  const placed = [...places.keys()];
  // An arrow that a longer chain implies is left out. The tasks were placed after their prerequisites, and each is one bit of a set.
  const bit = new Map(placed.map((id, i) => [id, 1n << BigInt(i)]));
  const behind = new Map();
  const direct = (id) => {
    const implied = before(id).reduce((set, other) => set | behind.get(other), 0n);
    behind.set(id, before(id).reduce((set, other) => set | bit.get(other), implied));
    return before(id).filter((other) => !(implied & bit.get(other)));
  };
  return [
    h('div.card.graph', { tabindex: '0', role: 'group', 'aria-label': 'Dependencies' },
      h('svg', { width: Math.max(...placed.map((id) => at(id).x)) + width, height: rows * rowStep },
        placed.map((id) => direct(id).map((other) => edge(other, id))),
        placed.map((id) => h('foreignObject', { 'data-key': id, ...at(id), width, height }, node(byID.get(id)))))),
    h('p.soft', 'An arrow leads to the task that waits, unless a longer chain does. The filter narrows the graph to a task’s own chains.',
      shown.size > places.size && ` Not drawn: ${count(shown.size - places.size, 'task')} without dependencies.`),
  ];
}
