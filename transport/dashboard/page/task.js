// A task's own page. It follows one that is open, and is the record of one that has ended.
import { nearby, to, toTask } from './address.js';
import { changes, names, testCounts } from './changes.js';
import { confirmed, perform } from './dialogs.js';
import { h, once } from './dom.js';
import { draftOf } from './drafts.js';
import { ask, need } from './link.js';
import { decision } from './needs.js';
import {
  ago, asSentence, awaited, between, button, code, count, dollars, duration, facts, figures, link, number, output, outward, panel, pill,
  problemOf, prose, readable, roughly, secondOf, who,
} from './parts.js';
import { cancelLanding, evidence } from './queue.js';
import { hasEnded, inTree, landingWords, needTasks, openLandings, standing, timeByPhase, workerOf } from './standing.js';

// keptLines is as many of a transcript as the hub keeps, and shownTasks how many of those before or after a task are listed.
const [keptLines, shownTasks] = [2000, 20];

export function taskPage(state, at) {
  const { project } = at;
  const [loaded, back] = [need('task', { project, id: at.task }, { every: 900 }), link('.back', to('work'), '← Work')];
  if (!loaded.reply) return [back, h('div.card', awaited(loaded))];
  const { task, row, spans = [] } = loaded.reply;
  const item = state.attention.items.find((one) => one.project === project && one.task === task.id && one.kind === 'landing-approval');
  // The diff is loaded anew for each occasion to approve, so that the buttons never stand below another's.
  const diff = (task.tree || task.evidence) && need('task-changes', { project, id: task.id },
    { every: task.state === 'claimed' ? 3000 : 30_000, when: `${task.state} ${task.evidence?.status} ${spans.length}`, seen: item?.id });
  const reason = draftOf('reason', project, task.id);
  const [live, work] = [activity(state, at, task), diff && changesPanel(diff, task.evidence, item && decision(state, item, reason))];
  const past = laps(state, task, spans);
  const { byID, tasks = [] } = needTasks(at);
  const related = (id, title, ids) => ids?.length > 0 && panel(id, title, h('ul.related', ids.slice(0, shownTasks).map((other) => h('li.line.tight',
    link('.one-line', toTask(other), readable(byID.get(other)?.title ?? other)),
    byID.has(other) && h('span.push', pill(...standing(byID.get(other), state, project))))),
  ids.length > shownTasks && h('li.soft', `And ${number(ids.length - shownTasks)} more.`)));
  return [
    h('header.subject', { id: 'subject' }, back,
      h('div.line', h('h2.text', { dir: 'auto' }, readable(task.title)), pill(...standing(task, state, project)),
        h('span.push.actions', actions(state, project, task))),
      h('p.soft', task.id, task.owner && [' · ', who(task.owner)], hasEnded(task) ? task.ended_at && [' · ended ', ago(task.ended_at, state.now)]
        : ` · priority ${task.priority}`, task.attempts > 0 && ` · ${count(task.attempts, 'failed attempt')}`)),
    problemOf(loaded), waitsFor(state, project, task, byID, diff?.reply?.undone),
    hasEnded(task) && [draftOf('tell', project, task.id).unsent(), draftOf('edit', project, task.id).unsent()],
    !item && reason.unsent(),
    h('div.columns',
      h('div.stack', task.state === 'landing' || hasEnded(task) ? [work, past, live] : [live, past, work]),
      h('div.stack', panel('asked', 'Description', prose('', task.body)), cost(row), proof(task, row),
        task.evidence && panel('landing', `Landing ${task.evidence.landing_id}`, evidence(state, task.evidence), pill(...landingWords[task.evidence.status])),
        related('before', 'Comes after', task.after), related('after', 'Comes before', tasks.filter((t) => t.after?.includes(task.id)).map((t) => t.id)),
        panel('notes', 'Notes', task.notes?.map((note) => [h('p.soft', who(note.by), ' · ', ago(note.at, state.now)), prose('.quote', note.text)])))),
  ];
}

