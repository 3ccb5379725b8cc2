// The frame around the views, and keeping the page up to date.
import { go, here, nearby, settle, takeToken, to } from './address.js';
import { placeToast } from './dialogs.js';
import { $, draw, h } from './dom.js';
import { editSheet } from './edit.js';
import { listen, steadily } from './input.js';
import { ask, load, renewAll } from './link.js';
import { isOpen, lapsSheet, loops } from './loops.js';
import { jobSheet, machine } from './machine.js';
import { mail } from './mail.js';
import { memory, memorySheet } from './memory.js';
import { itemSheet, needs } from './needs.js';
import { asSentence, button, duration, link, projectName, secondOf } from './parts.js';
import { landingSheet } from './queue.js';
import { report } from './report.js';
import { taskPage } from './task.js';
import { work } from './work.js';

const refreshMs = 1000;
// A hidden tab only keeps the count in its title.
const hiddenRefreshMs = 10_000;
const patienceMs = 15_000;

// Each view and each sheet is a function from the hub's state, and the reader's address, to elements.
const views = {
  work: ['Work', (state, at) => (at.task ? taskPage : work)(state, at)],
  report: ['Report', report],
  loops: ['Loops', loops],
  machine: ['Machine', machine],
  memory: ['Memory and mail', (state, at) => h('div.columns.even', memory(state, at), mail(state))],
};
const sheets = { item: itemSheet, edit: editSheet, landing: landingSheet, laps: lapsSheet, job: jobSheet, memory: memorySheet };

// failure is why state is not being renewed, and restart the time of one that the reader has not yet confirmed.
let state, failure, restart;

function setTheme(theme) {
  document.documentElement.dataset.theme = theme;
  localStorage.setItem('theme', theme);
}

function top(at) {
  const { theme } = document.documentElement.dataset;
  const projects = state && [...new Set([at.project, state.project, ...state.projects.map(({ id }) => id)])].sort();
  const open = state && state.runs.filter(isOpen).length + state.more_runs;
  return h('header.top', h('h1', h('img', { src: 'icon.svg', alt: '', width: 24, height: 24 }), h('span', 'crewlatch')),
    state && [
      h('select', { id: 'project', 'aria-label': 'Project', value: at.project, input: (project) => go(to(at.view, { project })) },
        projects.map((id) => h('option', { key: id, value: id }, projectName(state, id)))),
      h('nav', { 'aria-label': 'Views' }, Object.entries(views).map(([name, [title]], i) => link('', to(name),
        [title, name === 'loops' && open > 0 && h('span.badge', { 'aria-hidden': 'true' }, open)],
        { 'aria-current': name === at.view && 'page', 'aria-keyshortcuts': i + 1 }))),
    ],
    h(`span.live.${failure ? 'bad' : state ? 'good' : 'quiet'}`, { id: 'link', role: 'status' },
      !failure ? (state ? 'Live' : 'Connecting') : failure.code === 'hub_unreachable' ? 'Hub not answering' : 'Not connected'),
    button('.icon', '◐', () => setTheme({ auto: 'light', light: 'dark' }[theme] ?? 'auto'), { 'aria-label': `Theme: ${theme}`, title: `Theme: ${theme}` }));
}

function banners() {
  const problem = failure ? asSentence(failure.message) + (state ? ` This is how things stood at ${secondOf(state.now)}.` : '')
    : state?.hub.storage_full && 'The hub’s disk is full, so it refuses writes. Free some space.';
  return h('div.banners', problem && h('p.banner.bad', { id: 'problem', role: 'alert' }, problem),
    restart && h('p.banner.warn', { id: 'restart', role: 'status' },
      `The hub restarted at ${secondOf(restart)}. What it had confirmed is kept, and agents join again by themselves. `,
      button('.small', 'OK', () => { restart = null; })));
}

// shown keeps a part that cannot be drawn from freezing the page, which would then pass for live.
function shown(part, at) {
  try {
    return part(state, at);
  } catch (error) {
    reportError(error);
    return h('p.callout.bad', { role: 'alert' }, `This cannot be shown: ${error.message}`);
  }
}

const dialog = $('#sheet');
dialog.append(document.createElement('div'));
const closeSheet = () => go(nearby());
let shownPage;

function render() {
  if (state && !(Object.hasOwn(views, here().view) && here().project)) {
    settle({ view: Object.hasOwn(views, here().view) ? here().view : 'work', project: here().project || state.project });
  }
  const at = here();
  const page = state && [at.view, at.project, at.task].join(' ');
  const sheet = state && Object.keys(sheets).find((name) => at[name]);
  steadily(() => {
    draw($('#page'), [top(at), banners(), state && [
      h('main', { key: page, tabindex: '-1', 'aria-label': views[at.view][0] }, shown(needs, at), shown(views[at.view][1], at)),
      h('footer.soft', `Hub ${state.hub.version}, up for ${duration(state.hub.uptime_s)}. This page acts as “${state.me}”. `,
        'The keys 1 to 5 choose a view. ', link('', 'licences.txt', 'Licences')),
    ]]);
    draw(dialog.firstChild, sheet && [button('.small.close', 'Close', closeSheet, { autofocus: true }), failure && banners(),
      h('section', { key: `${sheet} ${at[sheet]}`, tabindex: '-1' }, shown(sheets[sheet], at))]);
    if (sheet && !dialog.open) dialog.showModal();
    if (!sheet) dialog.close();
  });
  if (shownPage && page !== shownPage && !sheet && document.activeElement.id !== 'project') {
    $('main').focus({ preventScroll: true });
    scrollTo(0, 0);
  }
  shownPage = page;
  placeToast();
  document.title = state?.attention.count ? `(${state.attention.count}) crewlatch` : 'crewlatch';
  load(render);
}

let asked = 0;
let timer;

async function refresh() {
  clearTimeout(timer);
  const turn = ++asked;
  const [reply, error] = await ask('state', {}, { signal: AbortSignal.timeout(patienceMs) }).then((now) => [now], (thrown) => [null, thrown]);
  if (turn !== asked) return;
  timer = setTimeout(refresh, document.hidden ? hiddenRefreshMs : refreshMs);
  if (reply && state && reply.hub.started_at !== state.hub.started_at) restart = reply.hub.started_at;
  if (reply && failure) renewAll();
  [state, failure] = [reply ?? state, error];
  render();
}

function renew() {
  renewAll();
  return refresh();
}

listen(render, renew);
// A browser may close a dialog without asking first.
for (const name of ['cancel', 'close']) {
  dialog.addEventListener(name, () => (name === 'cancel' || !dialog.open) && Object.keys(sheets).some((sheet) => here()[sheet]) && closeSheet());
}
addEventListener('hashchange', () => (takeToken() ? renew() : render()));
document.addEventListener('visibilitychange', () => document.hidden || refresh());

setTheme(localStorage.getItem('theme') ?? 'auto');
takeToken();
render();
refresh();
