// Passing the reader's clicks, typing and keys to the functions that the views have given their controls.
import { toast } from './dialogs.js';
import { $, descriptionOf } from './dom.js';
import { asSentence } from './parts.js';

// steadyMs is how long a button that has slid under the pointer takes no click, unless the pointer has left it meanwhile.
const steadyMs = 1000;

let pointer, slid;
const underPointer = () => pointer && document.elementFromPoint(...pointer)?.closest('button');

// steadily runs what changes the page, and notes a button that this brings under the pointer. A click there was meant for another.
export function steadily(change) {
  const before = underPointer();
  change();
  const after = underPointer();
  if (after && after !== before) slid = { button: after, at: Date.now() };
}

// moveAmong has the arrow keys, Home and End move among the controls with data-step. They stand in the lines of a data-steps.
function moveAmong({ key, target }) {
  const group = target.closest('[data-steps]');
  const lines = [...group.querySelectorAll('[data-line]')].map((line) => [...line.querySelectorAll('[data-step]')]).filter((line) => line.length);
  const across = lines.findIndex((line) => line.includes(target));
  const along = lines[across].indexOf(target);
  const [back, on, before, after] = group.dataset.steps === 'rows' ? ['Left', 'Right', 'Up', 'Down'] : ['Up', 'Down', 'Left', 'Right'];
  const [line, at] = {
    [`Arrow${back}`]: [across, along - 1], [`Arrow${on}`]: [across, along + 1], Home: [across, 0], End: [across, Infinity],
    [`Arrow${before}`]: [across - 1, along], [`Arrow${after}`]: [across + 1, along],
  }[key] ?? [];
  const next = lines[line]?.[Math.min(at, lines[line].length - 1)];
  next?.focus();
  if (next?.matches('button')) next.click();
  return next;
}

// listen calls show when the reader has chosen something, and renew when an action has changed what the hub holds.
// An action that has done that returns what to tell the reader.
export function listen(show, renew) {
  const busy = new WeakSet();
  async function run(control, ...given) {
    if (busy.has(control)) return;
    busy.add(control);
    const said = await (async () => descriptionOf(control).act(...given))().catch((error) => {
      toast(asSentence(error.message), 'failed');
      renew();
    });
    show();
    if (typeof said === 'string') {
      toast(said);
      await renew();
    }
    busy.delete(control);
  }

  for (const name of ['pointermove', 'pointerdown']) {
    addEventListener(name, ({ clientX, clientY, target }) => {
      pointer = [clientX, clientY];
      if (!slid?.button.contains(target)) slid = null;
    });
  }
  addEventListener('click', (event) => {
    const control = event.target.closest('button');
    if (event.detail > 0 && slid?.button === control && Date.now() - slid.at < steadyMs) {
      event.preventDefault();
    } else if (descriptionOf(control)?.act) {
      run(control);
    }
  });
  addEventListener('submit', (event) => {
    event.preventDefault();
    run(event.target, event.submitter?.value);
  });
  addEventListener('input', ({ target }) => Promise.resolve(descriptionOf(target)?.input?.(target.value)).then(show));
  addEventListener('keydown', (event) => {
    const { key, target, ctrlKey, metaKey, altKey } = event;
    if (key === 'Enter' && (ctrlKey || metaKey)) {
      // No key chooses among several answers.
      const answers = target.form?.querySelectorAll('button:not([type])');
      if (answers?.length === 1) target.form.requestSubmit(answers[0]);
    }
    if (ctrlKey || metaKey || altKey || target.matches('input, textarea, select') || $('dialog[open]')) return;
    const control = $(`[aria-keyshortcuts="${CSS.escape(key)}"]`) ?? (key === '/' && $('input[type="search"]'));
    if (control) control.matches('input') ? control.focus() : control.click();
    if (control || (target.matches('[data-step]') && moveAmong(event))) event.preventDefault();
  });
}
