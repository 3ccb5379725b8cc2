// The smaller panels. Each is a function from the hub's state, and the reader's view of it, to elements.
import { ago, awaited, between, button, count, duration, empty, h, lastPart, number, pager, pill, projectName, readable, who } from './dom.js';
import { pageSizes } from './link.js';
import { isOpen, status } from './loops.js';

// shownAgents is how many cards stand above the fold that holds the others.
const shownAgents = 4;

const covers = (dir, path) => path === dir || path.startsWith(dir === '/' ? dir : `${dir}/`);
const peers = (state) => state.agents.filter((agent) => agent.peer_id !== state.me && !/^dashboard(-\d+)?$/.test(agent.peer_id));
const online = (state) => peers(state).filter((agent) => agent.status === 'online');
const waiters = (state) => state.locks.waiting ?? [];
const allJobs = (state) => state.agents.flatMap((agent) => (agent.report?.jobs ?? []).map((job) => ({ ...job, agent: agent.peer_id })));

// short leaves out the dashboard's own project from a path.
const short = (state, path) => readable(path.startsWith(`${state.project_path}/`) ? path.slice(state.project_path.length + 1) : path);

export function tiles(state) {
  const paused = state.runs.filter((run) => run.status === 'PAUSE').length;
  const jobs = allJobs(state);
  const queued = jobs.filter((job) => job.state === 'queued').length;
  const tasks = (...states) => state.backlogs.flatMap((backlog) => states.map((name) => backlog.states[name] ?? 0)).reduce((a, b) => a + b, 0);
  const tile = (id, n, one, many, alert) => h('a.card', { href: `#${id}` }, h('b', number(n)), h('span', n === 1 ? one : many), alert && pill('warn', alert));
  return [
    tile('agents', online(state).length, 'agent online', 'agents online'),
    tile('loops', state.runs.filter(isOpen).length + state.more_runs, 'loop open', 'loops open', paused > 0 && `${paused} to approve`),
    tile('tasks', tasks('waiting', 'ready', 'claimed', 'landing', 'blocked'), 'task open', 'tasks open', tasks('blocked') > 0 && `${tasks('blocked')} blocked`),
    tile('locks', state.locks.count, 'lock held', 'locks held', waiters(state).length > 0 && `${waiters(state).length} waiting`),
    tile('jobs', jobs.length - queued, 'job running', 'jobs running', queued > 0 && `${queued} queued`),
  ];
}

export function agents(state) {
  const away = peers(state).filter((agent) => agent.status !== 'online');
  const cards = (some) => h('ul.agents', some.map((agent) => agentCard(agent, state)));
  const further = online(state).slice(shownAgents);
  return [
    online(state).length ? cards(online(state).slice(0, shownAgents))
      : h('div.card', empty('No agent is online', 'Run ', h('code', 'crewlatch init'), ' in your project, then start your coding agent there. It appears here as it connects.')),
    further.length > 0 && h('details.away', { 'data-key': 'online' }, h('summary.soft', `${number(further.length)} more online`), cards(further)),
    away.length > 0 && h('details.away', h('summary.soft', `${number(away.length + state.more_agents)} offline`),
      h('ul.card.rows', away.map((agent) => h('li.line', { 'data-key': agent.peer_id }, who(agent.peer_id),
        h('bdi.soft', readable(agent.summary || agent.agent_type)), h('span.push', ago(agent.last_seen, state.now)))))),
  ];
}

function agentCard(agent, state) {
  const name = agent.peer_id;
  const held = state.locks.locks.filter((lock) => lock.by === name).length;
  const jobs = agent.report?.jobs?.length;
  return h('li.card', { 'data-key': name },
    h('div.line', h('span.dot'), h('h3', name), h('bdi.push.soft', { title: agent.project_path }, readable([agent.agent_type, projectName(state, agent.project)].filter(Boolean).join(' · ')))),
    agent.summary ? h('p.doing', { dir: 'auto', title: agent.summary }, readable(agent.summary)) : h('p.soft', 'Has not said what it is working on.'),
    h('div.line',
      state.runs.filter((run) => run.agent === name && isOpen(run)).slice(0, 3).map((run) => (run.status === 'PAUSE' ? status(run) : pill('busy', `${readable(run.name)}, lap ${run.last.lap + 1}`))),
      waiters(state).filter((w) => w.by === name).slice(0, 3).map((w) => pill('warn', `waits for ${readable(lastPart(w.file_path))}`)),
      held > 0 && pill('quiet', count(held, 'lock')), jobs > 0 && pill('quiet', count(jobs, 'job'))));
}

