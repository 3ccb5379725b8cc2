// What interrupts the reader: the toast, and the question before an action.
import { draw, readable } from './dom.js';
import { ask } from './link.js';

const toastMs = 6000;
// pendingMs is how long an action may take before the page says that it is under way.
const pendingMs = 400;

export const $ = (selector) => document.querySelector(selector);
let toastTimer;

// toast stays while it is pending. It moves into an open sheet, which would otherwise cover it.
export function toast(text, tone = '') {
  clearTimeout(toastTimer);
  ($('#sheet[open]') ?? document.body).append($('#toast'));
  draw($('#toast'), readable(text));
  $('#toast').className = tone;
  if (tone !== 'pending') toastTimer = setTimeout(() => draw($('#toast'), ''), tone ? 2 * toastMs : toastMs);
}

// perform is ask for an action, which shows as pending while the hub has not answered.
export async function perform(what, route, request) {
  const timer = setTimeout(() => toast(`Pending: ${what}. Waiting for the hub…`, 'pending'), pendingMs);
  try {
    return await ask(route, request);
  } finally {
    clearTimeout(timer);
  }
}

export function confirmed(question, consequence, verb) {
  const dialog = $('#confirm');
  draw($('#question'), readable(question));
  draw($('#consequence'), readable(consequence));
  draw($('#yes'), verb);
  dialog.returnValue = '';
  dialog.showModal();
  return new Promise((resolve) => dialog.addEventListener('close', () => resolve(dialog.returnValue === 'yes'), { once: true }));
}