function actions(state, project, task) {
  const { id, title } = task;
  async function cancel() {
    const consequence = 'Its agent is stopped. It cannot be resumed, and the tasks that come after it do not become ready.';
    if (!await confirmed(`Cancel “${title}”?`, consequence, 'Cancel the task')) return null;
    await perform(`cancel ${id}`, 'update-task', { project, id, action: 'cancel' });
    return `Cancelled “${title}”.`;
  }
  async function revert() {
    const consequence = `Its reversal goes through the gate and lands on ${task.target}. The task is then blocked, until you have it done again.`;
    if (!await confirmed(`Revert “${title}”?`, consequence, 'Revert it')) return null;
    const { landing, dependents } = await perform(`revert ${id}`, 'revert', { project, id });
    const outcome = landing && landing.status !== 'landed' ? `The reversal: ${landingWords[landing.status][1]}. ${landing.detail ?? ''}` : 'Reverted.';
    return outcome + (dependents.length ? ` It comes before ${count(dependents.length, 'task')}.` : '');
  }
  if (task.state === 'landing') return task.evidence && button('', 'Cancel the landing', () => cancelLanding(project, task.evidence));
  if (hasEnded(task)) return task.commit && !openLandings(state, project).some((open) => open.reverts === id) && button('', 'Revert', revert);
  return [link('.button', nearby({ edit: id }), draftOf('edit', project, id).isEmpty() ? 'Edit' : 'Edit (draft)'), button('', 'Cancel the task', cancel)];
}

// waitsFor says what has to happen next, or of a task that has ended what became of it.
function waitsFor(state, project, task, byID, undone) {
  const say = (tone, lead, ...more) => h(`div.callout.${tone}`, { id: 'waits' }, h('p', h('strong', lead)), more);
  const [worker, landing] = [workerOf(state, project, task.id), task.evidence];
  const reversal = openLandings(state, project).find((open) => open.reverts === task.id);
  switch (task.state) {
    case 'waiting': {
      const open = task.after.filter((id) => byID.get(id)?.state !== 'done');
      return say('quiet', open.length === 1 ? `It waits for “${readable(byID.get(open[0])?.title ?? open[0])}”.`
        : `It waits for ${count(open.length, 'task')}.`, prose('', task.reason));
    }
    case 'ready':
      return say('ready', state.workers.some((one) => one.project === project) ? 'It waits for a free worker.' : 'It waits for an agent to claim it.');
    case 'claimed':
      return worker && say(worker.phase, [{ agent: 'Its agent has worked on this lap', gate: 'The gate has run', queue: 'It has been in the queue' }[worker.phase]
        ?? 'Its work tree has been prepared', ` for ${duration(between(worker.since, state.now))}.`], h('p.one-line', inTree(worker.doing, task.id)));
    case 'blocked':
      return say('bad', 'It waits for you.', prose('', task.reason));
    case 'landing':
      return landing && say(landingWords[landing.status][0], {
        'awaiting-approval': 'Its landing waits for your approval.', blocked: 'Its landing is blocked.', 'in-review': 'It waits for its pull request.',
        testing: 'The gate is running on its merge with the target.',
      }[landing.status] ?? 'It waits in the merge queue.', prose('', landing.detail), names('', 'Files', landing.files),
      landing.dispute && ['The agent’s reason:', prose('.quote', landing.dispute)], landing.url && h('p', outward(landing.url, landing.url)));
    default: {
      if (reversal) {
        return say('warn', `Its reversal: ${landingWords[reversal.status][1]}.`,
          h('p', link('', nearby({ landing: reversal.landing_id }), 'See the reversal')));
      }
      if (undone) return say('warn', asSentence(undone));
      const ending = task.commit ? ['It landed on ', code(task.target), ' as ', code(task.commit.slice(0, 8)), '.'] : `It is ${task.state}.`;
      return say(standing(task)[0], ending, prose('', task.reason));
    }
  }
}

// newLines adds to a transcript what has come since.
async function newLines(route, request, old = { lines: [] }) {
  for (let known = old; ;) {
    const page = await ask(route, { ...request, after: known.lines.at(-1)?.n });
    if (page.lines?.length) known = { lines: [...known.lines, ...page.lines].slice(-keptLines) };
    if (!page.has_more) return known;
  }
}

function activity(state, { project }, task) {
  const loaded = need('transcript', { project, task: task.id }, { every: hasEnded(task) ? 5000 : 900, get: newLines });
  const { reply } = loaded;
  const log = reply?.lines.length > 0 && once(reply, '', () => h('div.tail', { tabindex: '0', role: 'log', 'aria-label': 'Transcript' },
    h('ol.transcript', reply.lines.map(({ n, at, kind, text }) =>
      h(`li.${kind}`, { key: n }, h('time.soft', secondOf(at)), h('p', { dir: 'auto' }, inTree(text, task.id)))))));
  return panel('activity', log ? 'What its agent has said and done' : 'A word to its agent',
    [problemOf(loaded), log, !hasEnded(task) && tellForm(project, task)]);
}

