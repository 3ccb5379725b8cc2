// The page's link to its server, and the reader's actions.
import { count, draw, projectName, readable } from './dom.js';
import { loops } from './loops.js';
import * as others from './panels.js';

const refreshMs = 1000;
const patienceMs = 15_000;
const toastMs = 6000;

const panels = { ...others, loops };
const $ = (selector) => document.querySelector(selector);
// view is what the reader has chosen: a lap for each run, and a search with its results.
const view = { laps: new Map(), search: null, recalled: null };
let state;

// takeToken moves the token from the address bar to the tab's own storage.
function takeToken() {
  const token = new URLSearchParams(location.hash.slice(1)).get('token');
  if (!token) return;
  sessionStorage.setItem('token', token);
  history.replaceState(null, '', location.pathname);
}

async function ask(name, request, signal) {
  const headers = { Authorization: `Bearer ${encodeURIComponent(sessionStorage.getItem('token') ?? '')}`, 'Content-Type': 'application/json' };
  const reply = await fetch(`api/${name}`, { method: 'POST', headers, body: JSON.stringify(request), signal }).then((response) => response.json()).catch(() => {
    throw new Error('no answer. If the dashboard was stopped, run `crewlatch dashboard` and open its new URL');
  });
  if (!reply.ok) throw new Error(reply.error);
  return reply;
}

const asSentence = (text) => readable(`${text[0].toUpperCase()}${text.slice(1)}.`);

function render() {
  draw($('#tiles'), panels.tiles(state));
  for (const element of document.querySelectorAll('[data-panel]')) draw(element, panels[element.dataset.panel](state, view));
  draw($('#place'), projectName(state.project));
  $('#project-choice').hidden = $('#project-choice select').length < 2;
  $('main').hidden = false;
  const paused = state.runs.filter((run) => run.status === 'PAUSE').length;
  document.title = paused ? `(${paused}) to approve · crewlatch` : 'crewlatch';
}

let asked = 0;
let timer;

async function refresh() {
  clearTimeout(timer);
  const turn = ++asked;
  let problem = '';
  const reply = await ask('state', {}, AbortSignal.timeout(patienceMs)).catch((error) => {
    problem = asSentence(error.message) + (state ? ` This is how things stood at ${new Date(state.now).toLocaleTimeString()}.` : '');
  });
  if (turn !== asked) return;
  if (!document.hidden) timer = setTimeout(refresh, refreshMs);
  if (reply?.hub.storage_full) problem = 'The hub’s disk is full, so it refuses writes. Free some space.';
  draw($('#problem'), problem);
  $('#problem').hidden = !problem;
  draw($('#link'), reply ? 'Live' : 'Not connected');
  $('#link').className = `pill ${reply ? 'good' : 'bad'}`;
  if (reply) {
    state = reply;
    render();
  }
}

let toastTimer;

function toast(text, failed) {
  clearTimeout(toastTimer);
  draw($('#toast'), text);
  $('#toast').className = failed ? 'failed' : '';
  toastTimer = setTimeout(() => draw($('#toast'), ''), failed ? 2 * toastMs : toastMs);
}

function confirmed(question, consequence, verb) {
  const dialog = $('dialog');
  draw($('#question'), readable(question));
  draw($('#consequence'), readable(consequence));
  draw($('#yes'), verb);
  dialog.returnValue = '';
  dialog.showModal();
  return new Promise((resolve) => dialog.addEventListener('close', () => resolve(dialog.returnValue === 'yes'), { once: true }));
}

const findRun = (id) => state.runs.find((run) => run.id === id);

function setTheme(theme) {
  document.documentElement.dataset.theme = theme;
  localStorage.setItem('theme', theme);
  draw($('#theme'), `Theme: ${theme}`);
}

