// The chosen project's tasks: the board, and the sheet in which one is added or edited.
import { testCounts } from './changes.js';
import { ago, awaited, button, empty, h, holds, number, output, pill, readable, who } from './dom.js';
import { graph } from './graph.js';
import { backlog } from './link.js';
import { evidence } from './queue.js';

const tones = { blocked: 'bad', waiting: 'quiet', ready: 'busy', claimed: 'warn', landing: 'warn', done: 'good', cancelled: 'quiet' };
const priorities = ['0, first', '1', '2', '3', '4, last'];
// cardStep is how many cards a column shows at first, and adds on request.
const cardStep = 25;

const hasEnded = (task) => task.state === 'done' || task.state === 'cancelled';
const age = (task) => Number(task.id.split('-')[1]);
// Agents take tasks by priority, and then the oldest. The ended ones are listed newest first.
const inOrder = (a, b) => (hasEnded(a) ? age(b) - age(a) : a.priority - b.priority || age(a) - age(b));

export function tasks(state, view) {
  const switcher = h('div.line', [false, true].map((on) => button('.small', 'graph', { on, key: on }, on ? 'Graph' : 'Board', { 'aria-pressed': String(view.graph === on) })),
    button('.small.primary.push', 'newTask', {}, 'Add a task'));
  if (!backlog()) return h('div.card', empty('No tasks', 'Run ', h('code', 'crewlatch task import plan.md'), ', or ', button('.small', 'newTask', {}, 'Add a task')));
  const all = view.loaded.tasks?.reply?.tasks;
  if (!all) return h('div.card', awaited(view.loaded.tasks));
  const { filter } = view.lists.tasks;
  const kept = all.filter((task) => holds(filter, task.id, task.title, task.owner, task.state, task.reason));
  const node = (task) => button(`.node.${tones[task.state]}${filter && kept.includes(task) ? '.found' : ''}`, 'task', { id: task.id },
    [h('small', `${task.id} · ${task.state}`), h('span', readable(task.title))], { title: task.title });
  return [switcher, view.graph ? graph(all, filter ? kept : kept.filter((task) => !hasEnded(task)), node) : board(kept, view)];
}

function board(kept, view) {
  if (!kept.length) return h('div.card', empty('Nothing matches', 'Try other words.'));
  return h('div.board', Object.entries(tones).map(([state, tone]) => {
    const column = kept.filter((task) => task.state === state).sort(inOrder);
    const [shown, all] = [view.cards[state] ?? cardStep, view.lists.tasks.filter ? column.length : backlog().states[state] ?? column.length];
    return column.length > 0 && h('section.column', { 'data-key': state, 'aria-label': state }, h('h3.line', pill(tone, state), h('span.soft', number(all))),
      h('ul', column.slice(0, shown).map(card),
        column.length > shown ? h('li', button('.small', 'moreCards', { state, n: shown + 4 * cardStep }, `Show more of ${number(column.length - shown)}`))
          : all > column.length && h('li.soft', 'The rest is in ', h('code', 'crewlatch task list'), '.')));
  }));
}

function card(task) {
  const { id, priority } = task;
  const move = (by, mark, word) => button('.small', 'move', { id, priority: priority + by, key: word }, mark,
    { 'aria-label': `Move ${id} ${word}`, title: `Move ${word}`, disabled: !priorities[priority + by] });
  return h('li.card.task', { 'data-key': id }, button('.plain', 'task', { id }, h('span.clamped', readable(task.title))),
    task.reason && h('p.clamped.note', readable(task.reason)),
    task.state === 'waiting' && h('p.clamped.soft', `after ${task.after.join(', ')}`),
    h('div.line', h('span.soft', id), task.owner && who(task.owner), task.unverified && pill('warn', 'unverified'), task.commit && h('code.soft', task.commit.slice(0, 8)),
      !hasEnded(task) && h('span.push.line.tight', h('span.soft', { title: 'Priority' }, `P${priority}`), move(-1, '↑', 'earlier'), move(1, '↓', 'later'))),
    task.state === 'blocked' && button('.small', 'unblock', { id }, 'Unblock', { 'aria-label': `Unblock ${id}` }));
}

// history is what has happened to a task.
export function history(state, task) {
  const failure = task.last_verdict;
  return [
    task.tree && h('p.soft', 'Work tree: ', h('code', readable(task.tree.dir)), ` on ${readable(task.tree.machine)}`),
    task.notes?.map((note) => [h('p.soft', who(note.by), ' · ', ago(note.at, state.now)), h('p.text.quote', { dir: 'auto' }, readable(note.text))]),
    failure && [h('h3', 'Why its last finish failed'), h('p.text', readable([failure.detail, ...(failure.files ?? [])].join('\n'))), testCounts(failure.tests), output('Gate output', failure.gate_output)],
    task.evidence && [h('h3', `Landing ${task.evidence.landing_id}`), evidence(state, task.evidence)],
  ];
}

export function task(state, view, reply) {
  const old = reply?.tasks[0] ?? { title: '', after: [], priority: 2 };
  const { id } = old;
  const disabled = hasEnded(old);
  return h('form.part', { 'data-action': 'saveTask', 'data-key': id },
    h('div.line', h('h2', id ?? 'A new task'), id && pill(tones[old.state], old.state), old.owner && who(old.owner)),
    old.reason && h('p.text.note', readable(old.reason)),
    h('label', 'Title', h('input', { name: 'title', value: old.title, required: true, disabled })),
    h('label', 'Description', h('textarea', { name: 'body', rows: '4', disabled }, old.body)),
    h('div.line', h('label.grow', 'Comes after', h('input', { name: 'after', value: old.after?.join(', '), placeholder: 'task-1, task-2', disabled })),
      h('label', 'Priority', h('select', { name: 'priority', disabled }, priorities.map((name, value) => h('option', { value, selected: value === old.priority }, name))))),
    history(state, old),
    !disabled && h('div.actions', id && button('', 'cancelTask', { id }, 'Cancel the task'), old.state === 'blocked' && button('', 'unblock', { id }, 'Unblock'), h('button.primary', 'Save')));
}
