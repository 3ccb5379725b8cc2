// What the reader has typed. It outlasts its form, the view and a reload, and goes only once it has been sent or discarded.
import { h } from './dom.js';
import { button, prose } from './parts.js';

const drafts = JSON.parse(sessionStorage.getItem('drafts') ?? '{}');

// draftOf returns the draft with a name. Its fields are only those that the reader has touched.
export function draftOf(...name) {
  const key = name.join(' ');
  const { fields = {}, revision } = drafts[key] ?? {};
  const store = (changed, at = drafts[key]?.revision) => {
    drafts[key] = Object.keys(changed).length ? { fields: changed, revision: at } : undefined;
    sessionStorage.setItem('drafts', JSON.stringify(drafts));
  };
  const typed = () => drafts[key]?.fields ?? {};
  const discard = () => store({});
  return {
    key, typed, discard,
    // revision is that of the thing that is edited, as it was when the typing began. rebase takes another.
    revision,
    rebase: (to) => store(typed(), to),
    isEmpty: () => !drafts[key],
    // bind returns what ties a control to a field. Until it is touched, that follows the stored value.
    bind: (field, stored = '', at) => ({
      name: field, value: fields[field] ?? stored,
      input(value) {
        const { [field]: _, ...others } = typed();
        store(value === String(stored) ? others : { ...others, [field]: value }, drafts[key]?.revision ?? at);
      },
    }),
    // spend takes out what has been sent, and keeps what was typed meanwhile. Of the field text that is only the addition.
    spend(sent) {
      const left = Object.entries(typed()).filter(([field, value]) => value !== sent[field]);
      const rest = ([field, value]) => [field, field === 'text' && value.startsWith(sent.text) ? value.slice(sent.text.length).trimStart() : value];
      store(Object.fromEntries(left.map(rest)));
    },
    // unsent stands in for a form that there no longer is.
    unsent: () => Object.keys(fields).length > 0 && h('div.callout.warn', { key },
      h('p.line', h('strong', 'You had typed this, and it was not sent:'), button('.small.push', 'Discard', discard)),
      Object.values(fields).map((text) => prose('.quote', text))),
  };
}
