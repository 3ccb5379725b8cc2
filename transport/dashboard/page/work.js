// The Work view: the plan's progress and cost, the workers, and the tasks as a board, a graph or the merge queue.
import { nearby, to, toTask } from './address.js';
import { board } from './board.js';
import { h } from './dom.js';
import { draftOf } from './drafts.js';
import { graph } from './graph.js';
import { need } from './link.js';
import { listOf, search } from './lists.js';
import { isOpen } from './loops.js';
import {
  asSentence, awaited, between, code, count, dollars, duration, empty, figures, holds, link, number, pill, problemOf, readable, roughly, sum, who,
} from './parts.js';
import { queue, queueNotices } from './queue.js';
import { inTree, needTasks, phasePill, phases, shares, standing } from './standing.js';

const modes = { '': 'Board', graph: 'Graph', queue: 'Merge queue' };
// rowsInView is how many workers show without scrolling.
const rowsInView = 6;

export function work(state, at) {
  const backlog = state.backlogs.find(({ project }) => project === at.project);
  const add = link('.button.primary', nearby({ edit: 'new' }), draftOf('edit', at.project, 'new').isEmpty() ? 'Add a task' : 'Add a task (draft)');
  if (!backlog) return [noTasks(state, add), queue(state, at, new Map())];
  const { loaded, tasks, byID } = needTasks(at);
  const [list, mode] = [listOf('tasks', at.project), Object.hasOwn(modes, at.mode) ? at.mode : ''];
  const matches = (task) => holds(list.filter, task.id, task.title, task.owner, task.state, task.reason);
  const show = {
    '': () => board(state, at, tasks.filter(matches), byID, !list.filter && loaded.reply.states),
    graph: () => graph(state, at, tasks, list.filter && matches),
    queue: () => queue(state, at, byID) ?? h('div.card', empty('No landings yet', 'A task lands once the gate passes on its merge with the target.')),
  };
  return [
    h('section.card.crew', { id: 'crew', 'aria-label': 'The crew', tabindex: '-1' }, progress(at, backlog), pauses(state, at), workers(state, at, byID)),
    mode !== 'queue' && queueNotices(state, at),
    h('section.stack', { id: 'tasks', 'aria-label': 'Tasks', tabindex: '-1' },
      h('div.line.tools', h('nav.switch', { 'aria-label': 'Show the tasks as' },
        Object.entries(modes).map(([name, title]) => link('', nearby({ mode: name }), title, { 'aria-current': name === mode && 'true' }))),
      h('span.push.line.tight', mode !== 'queue' && search(list, 'Filter the tasks'), add)),
      tasks ? [problemOf(loaded), show[mode]()] : awaited(loaded)),
  ];
}

function noTasks(state, add) {
  const open = state.runs.filter(isOpen).length;
  return h('section.card', { id: 'tasks' }, empty('No tasks yet', 'Run ', code('crewlatch task import plan.md'), ', and then ', code('crewlatch crew'),
    ' to have agents work through it.'), h('p.line.centred', add, open > 0 && link('.button', to('loops'), `See ${count(open, 'open loop')}`)));
}

function progress({ project }, { states }) {
  const n = (name) => states[name] ?? 0;
  const effort = need('effort', { project }, { every: 3000 }).reply;
  const all = sum(Object.values(states)) - n('cancelled');
  return h('div.plan',
    h('div', h('h2', `${number(n('done'))} of ${count(all, 'task')} done`),
      shares([['good', n('done')], ['queue', n('landing')], ['agent', n('claimed')], ['bad', n('blocked')],
        ['waiting', n('ready') + n('waiting')]])),
    effort?.time_s > 0 && figures(
      ['reported cost', effort.cost_usd > 0 && dollars(effort.cost_usd)],
      ['tokens', effort.tokens > 0 && roughly(effort.tokens)], ['laps', number(effort.laps)], ['on tasks', duration(effort.time_s)]));
}

// pauses has a line for each reason for which workers cannot go on.
function pauses(state, at) {
  const paused = state.workers.filter((worker) => worker.project === at.project && worker.phase === 'paused');
  return [...Map.groupBy(paused, (worker) => worker.doing)].map(([why, [{ until }]]) => h('p.callout.warn.line', { role: 'status' },
    h('strong', asSentence(why)), until && h('span.push', `${duration(between(state.now, until))} to go`)));
}

// workers also has the agents outside a crew that have claimed a task.
function workers(state, at, byID) {
  const tasks = [...byID.values()];
  const crew = state.workers.filter(({ project }) => project === at.project);
  const others = tasks.filter((task) => task.state === 'claimed' && !crew.some(({ worker }) => worker === task.owner));
  const row = (name, host, task, title, phase, doing, ...more) => h('li', { key: `${name} ${task}` },
    h('span.one-line', who(name), ' ', h('span.soft', readable(host))),
    task ? link('.one-line.title', toTask(task), readable(title) || task) : h('span.soft', 'No task'), h('span.one-line', phase),
    h('bdi.one-line.soft.doing', { title: inTree(doing, task) }, inTree(doing, task)), h('span.soft.tally', more.filter(Boolean).join(' · ')));
  if (crew.length + others.length === 0) {
    return tasks.some((task) => task.state === 'ready')
      && h('p.soft.idle', 'No crew is at work. ', code('crewlatch crew --host claude'), ' starts one.');
  }
  const census = crew.length > rowsInView && h('p.line.soft', `${count(crew.length, 'worker')}:`,
    [...Map.groupBy(crew, (w) => w.phase)].sort().map(([phase, some]) => pill(phase, `${phases[phase][1]}: ${some.length}`)));
  return [census, h('ul.workers', { id: 'workers', 'aria-label': 'Workers' },
    crew.map((w) => row(w.worker, w.host, w.task, byID.get(w.task)?.title, [phasePill(w.phase), ' ', h('span.soft', duration(between(w.since, state.now)))],
      w.task ? w.doing : '', w.lap > 0 && `lap ${w.lap}`, w.tokens > 0 && `${roughly(w.tokens)} tokens`)),
    others.map((task) => {
      const agent = state.agents.find(({ peer_id: name }) => name === task.owner);
      return row(task.owner, agent?.agent_type, task.id, task.title, agent?.report?.checks ? phasePill('gate') : pill(...standing(task)), agent?.summary);
    }))];
}
