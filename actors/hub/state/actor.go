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

// name is a key within a tenant. project is empty for a global one.
type name struct{ project, key string }

func nameOf(caller messages.Caller, req messages.State) name {
	if req.Scope == messages.ScopeProject {
		return name{caller.Project, req.Key}
	}
	return name{key: req.Key}
}

// scope returns the prefix under which the key and its fellows are stored.
func (n name) scope(tenant string) persistence.Key[messages.ProjectStateEntry] {
	if n.project == "" {
		return persistence.States.In(tenant)
	}
	return persistence.ProjectStates.In(tenant).Str(n.project)
}

type board struct {
	revisions map[name]uint64
	// floor is the highest revision that a deleted key had. New keys start above
	// it, so that a revision from before a delete never matches after it.
	floor uint64
}

func start(store *persistence.Store) (boards, error) {
	all := boards{}
	enter := func(tenant string, e messages.ProjectStateEntry) {
		all.of(tenant).revisions[name{e.Project, e.Key}] = e.Revision
	}
	return all, store.View(func(snap persistence.Snapshot) error {
		return errors.Join(
			persistence.States.All(snap, enter), persistence.ProjectStates.All(snap, enter),
			persistence.StateFloors.All(snap, func(tenant string, floor uint64) { all.of(tenant).floor = floor }),
		)
	})
}

func (all boards) of(tenant string) *board {
	if all[tenant] == nil {
		all[tenant] = &board{revisions: map[name]uint64{}}
	}
	return all[tenant]
}

func (b *board) checkRevision(key name, req messages.State) error {
	current := b.revisions[key]
	if req.ExpectedRevision == nil || *req.ExpectedRevision == current || failpoint.On(failpoint.AcceptStale) {
		return nil
	}
	return messages.Errorf(messages.StateConflict, "%q is at revision %d, not %d (0 means that it does not exist); get it and decide again",
		req.Key, current, *req.ExpectedRevision).With(struct {
		Revision uint64 `json:"revision"`
	}{current})
}

func (all boards) set(call actors.Call[messages.StateResult], req messages.SetState) {
	b, key := all.of(call.Tenant), nameOf(call.Caller, req.State)
	if err := b.checkRevision(key, req.State); err != nil {
		call.FailSettled(err)
		return
	}
	revision, exists := b.revisions[key]
	if !exists {
		if len(b.revisions) >= messages.MaxStateKeys {
			call.FailSettled(messages.Errorf(messages.TooLarge, "there are %d keys, which is the limit; delete some", len(b.revisions)))
			return
		}
		revision = b.floor
	}
	entry := messages.StateEntry{Key: req.Key, Value: req.Value, Revision: revision + 1, SetBy: call.Agent, UpdatedAt: messages.Stamp(time.Now())}
	b.revisions[key] = entry.Revision
	call.Commit(messages.StateResult{StateEntry: entry}, []persistence.Op{
		key.scope(call.Tenant).Str(req.Key).Put(messages.ProjectStateEntry{StateEntry: entry, Project: key.project}),
	}, nil)
}

func (all boards) delete(call actors.Call[messages.StateResult], req messages.DeleteState) {
	b, key := all.of(call.Tenant), nameOf(call.Caller, req.State)
	if err := b.checkRevision(key, req.State); err != nil {
		call.FailSettled(err)
		return
	}
	revision, exists := b.revisions[key]
	if failpoint.On(failpoint.PanicInActor) && revision%2 == 1 {
		panic(failpoint.PanicInActor)
	}
	delete(b.revisions, key)
	b.floor = max(b.floor, revision)
	call.Commit(messages.StateResult{StateEntry: messages.StateEntry{Key: req.Key}, Deleted: &exists}, []persistence.Op{
		key.scope(call.Tenant).Str(req.Key).Delete(), persistence.StateFloors.In(call.Tenant).Put(b.floor),
	}, nil)
}

type reader struct{ store *persistence.Store }

func (r reader) get(_ context.Context, _ *actors.Ref, from actors.Origin, req messages.GetState) (messages.StateResult, error) {
	scope := nameOf(from.Caller, req.State).scope(from.Tenant)
	if req.Key == "" {
		page, err := r.list(scope, req.Offset)
		return messages.StateResult{StatePage: page}, err
	}
	entry, found, err := scope.Str(req.Key).Load(r.store)
	if err == nil && !found {
		err = messages.Errorf(messages.NotFound, "there is no key %q; a get without a key lists those of a scope", req.Key)
	}
	return messages.StateResult{StateEntry: entry.StateEntry}, err
}

func (r reader) list(scope persistence.Key[messages.ProjectStateEntry], offset int) (*messages.StatePage, error) {
	page, size := &messages.StatePage{Entries: []messages.StateEntry{}}, 0
	err := r.store.View(func(snap persistence.Snapshot) error {
		return scope.Scan(snap, persistence.Range[messages.ProjectStateEntry]{}, func(e messages.ProjectStateEntry) bool {
			if offset--; offset >= 0 {
				return true
			}
			size += entryFraming + len(e.Key) + len(e.Value)
			if page.HasMore = len(page.Entries) > 0 && size > messages.PageBytes; !page.HasMore {
				page.Entries = append(page.Entries, e.StateEntry)
			}
			return !page.HasMore
		})
	})
	page.Count = len(page.Entries)
	return page, err
}
