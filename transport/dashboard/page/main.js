// Keeping the page up to date, and passing the reader's input to the actions.
import { actions, setTheme } from './actions.js';
import { $, toast } from './dialogs.js';
import { awaited, draw, h } from './dom.js';
import { ask, asSentence, load, takeToken, view } from './link.js';
import { laps, loops } from './loops.js';
import { correction, memory, projects } from './memory.js';
import { needs, review } from './needs.js';
import { activity, addresses, agents, figures, hub, jobs, locks, mail, tail, tiles } from './panels.js';
import { landing, queue } from './queue.js';
import { task, tasks } from './tasks.js';

const refreshMs = 1000;
// A hidden tab only keeps the count in its title.
const hiddenRefreshMs = 10_000;
const patienceMs = 15_000;
const typingMs = 250;

const panels = { needs, tiles, agents, loops, locks, jobs, projects, tasks, queue, memory, addresses, mail, figures, activity, hub };
const sheets = { review, laps, tail, correction, task, landing };

function render(again) {
  const { state } = view;
  if (!state) return;
  view.project ??= state.project;
  load((name) => (name === 'sheet' ? renderSheet() : render()), again);
  for (const element of document.querySelectorAll('[data-panel]')) draw(element, panels[element.dataset.panel](state, view));
  $('main').hidden = false;
  document.title = state.attention.count ? `(${state.attention.count}) crewlatch` : 'crewlatch';
}

// renderSheet is apart from render, so that a diff stays still while it is read.
function renderSheet() {
  const [dialog, { sheet }, loaded] = [$('#sheet'), view, view.loaded.sheet];
  const ready = sheet && (!sheet.route || loaded?.reply);
  draw($('#sheet-body'), sheet && (ready ? sheets[sheet.kind](view.state, view, loaded?.reply) : h('div.part', awaited(loaded))));
  if (sheet && !dialog.open) dialog.showModal();
  if (!sheet) dialog.close();
}

let asked = 0;
let timer;

function showLink(reply, failure) {
  let problem = reply?.hub.storage_full && 'The hub’s disk is full, so it refuses writes. Free some space.';
  if (failure) problem = asSentence(failure.message) + (view.state ? ` This is how things stood at ${new Date(view.state.now).toLocaleTimeString()}.` : '');
  draw($('#problem'), problem);
  $('#problem').hidden = !problem;
  draw($('#link'), reply ? 'Live' : failure.code === 'hub_unreachable' ? 'Hub not answering' : 'Not connected');
  $('#link').className = `pill ${reply ? 'good' : 'bad'}`;
  if (reply && view.state && reply.hub.started_at !== view.state.hub.started_at) {
    draw($('#restart span'), `The hub restarted at ${new Date(reply.hub.started_at).toLocaleTimeString()}. What it had confirmed is kept, and agents join again by themselves.`);
    $('#restart').hidden = false;
  }
}

async function refresh(again) {
  clearTimeout(timer);
  const turn = ++asked;
  const [reply, failure] = await ask('state', {}, AbortSignal.timeout(patienceMs)).then((state) => [state], (error) => [null, error]);
  if (turn !== asked) return;
  timer = setTimeout(refresh, document.hidden ? hiddenRefreshMs : refreshMs);
  showLink(reply, failure);
  if (reply) {
    view.state = reply;
    render(again);
  }
}

function show() {
  render();
  renderSheet();
}

// busy holds the controls whose action is under way, so that a double click acts once.
const busy = new WeakSet();

async function act(control, name, ...given) {
  if (busy.has(control)) return;
  busy.add(control);
  try {
    const said = await actions[name](...given);
    show();
    if (said) {
      toast(said);
      refresh(true);
    }
  } catch (error) {
    toast(asSentence(error.message), 'failed');
  } finally {
    busy.delete(control);
  }
}

addEventListener('click', ({ target }) => {
  const button = target.closest('button[data-action]');
  if (button) act(button, button.dataset.action, { ...button.dataset });
});
addEventListener('submit', (event) => {
  event.preventDefault();
  act(event.target, event.target.dataset.action, event.target.elements, event.submitter?.value);
});

let typing;
addEventListener('input', ({ target }) => {
  if (!target.dataset.filter) return;
  view.lists[target.dataset.filter] = { filter: target.value.trim(), offsets: [] };
  clearTimeout(typing);
  typing = setTimeout(show, typingMs);
});
$('#project').addEventListener('change', ({ target }) => {
  view.project = target.value;
  for (const list of ['memory', 'landings']) view.lists[list].offsets = [];
  show();
});
$('#restart button').addEventListener('click', () => { $('#restart').hidden = true; });
$('#sheet').addEventListener('close', ({ target }) => {
  if (target.open) return;
  document.body.append($('#toast'));
  actions.close();
  show();
});
addEventListener('keydown', (event) => {
  const { key, target } = event;
  // An answer has several buttons, and no key chooses among them.
  if (key === 'Enter' && (event.ctrlKey || event.metaKey) && target.form?.dataset.action !== 'answer') target.form?.requestSubmit();
  if (!target.matches('button.lap')) return;
  const all = [...target.parentElement.querySelectorAll('button')];
  const next = all[{ ArrowLeft: all.indexOf(target) - 1, ArrowRight: all.indexOf(target) + 1, Home: 0, End: all.length - 1 }[key]];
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