export function locks(state) {
  const { locks: held, count: all } = state.locks;
  if (!held.length) return empty('No file is locked', 'Agents take locks with ', h('code', 'mesh_lock'), ', and the hooks take one before each edit.');
  return h('ul.rows', held.map((lock) => {
    const queue = waiters(state).filter((w) => w.by !== lock.by && (covers(lock.file_path, w.file_path) || covers(w.file_path, lock.file_path)));
    return h('li', { 'data-key': lock.fencing_token },
      h('div.line.tight', h('div', h('code', { title: lock.file_path }, short(state, lock.file_path)),
        h('p.soft', who(lock.by), ` for ${duration(between(lock.since, state.now))}`, lock.expires_at && `, ends in ${duration(between(state.now, lock.expires_at))}`)),
      button('.push', 'break', { token: lock.fencing_token }, 'Break', { 'aria-label': `Break the lock on ${short(state, lock.file_path)}` })),
      queue.length > 0 && h('ol.queue', queue.map((w) => h('li', who(w.by), ` has waited ${duration(between(w.since, state.now))}`,
        w.file_path !== lock.file_path && [' for ', h('code', short(state, w.file_path))]))));
  }), all > held.length && h('li.soft', `And ${number(all - held.length)} more: see `, h('code', 'crewlatch locks'), '.'));
}

export function jobs(state) {
  const all = allJobs(state);
  const slots = state.slots ?? [];
  const row = (job) => h('div.job.line.tight', { 'data-key': `${job.agent} ${job.job_id}` },
    h('div', h('code', readable(job.command)), h('p.soft', who(job.agent), job.state === 'queued' ? [' ', pill('warn', 'queued')] : ` for ${duration(job.duration_ms / 1000)}`)),
    button('.push', 'tail', { job: job.job_id }, 'Output', { 'aria-label': `Output of ${job.command}` }));
  const loose = all.filter((job) => !slots.some((slot) => slot.name === job.slot));
  return [
    state.slot_problem && h('p.note', `The slots cannot be read: ${state.slot_problem}`),
    all.length + slots.length === 0 && empty('Nothing is running', 'Commands from ', h('code', 'shell_run'), ' show here. Give heavy ones a ', h('code', 'slot'), ' and they take turns.'),
    h('ul.rows', slots.map((slot) => {
      const inside = all.filter((job) => job.slot === slot.name).sort((a, b) => (a.state === 'queued') - (b.state === 'queued') || a.ticket - b.ticket);
      const others = slot.holding + slot.waiting - inside.length;
      return h('li', { 'data-key': slot.name },
        h('label.budget', h('strong', `Slot ${slot.name}`), h('span.soft', `${slot.holding} of ${slot.size} taken, ${slot.waiting} waiting`), h('progress', { value: slot.holding, max: slot.size })),
        inside.map(row), others > 0 && h('p.soft', `${count(others, 'command')} from outside the agents’ sessions`));
    }), loose.map((job) => h('li', row(job)))),
  ];
}

// tail is the sheet with the end of a job's output.
export function tail(state, view, job) {
  const unfinished = job.exit_code === null;
  return h('div.part', h('h2', h('code', readable(job.command))),
    h('p.line', who(job.agent), pill(unfinished ? 'busy' : job.exit_code ? 'bad' : 'good', unfinished ? job.state : `${job.state}, exit code ${job.exit_code}`),
      h('span.soft', duration(job.duration_ms / 1000)), unfinished && button('.push', 'cancelJob', { job: job.job_id, agent: job.agent }, 'Cancel the job')),
    view.loaded.sheet.problem && awaited(view.loaded.sheet),
    h('div.tail', { tabindex: '0', role: 'log', 'aria-label': 'Output' }, h('pre', readable(job.output).trimEnd() || 'No output yet.')));
}

