// The page's link to its server, and what it has loaded through it.
import { readable } from './dom.js';

const listed = () => ({ filter: '', offsets: [] });

// view is what the reader has chosen, with the hub's state and the lists that were loaded for those choices.
export const view = {
  state: null,
  loaded: {},
  project: null,
  // laps has the lap that is chosen for each run, and sheet what the large dialog shows.
  laps: new Map(),
  sheet: null,
  graph: false,
  // cards is how many tasks of each state the board shows, where the reader has asked for more.
  cards: {},
  lists: { runs: listed(), mail: listed(), activity: listed(), memory: listed(), tasks: listed(), landings: listed(), laps: listed() },
};

// takeToken moves the token from the address bar to the tab's own storage.
export function takeToken() {
  const token = new URLSearchParams(location.hash.slice(1)).get('token');
  if (!token) return;
  sessionStorage.setItem('token', token);
  history.replaceState(null, '', location.pathname);
}

export async function ask(name, request, signal) {
  const headers = { Authorization: `Bearer ${encodeURIComponent(sessionStorage.getItem('token') ?? '')}`, 'Content-Type': 'application/json' };
  const reply = await fetch(`api/${name}`, { method: 'POST', headers, body: JSON.stringify(request), signal }).then((response) => response.json()).catch(() => {
    throw new Error('no answer. If the dashboard was stopped, run `crewlatch dashboard` and open its new URL');
  });
  if (!reply.ok) throw Object.assign(new Error(reply.error), { code: reply.code });
  return reply;
}

export const asSentence = (text) => readable(`${text[0].toUpperCase()}${text.slice(1)}.`);

export const pageSizes = { runs: 12, mail: 10, activity: 12, memory: 5, landings: 8, laps: 10, tasks: 1000 };
const page = (list) => ({ filter: view.lists[list].filter, offset: view.lists[list].offsets.at(-1) ?? 0, limit: pageSizes[list] });
// A first page without a filter comes with the state.
const browsed = (list, more) => (page(list).filter || page(list).offset > 0) && [list, { ...page(list), ...more }];
export const backlog = () => view.state.backlogs.find(({ project }) => project === view.project);

// A source says which request the reader's choices need, if any, and after how many milliseconds it is made again.
const sources = {
  runs: { wanted: () => browsed('runs', { all_projects: true, ended: true }) },
  mail: { wanted: () => browsed('mail'), every: 5000 },
  activity: { wanted: () => browsed('activity'), every: 5000 },
  memory: { wanted: () => ['recall', { ...page('memory'), project: view.project, query: page('memory').filter }], every: 5000 },
  landings: { wanted: () => ['landings', { ...page('landings'), project: view.project }], every: 1500 },
  tasks: { wanted: () => backlog() && ['tasks', { project: view.project }], every: 1500, get: allTasks },
  sheet: {
    wanted: () => view.sheet?.route && [view.sheet.route, view.sheet.request],
    get every() { return view.sheet?.every; },
    get: (route, request) => (route === 'laps' ? allLaps(request) : ask(route, request)),
  },
};

// allTasks asks for each state by itself, so that no number of ended tasks crowds out the open ones.
async function allTasks(route, request) {
  const limit = pageSizes.tasks;
  const pages = await Promise.all(Object.entries(backlog().states).filter(([, n]) => n > 0).map(([state, n]) =>
    ask(route, { ...request, state, limit, offset: state === 'done' || state === 'cancelled' ? Math.max(n - limit, 0) : 0 })));
  return { tasks: [...new Map(pages.flatMap(({ tasks }) => tasks).map((task) => [task.id, task])).values()] };
}

async function allLaps(request) {
  const laps = [];
  for (let more = true; more;) {
    const next = await ask('laps', { ...request, offset: laps.length, limit: 1000 });
    laps.push(...next.laps);
    more = next.has_more;
  }
  return { laps };
}

// load brings view.loaded up to date, and calls arrived for each answer. An answer is never shown under other choices than its own.
export function load(arrived, again) {
  for (const [name, source] of Object.entries(sources)) {
    const wanted = source.wanted();
    const key = wanted && JSON.stringify(wanted);
    if (view.loaded[name]?.key !== key) view.loaded[name] = wanted ? { key } : undefined;
    const entry = view.loaded[name];
    if (!entry) continue;
    entry.due ||= !entry.at || Date.now() - entry.at > source.every || (again && name !== 'sheet');
    if (entry.asking || !entry.due) continue;
    Object.assign(entry, { asking: true, due: false, at: Date.now() });
    (source.get ?? ask)(...wanted).then((reply) => ({ reply, problem: '' }), (error) => ({ problem: asSentence(error.message) })).then((outcome) => {
      Object.assign(entry, outcome, { asking: false, at: Date.now() });
      arrived(name);
    });
  }
}
