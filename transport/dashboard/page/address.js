// Where the reader is: the view, the project and the open item. All of it is in the address, as in #work?project=shop&task=task-3.

// Each of these names what the sheet in front of the view shows.
export const sheets = ['item', 'edit', 'landing', 'laps', 'job', 'memory'];

export function here() {
  const [, name, query] = location.hash.match(/^#?([^?]*)\??(.*)/s);
  return { ...Object.fromEntries(new URLSearchParams(query)), view: name };
}

function addressOf({ view, ...rest }) {
  const query = new URLSearchParams(Object.entries(rest).filter(([, value]) => value));
  return `#${view}?${String(query).replaceAll('%3A', ':').replaceAll('%2F', '/')}`;
}

// to is the address of a view, in the same project unless more names another.
export const to = (view, more) => addressOf({ view, project: here().project, ...more });
export const toTask = (task, project) => to('work', { ...(project && { project }), task });

// nearby is the present address with some changes, and without its sheet.
export const nearby = (changes) => addressOf({ ...here(), ...Object.fromEntries(sheets.map((name) => [name, ''])), ...changes });

export const go = (address) => { location.hash = address; };

// settle fills in what the address lacks, and adds nothing to the history.
export const settle = (changes) => history.replaceState(null, '', addressOf({ ...here(), ...changes }));

// closer returns what closes the sheet that is open now, and spares any that has taken its place.
export function closer() {
  const seen = location.hash;
  return () => location.hash === seen && go(nearby());
}

// takeToken moves the token from the address bar to the tab's own storage.
export function takeToken() {
  const token = location.hash.match(/^#token=(.*)/)?.[1];
  if (!token) return false;
  sessionStorage.setItem('token', token);
  history.replaceState(null, '', location.pathname);
  return true;
}