// tellForm sends a note, with which it also unblocks a task that is blocked.
function tellForm(project, { id, state, owner }) {
  const [draft, blocked] = [draftOf('tell', project, id), state === 'blocked'];
  async function act() {
    const sent = draft.typed();
    const now = await perform(`write to ${id}`, 'update-task', { project, id, action: blocked ? 'unblock' : 'note', note: sent.text });
    draft.spend(sent);
    if (blocked) return `${id} is ${now.state}.`;
    if (hasEnded(now)) return `${id} is ${now.state}, so no agent will read this. It is kept as a note.`;
    return now.state === 'claimed' ? `${now.owner} is given this before its work can land.` : 'The note is on the task, for its agent.';
  }
  const label = { blocked: 'A note for the agent that takes it up', landing: 'Tell its agent something, which takes the landing back' }[state]
    ?? `Tell ${state === 'claimed' ? owner : 'the agent that claims it'} something`;
  return h('form', { act }, h('label.grow', label, h('textarea', { rows: '1', required: !blocked, ...draft.bind('text') })),
    h('button.primary', { key: String(blocked) }, blocked ? 'Unblock' : 'Send'));
}

function laps(state, task, spans) {
  const judged = spans.filter((span) => span.outcome && !span.void);
  const claims = [...new Set(judged.map((span) => span.claim))];
  // The hub keeps the whole verdict of the newest finish that failed, which is all that there is of an agent outside a crew.
  const last = !judged.length && !hasEnded(task) && task.last_verdict;
  return panel('laps', 'Laps', [
    judged.length > 0 && h('ol.rows', judged.toReversed().map((span, i) => h('li', { key: span.began },
      h('div.line', pill(span.outcome.startsWith('failed') ? 'bad' : /^(landed|is done)/.test(span.outcome) ? 'good' : 'quiet',
        `${claims.length > 1 ? `Attempt ${claims.indexOf(span.claim) + 1}, lap` : 'Lap'} ${span.lap}`),
      who(span.worker), h('span.push', ago(span.ended, state.now))),
      prose('', span.outcome),
      span.failure && h('details', { open: i === 0 }, h('summary.soft', 'What the gate said'), output('Gate output', span.failure))))),
    last && [h('h3', 'Why its last finish failed'), prose('', [last.detail, ...(last.files ?? [])].join('\n')), testCounts(last.tests),
      output('Gate output', last.gate_output)],
  ]);
}

function changesPanel(loaded, landing, form) {
  const { reply } = loaded;
  if (reply && !reply.diff && !reply.no_diff && !form) return null;
  return panel('changes', 'Changes', reply ? [problemOf(loaded), changes(reply, landing), form] : awaited(loaded));
}

function cost(row) {
  return row.time_s > 0 && panel('cost', 'What it has taken', [
    figures(['cost', row.cost_usd > 0 && dollars(row.cost_usd)], ['tokens', row.tokens > 0 && roughly(row.tokens)],
      ['laps', number(row.laps)], ['time', duration(row.time_s)]),
    timeByPhase(row), row.conversations && facts(...row.conversations.map(({ resume }) => ['Resume', code(resume)])),
  ]);
}

const proofs = {
  tested: ['good', 'A test fails without this change, and passes with it.'], untested: ['warn', 'No test shows this change.'],
  'no-source': ['quiet', 'Only tests, docs or settings have changed.'], unknown: ['quiet', 'The gate cannot tell whether a test shows this change.'],
};

export const proofPill = (found) => found && pill(proofs[found.kind][0], found.kind);

function proof(task, row) {
  const [found, review] = [task.evidence?.proof ?? task.proof, task.evidence?.review ?? task.review];
  return panel('proof', 'Proof and review', [
    found && [h('p', proofPill(found), ` ${proofs[found.kind][1]}`), names('.soft', 'Shown by', found.tests),
      names('.note', 'Never reached', found.uncovered), found.reason && h('p.soft', asSentence(found.reason))],
    review && [h('p', pill(review.approved ? 'good' : 'bad', review.approved ? 'approved' : 'not approved'), ' by the reviewer, ', who(review.by)),
      prose('.note', review.failure), review.findings?.map(({ file, line, text }) => h('p', code(`${file}:${line}`), ` ${readable(text)}`))],
    row.concerns?.filter(({ kind }) => kind !== 'untested').map(({ kind, detail }) => h('p', pill('warn', kind), ` ${readable(detail)}`)),
  ]);
}
