// The Loops view: what the agent claimed beside what the gate found, lap by lap.
import { nearby, toTask } from './address.js';
import { names, testCounts } from './changes.js';
import { confirmed, perform } from './dialogs.js';
import { h } from './dom.js';
import { ask, need } from './link.js';
import { listOf, needPage, pager, search } from './lists.js';
import {
  ago, awaited, between, button, code, count, duration, empty, holds, link, number, output, panel, pill, problemOf, projectName, readable, who,
} from './parts.js';
import { needTasks } from './standing.js';

const [runsOfPage, lapsOfPage] = [12, 10];

// picks has the lap that the reader has chosen for each run.
const picks = new Map();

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
const isDeserted = (run, state) => run.status === 'RUNNING' && !run.session
  && !state.agents.some((agent) => agent.peer_id === run.agent && agent.status === 'online');

export function loops(state, at) {
  if (!state.runs.length) {
    return h('div.card', empty('No loops yet', 'A loop keeps an agent at work until a check passes. Declare a gate in ',
      code('crewlatch.toml'), ' and ask an agent to call ', code('loop_run'), ' on it.'));
  }
  const list = listOf('runs');
  const open = state.runs.filter((run) => isOpen(run) && holds(list.filter, run.name, run.id, run.agent, run.gate?.name, run.status, run.reason));
  const latest = state.runs.filter((run) => !isOpen(run));
  // A first page without a filter comes with the state.
  const loaded = list.filter || list.offsets.length > 0
    ? needPage(list, 'runs', 'runs', { all_projects: true, ended: true, limit: runsOfPage }, { every: 10_000, when: latest[0]?.id })
    : { reply: { runs: latest, has_more: latest.length >= runsOfPage } };
  const ended = loaded.reply;
  const { byID } = needTasks(at);
  const title = (run) => h('h3', readable((run.task && run.project === at.project && byID.get(run.task)?.title) || run.name));
  return [
    h('div.line.tools', h('h2', count(open.length, 'open loop')), h('span.push', search(list, 'Filter the loops'))),
    h('section.stack', { id: 'loops', 'aria-label': 'Open loops', tabindex: '-1' }, open.map((run) =>
      h(`article.card.run.${run.status}`, { key: run.id, 'aria-label': run.name },
        h('div.line', title(run), status(run), isDeserted(run, state) && pill('warn', 'Agent offline'), h('span.push.actions', actions(run, state))),
        body(run, state))),
    state.more_runs > 0 && h('p.soft', `And ${number(state.more_runs)} more that are open: see `, code('crewlatch loop list --all'), '.')),
    panel('ended', 'Ended', !ended ? awaited(loaded) : [
      problemOf(loaded), list.filter && ended.runs.length === 0 && h('p.soft', 'No loop has ended that matches.'),
      ended.runs.map((run) => h('details.run', { key: run.id },
        h('summary.line', title(run), status(run), h('span.soft', reasons[run.reason] ?? run.reason),
          h('span.push.soft', `${count(run.last.lap, 'lap')} · `, ago(run.last.ts, state.now))),
        body(run, state))),
      pager(list, ended.runs.length, ended.has_more)]),
  ];
}

async function cancel({ id, name, agent }) {
  if (!await confirmed(`Cancel “${name}”?`, `The run of ${agent} ends now, and cannot be resumed.`, 'Cancel the loop')) return null;
  return (await perform(`cancel “${name}”`, 'cancel', { run_id: id })).cancelled ? `Cancelled “${name}”.` : `“${name}” had already ended.`;
}

async function pick({ id, last, status: now }, lap) {
  // The newest lap is not remembered, so that the card goes on following the run.
  if (lap === last.lap) picks.delete(id);
  else picks.set(id, { lap: (await ask('laps', { run_id: id, offset: lap - 1, limit: 1 })).laps[0], pause: now === 'PAUSE' && last.lap });
}

function actions(run, state) {
  const item = run.status === 'PAUSE' && state.attention.items.find(({ subject }) => subject === run.id);
  return [button('.small', 'Cancel', () => cancel(run)), item && link('.button.small.primary', nearby({ item: item.id }), 'Review')];
}

