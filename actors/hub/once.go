package hub

import (
	"context"
	"sync"
	"time"

	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/actors/hub/audit"
	"github.com/crewlatch/crewlatch/actors/hub/idempotency"
	"github.com/crewlatch/crewlatch/internal/failpoint"
	"github.com/crewlatch/crewlatch/messages"
	"github.com/crewlatch/crewlatch/persistence"
)

const maxRequestID = 128

// writeOnce answers a write from its receipt if it has one. Otherwise it passes
// the write on, with the receipt that the actor will commit beside the effect.
func (h *Hub) writeOnce(ctx context.Context, from actors.Origin, envelope messages.Envelope, request messages.Message) (any, error) {
	if envelope.Once {
		return h.write(ctx, from, envelope, request)
	}
	if err := messages.CheckText("the request id", envelope.RequestID, maxRequestID); err != nil {
		return nil, err
	}
	from.Receipt.Key = persistence.Receipts.In(from.Tenant).Str(envelope.RequestID)
	from.Receipt.Record.Operation, from.Receipt.Expires = messages.Name(request), time.Now().Add(messages.ReceiptRetention)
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
	case found && !failpoint.On(failpoint.IgnoreReceipt):
		return stored.Reply, nil
	}
	return h.write(ctx, from, envelope, request)
}

func (h *Hub) write(ctx context.Context, from actors.Origin, envelope messages.Envelope, request messages.Message) (any, error) {
	if use := keyUse(envelope, request); use != nil {
		leave, err := h.holdKey(ctx, from, *use)
		if err != nil {
			return nil, err
		}
		defer leave()
		if envelope.Key != nil {
			from.Receipt.Keyed = idempotency.Record(from.Caller, *use, messages.Name(request))
		}
	}
	if !from.Receipt.Essential {
		// Refusing here spares the actor a failed commit, and the rebuild after it.
		if err := h.room(ctx, from, 1); err != nil {
			return nil, err
		}
	}
	if audit.Covers(request) {
		return h.writeAudited(ctx, from, request)
	}
	return h.route(ctx, from, request)
}

// keyUse returns the use of an idempotency key whose record the write would change, or nil.
func keyUse(envelope messages.Envelope, request messages.Message) *messages.KeyUse {
	if settle, ok := request.(messages.SettleKey); ok {
		return &settle.Use
	}
	return envelope.Key
}

// holdKey lets one write at a time change a key's record, and only for the attempt that has the key.
func (h *Hub) holdKey(ctx context.Context, from actors.Origin, use messages.KeyUse) (leave func(), err error) {
	if err := use.Validate(); err != nil {
		return nil, err
	}
	at := idempotency.At(from.Caller, use.Key)
	if leave, err = h.writes.enter(ctx, at); err != nil {
		return nil, err
	}
	record, found, err := at.Load(h.store)
	if failpoint.On(failpoint.IgnoreKey) || failpoint.On(failpoint.FreeDeadKey) && record.State == messages.KeyClaimed && record.Session != from.Session {
		found = false
	}
	if err == nil && found && record.Attempt != use.Attempt {
		err = messages.Errorf(messages.KeyTaken, "the idempotency key has been used")
	}
	if err != nil {
		leave()
		return nil, err
	}
	return leave, nil
}

// writesInFlight makes a retry wait for the attempt before it, whose receipt may not be on disk yet.
type writesInFlight struct{ attempts sync.Map }

// enter takes a persistence.Key.
func (w *writesInFlight) enter(ctx context.Context, key any) (leave func(), err error) {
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
