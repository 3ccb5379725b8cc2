// The board. Its columns keep their places, whatever is in them.
import { toTask } from './address.js';
import { perform } from './dialogs.js';
import { h } from './dom.js';
import { button, code, link, number, pill, readable, sum, who } from './parts.js';
import { hasEnded, priorities, standing } from './standing.js';

// Each column has a tone, and the states of its tasks.
const columns = {
  Waiting: ['quiet', 'waiting'], Ready: ['ready', 'ready'], Working: ['agent', 'claimed'],
  Landing: ['queue', 'landing'], Blocked: ['bad', 'blocked'], Done: ['good', 'done', 'cancelled'],
};
// cardStep is how many cards a column shows at first. wanted has how many the reader has asked for.
const cardStep = 25;
const wanted = {};

const age = (task) => Number(task.id.split('-')[1]);
// Agents take tasks by priority, and then the oldest. The ended ones are listed newest first, and the cancelled ones last.
const inOrder = (a, b) => (hasEnded(a) ? b.state.localeCompare(a.state) || age(b) - age(a) : a.priority - b.priority || age(a) - age(b));

// board shows tasks. states counts all of the project's, unless a filter has chosen among them.
export function board(state, at, tasks, byID, states) {
  return h('div.board', { 'data-steps': 'columns' }, Object.entries(columns).map(([title, [tone, ...own]]) => {
    const column = tasks.filter((task) => own.includes(task.state)).sort(inOrder);
    const shown = wanted[title] ?? cardStep;
    const counts = own.map((name) => (states ? states[name] ?? 0 : column.filter((task) => task.state === name).length));
    return h(`div.column.${tone}`, { key: title, role: 'group', 'aria-label': title },
      h('h3', title, h('span.soft', number(counts[0]), counts[1] > 0 && ` + ${number(counts[1])} cancelled`)),
      h('ul', { 'data-line': true }, column.slice(0, shown).map((task) => card(state, at, task, byID)),
        column.length > shown
          ? h('li', button('.small', `Show more of ${number(column.length - shown)}`, () => { wanted[title] = shown + 4 * cardStep; }, { key: 'more' }))
          : sum(counts) > column.length && h('li.soft', 'The rest is in ', code('crewlatch task list'), '.')));
  }));
}

function card(state, { project }, task, byID) {
  const { id, title, priority } = task;
  const move = (by, mark, word) => button('.icon', mark, async () => {
    await perform(`move “${title}”`, 'update-task', { project, id, action: 'edit', priority: priority + by });
    return `“${title}” has priority ${priority + by}.`;
  }, { 'aria-label': `Move ${id} ${word}`, title: `Move ${word}`, disabled: !priorities[priority + by] });
  const [first, ...others] = (task.after ?? []).filter((other) => byID.get(other)?.state !== 'done');
  const unclaimed = task.state === 'ready' || task.state === 'waiting';
  const [tone, words] = standing(task, state, project);
  return h(`li.task.${task.state}`, { key: id }, link('.title.clamped', toTask(id), readable(title), { 'data-step': true, dir: 'auto' }),
    task.reason && !hasEnded(task) ? h('p.clamped.note', { dir: 'auto' }, readable(task.reason)) : task.state === 'waiting' && first
      && h('p.clamped.soft', 'after “', h('bdi', readable(byID.get(first)?.title ?? first)), '”', others.length > 0 && ` and ${others.length} more`),
    (words !== task.state || task.state === 'cancelled') && h('p', pill(tone, words.replace('done, ', ''))),
    h('div.line.tight.soft', h('span.id', id), task.owner && !hasEnded(task) && h('span.one-line', who(task.owner)),
      task.commit && h('code.push', task.commit.slice(0, 7)),
      unclaimed && h('span.push.order', move(-1, '↑', 'earlier'), move(1, '↓', 'later'), h('span', { title: 'Priority' }, `P${priority}`))));
}