// An action may return what to tell the reader. The buttons' actions get their data attributes, and the forms' get the form.
const actions = {
  yes: () => $('dialog').close('yes'),
  no: () => $('dialog').close(),
  theme: () => setTheme({ auto: 'light', light: 'dark' }[document.documentElement.dataset.theme] ?? 'auto'),

  async lap({ run, lap }) {
    // The newest lap is not remembered, so that the panel goes on following the run.
    if (Number(lap) === findRun(run).last.lap) view.laps.delete(run);
    else view.laps.set(run, (await ask('laps', { run_id: run, offset: lap - 1, limit: 1 })).laps[0]);
    render();
  },
  async cancel({ run }) {
    const { name, agent } = findRun(run);
    if (!await confirmed(`Cancel “${name}”?`, `The run of ${agent} ends now, and cannot be resumed.`, 'Cancel the loop')) return '';
    return (await ask('cancel', { run_id: run })).cancelled ? `Cancelled “${name}”.` : `“${name}” had already ended.`;
  },
  async approve({ run }) {
    const { name, agent } = findRun(run);
    if (!await confirmed(`Approve “${name}”?`, `The work of ${agent} then counts as done. This is refused if the files have changed since the gate passed.`, 'Approve the loop')) return '';
    await ask('settle', { run_id: run, approve: true });
    return `Approved “${name}”.`;
  },
  async reject({ run }) {
    const { name, agent } = findRun(run);
    if (!await confirmed(`Reject “${name}”?`, `The run of ${agent} halts, although its gate passed.`, 'Reject the loop')) return '';
    await ask('settle', { run_id: run, approve: false });
    return `Rejected “${name}”.`;
  },
  async break({ token }) {
    const { by, file_path, fencing_token } = state.locks.locks.find((lock) => lock.fencing_token === Number(token));
    if (!await confirmed(`Break the lock of ${by}?`, `${by} may still be editing ${file_path}. The next in line gets the lock.`, 'Break the lock')) return '';
    await ask('break', { file_path, fencing_token });
    return `Broke the lock of ${by}.`;
  },
  async send({ elements: { to, message } }) {
    const sent = await ask('send', { to: to.value, message: message.value });
    message.value = '';
    if (sent.mailbox_full) return `Sent, but not to ${sent.mailbox_full.join(', ')}: the mailbox is full.`;
    if (sent.target_type !== 'peer') return `Sent to ${count(sent.recipients, 'agent')}.`;
    return sent.online ? `Sent to ${to.value}.` : `Sent to ${to.value}, who is offline and gets it later.`;
  },
  async recall({ elements: { query, project } }) {
    const search = { query: query.value, project: project.value };
    Object.assign(view, { search, recalled: await ask('recall', search) });
    render();
  },
  async more() {
    const { results } = view.recalled;
    const next = await ask('recall', { ...view.search, offset: results.length });
    view.recalled = { ...next, results: [...results, ...next.results] };
    render();
  },
};

// busy holds the controls whose action is under way, so that a double click acts once.
const busy = new WeakSet();

async function act(control, name, argument) {
  if (busy.has(control)) return;
  busy.add(control);
  try {
    const said = await actions[name](argument);
    if (said) {
      toast(readable(said));
      refresh();
    }
  } catch (error) {
    toast(asSentence(error.message), true);
  } finally {
    busy.delete(control);
  }
}

addEventListener('click', ({ target }) => {
  const button = target.closest('[data-action]');
  if (button) act(button, button.dataset.action, { ...button.dataset });
});
addEventListener('submit', (event) => {
  event.preventDefault();
  act(event.target, event.target.id, event.target);
});
addEventListener('keydown', (event) => {
  const { key, target } = event;
  if (key === 'Enter' && (event.ctrlKey || event.metaKey)) target.form?.requestSubmit();
  if (!target.matches('button.lap')) return;
  const laps = [...target.parentElement.querySelectorAll('button')];
  const next = laps[{ ArrowLeft: laps.indexOf(target) - 1, ArrowRight: laps.indexOf(target) + 1, Home: 0, End: laps.length - 1 }[key]];
  if (!next) return;
  event.preventDefault();
  next.focus();
  next.click();
});
addEventListener('hashchange', () => {
  takeToken();
  refresh();
});
document.addEventListener('visibilitychange', () => document.hidden || refresh());

setTheme(localStorage.getItem('theme') ?? 'auto');
takeToken();
refresh();
