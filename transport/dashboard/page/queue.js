// The chosen project's merge queue, and the evidence of a landing.
import { changes, names, testCounts } from './changes.js';
import { ago, awaited, between, button, count, duration, empty, h, output, pager, pill, readable, who } from './dom.js';

const tones = { testing: 'busy', 'awaiting-approval': 'warn', 'in-review': 'warn', blocked: 'bad', landed: 'good', failed: 'bad', conflict: 'bad' };
const status = (landing) => pill(tones[landing.status] ?? 'quiet', landing.status.replace('-', ' '));
const commit = (id) => h('code', id.slice(0, 8));

function row(state, landing, more) {
  const id = landing.landing_id;
  return h('li', { 'data-key': id },
    h('div.line', button('.plain', 'landing', { id }, readable(landing.branch)), status(landing), more, who(landing.author), landing.task && h('span.soft', landing.task),
      h('span.push.soft', landing.commit && [commit(landing.commit), ' · '], `${id} · `, ago(landing.ended_at ?? landing.queued_at, state.now))),
    landing.detail && landing.status !== 'landed' && h('p.clamped.soft', readable(landing.detail)));
}

function progress(state, { round, runner, since, testing = [], suspects = [], red_at: red, open }) {
  const running = open.some((landing) => landing.status === 'queued' || landing.status === 'testing');
  return [
    red && h('p.refuted', 'Paused: the target fails the gate by itself at ', commit(red), '. A branch that mends it can land.'),
    round ? h('label.budget', h('span', who(runner), testing.length ? ` is testing a batch of ${testing.length}, of ${open.length} that wait` : ' is checking the target'),
      h('span.soft', duration(between(since, state.now))), h('progress', { value: testing.length, max: open.length }))
      : running && h('p.note', 'No session is working on the queue. ', h('code', 'crewlatch land'), ' carries on.'),
    suspects.length > 0 && h('p.note', `A batch has failed. It is being halved to find the cause among ${count(suspects.length, 'landing')}.`),
  ];
}

export function queue(state, view) {
  const list = view.loaded.landings?.reply;
  if (!list) return awaited(view.loaded.landings);
  const queues = state.queues.filter(({ project }) => project === view.project);
  const open = new Set(queues.flatMap((one) => one.open).map((landing) => landing.landing_id));
  return [
    list.count + queues.length === 0 && empty('No landings', h('code', 'crewlatch land'), ' merges a branch once the gate passes on the merged commit.'),
    queues.map((one) => h('div.waiting', { 'data-key': `${one.target} ${one.repository}` }, h('h3', 'Into ', h('code', readable(one.target))), progress(state, one),
      h('ul.rows', one.open.map((landing) => row(state, landing, one.suspects?.includes(landing.landing_id) && pill('warn', 'suspect')))))),
    h('ul.rows', list.landings.filter((landing) => !open.has(landing.landing_id)).map((landing) => row(state, landing))),
    pager(view, 'landings', list.count, list.has_more),
  ];
}

export function evidence(state, landing) {
  const fact = (name, ...value) => value[0] && [h('dt.soft', name), h('dd', value)];
  return [
    landing.dispute && [h('p', h('strong', 'The agent’s reason:')), h('p.text.quote', readable(landing.dispute))],
    h('dl.facts', fact('Branch', readable(landing.branch), ' at ', commit(landing.head)), fact('Target', readable(landing.target), landing.base && [' at ', commit(landing.base)]),
      fact('Tested', landing.tested && commit(landing.tested)), fact('Landed as', landing.commit && commit(landing.commit)), fact('Batch', landing.batch?.join(', ')),
      fact('Gate', landing.gate, ': ', h('code', readable(landing.command ?? ''))), fact('Gate rounds', landing.rounds && String(landing.rounds)),
      fact('Pull request', readable(landing.url ?? '')), fact('Flake', readable(landing.flake ?? '')), fact('Approved by', landing.approved_by),
      fact(landing.ended_at ? 'Took' : 'Queued for', duration(between(landing.queued_at, landing.ended_at ?? state.now)))),
    names('.note', 'Files', landing.files), names('.note', 'Left uncommitted', landing.uncommitted), testCounts(landing.tests, landing.flags),
    landing.status !== 'landed' && output('Gate output', landing.gate_output),
  ];
}

export function landing(state, view, { landing: shown, review }) {
  return h('div.part', h('div.line', h('h2', readable(shown.branch)), status(shown), who(shown.author)), shown.detail && h('p.text', readable(shown.detail)),
    evidence(state, shown), changes(review), !shown.ended_at && h('div.actions', button('', 'cancelLanding', { id: shown.landing_id }, 'Cancel the landing')));
}