export function addresses(state) {
  const option = (value, text) => h('option', { value, 'data-key': value }, text);
  return [option('broadcast', 'Everyone'), peers(state).map((agent) => agent.peer_id).sort().map((name) => option(name, name))];
}

export function mail(state, view) {
  const list = view.loaded.mail ? view.loaded.mail.reply : { mail: state.mail.slice(0, pageSizes.mail), has_more: state.mail.length > pageSizes.mail };
  if (!list) return awaited(view.loaded.mail);
  if (!state.mail.length) return empty('No mail in the last two days', 'Agents write to each other with ', h('code', 'mesh_send'), '. Send the first message above.');
  const tones = { unread: 'warn', read: 'busy', acknowledged: 'good' };
  const rows = list.mail.map((m) => {
    const shared = m.target_type === 'broadcast' || m.target_type === 'project';
    const { to } = m;
    return h('li', { 'data-key': m.id },
      h('div.line', who(m.from_peer), h('span.soft', 'to'), shared ? (m.target_type === 'project' ? 'a project' : 'everyone') : who(Object.values(m.to).flat()[0]),
        m.reply_to && h('span.soft', `in reply to ${m.reply_to}`),
        Object.entries(tones).map(([name, tone]) => to[name]?.length > 0 && h(`span.pill.${tone}`, { title: to[name].join(', ') }, shared ? `${to[name].length} ${name}` : name)),
        h('span.push.soft', `#${m.id} · `, ago(m.created_at, state.now))),
      h('p.text', { dir: 'auto' }, readable(m.content)));
  });
  return [rows.length ? h('ul.rows', rows) : h('p.soft', 'No further message matches.'), pager(view, 'mail', rows.length, list.has_more)];
}

export function figures(state) {
  const { cache } = state;
  const figure = (value, name) => h('div', h('dt.soft', name), h('dd', value));
  const reporting = online(state).filter((agent) => agent.report);
  const tripped = reporting.filter((agent) => agent.report.breaker !== 'closed');
  const silent = online(state).length - reporting.length;
  const bytes = (n) => (n < 1024 ? `${n} B` : n < 2 ** 20 ? `${(n / 1024).toFixed(1)} KB` : `${number(Math.round(n / 2 ** 20 * 10) / 10)} MB`);
  return [
    h('dl.figures',
      figure(number(cache.cache_kv_hits), 'cache hits'), figure(number(cache.cache_kv_misses), 'cache misses'), figure(number(cache.response_cache_hits), 'reads reused'),
      figure(number(cache.replays), 'retries replayed'), figure(number(cache.compress_runs), 'compressions'), figure(bytes(cache.bytes_saved), 'saved')),
    h('p.line', h('span.soft', 'Send breakers'), online(state).length === 0 && pill('quiet', 'no agent online'),
      reporting.length > tripped.length && pill('good', `${reporting.length - tripped.length} closed`),
      tripped.map((agent) => pill('bad', `${agent.peer_id}: ${agent.report.breaker.replace('_', ' ')}`)), silent > 0 && pill('quiet', `${silent} not reporting`)),
  ];
}

export function activity(state, view) {
  const latest = state.events?.toReversed() ?? [];
  const list = view.loaded.activity ? view.loaded.activity.reply : { events: latest, has_more: latest.length >= pageSizes.activity };
  if (!list) return awaited(view.loaded.activity);
  return [
    list.events.length === 0 && (view.loaded.activity ? h('p.soft', 'Nothing further matches.') : empty('All quiet', 'Arrivals, mail and locks are listed here as they happen.')),
    h('ul.events', list.events.map((event) => h('li.line.tight', { 'data-key': event.id },
      h('span', who(event.peer_id), ` ${event.kind === 'sent' ? 'wrote to' : event.kind} `, event.target && h('code', short(state, event.target)), event.detail && h('span.soft', ` (${event.detail})`)),
      h('span.push', ago(event.created_at, state.now))))),
    pager(view, 'activity', list.events.length, list.has_more),
  ];
}

export const hub = (state) => `Hub ${state.hub.version}, up for ${duration(state.hub.uptime_s)}. This page acts as “${state.me}”.`;
