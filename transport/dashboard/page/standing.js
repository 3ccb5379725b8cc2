// How a task stands, by all that the hub knows of it: its state, its worker and its landing.
import { h, once } from './dom.js';
import { need } from './link.js';
import { duration, pill, readable, sum } from './parts.js';

export const priorities = ['0, first', '1', '2', '3', '4, last'];
export const hasEnded = (task) => task.state === 'done' || task.state === 'cancelled';

// needTasks is need for the project's tasks in brief, and also has them by id.
export function needTasks({ project }) {
  const loaded = need('board', { project }, { every: 900 });
  const tasks = loaded.reply?.tasks;
  return { loaded, tasks, byID: tasks ? once(loaded.reply, '', () => new Map(tasks.map((task) => [task.id, task]))) : new Map() };
}

export const workerOf = (state, project, id) => state.workers.find((worker) => worker.project === project && worker.task === id);
export const openLandings = (state, project) => state.queues.filter((queue) => queue.project === project).flatMap((queue) => queue.open);

// Each phase of a worker has a word for the time that went on it, and one for while it lasts.
export const phases = {
  agent: ['Agent', 'agent at work'], gate: ['Gate', 'gate running'], queue: ['Queue', 'in the queue'],
  preparing: ['Preparing', 'preparing'], waiting: ['Waiting', 'waiting'], paused: ['Paused', 'paused'],
};

export const landingWords = {
  queued: ['queue', 'queued'], testing: ['queue', 'testing'], 'awaiting-approval': ['warn', 'awaits your approval'],
  'in-review': ['warn', 'in review'], blocked: ['bad', 'landing blocked'], landed: ['good', 'landed'],
  failed: ['bad', 'failed'], conflict: ['bad', 'conflict'], cancelled: ['quiet', 'cancelled'],
};
const tones = { waiting: 'quiet', ready: 'ready', claimed: 'agent', landing: 'queue', blocked: 'bad', done: 'good', cancelled: 'quiet' };

// standing returns a tone and a few words. Without the hub's state it goes by the task alone.
export function standing(task, state, project) {
  const landing = state && task.state === 'landing' && openLandings(state, project).find((open) => open.task === task.id);
  const worker = state && task.state === 'claimed' && workerOf(state, project, task.id);
  if (landing) return landingWords[landing.status];
  if (worker) return [worker.phase, phases[worker.phase][1]];
  return task.unverified ? ['warn', `${task.state}, unverified`] : [tones[task.state], task.state];
}

export const phasePill = (phase) => pill(phase, phases[phase][1]);

// inTree leaves the way to the task's own work tree out of the paths in what its agent did.
export const inTree = (text, task) =>
  readable(text).replace(/(?<=^|[\s'"])\/[^\s'";&|]*\/(task-\d+)-[^\s/]*\/(?=[\w.])/g, (way, id) => (id === task ? '' : way));

// shares is a bar that is split among tones, each with its amount.
export const shares = (amounts) =>
  h('div.shares', { 'aria-hidden': 'true' }, amounts.map(([tone, n], key) => n > 0 && h(`i.${tone}`, { key, style: { 'flex-grow': n * 1000 } })));

export function timeByPhase({ phase_s: spent = {} }) {
  const used = Object.keys(phases).filter((phase) => spent[phase] > 0);
  const all = sum(Object.values(spent));
  return used.length > 0 && [shares(used.map((phase) => [phase, spent[phase]])), h('ul.key', used.map((phase) =>
    h(`li.${phase}`, `${phases[phase][0]} `, h('span.soft', `${spent[phase] < 1 ? '<1s' : duration(spent[phase])} · ${Math.round(100 * spent[phase] / all)}%`))))];
}