function body(run, state) {
  const picked = picks.get(run.id);
  // A lap that was chosen before the pause must not stand in for the one that is up for approval.
  const lap = picked && (run.status !== 'PAUSE' || picked.pause === run.last.lap) ? picked.lap : run.last;
  const purpose = run.gate ? ['gate ', code(run.gate.name || 'command')]
    : run.task ? ['an attempt at ', link('', toTask(run.task, run.project), run.task)] : 'waits for a memory';
  return [
    h('p.soft', who(run.agent), ' · ', purpose, ` · ${projectName(state, run.project)} · `, h('code.id', run.id)),
    isDeserted(run, state) && h('p.note', `${run.agent} is offline, so no lap will come until it is back. The run halts when its time is up.`),
    run.status === 'PAUSE' && !state.may_approve
      && h('p.note', 'This URL cannot approve. In a terminal, run ', code(`crewlatch loop approve ${run.id}`), '.'),
    h('div.progress', lapStrip(run, lap.lap), budgets(run, state.now)),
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
  const claim = lap.at_stop ? 'ended its turn' : 'claimed done';
  return (lap.agent_claimed_done ? `the agent ${claim}, ${kind === 'pass' ? 'and' : 'but'} ${words}` : words) + approved;
}

function lapStrip(run, shown) {
  const focusable = run.laps.some((lap) => lap.lap === shown) ? shown : run.last.lap;
  return h('div',
    h('div.strip', { 'data-steps': 'rows' },
      h('div.legend', { 'aria-hidden': 'true' }, h('span', 'Lap'), h('span', 'Agent says'), h('span', 'Verdict')),
      h('div.scroll', h('div.laps', { role: 'group', 'aria-label': 'Laps', 'data-line': true }, run.laps.map((lap) => {
        const [kind, mark] = verdict(run, lap);
        const label = `Lap ${lap.lap}: ${sentence(run, lap)}`;
        return h(`button.lap.${kind}`, {
          type: 'button', key: lap.lap, act: () => pick(run, lap.lap), 'data-step': true,
          'aria-label': label, title: label, 'aria-pressed': String(lap.lap === shown), tabindex: lap.lap === focusable ? '0' : '-1',
        }, h('span', String(lap.lap)),
        lap.agent_claimed_done ? h(lap.at_stop ? 'span' : 'span.claim', lap.at_stop ? 'stop' : 'done') : h('span', '·'), h('span.verdict', mark));
      }), run.status === 'RUNNING' && h('div.lap.next', { 'aria-hidden': 'true' }, h('span', String(run.last.lap + 1)), h('span'), h('span.verdict'))))),
    h('p.line', run.refuted > 0 && h('span.refuted', `${count(run.refuted, 'claim')} of “done” refuted by the gate`),
      run.last.lap > 1 && link('.soft', nearby({ laps: run.id }), `All ${number(run.last.lap)} laps`)));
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
  return h('div.finding', { key: lap.lap },
    h('p', h('strong', `Lap ${lap.lap}: ${sentence(run, lap)}.`), lap.tokens > 0 && h('span.soft', ` ${count(lap.tokens, 'token')}`)),
    lap.note && h('p.text', h('span.soft', 'Agent’s note: '), h('bdi', readable(lap.note))),
    lap.dispute && h('p.text', h('span.soft', 'Its reason: '), h('bdi', readable(lap.dispute))),
    lap.detail && lap.detail !== words && h('p.text.soft', readable(lap.detail)),
    names('.refuted', 'Protected files were changed', found.tampered),
    found.pass && !found.tests && h('p.soft', code(found.pass.command), ` ran with ${count(found.pass.protected, 'protected file')} unchanged.`),
    names('.refuted', 'Already uncommitted when pinned', found.pass?.uncommitted),
    found.tests ? testCounts(found.tests, found.pass?.flags) : names('.refuted', 'Failed', lap.failed),
    lap.passed && run.evidence && h('p.text', `“${readable(run.evidence.excerpt)}” `, who(run.evidence.author)),
    found.output && kind === 'none' && h('p.soft', 'The gate’s last output:'),
    output('Gate output', found.output || (!found.tests && lap.excerpt)));
}

async function allLaps(route, request) {
  const laps = [];
  for (;;) {
    const next = await ask(route, { ...request, offset: laps.length, limit: 1000 });
    laps.push(...next.laps);
    if (!next.has_more) return { run: next.run, laps };
  }
}

// lapsSheet has all of a run's laps, newest first.
export function lapsSheet(state, at) {
  const loaded = need('laps', { run_id: at.laps }, { get: allLaps });
  if (!loaded.reply) return h('div.part', awaited(loaded));
  const [{ run, laps }, list] = [loaded.reply, listOf('laps', at.laps)];
  const matches = (lap) => holds(list.filter, `lap ${lap.lap}:`, sentence(run, lap), lap.detail, lap.note, lap.dispute, lap.failed, lap.excerpt);
  const rest = laps.filter(matches).reverse().slice(list.offsets.at(-1));
  const shown = rest.slice(0, lapsOfPage);
  return h('div.part', h('div.line', h('h2', readable(run.name)), status(run)), problemOf(loaded), search(list, 'Filter the laps'),
    shown.length ? shown.map((lap) => finding(run, lap)) : h('p.soft', 'No lap matches.'), pager(list, shown.length, rest.length > shown.length));
}
