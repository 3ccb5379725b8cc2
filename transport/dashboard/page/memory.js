// The chosen project's memories.
import { ago, awaited, button, empty, h, pager, pill, projectName, readable, who } from './dom.js';

export function projects(state, view) {
  const known = new Map([[state.project, state.project_path], ...state.projects.map(({ id, path }) => [id, path])]);
  return [...known].map(([id, path]) => h('option', { value: id, 'data-key': id, title: path, selected: id === view.project }, projectName(state, id)));
}

export function memory(state, view) {
  const recalled = view.loaded.memory?.reply;
  if (!recalled) return awaited(view.loaded.memory);
  return [
    recalled.count === 0 && (view.lists.memory.filter ? empty('Nothing matches', 'Try other words. The search covers this project’s memories and the global ones.')
      : empty('No memories', 'Agents save what others need to know with ', h('code', 'remember'), '.')),
    h('ul.rows', recalled.no_confident_match && recalled.count > 0 && h('li.soft', 'No close match. These come nearest:'),
      recalled.results.map((hit) => h('li', { 'data-key': hit.id }, h('p.text', { dir: 'auto' }, readable(hit.content)),
        h('div.line', who(hit.author), pill('quiet', hit.scope ? 'all projects' : projectName(state, view.project)), hit.pinned && pill('busy', 'pinned'),
          hit.stale && pill('warn', `stale: ${readable(hit.stale_files.join(', '))}`), hit.tags?.map((tag) => pill('quiet', `#${readable(tag)}`)), ago(hit.created_at, state.now),
          h('span.push.actions', hit.author !== 'crewlatch:gate' && button('.small', 'editMemory', { id: hit.id }, 'Correct', { 'aria-label': `Correct memory ${hit.id}` }),
            button('.small', 'forget', { id: hit.id }, 'Forget', { 'aria-label': `Forget memory ${hit.id}` })))))),
    pager(view, 'memory', recalled.count, recalled.has_more),
  ];
}

export function correction(state, { sheet: { memory: old } }) {
  return h('form.part', { 'data-action': 'correct', 'data-key': old.id }, h('h2', `Correct memory ${old.id}`),
    h('label', 'What is true', h('textarea', { name: 'content', rows: '5', required: true }, old.content)),
    h('p.soft', 'The new memory takes this one’s place in every search, and keeps it as history.'),
    h('div.actions', h('button.primary', 'Save')));
}
