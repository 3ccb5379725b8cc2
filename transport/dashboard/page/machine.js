// The Machine view: agents, locks, jobs, events and the cache.
import { nearby } from './address.js';
import { confirmed, perform } from './dialogs.js';
import { h } from './dom.js';
import { need } from './link.js';
import { listOf, needPage, pager, search } from './lists.js';
import { isOpen, status } from './loops.js';
import {
  ago, awaited, between, button, code, count, duration, empty, figures, link, number, panel, pill, problemOf, projectName, readable, who,
} from './parts.js';
import { roundOf } from './queue.js';
import { inTree, needTasks, phasePill } from './standing.js';

const eventsOfPage = 12;

export const peers = (state) => state.agents.filter((agent) => agent.peer_id !== state.me && !/^dashboard(-\d+)?$/.test(agent.peer_id));
const online = (state) => peers(state).filter((agent) => agent.status === 'online');
const waiters = (state) => state.locks.waiting ?? [];
const covers = (dir, path) => path === dir || path.startsWith(dir === '/' ? dir : `${dir}/`);

// short leaves out the dashboard's own project from a path.
const short = (state, path) => readable(path.startsWith(`${state.project_path}/`) ? path.slice(state.project_path.length + 1) : path);

export function machine(state, at) {
  const side = [locks(state), jobs(state), cache(state)];
  return h(`div.columns${side.some(Boolean) ? '.even' : '.single'}`,
    side.some(Boolean) && h('div.stack.side', side), h('div.stack', agents(state, at), activity(state)));
}

function agents(state, at) {
  const away = peers(state).filter((agent) => agent.status !== 'online');
  const claimed = needTasks(at).tasks?.filter((task) => task.state === 'claimed') ?? [];
  return panel('agents', 'Agents', [
    online(state).length ? h('ul.rows', online(state).map((agent) => agentRow(agent, state, claimed)))
      : empty('No agent is online', 'Run ', code('crewlatch init'), ' in your project, then start your coding agent there.'),
    away.length > 0 && h('details', h('summary.soft', `${number(away.length + state.more_agents)} offline`),
      h('ul.rows', away.map((agent) => h('li.line.tight', { key: agent.peer_id }, who(agent.peer_id),
        h('bdi.soft.one-line', readable(agent.summary || agent.agent_type)), h('span.push', ago(agent.last_seen, state.now)))))),
  ], online(state).length > 0 && h('span.soft', `${number(online(state).length)} online`));
}

function agentRow(agent, state, claimed) {
  const name = agent.peer_id;
  const worker = state.workers.find((one) => one.worker === name);
  const doing = worker ? [worker.title, inTree(worker.doing, worker.task)].filter(Boolean).join(': ')
    : agent.summary || claimed.find((task) => task.owner === name)?.title;
  const [held, running] = [state.locks.locks.filter((lock) => lock.by === name).length, agent.report?.jobs?.length];
  return h('li', { key: name },
    h('div.line', who(name), worker && phasePill(worker.phase),
      state.runs.filter((run) => run.agent === name && isOpen(run) && !run.task).slice(0, 3)
        .map((run) => (run.status === 'PAUSE' ? status(run) : pill('busy', `${readable(run.name)}, lap ${run.last.lap + 1}`))),
      waiters(state).filter((w) => w.by === name).slice(0, 3).map((w) => pill('warn', `waits for ${readable(w.file_path.split('/').pop())}`)),
      held > 0 && pill('quiet', count(held, 'lock')), running > 0 && pill('quiet', count(running, 'job')),
      h('bdi.push.soft', readable([worker?.host ?? agent.agent_type, projectName(state, agent.project)].filter(Boolean).join(' · ')))),
    doing && h('p.clamped.soft', { dir: 'auto', title: doing }, readable(doing)));
}

async function breakLock({ by, file_path, fencing_token }) {
  const consequence = `${by} may still be editing ${file_path}, and is told by mail. The next in line gets the lock.`;
  if (!await confirmed(`Break the lock of ${by}?`, consequence, 'Break the lock')) return null;
  await perform(`break the lock of ${by}`, 'break', { file_path, fencing_token });
  return `Broke the lock of ${by}.`;
}

function locks(state) {
  const { locks: held, count: all } = state.locks;
  return panel('locks', 'Locks', held.length > 0 && h('ul.rows', held.map((lock) => {
    const queue = waiters(state).filter((w) => w.by !== lock.by && (covers(lock.file_path, w.file_path) || covers(w.file_path, lock.file_path)));
    return h('li', { key: lock.fencing_token },
      h('div.line.tight', h('div', h('code', { title: lock.file_path }, short(state, lock.file_path)),
        h('p.soft', who(lock.by), ` for ${duration(between(lock.since, state.now))}`,
          lock.expires_at && `, ends in ${duration(between(state.now, lock.expires_at))}`)),
      button('.small.push', 'Break', () => breakLock(lock), { 'aria-label': `Break the lock on ${short(state, lock.file_path)}` })),
      queue.length > 0 && h('ol.waiters', queue.map((w) => h('li', who(w.by), ` has waited ${duration(between(w.since, state.now))}`,
        w.file_path !== lock.file_path && [' for ', code(short(state, w.file_path))]))));
  }), all > held.length && h('li.soft', `And ${number(all - held.length)} more: see `, code('crewlatch locks'), '.')));
}

