// The loops panel: what the agent claimed beside what the gate found, lap by lap.
import { names, testCounts } from './changes.js';
import { ago, awaited, between, button, count, duration, empty, h, holds, number, output, pager, pill, projectName, readable, who } from './dom.js';
import { pageSizes } from './link.js';

const statuses = {
  RUNNING: ['busy', 'Running'], PAUSE: ['warn', 'Awaiting approval'], DONE: ['good', 'Done'],
  HALT: ['bad', 'Halted'], KILLED: ['quiet', 'Cancelled'], ERROR: ['bad', 'Error'],
};
const reasons = {
  'gate-passed': 'the gate passed', 'token-budget': 'out of tokens', wallclock: 'out of time', 'no-progress': 'no progress',
  'max-iterations': 'out of laps', rejected: 'rejected', killed: '',
  'left-to-queue': 'its landing waits for a person', 'gave-up': 'the agent gave up', trouble: 'the crew was held up',
};

export const isOpen = (run) => run.status === 'RUNNING' || run.status === 'PAUSE';
export const status = (run) => pill(...(run.reason === 'disputed' ? ['warn', 'Disputed'] : statuses[run.status] ?? ['quiet', run.status]));
// A run that its agent drives stays open when that agent has gone.
const isDeserted = (run, state) => run.status === 'RUNNING' && !run.session && !state.agents.some((agent) => agent.peer_id === run.agent && agent.status === 'online');

export function loops(state, view) {
  if (!state.runs.length) {
    return h('div.card', empty('No loops yet', 'A loop keeps an agent at work until a check passes. Declare a gate in ',
      h('code', 'crewlatch.toml'), ' and ask an agent to call ', h('code', 'loop_run'), ' on it.'));
  }
  const open = state.runs.filter((run) => isOpen(run) && holds(view.lists.runs.filter, run.name, run.id, run.agent, run.gate?.name, run.status, run.reason));
  const latest = state.runs.filter((run) => !isOpen(run));
  const ended = view.loaded.runs ? view.loaded.runs.reply : { runs: latest, has_more: latest.length >= pageSizes.runs };
  return [
    open.map((run) => h(`article.card.run.${run.status}`, { 'data-key': run.id, 'aria-label': run.name },
      h('div.line', h('h3', readable(run.name)), status(run), isDeserted(run, state) && pill('warn', 'Agent offline'), h('span.push.actions', actions(run, state))),
      body(run, state, view))),
    state.more_runs > 0 && h('p.soft', `And ${number(state.more_runs)} more that are open: see `, h('code', 'crewlatch loop list --all'), '.'),
    (view.loaded.runs || latest.length > 0) && h('div.card', !ended ? awaited(view.loaded.runs) : [
      ended.runs.length === 0 && h('p.soft', 'No further loop has ended that matches.'),
      ended.runs.map((run) => h('details.run', { 'data-key': run.id },
        h('summary.line', h('h3', readable(run.name)), status(run), h('span.soft', reasons[run.reason] ?? run.reason),
          h('span.push.soft', `${count(run.last.lap, 'lap')} · `, ago(run.last.ts, state.now))),
        body(run, state, view))),
      pager(view, 'runs', ended.runs.length, ended.has_more)]),
  ];
}

function actions(run, state) {
  const item = run.status === 'PAUSE' && state.attention.items.find(({ subject }) => subject === run.id);
  return [button('', 'cancel', { run: run.id }, 'Cancel'), item && button('.primary', 'review', { item: item.id, run: run.id }, 'Review')];
}

function body(run, state, view) {
  const picked = view.laps.get(run.id);
  // A lap that was chosen before the pause must not stand in for the one that is up for approval.
  const lap = picked && (run.status !== 'PAUSE' || picked.pause === run.last.lap) ? picked.lap : run.last;
  return [
    h('p.soft', who(run.agent), run.gate ? [' · gate ', h('code', run.gate.name || 'command')] : run.task ? ` · an attempt at ${run.task}` : ' · waits for a memory',
      ` · ${projectName(state, run.project)} · `, h('code.id', run.id)),
    isDeserted(run, state) && h('p.note', `${run.agent} is offline, so no lap will come until it is back. The run halts when its time is up.`),
    run.status === 'PAUSE' && !state.may_approve && h('p.note', 'This URL cannot approve. In a terminal, run ', h('code', `crewlatch loop approve ${run.id}`), '.'),
    h('div.progress', timeline(run, lap.lap), budgets(run, state.now)),
    lap.lap > 0 ? finding(run, lap) : h('p.soft', 'The first lap is under way.'),
  ];
}

// verdict is the gate's word on a lap, whatever a person or the clock has made of the run since.
function verdict(run, lap) {
  const own = lap.was ?? lap.decision;
  if (lap.passed) return ['pass', '✓', 'the gate passed'];
  if (own === 'pause') return ['warn', '?', 'the agent disputed a test'];
  if (own === 'halt' && run.reason === 'rejected') return ['none', 'no', 'a person rejected the pass'];
  if (own === 'halt' && run.reason === 'wallclock') return ['none', '–', 'time ran out'];
  if (own === 'halt' && ['left-to-queue', 'gave-up', 'trouble'].includes(run.reason)) return ['none', '–', reasons[run.reason]];
  if (own === 'killed') return ['none', '–', 'the run was cancelled'];
  return own === 'error' ? ['none', '!', 'there was no verdict'] : ['fail', '✕', 'the gate failed'];
}

