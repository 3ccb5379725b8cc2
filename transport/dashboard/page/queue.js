// The project's merge queue, and the evidence of a landing.
import { closer, nearby, toTask } from './address.js';
import { changes, names, testCounts } from './changes.js';
import { confirmed, perform } from './dialogs.js';
import { h } from './dom.js';
import { need } from './link.js';
import { listOf, needPage, pager } from './lists.js';
import { ago, awaited, between, button, code, count, duration, facts, link, output, outward, panel, pill, problemOf, prose, readable, who } from './parts.js';
import { landingWords, needTasks, openLandings } from './standing.js';

const landingsOfPage = 10;

const status = (landing) => pill(...landingWords[landing.status]);
const commit = (id) => code(id.slice(0, 8));
const queuesOf = (state, at) => state.queues.filter(({ project }) => project === at.project);

function titleOf({ task, reverts, branch }, byID) {
  const title = byID.get(task ?? reverts)?.title;
  return readable(title ? `${reverts ? 'Revert: ' : ''}${title}` : branch);
}

// queueNotices say why a queue is not getting on.
export function queueNotices(state, at) {
  return queuesOf(state, at).map(({ suspects = [], red_at: red, target }) => [
    red && h('p.callout.bad', 'The merge queue is paused: ', code(target), ' fails the gate by itself at ', commit(red), '. A branch that mends it can land.'),
    suspects.length > 0 && h('p.callout.warn', `A batch has failed. It is being halved to find the cause among ${count(suspects.length, 'landing')}.`),
  ]);
}

// roundOf says what a session is doing for a queue.
export const roundOf = ({ round, testing = [], open }) => (round === 'review' ? 'is following pull requests'
  : testing.length ? `is testing ${testing.length} of ${count(open.length, 'landing')}` : 'is checking the target');

export function queue(state, at, byID) {
  const list = listOf('landings', at.project);
  const open = openLandings(state, at.project).map((landing) => landing.landing_id);
  const loaded = needPage(list, 'landings', 'landings', { project: at.project, limit: landingsOfPage }, { when: open.join() });
  const row = (landing, suspects) => h('li', { key: landing.landing_id },
    h('div.line', link('.title', landing.task && !landing.ended_at ? toTask(landing.task) : nearby({ landing: landing.landing_id }), titleOf(landing, byID)),
      status(landing), suspects?.includes(landing.landing_id) && pill('warn', 'suspect'), who(landing.author),
      h('span.push.soft', landing.commit && [commit(landing.commit), ' · '], `${landing.landing_id} · `, ago(landing.ended_at ?? landing.queued_at, state.now))),
    landing.detail && landing.status !== 'landed' && h('p.clamped.soft', readable(landing.detail)));
  const ended = loaded.reply?.landings.filter((landing) => landing.ended_at && !open.includes(landing.landing_id)) ?? [];
  return panel('queue', 'Merge queue', [
    problemOf(loaded), queueNotices(state, at),
    queuesOf(state, at).map((one) => h('div.well', { key: `${one.target} ${one.repository}` },
      h('div.line', h('h3', 'Into ', code(one.target)),
        one.round && h('span.push.soft', who(one.runner), ` ${roundOf(one)} · ${duration(between(one.since, state.now))}`)),
      !one.round && one.open.some((landing) => landing.status === 'queued')
        && h('p.note', 'No session is working on the queue. ', code('crewlatch land'), ' carries on.'),
      h('ul.rows', one.open.map((landing) => row(landing, one.suspects))))),
    ended.length > 0 && h('ul.rows', ended.map((landing) => row(landing))), loaded.reply && pager(list, loaded.reply.count, loaded.reply.has_more),
  ]);
}

export function evidence(state, landing) {
  const pull = landing.pull_request;
  return [
    facts(['Pull request', landing.url && outward(landing.url, pull?.number ? `#${pull.number}` : landing.url), pull && `, ${pull.state}`],
      ['Branch', readable(landing.branch), ' at ', commit(landing.head)], ['Target', readable(landing.target), landing.base && [' at ', commit(landing.base)]],
      ['Tested', landing.tested && commit(landing.tested)], ['Landed as', landing.commit && commit(landing.commit)], ['Batch', landing.batch?.join(', ')],
      ['Gate', landing.gate, ': ', code(landing.command)], ['Gate rounds', landing.rounds && String(landing.rounds)],
      ['Flake', readable(landing.flake)], ['Agent’s reason', readable(landing.dispute)], ['Approved by', landing.approved_by],
      [landing.ended_at ? 'Took' : 'Queued for', duration(between(landing.queued_at, landing.ended_at ?? state.now))]),
    names('.note', 'Files', landing.files), names('.note', 'Left uncommitted', landing.uncommitted), testCounts(landing.tests, landing.flags),
    landing.status !== 'landed' && output('Gate output', landing.gate_output),
  ];
}

export async function cancelLanding(project, { landing_id: id }) {
  if (!await confirmed(`Cancel ${id}?`, 'It leaves the queue. Its branch stays as it is.', 'Cancel the landing')) return null;
  await perform(`cancel ${id}`, 'cancel-landing', { landing_id: id, project });
  return `Cancelled ${id}.`;
}

export function landingSheet(state, at) {
  const { project, landing: id } = at;
  const open = openLandings(state, project).find((landing) => landing.landing_id === id);
  const loaded = need('landing', { project, id }, { every: 30_000, when: JSON.stringify(open) });
  if (!loaded.reply) return h('div.part', awaited(loaded));
  const { landing, review } = loaded.reply;
  const item = state.attention.items.find(({ kind, subject }) => kind === 'landing-approval' && subject === id);
  async function cancel() {
    const [close, said] = [closer(), await cancelLanding(project, landing)];
    if (said) close();
    return said;
  }
  return h('div.part', h('div.line', h('h2', titleOf(landing, needTasks(at).byID)), status(landing), who(landing.author),
    landing.task && link('', toTask(landing.task), landing.task)), problemOf(loaded), prose('', landing.detail),
  evidence(state, landing), changes(review, landing), !landing.ended_at && h('div.actions', button('', 'Cancel the landing', cancel),
    item && link('.button.primary', nearby({ item: item.id }), 'Review')));
}
