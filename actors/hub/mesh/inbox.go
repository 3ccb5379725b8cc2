package mesh

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/internal/failpoint"
	"github.com/crewlatch/crewlatch/messages"
	"github.com/crewlatch/crewlatch/persistence"
)

// signatureBytes is how much of its signature a token carries. Models have to copy it.
const signatureBytes = 6

// openWindow is the part of a ReadInbox that needs the actor.
type openWindow struct {
	messages.Local[window]
	ack   string
	limit int
}

// window is a page without its messages.
type window struct {
	messages.InboxPage
	ids []uint64
}

func (r reader) inbox(ctx context.Context, ref *actors.Ref, from actors.Origin, req messages.ReadInbox) (messages.InboxPage, error) {
	w, err := actors.Ask(ctx, ref, from, openWindow{ack: req.AckThrough, limit: req.Limit})
	if err != nil {
		return messages.InboxPage{}, err
	}
	w.Messages = make([]messages.Mail, 0, len(w.ids))
	err = r.eachMail(from.Caller, w.ids, func(record messages.MailRecord) { w.Messages = append(w.Messages, record.Mail) })
	if m := w.Messages; failpoint.On(failpoint.SwapMail) && len(m) > 1 {
		m[0], m[1] = m[1], m[0]
	}
	w.Count = len(w.Messages)
	return w.InboxPage, err
}

// eachMail visits messages of the caller's mailbox, with their text. It skips those that have just expired.
func (r reader) eachMail(owner messages.Caller, ids []uint64, visit func(messages.MailRecord)) error {
	if len(ids) == 0 {
		return nil
	}
	mail := persistence.Mail.In(owner.Tenant).Str(owner.Agent)
	return r.store.View(func(snap persistence.Snapshot) error {
		for _, id := range ids {
			record, found, err := mail.Num(id).Get(snap)
			if err == nil && !found {
				record, found, err = persistence.KeptMail.In(owner.Tenant).Str(owner.Agent).Num(id).Get(snap)
			}
			if found && record.TargetType != messages.TargetPeer {
				var text []byte
				text, found, err = persistence.SharedMail.In(owner.Tenant).Num(id).Get(snap)
				record.Content = string(text)
			}
			if err != nil {
				u := persistence.AsUnreadable(err)
				if u == nil {
					return err
				}
				record, found = persistence.LostMail(u), true
			}
			if found {
				visit(record)
			}
		}
		return nil
	})
}

// token is an id with a signature that only this hub can make, and only for this agent.
func (t *tenantMesh) token(agent string, id uint64) string {
	mac := hmac.New(sha256.New, []byte(t.secret))
	fmt.Fprintf(mac, "%q %q %d", t.tenant, agent, id)
	return fmt.Sprintf("%d-%x", id, mac.Sum(nil)[:signatureBytes])
}

func (t *tenantMesh) verify(agent, token string) (id uint64, ok bool) {
	number, _, _ := strings.Cut(token, "-")
	id, err := strconv.ParseUint(number, 10, 64)
	// An id past the last belongs to a history that a restored backup does not have.
	return id, err == nil && id <= t.last && hmac.Equal([]byte(token), []byte(t.token(agent, id)))
}

func (t *tenantMesh) openWindow(call actors.Call[window], req openWindow) {
	if err := t.checkOrdinary(call.Agent); err != nil {
		call.Fail(err)
		return
	}
	withSecret(t.mesh, call, func() {
		b := t.box(call.Agent)
		show := func() { t.show(b, call, req.limit) }
		if req.ack == "" {
			show()
			return
		}
		switch through, ok := t.verify(call.Agent, req.ack); {
		case !ok:
			call.Fail(messages.Errorf(messages.InvalidInput, "ack_through %q was not returned to %s; pass the ack_through of a mesh_inbox result as it is, not a message's id",
				messages.Clip(req.ack, 40), call.Agent))
		case through <= b.Acked:
			show()
		default:
			b.drop(through)
			if !failpoint.On(failpoint.DropAck) {
				b.Acked = through
			}
			call.Prepare([]persistence.Op{t.storeBox(b)}, func() {
				show()
				t.tellUnread(b)
			})
		}
	})
}

func (t *tenantMesh) show(b *mailbox, call actors.Call[window], limit int) {
	// Again, since the name may have been bound while the call waited.
	if err := t.checkOrdinary(call.Agent); err != nil {
		call.Fail(err)
		return
	}
	b.expire(time.Now())
	var w window
	w.ids, w.HasMore = b.page(t.stored, limit)
	if len(w.ids) == 0 && call.MayWait() {
		park(b, call, func() { t.show(b, call, limit) })
		return
	}
	through := b.Acked
	if len(w.ids) > 0 {
		through = w.ids[len(w.ids)-1]
		if call.Context().Err() == nil {
			t.markShown(b, call.Session, through)
		}
	}
	w.AckThrough, w.Unread = t.token(b.Agent, through), t.unreadFor(b, call.Session)
	call.Reply(w)
}
