package audit

import (
	"context"
	"crypto/ed25519"
	"fmt"
	"slices"
	"time"

	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/messages"
	"github.com/crewlatch/crewlatch/persistence"
)

// reader serves what can be read from a snapshot.
type reader struct{ store *persistence.Store }

func (r reader) read(_ context.Context, _ *actors.Ref, from actors.Origin, req messages.ReadAudit) (page messages.AuditPage, err error) {
	if page.Tenant = from.Tenant; req.Tenant != "" && req.Tenant != from.Tenant {
		if page.Tenant = messages.Clip(req.Tenant, 2*messages.MaxTenantName); from.Key != "" {
			return page, messages.Errorf(messages.Denied, "this key reads only the log of its own tenant, %s", from.Tenant)
		}
	}
	err = r.store.View(func(snap persistence.Snapshot) error {
		head, found, err := persistence.AuditHeads.In(page.Tenant).Get(snap)
		if err == nil && !found && page.Tenant != from.Tenant { // A tenant's creation is its first entry.
			err = messages.Errorf(messages.NotFound, "there is no tenant %q; `crewlatch tenant list` shows them", page.Tenant)
		}
		if err != nil {
			return err
		}
		signer, err := loadSigner(snap)
		if err != nil {
			return err
		}
		if page.Head, page.Now = head.Head(), messages.Stamp(time.Now()); found {
			page.Last = &head
		}
		if signer != nil {
			page.PublicKey = signer.Public().(ed25519.PublicKey)
		}
		entries, span := persistence.AuditEntries.In(page.Tenant), persistence.Range[messages.AuditEntry]{Reverse: req.After == nil}
		if req.After != nil {
			span.From = entries.Num(max(*req.After+1, *req.After))
		}
		page.Entries, page.HasMore, err = entries.Page(snap, span, 0, messages.Limit(req.Limit, messages.DefaultAuditLimit, messages.MaxAuditLimit))
		if span.Reverse {
			slices.Reverse(page.Entries)
			page.HasMore = false
		}
		return err
	})
	return page, err
}

// witness takes a head that lies before all entries that are kept for signed: it can no longer be told.
func (r reader) witness(_ context.Context, _ *actors.Ref, from actors.Origin, req messages.Witness) (w messages.Witnessed, err error) {
	var position uint64
	_, _ = fmt.Sscanf(req.Known, "%d:", &position) // What is no position matches no head.
	err = r.store.View(func(snap persistence.Snapshot) error {
		head, _, err := persistence.AuditHeads.In(from.Tenant).Get(snap)
		w.Head = head.Head()
		if w.Signed = req.Known == w.Head || req.Known == messages.ZeroHead; err != nil || position == 0 || position >= head.Position {
			return err
		}
		entries := persistence.AuditEntries.In(from.Tenant)
		entry, found, err := entries.Num(position).Get(snap)
		if w.Signed = found && entry.Head() == req.Known; found || err != nil {
			return err
		}
		oldest, _, err := entries.Page(snap, persistence.Range[messages.AuditEntry]{}, 0, 1)
		w.Signed = len(oldest) == 0 || oldest[0].Position > position
		return err
	})
	return w, err
}
