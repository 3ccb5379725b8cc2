// The loops panel: what the agent claimed beside what the gate found, lap by lap.
import { ago, between, count, duration, empty, h, number, pill, projectName, readable, who } from './dom.js';

const statuses = {
  RUNNING: ['busy', 'Running'], PAUSE: ['warn', 'Awaiting approval'], DONE: ['good', 'Done'],
  HALT: ['bad', 'Halted'], KILLED: ['quiet', 'Cancelled'], ERROR: ['bad', 'Error'],
};
const reasons = {
  'gate-passed': 'the gate passed', 'token-budget': 'out of tokens', wallclock: 'out of time', 'no-progress': 'no progress',
  'max-iterations': 'out of laps', rejected: 'rejected', killed: '',
};

export const isOpen = (run) => run.status === 'RUNNING' || run.status === 'PAUSE';
export const status = (run) => pill(...(statuses[run.status] ?? ['quiet', run.status]));

export function loops(state, view) {
  if (!state.runs.length) {
    return h('div.card', empty('No loops yet', 'A loop keeps an agent at work until a check passes. Declare a gate in ',
      h('code', 'crewlatch.toml'), ' and ask an agent to call ', h('code', 'loop_run'), ' on it.'));
  }
  const ended = state.runs.filter((run) => !isOpen(run));
  return [
    state.runs.filter(isOpen).map((run) => h(`article.card.run.${run.status}`, { 'data-key': run.id, 'aria-label': run.name },
      h('div.line', h('h3', readable(run.name)), status(run), h('span.push.actions', actions(run, state))),
      body(run, state, view))),
    state.more_runs > 0 && h('p.soft', `And ${number(state.more_runs)} more that are open.`),
    ended.length > 0 && h('div.card', ended.map((run) => h('details.run', { 'data-key': run.id },
      h('summary.line', h('h3', readable(run.name)), status(run), h('span.soft', reasons[run.reason] ?? run.reason),
        h('span.push.soft', `${count(run.last.lap, 'lap')} · `, ago(run.last.ts, state.now))),
      body(run, state, view)))),
  ];
}

function actions(run, state) {
  const button = (style, action, text) => h(`button${style}`, { type: 'button', 'data-key': action, 'data-action': action, 'data-run': run.id }, text);
  if (run.status === 'PAUSE' && state.may_approve) return [button('', 'reject', 'Reject'), button('.primary', 'approve', 'Approve')];
  return button('', 'cancel', 'Cancel');
}

function body(run, state, view) {
  const picked = view.laps.get(run.id);
  const lap = picked ?? run.last;
  return [
    h('p.soft', who(run.agent), run.gate ? [' · gate ', h('code', run.gate.name || 'command')] : ' · waits for a memory',
      ` · ${projectName(run.project)} · `, h('code.id', run.id)),
    run.status === 'PAUSE' && !state.may_approve && h('p.note', 'This URL cannot approve. In a terminal, run ', h('code', `crewlatch loop approve ${run.id}`), '.'),
    h('div.progress', timeline(run, lap.lap), budgets(run, state.now)),
    lap.lap > 0 ? finding(run, lap) : h('p.soft', 'The first lap is under way.'),
  ];
}

// verdict tells the gate's word from a last row that a person or the clock wrote.
function verdict(run, lap) {
  const last = lap.lap === run.last.lap;
  if (last && run.gate?.last.pass?.approved_by) return ['pass', 'OK', 'a person approved'];
  if (last && run.reason === 'rejected') return ['none', 'no', 'a person rejected the pass'];
  if (lap.passed) return ['pass', '✓', 'the gate passed'];
  if (last && run.reason === 'wallclock') return ['none', '–', 'time ran out'];
  if (lap.decision === 'killed') return ['none', '–', 'the run was cancelled'];
  return lap.decision === 'error' ? ['none', '!', 'there was no verdict'] : ['fail', '✕', 'the gate failed'];
}

function sentence(run, lap) {
  const [kind, , words] = verdict(run, lap);
  if (!lap.agent_claimed_done) return words;
  return `the agent claimed done, ${kind === 'pass' ? 'and' : 'but'} ${words}`;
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
    run.refuted > 0 && h('p.refuted', `${count(run.refuted, 'claim')} of “done” refuted by the gate`));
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

// finding shows one lap. The hub keeps the gate's output for the newest only.
function finding(run, lap) {
  const found = (lap.lap === run.last.lap && run.gate?.last) || {};
  const [kind, , words] = verdict(run, lap);
  const files = (label, names) => names?.length > 0 && h('p.refuted', label, h('code', readable(names.join(', '))));
  return h('div.finding',
    h('p', h('strong', `Lap ${lap.lap}: ${sentence(run, lap)}.`), lap.tokens > 0 && h('span.soft', ` ${count(lap.tokens, 'token')}`)),
    lap.note && h('p.text', h('span.soft', 'Agent’s note: '), h('bdi', readable(lap.note))),
    lap.detail && lap.detail !== words && h('p.text.soft', readable(lap.detail)),
    files('Protected files were changed: ', found.tampered),
    found.pass && h('p.soft', h('code', readable(found.pass.command)), ` ran with ${count(found.pass.protected, 'protected file')} unchanged.`),
    files('Already uncommitted when pinned: ', found.pass?.uncommitted),
    lap.passed && run.evidence && h('p.text', `“${readable(run.evidence.excerpt)}” `, who(run.evidence.author)),
    found.output && kind === 'none' && h('p.soft', 'The gate’s last output:'),
    found.output && h('pre', { tabindex: '0', role: 'group', 'aria-label': 'Gate output' }, readable(found.output).trimEnd()));
}
