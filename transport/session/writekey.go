package session

import (
	"context"
	"sync/atomic"

	"github.com/crewlatch/crewlatch/messages"
)

// WriteKey has the first write that is made under a context commit together with an idempotency key.
type WriteKey struct {
	Use messages.KeyUse
	// Applied is the record of an earlier attempt whose write was committed, or
	// nil. With it no write is sent: that one is answered from the record.
	Applied *messages.KeyRecord

	spent, taken atomic.Bool
}

type writeKeyInContext struct{}

// In returns a context under which Session.Ask uses the key.
func (k *WriteKey) In(ctx context.Context) context.Context {
	return context.WithValue(ctx, writeKeyInContext{}, k)
}

// Taken reports whether the hub refused the write because the key had been used.
func (k *WriteKey) Taken() bool { return k.taken.Load() }

func (k *WriteKey) ask(ctx context.Context, s *Session, request messages.Message) (any, error) {
	switch {
	case k.Applied != nil && k.Applied.Operation == messages.Name(request):
		return k.Applied.Outcome.Value, nil
	case k.Applied != nil || k.Taken():
		return nil, messages.Errorf(messages.KeyTaken, "the idempotency key has been used")
	case k.spent.Load():
		return s.ask(ctx, messages.Envelope{}, request)
	}
	reply, err := s.ask(ctx, messages.Envelope{Key: &k.Use}, request)
	k.spent.Store(err == nil)
	k.taken.Store(messages.CodeOf(err) == messages.KeyTaken)
	return reply, err
}
