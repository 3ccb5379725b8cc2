// What needs the person, and deciding on one item.
import { closer, nearby, toTask } from './address.js';
import { changes, testCounts } from './changes.js';
import { perform } from './dialogs.js';
import { h } from './dom.js';
import { draftOf } from './drafts.js';
import { need } from './link.js';
import { ago, awaited, button, code, link, number, output, pill, problemOf, projectName, prose, readable, who } from './parts.js';
import { evidence } from './queue.js';

// Each kind has a tone, a name, the word on its button, and what answering it does.
const kinds = {
  dispute: ['warn', 'Dispute', 'Review',
    'Approving accepts exactly these changes to the tests, and the gate must still pass. Rejecting sends the agent back to the tests as they were.'],
  approval: ['warn', 'Approval', 'Review',
    'Approving makes this work count as done, unless the files have changed since the gate passed. Rejecting halts the run.'],
  'landing-approval': ['warn', 'Approval', 'Review', 'Approving accepts exactly these changes to gates and tests, and the landing goes on.'],
  'blocked-landing': ['bad', 'Blocked landing', 'Open', 'It goes on by itself once the cause has cleared.'],
  'pull-request': ['warn', 'Pull request', 'Open', 'Review and merge it on the forge. Cancelling the landing leaves the pull request open.'],
  'blocked-task': ['bad', 'Blocked', 'Open', ''],
  mail: ['busy', 'Mail', 'Answer', ''],
  'halted-run': ['bad', 'Halted', 'Open', 'The work is not done. A later pass of this loop also takes it off the list.'],
};
const verbs = {
  approve: ['Approve', 'Approved'], reject: ['Reject', 'Rejected'], cancel: ['Cancel it', 'Cancelled'],
  reply: ['Reply', 'Answered'], dismiss: ['Dismiss', 'Dismissed'],
};
const fields = { reject: 'Reason, which the agent is told if you reject', reply: 'Your reply' };

// foldedItems is how many stand on top of a view until the reader asks for all.
const foldedItems = 3;
let unfolded = false;

async function answer({ id, title }, action, text) {
  await perform(`${action} “${title}”`, 'answer', { id, action, text });
  return `${verbs[action][1]} “${title}”.`;
}

const addressOfItem = (item) => (item.task ? toTask(item.task, item.project) : nearby({ item: item.id }));

export function needs(state, at) {
  const { items, count: all } = state.attention;
  const shown = unfolded ? items : items.slice(0, foldedItems);
  return all > 0 && h('section.card.needs', { id: 'needs', 'aria-label': 'Needs you', tabindex: '-1' },
    h('header', h('h2', 'Needs you'), all > foldedItems
      && button('.plain.soft', unfolded ? 'Show fewer' : `Show all ${number(all)}`, () => { unfolded = !unfolded; }, { key: 'fold' })),
    h('ul', shown.map((item) => {
      const [tone, name, verb] = kinds[item.kind];
      return h('li', { key: item.id }, pill(tone, name),
        h('p.one-line', h('strong', h('bdi', readable(item.title))), ' ', h('bdi.soft', readable(item.detail))),
        h('span.line.tight', item.project !== at.project && pill('quiet', projectName(state, item.project)), item.since && ago(item.since, state.now),
          item.actions.includes('dismiss') && button('.small', 'Dismiss', () => answer(item, 'dismiss'), { 'aria-label': `Dismiss ${item.title}` }),
          link('.button.small.primary', addressOfItem(item), verb, { 'aria-label': `${verb} ${item.title}` })));
    }), unfolded && all > items.length && h('li.soft', `And ${number(all - items.length)} more, which follow as these are dealt with.`)));
}

// An item's id is its subject and the occasion. A draft is for the subject, and so is still there when that is asked about anew.
const answerDraft = (id) => draftOf('answer', id.split('.')[0]);

// decision is the form that answers an item. It belongs below all that the answer is about.
export function decision(state, item, draft = answerDraft(item.id)) {
  if (item.actions.includes('approve') && !state.may_approve) {
    return h('div.foot', h('p.note', 'This URL cannot approve. In a terminal, run ', code('crewlatch review'), '.'));
  }
  async function act(action) {
    const [sent, close] = [draft.typed(), closer()];
    const said = await answer(item, action, sent.text?.trim());
    const hasNoText = action === 'dismiss' || (action === 'approve' && item.kind === 'landing-approval');
    if (!hasNoText) draft.spend(sent);
    if (draft.isEmpty()) close();
    return said;
  }
  const field = item.actions.map((action) => fields[action]).find(Boolean);
  return h('form.foot', { key: item.id, act }, kinds[item.kind][3] && h('p.soft.wide', kinds[item.kind][3]),
    field && h('label.grow', field, h('textarea', { rows: '1', ...draft.bind('text') })),
    h('span.push.actions', item.actions.toReversed().map((action) =>
      h(action === item.actions[0] ? 'button.primary' : 'button', { key: action, value: action }, verbs[action][0]))));
}

export function itemSheet(state, at) {
  const item = state.attention.items.find(({ id }) => id === at.item);
  if (!item || item.kind === 'blocked-task') {
    const again = state.attention.items.find(({ id }) => id.split('.')[0] === at.item.split('.')[0]);
    return h('div.part', h('h2', again ? 'This has changed since it was shown' : 'This has been dealt with'),
      again && h('p', link('', addressOfItem(again), 'See how it stands now')), answerDraft(at.item).unsent());
  }
  const loaded = need('review', { id: item.id }, { every: 10_000 });
  if (!loaded.reply) return h('div.part', awaited(loaded));
  const { review, landing } = loaded.reply;
  const run = review?.run;
  return [
    h('div.part', h('div.line', pill(...kinds[item.kind]), h('h2', readable(item.title))), problemOf(loaded),
      h('p.soft', item.agent && item.kind !== 'mail' && [who(item.agent), ' · '], projectName(state, item.project),
        item.since && [' · ', ago(item.since, state.now)], run && ` · lap ${run.laps}`),
      item.kind === 'dispute' && h('p', h('strong', 'The agent disputes a test:')), prose('.quote', item.detail),
      run && [run.pass && h('p', code(run.pass.command), ' passed.'), testCounts(run.tests, run.pass?.flags),
        run.pass?.uncommitted && h('p.refuted', 'Already uncommitted when pinned: ', code(run.pass.uncommitted.join(', '))),
        run.warnings?.map((warning) => h('p.note', readable(warning))),
        !run.pass && output('Gate output', run.gate_output)],
      review?.holdout_output && [h('h3', 'The held-out tests'), output('Held-out tests', review.holdout_output)],
      landing && evidence(state, landing), review && changes(review, landing)),
    decision(state, item),
  ];
}
