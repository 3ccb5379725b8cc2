// What needs the person, and the sheet in which they decide on one item.
import { changes, testCounts } from './changes.js';
import { ago, button, h, number, output, pill, projectName, readable, who } from './dom.js';
import { evidence } from './queue.js';
import { history } from './tasks.js';

// Each kind has a tone, a name, the word on its button, and what answering it does.
const kinds = {
  dispute: ['warn', 'Dispute', 'Review', 'Approving accepts exactly these changes to the tests, and the gate must still pass. Rejecting sends the agent back to the tests as they were.'],
  approval: ['warn', 'Approval', 'Review', 'Approving makes this work count as done, unless the files have changed since the gate passed. Rejecting halts the run.'],
  'landing-approval': ['warn', 'Landing', 'Review', 'Approving accepts exactly these changes to gates and tests, and the landing goes on.'],
  'blocked-landing': ['bad', 'Blocked landing', 'Open', 'It goes on by itself once the cause has cleared.'],
  'pull-request': ['warn', 'Pull request', 'Open', 'Review and merge it on the forge. Cancelling the landing leaves the pull request open.'],
  'blocked-task': ['bad', 'Blocked task', 'Open', 'Once it is unblocked, an agent can claim it, and reads your note.'],
  mail: ['busy', 'Mail', 'Answer', ''],
  'halted-run': ['bad', 'Halted', 'Open', 'The work is not done. A later pass of this loop also takes it off the list.'],
};
const verbs = { approve: 'Approve', reject: 'Reject', unblock: 'Unblock', cancel: 'Cancel it', reply: 'Reply', dismiss: 'Dismiss' };
const fields = { reject: 'Reason, which the agent is told', unblock: 'Note', reply: 'Your reply' };

const origin = (state, item) => [item.agent && item.kind !== 'mail' && [who(item.agent), ' · '], projectName(state, item.project), item.since && [' · ', ago(item.since, state.now)]];

export function needs(state) {
  const { items, count: all } = state.attention;
  if (!all) return h('p.card.soft', 'Nothing needs you. Approvals, disputes, blocked work, halted runs and mail to ', h('code', state.me), ' gather here.');
  return h('ul.card.rows.needs', items.map((item) => {
    const [tone, name, verb] = kinds[item.kind];
    return h('li.line.tight', { 'data-key': item.id },
      h('div', h('div.line', pill(tone, name), h('h3', readable(item.title)), h('span.soft', origin(state, item))), h('p.clamped', { dir: 'auto' }, readable(item.detail))),
      h('span.push.actions', item.actions.includes('dismiss') && button('', 'dismiss', { item: item.id }, 'Dismiss', { 'aria-label': `Dismiss ${item.title}` }),
        button('.primary', 'review', { item: item.id, run: item.subject }, verb, { 'aria-label': `${verb} ${item.title}` })));
  }), all > items.length && h('li.soft', `And ${number(all - items.length)} more, which follow as these are dealt with.`));
}

export function review(state, view, { item, review: work, landing, task }) {
  const [tone, name, , consequence] = kinds[item.kind];
  const run = work?.run;
  return [
    h('div.part', h('div.line', pill(tone, name), h('h2', readable(item.title))),
      h('p.soft', origin(state, item), run && ` · lap ${run.laps}`),
      item.kind === 'dispute' && h('p', h('strong', 'The agent disputes a test:')),
      h('p.text.quote', { dir: 'auto' }, readable(item.detail)),
      run && [run.pass && h('p', h('code', readable(run.pass.command)), ' passed.'), testCounts(run.tests, run.pass?.flags),
        run.pass?.uncommitted && h('p.refuted', 'Already uncommitted when pinned: ', h('code', readable(run.pass.uncommitted.join(', ')))),
        run.warnings?.map((warning) => h('p.note', readable(warning))),
        !run.pass && output('Gate output', run.gate_output)],
      work?.holdout_output && [h('h3', 'The held-out tests'), output('Held-out tests', work.holdout_output)],
      landing && evidence(state, landing), task && history(state, task), work && changes(work)),
    decision(state, item, consequence),
  ];
}

function decision(state, item, consequence) {
  if (item.actions.includes('approve') && !state.may_approve) {
    return h('div.foot', h('p.note', 'This URL cannot approve. In a terminal, run ', h('code', 'crewlatch review'), '.'));
  }
  const field = item.actions.map((action) => fields[action]).find(Boolean);
  return h('form.foot', { 'data-action': 'answer', 'data-key': item.id }, consequence && h('p.soft.wide', consequence),
    field && h('label.grow', field, h('textarea', { name: 'text', rows: '1' })),
    h('span.push.actions', item.actions.toReversed().map((action) => h(action === item.actions[0] ? 'button.primary' : 'button', { value: action }, verbs[action]))));
}
