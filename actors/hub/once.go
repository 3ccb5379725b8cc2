package hub

import (
	"context"
	"sync"
	"time"

	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/messages"
	"github.com/crewlatch/crewlatch/persistence"
)

const maxRequestID = 128

// writeOnce answers a write from its receipt if it has one. Otherwise it passes
// the write on, with the receipt that the actor will commit beside the effect.
func (h *Hub) writeOnce(ctx context.Context, from actors.Origin, envelope messages.Envelope, request messages.Message) (any, error) {
	if err := messages.CheckText("the request id", envelope.RequestID, maxRequestID); err != nil {
		return nil, err
	}
	from.Receipt = &actors.Receipt{
		Key:       persistence.Receipts.In(from.Tenant).Str(envelope.RequestID),
		Record:    messages.Receipt{Operation: messages.Name(request)},
		Expires:   time.Now().Add(messages.ReceiptRetention),
		Essential: request.RequestKind() == messages.KindRelease,
	}
	leave, err := h.writes.enter(ctx, from.Receipt.Key)
	if err != nil {
		return nil, err
	}
	defer leave()

	stored, found, err := from.Receipt.Key.Load(h.store)
	switch {
	case err != nil:
		return nil, err
	case found && stored.Operation != from.Receipt.Record.Operation:
		return nil, messages.Errorf(messages.InvalidInput, "request id %s was used for %s", envelope.RequestID, stored.Operation)
	case found:
		return stored.Reply, nil
	}
	if !from.Receipt.Essential {
		// Refusing here spares the actor a failed commit, and the rebuild after it.
		if err := h.store.Room(); err != nil {
			return nil, err
		}
	}
	return h.route(ctx, from, request)
}

// writesInFlight makes a retry wait for the attempt before it, whose receipt may not be on disk yet.
type writesInFlight struct{ attempts sync.Map }

func (w *writesInFlight) enter(ctx context.Context, key persistence.Key[messages.Receipt]) (leave func(), err error) {
	mine := make(chan struct{})
	for {
		other, busy := w.attempts.LoadOrStore(key, mine)
		if !busy {
			return func() {
				w.attempts.Delete(key)
				close(mine)
			}, nil
		}
		select {
		case <-other.(chan struct{}):
		case <-ctx.Done():
			return nil, messages.AsError(ctx.Err())
		}
	}
}
