// The agents' mail, and writing to them.
import { perform } from './dialogs.js';
import { h } from './dom.js';
import { draftOf } from './drafts.js';
import { listOf, needPage, pager, search } from './lists.js';
import { peers } from './machine.js';
import { ago, awaited, code, count, panel, problemOf, prose, who } from './parts.js';

const mailOfPage = 10;
const tones = { unread: 'warn', read: 'busy', acknowledged: 'good' };

// The chosen recipient stays chosen, also one who has left.
function sendForm(state) {
  const [draft, address] = [draftOf('send'), draftOf('recipient').bind('to', 'broadcast')];
  const name = address.value;
  const recipient = peers(state).find((agent) => agent.peer_id === name);
  const names = [...new Set([...peers(state).map((agent) => agent.peer_id), name])].filter((one) => one !== 'broadcast').sort();
  async function act() {
    const typed = draft.typed();
    const sent = await perform(`send to ${name}`, 'send', { to: name, message: typed.text });
    draft.spend(typed);
    if (sent.mailbox_full) return `Sent, but not to ${sent.mailbox_full.join(', ')}: the mailbox is full.`;
    if (sent.target_type !== 'peer') return `Sent to ${count(sent.recipients, 'agent')}.`;
    return sent.online ? `Sent to ${name}.` : `Sent to ${name}, who is offline and gets it later.`;
  }
  return h('form', { id: 'send', act },
    h('label', 'To', h('select', address, h('option', { value: 'broadcast' }, 'Everyone'), names.map((one) => h('option', { key: one, value: one }, one)))),
    h('label.grow', 'Message', h('textarea', { rows: '1', required: true, ...draft.bind('text') })), h('button.primary', 'Send'),
    name !== 'broadcast' && recipient?.status !== 'online' && h('p.note.wide', { role: 'status' },
      recipient ? `${name} is offline, and gets this on coming back.` : `${name} has left. Choose another recipient.`));
}

function row(state, m) {
  const shared = m.target_type === 'broadcast' || m.target_type === 'project';
  return h('li', { key: m.id },
    h('div.line', who(m.from_peer), h('span.soft', 'to'),
      shared ? (m.target_type === 'project' ? 'a project' : 'everyone') : who(Object.values(m.to).flat()[0]),
      m.reply_to && h('span.soft', `in reply to ${m.reply_to}`),
      Object.entries(tones).map(([name, tone]) => m.to[name]?.length > 0
        && h(`span.pill.${tone}`, { title: m.to[name].join(', ') }, shared ? `${m.to[name].length} ${name}` : name)),
      h('span.push.soft', `#${m.id} · `, ago(m.created_at, state.now))),
    prose('', m.content));
}

export function mail(state) {
  const list = listOf('mail');
  // A first page without a filter comes with the state.
  const loaded = list.filter || list.offsets.length > 0 ? needPage(list, 'mail', 'mail', { limit: mailOfPage }, { every: 5000, when: state.mail[0]?.id })
    : { reply: { mail: state.mail.slice(0, mailOfPage), has_more: state.mail.length > mailOfPage } };
  const page = loaded.reply;
  return panel('mail', 'Mail', [sendForm(state), !page ? awaited(loaded) : [
    problemOf(loaded), page.mail.length ? h('ul.rows', page.mail.map((m) => row(state, m)))
      : h('p.soft', list.filter ? 'No message matches.' : ['No mail in the last two days. Agents write to each other with ', code('mesh_send'), '.']),
    pager(list, page.mail.length, page.has_more),
  ]], search(list, 'Filter the mail'));
}
