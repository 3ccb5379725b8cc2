// The project's memories.
import { closer, nearby } from './address.js';
import { confirmed, perform } from './dialogs.js';
import { h } from './dom.js';
import { draftOf } from './drafts.js';
import { need } from './link.js';
import { listOf, needPage, pager, search } from './lists.js';
import { ago, awaited, button, code, empty, link, panel, pill, problemOf, prose, readable, who } from './parts.js';

const memoriesOfPage = 8;

async function forget(project, { id, content, scope }) {
  if (!await confirmed(`Forget memory ${id}${scope ? ' in all projects' : ''}?`, content.slice(0, 300), 'Forget it')) return null;
  const { copy } = await perform(`forget memory ${id}`, 'forget', { project, id });
  return `Forgot memory ${id}.${copy ? ` Memory ${copy} says the same, and remains.` : ''}`;
}

function row(state, project, hit) {
  return h('li', { key: hit.id }, prose('', hit.content),
    h('div.line', who(hit.author), hit.scope && pill('quiet', 'all projects'), hit.pinned && pill('busy', 'pinned'),
      hit.stale && pill('warn', `stale: ${readable(hit.stale_files.join(', '))}`), hit.tags?.map((tag) => pill('quiet', `#${readable(tag)}`)),
      ago(hit.created_at, state.now), h('span.push.actions',
        hit.author !== 'crewlatch:gate' && link('.button.small', nearby({ memory: hit.id }), 'Correct', { 'aria-label': `Correct memory ${hit.id}` }),
        button('.small', 'Forget', () => forget(project, hit), { 'aria-label': `Forget memory ${hit.id}` }))));
}

export function memory(state, { project }) {
  const list = listOf('memory', project);
  const loaded = needPage(list, 'recall', 'results', { project, query: list.filter, limit: memoriesOfPage }, { every: 3000 });
  const found = loaded.reply;
  const none = list.filter ? empty('Nothing matches', 'Try other words. The search covers this project’s memories and the global ones.')
    : empty('No memories', 'Agents save what others need to know with ', code('remember'), '.');
  return panel('memory', 'Memory', !found ? awaited(loaded) : [
    problemOf(loaded), found.count === 0 ? none : h('ul.rows', found.no_confident_match && h('li.soft', 'No close match. These come nearest:'),
      found.results.map((hit) => row(state, project, hit))),
    pager(list, found.count, found.has_more),
  ], search(list, 'Words to find', 'Search'));
}

// memorySheet is where a memory is corrected.
export function memorySheet(state, { project, memory: number }) {
  const [id, draft] = [Number(number), draftOf('correct', project, number)];
  const loaded = need('memory', { project, id });
  const old = loaded.reply?.results.find((hit) => hit.id === id);
  if (!old) return h('div.part', awaited(loaded), draft.unsent());
  if (old.superseded_by) {
    return h('div.part', h('h2', `Memory ${id} has been replaced`),
      h('p', link('', nearby({ memory: old.superseded_by }), `See memory ${old.superseded_by}`)), draft.unsent());
  }
  async function act() {
    const [sent, close] = [draft.typed(), closer()];
    const stored = await perform(`correct memory ${id}`, 'correct', { project, id, content: sent.content ?? old.content });
    draft.spend(sent);
    if (draft.isEmpty()) close();
    return `Memory ${stored.id} replaces ${id}.`;
  }
  return h('form.part', { act }, h('h2', `Correct memory ${id}`), problemOf(loaded),
    h('label', 'What is true', h('textarea.tall', { rows: '5', required: true, ...draft.bind('content', old.content) })),
    h('p.soft', 'The new memory takes this one’s place in every search, and keeps it as history.'),
    h('div.actions', !draft.isEmpty() && button('', 'Discard', draft.discard), h('button.primary', 'Save')));
}
