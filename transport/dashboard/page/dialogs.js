// Carrying out the reader's actions, with what interrupts them for that: the toast, and the question before.
import { $, draw, h } from './dom.js';
import { ask } from './link.js';
import { button, readable } from './parts.js';

const toastMs = 6000;
// pendingMs is how long an action may take before the page says that it is under way.
const pendingMs = 400;

const note = $('#toast');
let toastTimer;

// placeToast moves the toast into an open sheet, which would otherwise cover it.
export function placeToast() {
  const parent = $('#sheet[open]') ?? document.body;
  if (note.parentElement !== parent) parent.append(note);
}

// toast stays while it is pending.
export function toast(text, tone = '') {
  clearTimeout(toastTimer);
  draw(note, readable(text));
  note.className = tone;
  if (tone !== 'pending') toastTimer = setTimeout(() => draw(note, ''), tone ? 2 * toastMs : toastMs);
}

// unanswered has the key of each action that may or may not have taken effect. The same action is sent again under that key.
const unanswered = new Map(JSON.parse(sessionStorage.getItem('unanswered')));
const keepUnanswered = () => sessionStorage.setItem('unanswered', JSON.stringify([...unanswered]));

// perform is ask for an action, which shows as pending while the hub has not answered.
export async function perform(what, route, request) {
  const action = JSON.stringify([route, request]);
  const key = unanswered.get(action) ?? crypto.randomUUID();
  unanswered.set(action, key);
  keepUnanswered();
  const timer = setTimeout(() => toast(`Pending: ${what}. Waiting for the hub…`, 'pending'), pendingMs);
  try {
    const reply = await ask(route, request, { key });
    unanswered.delete(action);
    return reply;
  } catch (error) {
    if (error.code && error.code !== 'hub_unreachable') unanswered.delete(action);
    throw error;
  } finally {
    clearTimeout(timer);
    keepUnanswered();
  }
}

export function confirmed(question, consequence, verb) {
  // Each question has a dialog of its own, since a browser may announce the closing of one after the next has opened.
  const dialog = $('#confirm').cloneNode();
  $('#confirm').replaceWith(dialog);
  draw(dialog, [h('h2', { id: 'question' }, readable(question)), h('p.soft', { id: 'consequence' }, readable(consequence)),
    h('div.actions', button('', 'Go back', () => dialog.close(), { autofocus: true }), button('.primary', verb, () => dialog.close('yes')))]);
  dialog.showModal();
  return new Promise((resolve) => dialog.addEventListener('close', () => resolve(dialog.returnValue === 'yes'), { once: true }));
}