function sentence(run, lap) {
  const [kind, , words] = verdict(run, lap);
  const approved = lap.lap === run.last.lap && run.gate?.last.pass?.approved_by ? ', and a person approved' : '';
  return (lap.agent_claimed_done ? `the agent claimed done, ${kind === 'pass' ? 'and' : 'but'} ${words}` : words) + approved;
}

function timeline(run, shown) {
  const focusable = run.laps.some((lap) => lap.lap === shown) ? shown : run.last.lap;
  return h('div',
    h('div.timeline', h('div.legend', { 'aria-hidden': 'true' }, h('span', 'Lap'), h('span', 'Agent says'), h('span', 'Verdict')),
      h('div.scroll', h('div.laps', { role: 'group', 'aria-label': 'Laps' }, run.laps.map((lap) => {
        const [kind, mark] = verdict(run, lap);
        const label = `Lap ${lap.lap}: ${sentence(run, lap)}`;
        return h(`button.lap.${kind}`, {
          type: 'button', 'data-key': lap.lap, 'data-action': 'lap', 'data-run': run.id, 'data-lap': lap.lap,
          'aria-label': label, title: label, 'aria-pressed': String(lap.lap === shown), tabindex: lap.lap === focusable ? '0' : '-1',
        }, h('span', String(lap.lap)), lap.agent_claimed_done ? h('span.claim', 'done') : h('span', '·'), h('span.verdict', mark));
      }), run.status === 'RUNNING' && h('div.lap.next', { 'aria-hidden': 'true' }, h('span', String(run.last.lap + 1)), h('span'), h('span.verdict'))))),
    h('p.line', run.refuted > 0 && h('span.refuted', `${count(run.refuted, 'claim')} of “done” refuted by the gate`),
      run.last.lap > 1 && button('.plain.soft', 'laps', { run: run.id }, `All ${number(run.last.lap)} laps`)));
}

function budgets(run, now) {
  const { max_iterations: laps, max_wallclock_ns: wallclock, max_tokens: tokens, no_progress_window: idle } = run.bounds;
  const bar = (name, used, most, show = number) => h('label.budget', h('span', name), h('span.soft', `${show(used)} of ${show(most)}`),
    h(`progress${used >= most ? '.spent' : used >= 0.75 * most ? '.low' : ''}`, { value: Math.min(used, most), max: most }));
  return h('div.budgets',
    bar('Laps', Math.min(run.last.lap, laps), laps),
    wallclock > 0 && bar('Time', between(run.started_at, run.status === 'RUNNING' ? now : run.last.ts), wallclock / 1e9, duration),
    tokens > 0 ? bar('Tokens', run.spent, tokens) : run.spent > 0 && h('div.budget', h('span', 'Tokens'), h('span.soft', `${number(run.spent)}, no limit`)),
    idle > 0 && run.gate?.unchanged > 0 && bar('Idle laps', run.gate.unchanged, idle));
}

// finding shows one lap. The hub keeps the gate's whole output for the newest, and an excerpt for the others.
function finding(run, lap) {
  const found = (lap.lap === run.last.lap && run.gate?.last) || {};
  const [kind, , words] = verdict(run, lap);
  return h('div.finding', { 'data-key': lap.lap },
    h('p', h('strong', `Lap ${lap.lap}: ${sentence(run, lap)}.`), lap.tokens > 0 && h('span.soft', ` ${count(lap.tokens, 'token')}`)),
    lap.note && h('p.text', h('span.soft', 'Agent’s note: '), h('bdi', readable(lap.note))),
    lap.dispute && h('p.text', h('span.soft', 'Its reason: '), h('bdi', readable(lap.dispute))),
    lap.detail && lap.detail !== words && h('p.text.soft', readable(lap.detail)),
    names('.refuted', 'Protected files were changed', found.tampered),
    found.pass && !found.tests && h('p.soft', h('code', readable(found.pass.command)), ` ran with ${count(found.pass.protected, 'protected file')} unchanged.`),
    names('.refuted', 'Already uncommitted when pinned', found.pass?.uncommitted),
    found.tests ? testCounts(found.tests, found.pass?.flags) : names('.refuted', 'Failed', lap.failed),
    lap.passed && run.evidence && h('p.text', `“${readable(run.evidence.excerpt)}” `, who(run.evidence.author)),
    found.output && kind === 'none' && h('p.soft', 'The gate’s last output:'),
    output('Gate output', found.output || (!found.tests && lap.excerpt)));
}

// laps is the sheet with all of a run's laps, newest first.
export function laps(state, view, reply) {
  const { run } = view.sheet;
  const { filter, offsets } = view.lists.laps;
  const kept = reply.laps.filter((lap) => holds(filter, `lap ${lap.lap}:`, sentence(run, lap), lap.detail, lap.note, lap.dispute, lap.failed, lap.excerpt)).reverse();
  const rest = kept.slice(offsets.at(-1));
  const shown = rest.slice(0, pageSizes.laps);
  return h('div.part', h('h2', readable(run.name)),
    h('input', { type: 'search', 'data-filter': 'laps', 'aria-label': 'Filter the laps', placeholder: 'Filter' }),
    shown.length ? shown.map((lap) => finding(run, lap)) : h('p.soft', 'No lap matches.'), pager(view, 'laps', shown.length, rest.length > shown.length));
}
