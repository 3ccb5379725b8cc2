// Every panel but the loops. Each is a function from the hub's state, and the reader's view of it, to elements.
import { ago, between, count, duration, empty, h, lastPart, number, pill, projectName, readable, who } from './dom.js';
import { isOpen, status } from './loops.js';

const covers = (dir, path) => path === dir || path.startsWith(dir === '/' ? dir : `${dir}/`);
const peers = (state) => state.agents.filter((agent) => agent.peer_id !== state.me);
const online = (state) => state.agents.filter((agent) => agent.status === 'online');
const waiters = (state) => state.locks.waiting ?? [];
const allJobs = (state) => state.agents.flatMap((agent) => (agent.report?.jobs ?? []).map((job) => ({ ...job, agent: agent.peer_id })));
const unreadBy = (state, mail) => (mail.to.unread ?? []).filter((name) => name !== state.me);

// short leaves out the dashboard's own project from a path.
const short = (state, path) => readable(path.startsWith(`${state.project_path}/`) ? path.slice(state.project_path.length + 1) : path);

export function tiles(state) {
  const paused = state.runs.filter((run) => run.status === 'PAUSE').length;
  const jobs = allJobs(state);
  const queued = jobs.filter((job) => job.state === 'queued').length;
  const tile = (id, n, one, many, alert) => h('a.card', { href: `#${id}` }, h('b', number(n)), h('span', n === 1 ? one : many), alert && pill('warn', alert));
  return [
    tile('agents', online(state).length, 'agent online', 'agents online'),
    tile('loops', state.runs.filter(isOpen).length + state.more_runs, 'loop open', 'loops open', paused > 0 && `${paused} to approve`),
    tile('locks', state.locks.count, 'lock held', 'locks held', waiters(state).length > 0 && `${waiters(state).length} waiting`),
    tile('jobs', jobs.length - queued, 'job running', 'jobs running', queued > 0 && `${queued} queued`),
  ];
}

export function agents(state) {
  const away = peers(state).filter((agent) => agent.status !== 'online');
  return [
    online(state).length ? h('ul.agents', online(state).map((agent) => agentCard(agent, state)))
      : h('div.card', empty('No agent is online', 'Run ', h('code', 'crewlatch init'), ' in your project, then start your coding agent there. It appears here as it connects.')),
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
    h('div.line', h('span.dot'), h('h3', name), h('bdi.push.soft', { title: agent.project_path }, readable([agent.agent_type, projectName(agent.project)].filter(Boolean).join(' · ')))),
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
      h('button.push', { type: 'button', 'data-action': 'break', 'data-token': lock.fencing_token, 'aria-label': `Break the lock on ${short(state, lock.file_path)}` }, 'Break')),
      queue.length > 0 && h('ol.queue', queue.map((w) => h('li', who(w.by), ` has waited ${duration(between(w.since, state.now))}`,
        w.file_path !== lock.file_path && [' for ', h('code', short(state, w.file_path))]))));
  }), all > held.length && h('li.soft', `And ${number(all - held.length)} more: see `, h('code', 'crewlatch locks'), '.'));
}

export function jobs(state) {
  const all = allJobs(state);
  const slots = state.slots ?? [];
  const row = (job) => h('div.job', { 'data-key': `${job.agent} ${job.job_id}` }, h('code', readable(job.command)),
    h('p.soft', who(job.agent), job.state === 'queued' ? [' ', pill('warn', 'queued')] : ` for ${duration(job.duration_ms / 1000)}`));
  const loose = all.filter((job) => !slots.some((slot) => slot.name === job.slot));
  return [
    state.slot_problem && h('p.note', `The slots cannot be read: ${state.slot_problem}`),
    all.length + slots.length === 0 && empty('Nothing is running', 'Commands from ', h('code', 'shell_run'), ' show here. Give heavy ones a ', h('code', 'slot'), ' and they take turns.'),
    h('ul.rows', slots.map((slot) => {
      const inside = all.filter((job) => job.slot === slot.name).sort((a, b) => (a.state === 'queued') - (b.state === 'queued'));
      const others = slot.holding + slot.waiting - inside.length;
      return h('li', { 'data-key': slot.name },
        h('label.budget', h('strong', `Slot ${slot.name}`), h('span.soft', `${slot.holding} of ${slot.size} taken, ${slot.waiting} waiting`), h('progress', { value: slot.holding, max: slot.size })),
        inside.map(row), others > 0 && h('p.soft', `${count(others, 'command')} from outside the agents’ sessions`));
    }), loose.map((job) => h('li', row(job)))),
  ];
}

export function addresses(state) {
  const option = (value, text) => h('option', { value, 'data-key': value }, text);
  return [option('broadcast', 'Everyone'), peers(state).map((agent) => agent.peer_id).sort().map((name) => option(name, name))];
}

export function mail(state) {
  if (!state.mail.length) return empty('No mail in the last two days', 'Agents write to each other with ', h('code', 'mesh_send'), '. Send the first message above.');
  const tones = { unread: 'warn', read: 'busy', acknowledged: 'good' };
  return h('ul.rows', state.mail.map((m) => {
    const shared = m.target_type === 'broadcast' || m.target_type === 'project';
    const to = shared ? { ...m.to, unread: unreadBy(state, m) } : m.to;
    return h('li', { 'data-key': m.id },
      h('div.line', who(m.from_peer), h('span.soft', 'to'), shared ? (m.target_type === 'project' ? 'a project' : 'everyone') : who(Object.values(m.to).flat()[0]),
        m.reply_to && h('span.soft', `in reply to ${m.reply_to}`),
        Object.entries(tones).map(([name, tone]) => to[name]?.length > 0 && h(`span.pill.${tone}`, { title: to[name].join(', ') }, shared ? `${to[name].length} ${name}` : name)),
        h('span.push.soft', `#${m.id} · `, ago(m.created_at, state.now))),
      h('p.text', { dir: 'auto' }, readable(m.content)));
  }));
}

export function projects(state) {
  const known = new Map([[state.project, state.project_path], ...state.agents.map((agent) => [agent.project, agent.project_path])]);
  return [...known].map(([id, path]) => h('option', { value: id, 'data-key': id, title: path }, projectName(id)));
}

export function memory(state, { recalled }) {
  if (!recalled) return h('p.soft', 'Search what the agents have saved with ', h('code', 'remember'), '.');
  if (!recalled.results.length) return empty('Nothing matches', 'Try other words. The search covers this project’s memories and the global ones.');
  return h('ul.rows',
    recalled.no_confident_match && h('li.soft', 'No close match. These come nearest:'),
    recalled.results.map((hit) => h('li', h('p.text', { dir: 'auto' }, readable(hit.content)),
      h('div.line', who(hit.author), (hit.tags ?? []).map((tag) => pill('quiet', readable(tag))), h('span.push', ago(hit.created_at, state.now))))),
    recalled.has_more && h('li', h('button', { type: 'button', 'data-action': 'more' }, 'Show more')));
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

export function activity(state) {
  if (!state.events?.length) return empty('All quiet', 'Arrivals, mail and locks are listed here as they happen.');
  return h('ul.events', state.events.toReversed().map((event) => h('li.line.tight', { 'data-key': event.id },
    h('span', who(event.peer_id), ` ${event.kind === 'sent' ? 'wrote to' : event.kind} `, event.target && h('code', short(state, event.target)), event.detail && h('span.soft', ` (${event.detail})`)),
    h('span.push', ago(event.created_at, state.now)))));
}

export const hub = (state) => `Hub ${state.hub.version}, up for ${duration(state.hub.uptime_s)}. This page acts as “${state.me}”.`;