// checks says who is running a gate, once for each, by the best of what the hub knows.
function checks(state) {
  const found = new Map([
    ...state.agents.filter((agent) => agent.report?.checks).map((agent) => [agent.peer_id, 'is running a gate']),
    ...state.runs.filter((run) => run.status === 'RUNNING' && run.session && run.gate)
      .map((run) => [run.agent, `is running ${run.gate.kind === 'command' ? 'a lap' : 'the gate'} of “${readable(run.name)}”`]),
    ...state.workers.filter((worker) => worker.phase === 'gate').map((worker) => [worker.worker, `is running the gate of “${readable(worker.title)}”`]),
    ...state.queues.filter((queue) => queue.round && queue.round !== 'review').map((queue) => [queue.runner, roundOf(queue)]),
  ]);
  return [...found].map(([name, doing]) => h('li.line', { key: `gate ${name}` }, pill('gate', 'gate'), h('span', who(name), ` ${doing}`)));
}

function jobs(state) {
  const all = state.agents.flatMap((agent) => (agent.report?.jobs ?? []).map((job) => ({ ...job, agent: agent.peer_id })));
  const slots = state.slots ?? [];
  const row = (job) => h('div.job.line.tight', { key: job.job_id },
    h('div', code(job.command),
      h('p.soft', who(job.agent), job.state === 'queued' ? [' ', pill('warn', 'queued')] : ` for ${duration(job.duration_ms / 1000)}`)),
    link('.button.small.push', nearby({ job: job.job_id }), 'Output', { 'aria-label': `Output of ${job.command}` }));
  const rows = [
    ...slots.map((slot) => {
      const inside = all.filter((job) => job.slot === slot.name).sort((a, b) => (a.state === 'queued') - (b.state === 'queued') || a.ticket - b.ticket);
      const others = slot.holding + slot.waiting - inside.length;
      return h('li', { key: slot.name },
        h('label.budget', h('strong', `Slot ${slot.name}`), h('span.soft', `${slot.holding} of ${slot.size} taken, ${slot.waiting} waiting`),
          h('progress', { value: slot.holding, max: slot.size })),
        inside.map(row), others > 0 && h('p.soft', `${count(others, 'command')} of gates, or from outside the agents’ sessions`));
    }),
    ...all.filter((job) => !slots.some((slot) => slot.name === job.slot)).map((job) => h('li', { key: job.job_id }, row(job))), ...checks(state),
  ];
  return panel('jobs', 'Jobs and gates',
    [state.slot_problem && h('p.note', `The slots cannot be read: ${state.slot_problem}`), rows.length > 0 && h('ul.rows', rows)]);
}

// jobSheet has the end of a job's output.
export function jobSheet(state, at) {
  const loaded = need('tail', { job_id: at.job }, { every: 500 });
  const job = loaded.reply;
  if (!job) return h('div.part', awaited(loaded));
  async function cancel() {
    if (!await confirmed(`Cancel this job of ${job.agent}?`, 'The command and all its processes end now.', 'Cancel the job')) return null;
    return `The job is ${(await perform('cancel the job', 'cancel-job', { job_id: job.job_id })).state}.`;
  }
  const running = job.exit_code === null;
  return h('div.part', h('h2', code(job.command)),
    h('p.line', who(job.agent), pill(running ? 'busy' : job.exit_code ? 'bad' : 'good', running ? job.state : `${job.state}, exit code ${job.exit_code}`),
      h('span.soft', duration(job.duration_ms / 1000)), running && button('.push', 'Cancel the job', cancel)),
    problemOf(loaded), h('div.tail', { tabindex: '0', role: 'log', 'aria-label': 'Output' },
      h('pre', readable(job.output + (job.unfinished ?? '')).trimEnd() || 'No whole line of output yet.')));
}

function cache(state) {
  const counts = state.cache;
  const tripped = online(state).filter((agent) => agent.report && agent.report.breaker !== 'closed');
  const bytes = (n) => (n < 1024 ? `${n} B` : n < 2 ** 20 ? `${(n / 1024).toFixed(1)} KB` : `${number(Math.round(n / 2 ** 20 * 10) / 10)} MB`);
  const shown = [
    ['cache hits', counts.cache_kv_hits], ['cache misses', counts.cache_kv_misses], ['reads reused', counts.response_cache_hits],
    ['retries replayed', counts.replays], ['compressions', counts.compress_runs], ['saved', counts.bytes_saved, bytes],
  ].filter(([, n]) => n > 0);
  return panel('cache', 'Cache and breakers', [
    shown.length > 0 && figures(...shown.map(([name, n, format = number]) => [name, format(n)])),
    tripped.map((agent) => h('p', pill('bad', agent.report.breaker.replace('_', ' ')), ' The send breaker of ', who(agent.peer_id))),
  ]);
}

function activity(state) {
  if (!state.events?.length) return null;
  const list = listOf('activity');
  const loaded = needPage(list, 'activity', 'events', { limit: eventsOfPage }, { every: 30_000, when: state.events.at(-1).id });
  const events = loaded.reply?.events;
  return panel('events', 'Activity', !events ? awaited(loaded) : [
    problemOf(loaded), events.length === 0 && h('p.soft', 'Nothing matches.'),
    h('ul.events', events.map((event) => h('li.line.tight', { key: event.id },
      h('span', who(event.peer_id), ` ${event.kind === 'sent' ? 'wrote to' : event.kind} `, event.target && code(short(state, event.target)),
        event.detail && h('span.soft', ` (${readable(event.detail)})`)),
      h('span.push', ago(event.created_at, state.now))))),
    pager(list, events.length, loaded.reply.has_more),
  ], search(list, 'Filter the activity'));
}
