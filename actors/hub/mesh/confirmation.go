package mesh

import (
	"context"
	"time"

	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/messages"
)

const (
	// A send is answered once its recipients' sessions have their new unread count, while that is at most confirmedCount.
	confirmedCount = 10
	// confirmWait bounds that wait. A session that lets it pass is not waited for again until it has caught up.
	confirmWait = 250 * time.Millisecond
)

// confirmation is the wait for a session to confirm a count. Senders read only done and until.
type confirmation struct {
	version uint64
	done    chan struct{}
	until   time.Time
}

// sending is the part of a request that sends mail which needs the actor. It fills confirmations before it answers.
type sending[Q, R any] struct {
	messages.Local[R]
	req           Q
	confirmations *[]*confirmation
}

// sendRoutes serves a request that sends mail. The wait for the recipients is beside the actor, whose restart would take a held call again.
func sendRoutes[Q messages.Request[R], R any](fn func(*tenantMesh, actors.Call[R], Q, *[]*confirmation)) []actors.Route {
	return []actors.Route{
		route(func(t *tenantMesh, call actors.Call[R], s sending[Q, R]) { fn(t, call, s.req, s.confirmations) }),
		actors.Serve(func(ctx context.Context, ref *actors.Ref, from actors.Origin, req Q) (R, error) {
			var confirmations []*confirmation
			reply, err := actors.Ask[R](ctx, ref, from, sending[Q, R]{req: req, confirmations: &confirmations})
			if err != nil {
				return reply, err
			}
			for _, h := range confirmations {
				select {
				case <-h.done:
				case <-time.After(time.Until(h.until)):
				case <-ctx.Done():
				}
			}
			return reply, nil
		}),
	}
}

// tellArrival is tellUnread for new mail. It returns what the sender should wait for, or nil.
func (t *tenantMesh) tellArrival(b *mailbox) *confirmation {
	session, count := t.holders[b.Agent], len(t.unshown(b))
	if session == "" || count == b.told || count > confirmedCount {
		t.tellUnread(b)
		return nil
	}
	if b.confirmation == nil {
		b.confirmation = &confirmation{done: make(chan struct{}), until: time.Now().Add(confirmWait)}
	}
	unread := t.unreadFor(b, session)
	unread.Confirm, b.confirmation.version = true, unread.Version
	t.env.Announce(messages.Notify{Tenant: t.tenant, Session: session, Event: messages.NewEvent(unread)})
	return b.confirmation
}

func (t *tenantMesh) confirmUnread(call actors.Call[messages.Done], req messages.ConfirmUnread) {
	if b := t.boxes[call.Agent]; b != nil && b.confirmation != nil && req.Version >= b.confirmation.version {
		b.endConfirmation()
	}
	call.Reply(messages.Done{})
}

func (b *mailbox) endConfirmation() {
	if b.confirmation != nil {
		close(b.confirmation.done)
		b.confirmation = nil
	}
}
