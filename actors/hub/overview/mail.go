package overview

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/messages"
	"github.com/crewlatch/crewlatch/persistence"
)

func (r reader) listMail(_ context.Context, _ *actors.Ref, from actors.Origin, req messages.ListMail) (list messages.MailList, err error) {
	err = r.env.Store.View(func(snap persistence.Snapshot) (err error) {
		list, err = readMail(snap, from.Caller, req.Page)
		return err
	})
	return list, err
}

// readMail merges the ends of the mailboxes. A shared message is in several, under one id.
func readMail(snap persistence.Snapshot, by messages.Caller, page messages.Page) (list messages.MailList, err error) {
	var boxes []messages.MailboxRecord
	err = persistence.Mailboxes.In(by.Tenant).Scan(snap, persistence.Range[messages.MailboxRecord]{}, func(b messages.MailboxRecord) bool {
		boxes = append(boxes, b)
		return true
	})
	// floor is an id below which no message can be on a page that has no filter.
	byID, floor := map[uint64]messages.MailOverview{}, uint64(0)
	for _, box := range boxes {
		read := 0
		err = errors.Join(err, persistence.Mail.In(by.Tenant).Str(box.Agent).Scan(snap, persistence.Range[messages.MailRecord]{Reverse: true}, func(m messages.MailRecord) bool {
			if _, seen := byID[m.ID]; !seen {
				byID[m.ID] = messages.MailOverview{Mail: m.Mail, To: map[messages.MailState][]string{}}
			}
			to, state := byID[m.ID].To, stateOf(snap, by.Tenant, m, box)
			to[state] = append(to[state], box.Agent)
			if read++; read > page.End() && page.Filter == "" {
				floor = max(floor, m.ID)
			}
			return m.ID > floor
		}))
	}
	kept := []messages.MailOverview{}
	for _, id := range slices.Backward(slices.Sorted(maps.Keys(byID))) {
		m := byID[id]
		names := append(slices.Concat(slices.Collect(maps.Values(m.To))...), m.FromPeer)
		if !ownsAny(snap, by, names...) {
			m.Content = "(between agents of other machines)"
		} else if m.Content == "" {
			text, _, failure := persistence.SharedMail.In(by.Tenant).Num(id).Get(snap)
			m.Content, err = string(text), errors.Join(err, failure)
		}
		if page.Keeps(append(names, m.Content)...) {
			if kept = append(kept, m); len(kept) > page.End() {
				break
			}
		}
	}
	list.Mail, list.HasMore = pageOf(kept, page)
	return list, err
}

// ownsAny reports whether the caller is the hub's operator, or its key owns one of the names.
func ownsAny(snap persistence.Snapshot, by messages.Caller, names ...string) bool {
	return by.Key == "" || slices.ContainsFunc(names, func(name string) bool {
		peer, _, err := persistence.Peers.In(by.Tenant).Str(name).Get(snap)
		return err == nil && peer.Owner == by.Key
	})
}

func stateOf(snap persistence.Snapshot, tenant string, m messages.MailRecord, box messages.MailboxRecord) messages.MailState {
	if messages.IsDashboard(box.Agent) { // A person deals with each message by itself, and moves no mark.
		if _, waits, err := persistence.PersonMail.In(tenant).Num(m.ID).Get(snap); err == nil && !waits {
			return messages.MailAcknowledged
		}
	}
	switch {
	case m.ID <= box.Acked:
		return messages.MailAcknowledged
	case m.ID <= box.Shown:
		return messages.MailRead
	default:
		return messages.MailUnread
	}
}
