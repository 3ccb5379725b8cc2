// The Report view: `crewlatch report`, with a timeline of the workers.
import { nearby, toTask } from './address.js';
import { h, once } from './dom.js';
import { need } from './link.js';
import {
  awaited, between, code, count, dayOf, dollars, duration, empty, figures, link, number, panel, pill, problemOf, readable, roughly, sum,
} from './parts.js';
import { standing, timeByPhase } from './standing.js';
import { proofPill } from './task.js';
import { timeline } from './timeline.js';

const periods = { '12h': '12 hours', '1d': 'Day', '7d': 'Week', '': 'All time' };

export function report(state, { project, since = '' }) {
  const states = state.backlogs.find((backlog) => backlog.project === project)?.states;
  const loaded = need('report', { project, since }, { every: 5000, when: JSON.stringify(states) });
  const { reply } = loaded;
  const all = reply?.tasks.map((task) => [task, standing(task, state, project)]);
  return [
    h('div.line.tools', h('h2', reply?.since ? `Since ${dayOf(reply.since)}` : 'Report'), h('nav.switch.push', { 'aria-label': 'Period' },
      Object.entries(periods).map(([age, title]) => link('', nearby({ since: age }), title, { 'aria-current': age === since && 'true' })))),
    !reply ? h('div.card', awaited(loaded)) : [problemOf(loaded), once(reply, all.map(([, words]) => words).join(), () => body(reply, all))],
  ];
}

function body({ tasks, total, spans, earlier_spans: earlier, pauses = [], left_out: leftOut, states }, all) {
  if (tasks.length + spans.length === 0) {
    return h('div.card', empty('No task was worked on', 'What ', code('crewlatch crew'), ' gets done is summed up here, with where its time went.'));
  }
  const n = (state) => tasks.filter((task) => task.state === state).length;
  const left = sum(['waiting', 'ready', 'claimed', 'landing'].map((state) => states[state]));
  const title = (task) => link('.title', toTask(task.id), readable(task.title));
  return [
    h('section.card.totals', { id: 'totals', 'aria-label': 'Totals' },
      figures(['done', number(n('done'))], ['blocked', states.blocked > 0 && number(states.blocked)], ['still open', left > 0 && number(left)],
        ['cost', total.cost_usd > 0 && dollars(total.cost_usd)], ['tokens', total.tokens > 0 && roughly(total.tokens)],
        ['laps', total.laps > 0 && number(total.laps)], ['on tasks', total.time_s > 0 && duration(total.time_s)]),
      total.unpriced_tokens > 0 && h('p.soft', `No cost was reported for ${number(total.unpriced_tokens)} of the tokens.`)),
    panel('looks', 'Deserves a look', tasks.flatMap((task) => (task.concerns ?? []).map(({ kind, detail }) =>
      h('p.look', pill('warn', kind), h('span', title(task), ' ', h('bdi.soft', readable(detail))))))),
    panel('timeline', 'Where the time went', spans.length > 0 && [timeByPhase(total), timeline(spans, tasks),
      earlier > 0 && h('p.soft', `The timeline leaves out the first ${count(earlier, 'stretch')} of work. Choose a shorter period to see it whole.`)]),
    panel('rows', 'Tasks', tasks.length > 0 && [table(all, total, title),
      leftOut > 0 && h('p.soft', `The ${number(leftOut)} oldest tasks are left out, and count only towards laps, time, tokens and cost.`)]),
    panel('pauses', 'Pauses', pauses.map(({ began, ended, reason }) =>
      h('p', h('strong', `${dayOf(began)}, for ${duration(between(began, ended))}`), ' ', h('bdi.soft', readable(reason))))),
  ];
}

function table(all, total, title) {
  const cells = ({ tests_added: tests, change, laps, time_s: time, tokens, cost_usd: cost }) => [
    tests != null && number(tests), change && [h('span.added', `+${number(change.added)}`), ' ', h('span.removed', `−${number(change.removed)}`)],
    ...(time > 0 ? [number(laps), duration(time), number(tokens)] : ['', '', '']), cost > 0 && dollars(cost),
  ].map((cell) => h('td.figure', cell));
  const over = (pick) => (all.some(([task]) => pick(task) != null) ? sum(all.map(([task]) => pick(task))) : null);
  const [added, removed] = [over((task) => task.change?.added), over((task) => task.change?.removed)];
  return h('div.wide-table', { tabindex: '0', role: 'group', 'aria-label': 'The tasks’ figures' }, h('table',
    h('thead', h('tr', ['Task', 'State', 'Proof'].map((name) => h('th', name)),
      ['Tests added', 'Change', 'Laps', 'Time', 'Tokens', 'Cost'].map((name) => h('th.figure', name)))),
    h('tbody', all.map(([task, words]) => h('tr', { key: task.id },
      h('td', title(task), ' ', h('span.soft.id', task.id)), h('td', pill(...words)), h('td', proofPill(task.proof)), cells(task)))),
    h('tfoot', h('tr', h('td', { colspan: 3 }, 'Total'),
      cells({ ...total, tests_added: over((task) => task.tests_added), change: added != null && { added, removed } })))));
}
