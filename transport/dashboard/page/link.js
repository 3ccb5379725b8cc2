// The page's link to its server, and what it has loaded through it.
import { asSentence } from './parts.js';

// What has taken the server more than slowMs is left for restFactor times as long, up to longestRestMs, unless the reader acts.
const [slowMs, restFactor, longestRestMs] = [1000, 4, 20_000];

export async function ask(name, request, { signal, key = '' } = {}) {
  const token = encodeURIComponent(sessionStorage.getItem('token') ?? '');
  const headers = { Authorization: `Bearer ${token}`, 'Content-Type': 'application/json', 'Idempotency-Key': key };
  const sent = fetch(`api/${name}`, { method: 'POST', headers, body: JSON.stringify(request), signal });
  const reply = await sent.then((response) => response.json()).catch(() => {
    throw new Error('no answer. If the dashboard was stopped, run `crewlatch dashboard` and open its new URL');
  });
  if (!reply.ok) throw Object.assign(new Error(reply.error), { code: reply.code });
  return reply;
}

let [loaded, needed] = [new Map(), new Map()];

// need returns the reply to a request, or its problem, as far as either has arrived. For as long as a view needs it, it is asked
// again after every milliseconds, and whenever when changes. A reply for one seen is never shown for another.
// get may replace ask, and also has the last reply.
export function need(route, request, { every = 2000, when, seen, get = (name, args) => ask(name, args) } = {}) {
  const key = JSON.stringify([route, request, seen]);
  const entry = needed.get(key) ?? loaded.get(key) ?? { due: true, when };
  entry.outdated ||= entry.when !== when;
  needed.set(key, Object.assign(entry, { every, when, get: () => get(route, request, entry.reply) }));
  return entry;
}

export const renewAll = () => loaded.forEach((entry) => { entry.due = true; });

// load follows a drawing. It forgets what that did not need, asks for what is due, and calls changed for each answer that is news.
export function load(changed) {
  [loaded, needed] = [needed, new Map()];
  for (const entry of loaded.values()) {
    const began = Date.now();
    entry.due ||= (entry.outdated || began - entry.began >= entry.every) && began >= entry.restsUntil;
    if (entry.asking || document.hidden || !entry.due) continue;
    Object.assign(entry, { asking: true, due: false, outdated: false, began, restsUntil: Infinity });
    entry.get().then((reply) => [reply, ''], (error) => [entry.reply, asSentence(error.message)]).then(([reply, problem]) => {
      const same = reply === entry.reply || JSON.stringify(reply) === JSON.stringify(entry.reply);
      const isNews = !same || problem !== entry.problem;
      const took = Date.now() - began;
      const restsUntil = took > slowMs ? Date.now() + Math.min(restFactor * took, longestRestMs) : 0;
      Object.assign(entry, { reply: same ? entry.reply : reply, problem, asking: false, restsUntil });
      if (isNews || entry.due || entry.outdated) changed();
    });
  }
}
