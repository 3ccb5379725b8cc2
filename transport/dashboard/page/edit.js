// The sheet in which a task is added or edited.
import { closer } from './address.js';
import { perform } from './dialogs.js';
import { h } from './dom.js';
import { draftOf } from './drafts.js';
import { need } from './link.js';
import { awaited, button, problemOf, prose } from './parts.js';
import { hasEnded, priorities } from './standing.js';

const labels = { title: 'Title', body: 'Description', after: 'Comes after', priority: 'Priority' };
const readers = { after: (text) => text.split(/[\s,]+/).filter(Boolean), priority: Number };

export function editSheet(state, { project, edit: id }) {
  const [draft, isNew] = [draftOf('edit', project, id), id === 'new'];
  const loaded = isNew ? { reply: { task: { priority: 2 } } } : need('task', { project, id }, { every: 900 });
  if (!loaded.reply) return h('div.part', awaited(loaded), draft.unsent());
  const { task } = loaded.reply;
  if (hasEnded(task)) return h('div.part', h('h2', `${id} is ${task.state}, and can no longer be edited`), draft.unsent());
  const [stored, revision] = [{ ...task, after: task.after?.join(', ') }, task.revision ?? 0];
  const field = (style, name, tag, more, ...children) =>
    h(`label${style}`, labels[name], h(tag, { ...draft.bind(name, stored[name], revision), ...more }, children));

  // Only what the reader has touched is sent, and only onto the revision that they saw.
  async function act() {
    const [sent, close] = [draft.typed(), closer()];
    const fields = Object.fromEntries(Object.entries(sent).map(([name, text]) => [name, (readers[name] ?? String)(text)]));
    if (draft.isEmpty()) return close();
    const saved = await (isNew ? perform('add the task', 'add-task', { project, ...fields })
      : perform(`save ${id}`, 'update-task', { project, id, action: 'edit', revision: draft.revision, ...fields }));
    draft.spend(sent);
    if (draft.isEmpty()) close();
    else if (!isNew) draft.rebase(draft.revision + 1);
    return `${isNew ? 'Added' : 'Saved'} ${saved.id}.`;
  }
  return h('form.part', { act }, h('h2', isNew ? 'A new task' : `Edit ${id}`), problemOf(loaded),
    draft.revision < revision && h('div.callout.warn', { role: 'alert' },
      h('p.line', h('strong', 'Another has edited this task since you began.'), button('.small.push', 'Keep my changes', () => draft.rebase(revision))),
      Object.keys(draft.typed()).map((name) => [h('p', `${labels[name]}, as it now stands:`), prose('.quote', String(stored[name] ?? '') || '(empty)')])),
    field('', 'title', 'textarea', { rows: '1', required: true, autofocus: true }), field('', 'body', 'textarea.tall', { rows: '5' }),
    h('div.line', field('.grow', 'after', 'input', { placeholder: 'task-1, task-2' }),
      field('', 'priority', 'select', {}, priorities.map((name, value) => h('option', { value: String(value) }, name)))),
    h('div.actions', !draft.isEmpty() && button('', 'Discard', draft.discard), h('button.primary', 'Save')));
}
