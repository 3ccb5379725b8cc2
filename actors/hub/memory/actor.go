// Package memory is the hub's actor for memories: it numbers and stores them,
// keeps their index, and holds the gates that wait for one.
//
// The actor does only what needs its state. Analysing text and reading contents
// happen on the callers' goroutines, in requests.go.
package memory

import (
	"cmp"
	"context"
	"math"
	"sync"
	"time"

	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/internal/fulltext"
	"github.com/crewlatch/crewlatch/messages"
	"github.com/crewlatch/crewlatch/persistence"
)

// The requests that reach the mailbox.
type (
	add struct {
		messages.Local[messages.Remembered]
		analysed
		// also is stored with the memory, or not at all.
		also []persistence.Op
	}
	remove struct {
		messages.Local[messages.Forgotten]
		analysed
	}
	search struct {
		messages.Local[[]fulltext.Hit]
		query  []string
		filter filter
		most   int
	}
	// findCandidates also leaves the question's watch.
	findCandidates struct {
		messages.Local[candidates]
		asked *question
	}
	candidates struct {
		hits    []fulltext.Hit
		checked uint64
	}
)

// question is a gate's, analysed. It does not change.
type question struct {
	messages.CheckGate
	query  []string
	groups [][]string
	filter filter
}

const idCounter = "memory"

// Spec declares the actor.
func Spec(env actors.Env) actors.Spec {
	r, watched := requests{env.Store}, &sync.Map{}
	return actors.Spec{
		Name:     "memory",
		Restarts: actors.StandardBudget,
		Start: func(self *actors.Self) (any, error) {
			m := &memory{self: self, env: env, tenants: map[string]*tenant{}, watched: watched}
			m.announceLoss()
			return m, nil
		},
		Routes: []actors.Route{
			actors.Serve(r.remember), actors.Serve(r.recall), actors.Serve(r.forget), actors.Serve(r.checkGate), actors.Serve(r.rememberPass),
			actors.Handle((*memory).add), actors.Handle((*memory).remove),
			actors.Handle((*memory).search), actors.Handle((*memory).findCandidates), actors.On((*memory).passed),
		},
	}
}

type memory struct {
	self    *actors.Self
	env     actors.Env
	tenants map[string]*tenant
	// watched has the name of each tenant that has had a watch. It outlives a restart.
	watched *sync.Map
}

type tenant struct {
	// catalog is nil while it is being loaded; deferred holds what waits for it.
	catalog  *catalog
	deferred []func(*tenant)
	lastID   uint64
	// noIDs is set if the last id cannot be read, so that no new one can be given.
	noIDs   error
	watches map[watchKey]*watch
	// filed holds each watch under the terms of one of its words, so that
	// a new memory wakes only gates that it shares a term with.
	filed map[string]map[*watch]struct{}
}

// with runs fn when the tenant's memories are indexed. That happens on first
// use, so a hub starts in the same time however much it holds.
func (m *memory) with(name string, fn func(*tenant)) {
	t := m.tenants[name]
	if t == nil {
		t = &tenant{watches: map[watchKey]*watch{}, filed: map[string]map[*watch]struct{}{}}
		m.tenants[name] = t
		m.self.Go(func(ctx context.Context) func() {
			catalog, lastID, err := load(ctx, m.env.Store, name)
			return func() {
				if err != nil && persistence.AsUnreadable(err) == nil {
					panic(err)
				}
				t.catalog, t.lastID, t.noIDs = catalog, lastID, err
				for _, fn := range t.deferred {
					fn(t)
				}
				t.deferred = nil
			}
		})
	}
	if t.catalog == nil {
		t.deferred = append(t.deferred, fn)
		return
	}
	fn(t)
}

func load(ctx context.Context, store *persistence.Store, tenant string) (s *catalog, lastID uint64, err error) {
	s = newCatalog()
	analyzer := fulltext.NewAnalyzer()
	err = store.View(func(snap persistence.Snapshot) (err error) {
		lastID, _, err = persistence.Counters.In(tenant).Str(idCounter).Get(snap)
		return cmp.Or(persistence.Memories.In(tenant).Scan(snap, persistence.Range[messages.MemoryRecord]{}, func(record messages.MemoryRecord) bool {
			s.add(analysed{record, analyzer.Terms(record.Content)})
			return ctx.Err() == nil
		}), err)
	})
	return s, lastID, err
}

func (m *memory) add(call actors.Call[messages.Remembered], req add) {
	m.with(call.Tenant, func(t *tenant) {
		if t.noIDs != nil {
			call.Fail(t.noIDs)
			return
		}
		if t.lastID == math.MaxUint32 {
			call.Fail(messages.Errorf(messages.TooLarge, "this tenant has used all %d memory ids", t.lastID))
			return
		}
		t.lastID++
		// Milliseconds could not tell a memory from a gate that starts right after it.
		req.record.ID, req.record.CreatedAt = t.lastID, time.Now().UTC().Truncate(time.Microsecond)
		call.Commit(messages.Remembered{ID: t.lastID}, append(req.also,
			persistence.Memories.In(call.Tenant).Num(t.lastID).Put(req.record),
			persistence.Counters.In(call.Tenant).Str(idCounter).Put(t.lastID),
		), func() {
			t.catalog.add(req.analysed)
			m.wake(call.Tenant, t, req.analysed)
		})
	})
}

func (m *memory) remove(call actors.Call[messages.Forgotten], req remove) {
	m.with(call.Tenant, func(t *tenant) {
		id := req.record.ID
		call.Commit(messages.Forgotten{ID: id}, []persistence.Op{persistence.Memories.In(call.Tenant).Num(id).Delete()},
			func() { t.catalog.remove(req.analysed) })
	})
}

func (m *memory) search(call actors.Call[[]fulltext.Hit], req search) {
	m.with(call.Tenant, func(t *tenant) {
		call.Reply(t.catalog.index.Search(req.query, req.most, func(doc uint32) bool { return t.catalog.passes(doc, req.filter) }))
	})
}

func (m *memory) findCandidates(call actors.Call[candidates], req findCandidates) {
	m.with(call.Tenant, func(t *tenant) {
		if err := m.hold(t, call.Origin, req.asked); err != nil {
			call.Fail(err)
			return
		}
		call.Reply(t.catalog.candidates(req.asked))
	})
}
