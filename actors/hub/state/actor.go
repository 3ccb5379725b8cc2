// Package state is the hub's actor for the keys and values that agents share.
package state

import (
	"context"
	"errors"
	"time"

	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/internal/failpoint"
	"github.com/crewlatch/crewlatch/messages"
	"github.com/crewlatch/crewlatch/persistence"
)

// entryFraming is about what an entry's keys, revision and time take in a result.
const entryFraming = 100

// Spec declares the actor.
func Spec(env actors.Env) actors.Spec {
	return actors.Spec{
		Name:     "state",
		Restarts: actors.StandardBudget,
		Start:    func(*actors.Self) (any, error) { return start(env.Store) },
		Routes:   []actors.Route{actors.Serve(reader{env.Store}.get), actors.Handle(boards.set), actors.Handle(boards.delete)},
	}
}

// boards has each tenant's revisions. The values stay in the store.
type boards map[string]*board

type board struct {
	revisions map[string]uint64
	// floor is the highest revision that a deleted key had. New keys start above
	// it, so that a revision from before a delete never matches after it.
	floor uint64
}

func start(store *persistence.Store) (boards, error) {
	all := boards{}
	return all, store.View(func(snap persistence.Snapshot) error {
		return errors.Join(
			persistence.States.All(snap, func(tenant string, e messages.StateEntry) { all.of(tenant).revisions[e.Key] = e.Revision }),
			persistence.StateFloors.All(snap, func(tenant string, floor uint64) { all.of(tenant).floor = floor }),
		)
	})
}

func (all boards) of(tenant string) *board {
	if all[tenant] == nil {
		all[tenant] = &board{revisions: map[string]uint64{}}
	}
	return all[tenant]
}

func (b *board) checkRevision(req messages.State) error {
	current := b.revisions[req.Key]
	if req.ExpectedRevision == nil || *req.ExpectedRevision == current || failpoint.On(failpoint.AcceptStale) {
		return nil
	}
	return messages.Errorf(messages.StateConflict, "%q is at revision %d, not %d (0 means that it does not exist); get it and decide again",
		req.Key, current, *req.ExpectedRevision).With(struct {
		Revision uint64 `json:"revision"`
	}{current})
}

func (all boards) set(call actors.Call[messages.StateResult], req messages.SetState) {
	b := all.of(call.Tenant)
	if err := b.checkRevision(req.State); err != nil {
		call.FailSettled(err)
		return
	}
	revision, exists := b.revisions[req.Key]
	if !exists {
		if len(b.revisions) >= messages.MaxStateKeys {
			call.FailSettled(messages.Errorf(messages.TooLarge, "there are %d keys, which is the limit; delete some", len(b.revisions)))
			return
		}
		revision = b.floor
	}
	entry := messages.StateEntry{Key: req.Key, Value: req.Value, Revision: revision + 1, SetBy: call.Agent, UpdatedAt: messages.Stamp(time.Now())}
	b.revisions[req.Key] = entry.Revision
	call.Commit(messages.StateResult{StateEntry: entry}, []persistence.Op{persistence.States.In(call.Tenant).Str(req.Key).Put(entry)}, nil)
}

func (all boards) delete(call actors.Call[messages.StateResult], req messages.DeleteState) {
	b := all.of(call.Tenant)
	if err := b.checkRevision(req.State); err != nil {
		call.FailSettled(err)
		return
	}
	revision, exists := b.revisions[req.Key]
	if failpoint.On(failpoint.PanicInActor) && revision%2 == 1 {
		panic(failpoint.PanicInActor)
	}
	delete(b.revisions, req.Key)
	b.floor = max(b.floor, revision)
	call.Commit(messages.StateResult{StateEntry: messages.StateEntry{Key: req.Key}, Deleted: &exists}, []persistence.Op{
		persistence.States.In(call.Tenant).Str(req.Key).Delete(), persistence.StateFloors.In(call.Tenant).Put(b.floor),
	}, nil)
}

type reader struct{ store *persistence.Store }

func (r reader) get(_ context.Context, _ *actors.Ref, from actors.Origin, req messages.GetState) (messages.StateResult, error) {
	if req.Key == "" {
		page, err := r.list(from.Tenant, req.Offset)
		return messages.StateResult{StatePage: page}, err
	}
	entry, found, err := persistence.States.In(from.Tenant).Str(req.Key).Load(r.store)
	if err == nil && !found {
		err = messages.Errorf(messages.NotFound, "there is no key %q; a get without a key lists them", req.Key)
	}
	return messages.StateResult{StateEntry: entry}, err
}

func (r reader) list(tenant string, offset int) (*messages.StatePage, error) {
	page, size := &messages.StatePage{Entries: []messages.StateEntry{}}, 0
	err := r.store.View(func(snap persistence.Snapshot) error {
		return persistence.States.In(tenant).Scan(snap, persistence.Range[messages.StateEntry]{}, func(e messages.StateEntry) bool {
			if offset--; offset >= 0 {
				return true
			}
			size += entryFraming + len(e.Key) + len(e.Value)
			if page.HasMore = len(page.Entries) > 0 && size > messages.PageBytes; !page.HasMore {
				page.Entries = append(page.Entries, e)
			}
			return !page.HasMore
		})
	})
	page.Count = len(page.Entries)
	return page, err
}
