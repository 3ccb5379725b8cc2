// Package idempotency is the hub's actor for the records of idempotency keys.
//
// A record is first written by whichever actor commits the call's effect, in the
// same transaction (see Record). The hub admits one write to a key at a time,
// and only from the attempt that has the key, so this actor compares nothing.
package idempotency

import (
	"context"
	"encoding/json"
	"time"

	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/messages"
	"github.com/crewlatch/crewlatch/persistence"
)

// maxInline is the size from which an outcome is stored in parts.
const maxInline = 32 << 10

// The requests that reach the mailbox.
type (
	store struct {
		messages.Local[messages.Done]
		key    string
		parts  []persistence.Op
		record persistence.Op
	}
	// watch is answered with a channel that is closed when the key may have changed.
	watch struct {
		messages.Local[chan struct{}]
		key string
	}
	unwatch struct{ changed chan struct{} }
)

// At returns where the record of a caller's key is.
func At(caller messages.Caller, key string) persistence.Key[messages.KeyRecord] {
	return persistence.KeyRecords.In(caller.Tenant).Str(caller.Agent).Str(key)
}

// Record returns the function that makes a key's record from the reply of the write that it commits with.
func Record(caller messages.Caller, use messages.KeyUse, operation string) func(messages.RawJSON) persistence.Op {
	return func(reply messages.RawJSON) persistence.Op {
		record := messages.KeyRecord{KeyUse: use, Session: caller.Session, Operation: operation}
		if use.State != messages.KeyClaimed {
			record.Outcome = messages.Outcome{Value: reply, Lineage: messages.Lineage{State: messages.LineageSourceFree}}
		}
		return At(caller, use.Key).Put(record).Until(time.Now().Add(messages.KeyRetention))
	}
}

func partsOf(tenant string, use messages.KeyUse) persistence.Key[[]byte] {
	return persistence.OutcomeParts.In(tenant).Str(use.Attempt).Str(string(use.State))
}

// Spec declares the actor.
func Spec(env actors.Env) actors.Spec {
	r := requests{env.Store}
	return actors.Spec{
		Name:     "keys",
		Restarts: actors.StandardBudget,
		Start: func(*actors.Self) (any, error) {
			return &records{watchers: map[chan struct{}]persistence.Key[messages.KeyRecord]{}}, nil
		},
		Routes: []actors.Route{
			actors.Serve(r.read), actors.Serve(r.settle),
			actors.Handle((*records).claim), actors.Handle((*records).store), actors.Handle((*records).watch),
			actors.On((*records).unwatch), actors.On((*records).sessionEnded),
		},
	}
}

// records forgets its watchers when it restarts. They read again when their wait ends.
type records struct {
	watchers map[chan struct{}]persistence.Key[messages.KeyRecord]
}

func (k *records) claim(call actors.Call[messages.Done], _ messages.ClaimKey) {
	call.Commit(messages.Done{}, nil, nil)
}

func (k *records) store(call actors.Call[messages.Done], req store) {
	for _, part := range req.parts {
		call.Prepare([]persistence.Op{part}, nil)
	}
	at := At(call.Caller, req.key)
	call.Commit(messages.Done{}, []persistence.Op{req.record}, func() {
		for changed, watched := range k.watchers {
			if watched == at {
				k.wake(changed)
			}
		}
	})
}

func (k *records) watch(call actors.Call[chan struct{}], req watch) {
	changed := make(chan struct{})
	k.watchers[changed] = At(call.Caller, req.key)
	call.Reply(changed)
}

func (k *records) unwatch(msg unwatch) { delete(k.watchers, msg.changed) }

func (k *records) sessionEnded(messages.SessionEnded) {
	for changed := range k.watchers {
		k.wake(changed)
	}
}

func (k *records) wake(changed chan struct{}) {
	delete(k.watchers, changed)
	close(changed)
}

// requests does the reading and encoding beside the mailbox.
type requests struct{ store *persistence.Store }

func (requests) settle(ctx context.Context, ref *actors.Ref, from actors.Origin, req messages.SettleKey) (messages.Done, error) {
	at, until := At(from.Caller, req.Use.Key), time.Now().Add(messages.KeyRetention)
	change := store{key: req.Use.Key, record: at.Delete()}
	if req.Use.State != messages.KeyFree {
		record := messages.KeyRecord{KeyUse: req.Use, Session: from.Session, Outcome: req.Outcome}
		if encoded := messages.MustJSON(req.Outcome); len(encoded) > maxInline {
			change.parts = persistence.PutParts(partsOf(from.Tenant, req.Use), encoded, until)
			record.Outcome, record.Parts = messages.Outcome{}, len(change.parts)
		}
		change.record = at.Put(record).Until(until)
	}
	return actors.Ask(ctx, ref, from, change)
}

func (r requests) read(ctx context.Context, ref *actors.Ref, from actors.Origin, req messages.ReadKey) (messages.KeyRecord, error) {
	running := func(record messages.KeyRecord) bool {
		return record.State == messages.KeyClaimed && !record.Orphaned && record.Fingerprint == req.Fingerprint
	}
	record, err := r.load(from.Caller, req.Key)
	if err != nil || !running(record) || !from.MayWait() {
		return record, err
	}
	changed, err := actors.Ask(context.WithoutCancel(ctx), ref, from, watch{key: req.Key})
	if err != nil {
		return record, err
	}
	defer ref.Tell(unwatch{changed})
	if record, err = r.load(from.Caller, req.Key); err != nil || !running(record) {
		return record, err
	}
	ctx, cancel := context.WithDeadline(ctx, from.WaitUntil)
	defer cancel()
	select {
	case <-changed:
	case <-ctx.Done():
	case <-ref.Done():
		return record, messages.ErrHubStopped
	}
	return r.load(from.Caller, req.Key)
}

func (r requests) load(caller messages.Caller, key string) (record messages.KeyRecord, err error) {
	err = r.store.View(func(snap persistence.Snapshot) (err error) {
		if record, _, err = At(caller, key).Get(snap); err != nil {
			return err
		}
		if record.State == messages.KeyClaimed || record.State == messages.KeyJob {
			_, live, err := persistence.Sessions.In(caller.Tenant).Str(record.Session).Get(snap)
			if record.Orphaned = !live; err != nil {
				return err
			}
		}
		encoded, _, err := persistence.GetParts(snap, partsOf(caller.Tenant, record.KeyUse), record.Parts)
		if len(encoded) == 0 {
			return err
		}
		return json.Unmarshal(encoded, &record.Outcome)
	})
	return record, err
}
