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

// hearing is the wait for a session to confirm a count. Senders read only done and until.
type hearing struct {
	version uint64
	done    chan struct{}
	until   time.Time
}

// sending is the part of a request that sends mail which needs the actor. It fills hearings before it answers.
type sending[Q, R any] struct {
	messages.Local[R]
	req      Q
	hearings *[]*hearing
}

// sendRoutes serves a request that sends mail. The wait for the recipients is beside the actor, whose restart would take a held call again.
func sendRoutes[Q messages.Request[R], R any](fn func(*team, actors.Call[R], Q, *[]*hearing)) []actors.Route {
	return []actors.Route{
		route(func(t *team, call actors.Call[R], s sending[Q, R]) { fn(t, call, s.req, s.hearings) }),
		actors.Serve(func(ctx context.Context, ref *actors.Ref, from actors.Origin, req Q) (R, error) {
			var hearings []*hearing
			reply, err := actors.Ask[R](ctx, ref, from, sending[Q, R]{req: req, hearings: &hearings})
			if err != nil {
				return reply, err
			}
			for _, h := range hearings {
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
func (t *team) tellArrival(b *mailbox) *hearing {
	session, count := t.holders[b.Agent], len(t.unshown(b))
	if session == "" || count == b.told || count > confirmedCount {
		t.tellUnread(b)
		return nil
	}
	if b.hearing == nil {
		b.hearing = &hearing{done: make(chan struct{}), until: time.Now().Add(confirmWait)}
	}
	unread := t.unreadFor(b, session)
	unread.Confirm, b.hearing.version = true, unread.Version
	t.env.Announce(messages.Notify{Tenant: t.tenant, Session: session, Event: messages.NewEvent(unread)})
	return b.hearing
}

func (t *team) confirmUnread(call actors.Call[messages.Done], req messages.ConfirmUnread) {
	if b := t.boxes[call.Agent]; b != nil && b.hearing != nil && req.Version >= b.hearing.version {
		b.endHearing()
	}
	call.Reply(messages.Done{})
}

func (b *mailbox) endHearing() {
	if b.hearing != nil {
		close(b.hearing.done)
		b.hearing = nil
	}
}
