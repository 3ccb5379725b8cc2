// The reader's actions. One may return what to tell the reader. A button's action gets its data attributes, and a form's gets its fields.
import { $, confirmed, perform } from './dialogs.js';
import { count, draw } from './dom.js';
import { ask, view } from './link.js';

const findRun = (id) => [...view.state.runs, ...(view.loaded.runs?.reply?.runs ?? [])].find((run) => run.id === id);
const findMemory = (id) => view.loaded.memory.reply.results.find((hit) => hit.id === Number(id));
const words = (text) => text.split(/[\s,]+/).filter(Boolean);
const closeSheet = () => { view.sheet = null; };
const openSheet = (kind, more) => {
  view.sheet = { kind, project: view.project, ...more };
  view.loaded.sheet = undefined;
};
const updateTask = (what, project, update) => perform(what, 'update-task', { project, ...update });

export function setTheme(theme) {
  document.documentElement.dataset.theme = theme;
  localStorage.setItem('theme', theme);
  draw($('#theme'), `Theme: ${theme}`);
}

const answered = { approve: 'Approved', reject: 'Rejected', unblock: 'Unblocked', cancel: 'Cancelled', reply: 'Answered', dismiss: 'Dismissed' };

async function answer({ id, title }, action, text) {
  await perform(`${action} “${title}”`, 'answer', { id, action, text });
  closeSheet();
  return `${answered[action]} “${title}”.`;
}

export const actions = {
  yes: () => $('#confirm').close('yes'),
  no: () => $('#confirm').close(),
  close: closeSheet,
  theme: () => setTheme({ auto: 'light', light: 'dark' }[document.documentElement.dataset.theme] ?? 'auto'),
  older: ({ list, offset }) => { view.lists[list].offsets.push(Number(offset)); },
  newer: ({ list }) => { view.lists[list].offsets.pop(); },

  review({ item, run }) {
    view.laps.delete(run);
    openSheet('review', { route: 'review', request: { id: item } });
  },
  dismiss: ({ item }) => answer(view.state.attention.items.find(({ id }) => id === item), 'dismiss'),
  answer: ({ text }, action) => answer(view.loaded.sheet.reply.item, action, text?.value.trim()),

  async lap({ run, lap }) {
    const { last, status } = findRun(run);
    // The newest lap is not remembered, so that the panel goes on following the run.
    if (Number(lap) === last.lap) view.laps.delete(run);
    else view.laps.set(run, { lap: (await ask('laps', { run_id: run, offset: lap - 1, limit: 1 })).laps[0], pause: status === 'PAUSE' && last.lap });
  },
  laps({ run }) {
    view.lists.laps = { filter: '', offsets: [] };
    openSheet('laps', { route: 'laps', request: { run_id: run }, run: findRun(run) });
  },
  async cancel({ run }) {
    const { name, agent } = findRun(run);
    if (!await confirmed(`Cancel “${name}”?`, `The run of ${agent} ends now, and cannot be resumed.`, 'Cancel the loop')) return '';
    return (await perform(`cancel “${name}”`, 'cancel', { run_id: run })).cancelled ? `Cancelled “${name}”.` : `“${name}” had already ended.`;
  },

  async break({ token }) {
    const { by, file_path, fencing_token } = view.state.locks.locks.find((lock) => lock.fencing_token === Number(token));
    if (!await confirmed(`Break the lock of ${by}?`, `${by} may still be editing ${file_path}, and is told by mail. The next in line gets the lock.`, 'Break the lock')) return '';
    await perform(`break the lock of ${by}`, 'break', { file_path, fencing_token });
    return `Broke the lock of ${by}.`;
  },
  tail: ({ job }) => openSheet('tail', { route: 'tail', request: { job_id: job }, every: 500 }),
  async cancelJob({ job, agent }) {
    if (!await confirmed(`Cancel this job of ${agent}?`, 'The command and all its processes end now.', 'Cancel the job')) return '';
    return `The job is ${(await perform('cancel the job', 'cancel-job', { job_id: job })).state}.`;
  },

  async send({ to, message }) {
    const [name, text] = [to.value, message.value];
    const sent = await perform(`send to ${name}`, 'send', { to: name, message: text });
    // What was typed meanwhile stays.
    if (message.value.startsWith(text)) message.value = message.value.slice(text.length).trimStart();
    if (sent.mailbox_full) return `Sent, but not to ${sent.mailbox_full.join(', ')}: the mailbox is full.`;
    if (sent.target_type !== 'peer') return `Sent to ${count(sent.recipients, 'agent')}.`;
    return sent.online ? `Sent to ${name}.` : `Sent to ${name}, who is offline and gets it later.`;
  },

  editMemory: ({ id }) => openSheet('correction', { memory: findMemory(id) }),
  async correct({ content }) {
    const { project, memory: { id } } = view.sheet;
    const stored = await perform(`correct memory ${id}`, 'correct', { project, id, content: content.value });
    closeSheet();
    return `Memory ${stored.id} replaces ${id}.`;
  },
  async forget({ id }) {
    const [{ content, scope }, { project }] = [findMemory(id), view];
    if (!await confirmed(`Forget memory ${id}${scope ? ' in all projects' : ''}?`, content.slice(0, 300), 'Forget it')) return '';
    const { copy } = await perform(`forget memory ${id}`, 'forget', { project, id: Number(id) });
    return `Forgot memory ${id}.${copy ? ` Memory ${copy} says the same, and remains.` : ''}`;
  },

  graph: ({ on }) => { view.graph = on === 'true'; },
  moreCards: ({ state, n }) => { view.cards[state] = Number(n); },
  newTask: () => openSheet('task'),
  task: ({ id }) => openSheet('task', { route: 'tasks', request: { id, project: view.project } }),
  async saveTask({ title, body, after, priority }) {
    const { project } = view.sheet;
    const fields = { title: title.value, body: body.value, after: words(after.value), priority: Number(priority.value) };
    const old = view.loaded.sheet?.reply.tasks[0];
    // Only what the reader has changed is sent, so that an agent's edits meanwhile stay.
    const edits = Object.entries(fields).filter(([name, value]) => String(value) !== String(old?.[name] ?? ''));
    const saved = await (old ? updateTask(`save ${old.id}`, project, { id: old.id, action: 'edit', ...Object.fromEntries(edits) })
      : perform('add the task', 'add-task', { project, ...fields }));
    closeSheet();
    return `${old ? 'Saved' : 'Added'} ${saved.id}.`;
  },
  async move({ id, priority }) {
    await updateTask(`move ${id}`, view.project, { id, action: 'edit', priority: Number(priority) });
    return `${id} has priority ${priority}.`;
  },
  async unblock({ id }) {
    const { state } = await updateTask(`unblock ${id}`, view.project, { id, action: 'unblock' });
    closeSheet();
    return `${id} is ${state}.`;
  },
  async cancelTask({ id }) {
    if (!await confirmed(`Cancel ${id}?`, 'It cannot be resumed, and the tasks that come after it do not become ready.', 'Cancel the task')) return '';
    await updateTask(`cancel ${id}`, view.project, { id, action: 'cancel' });
    closeSheet();
    return `Cancelled ${id}.`;
  },

  landing: ({ id }) => openSheet('landing', { route: 'landing', request: { id, project: view.project } }),
  async cancelLanding({ id }) {
    if (!await confirmed(`Cancel ${id}?`, 'It leaves the queue. Its branch stays as it is.', 'Cancel the landing')) return '';
    await perform(`cancel ${id}`, 'cancel-landing', { landing_id: id, project: view.project });
    closeSheet();
    return `Cancelled ${id}.`;
  },
};
