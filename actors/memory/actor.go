// Package memory is the hub's actor for memories: it numbers and stores them,
// keeps their index, and holds the gates that wait for one.
//
// The actor does only what needs its state. Analysing text and reading contents
// happen on the callers' goroutines, in requests.go.
package memory

import (
	"context"
	"math"
	"slices"
	"time"

	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/actors/text"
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
		messages.Local[[]text.Hit]
		query  []string
		filter filter
		most   int
	}
	// findCandidates waits, if the caller may, until there is a candidate.
	findCandidates struct {
		messages.Local[candidates]
		query  []string
		groups [][]string
		filter filter
		after  uint64
	}
	candidates struct {
		hits    []text.Hit
		checked uint64
	}
)

const idCounter = "memory"

// Spec declares the actor.
func Spec(env actors.Env) actors.Spec {
	r := requests{env.Store}
	return actors.Spec{
		Name:     "memory",
		Restarts: actors.StandardBudget,
		Start: func(self *actors.Self) (any, error) {
			return &memory{self: self, store: env.Store, tenants: map[string]*tenant{}}, nil
		},
		Routes: []actors.Route{
			actors.Serve(r.remember), actors.Serve(r.recall), actors.Serve(r.forget), actors.Serve(r.checkGate), actors.Serve(r.rememberPass),
			actors.Handle((*memory).add), actors.Handle((*memory).remove),
			actors.Handle((*memory).search), actors.Handle((*memory).findCandidates),
		},
	}
}

type memory struct {
	self    *actors.Self
	store   *persistence.Store
	tenants map[string]*tenant
}

type tenant struct {
	// shelf is nil while it is being loaded; deferred holds what waits for it.
	shelf    *shelf
	deferred []func(*tenant)
	lastID   uint64
	// gates holds each waiting gate under the terms of one of its words, so that
	// a new memory wakes only gates that it shares a term with.
	gates map[string]map[*waitingGate]struct{}
}

type waitingGate struct {
	call  actors.Call[candidates]
	query findCandidates
	terms []string
}

// with runs fn when the tenant's memories are indexed. That happens on first
// use, so a hub starts in the same time however much it holds.
func (m *memory) with(name string, fn func(*tenant)) {
	t := m.tenants[name]
	if t == nil {
		t = &tenant{gates: map[string]map[*waitingGate]struct{}{}}
		m.tenants[name] = t
		m.self.Go(func(ctx context.Context) func() {
			shelf, lastID, err := load(ctx, m.store, name)
			return func() {
				if err != nil {
					panic(err)
				}
				t.shelf, t.lastID = shelf, lastID
				for _, fn := range t.deferred {
					fn(t)
				}
				t.deferred = nil
			}
		})
	}
	if t.shelf == nil {
		t.deferred = append(t.deferred, fn)
		return
	}
	fn(t)
}

func load(ctx context.Context, store *persistence.Store, tenant string) (s *shelf, lastID uint64, err error) {
	s = newShelf()
	analyzer := text.NewAnalyzer()
	err = store.View(func(snap persistence.Snapshot) (err error) {
		if lastID, _, err = persistence.Counters.In(tenant).Str(idCounter).Get(snap); err != nil {
			return err
		}
		return persistence.Memories.In(tenant).Scan(snap, persistence.Range[messages.MemoryRecord]{}, func(record messages.MemoryRecord) bool {
			s.add(analysed{record, analyzer.Terms(record.Content)})
			return ctx.Err() == nil
		})
	})
	return s, lastID, err
}

func (m *memory) add(call actors.Call[messages.Remembered], req add) {
	m.with(call.Tenant, func(t *tenant) {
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
			t.shelf.add(req.analysed)
			t.wake(req.analysed)
		})
	})
}

func (m *memory) remove(call actors.Call[messages.Forgotten], req remove) {
	m.with(call.Tenant, func(t *tenant) {
		id := req.record.ID
		call.Commit(messages.Forgotten{ID: id}, []persistence.Op{persistence.Memories.In(call.Tenant).Num(id).Delete()},
			func() { t.shelf.remove(req.analysed) })
	})
}

func (m *memory) search(call actors.Call[[]text.Hit], req search) {
	m.with(call.Tenant, func(t *tenant) {
		call.Reply(t.shelf.index.Search(req.query, req.most, func(doc uint32) bool { return t.shelf.passes(doc, req.filter) }))
	})
}

func (m *memory) findCandidates(call actors.Call[candidates], req findCandidates) {
	m.with(call.Tenant, func(t *tenant) {
		found := t.shelf.candidates(req)
		if len(found.hits) > 0 || !call.MayWait() {
			call.Reply(found)
			return
		}
		req.after = found.checked
		gate := t.hold(call, req)
		call.Park(func() {
			t.release(gate)
			call.Reply(candidates{checked: max(t.shelf.newest(), req.after)})
		})
	})
}

// hold files a gate under the word that the fewest memories and other gates share.
func (t *tenant) hold(call actors.Call[candidates], req findCandidates) *waitingGate {
	crowd := func(terms []string) (n int) {
		for _, term := range terms {
			n += t.shelf.index.Count(term) + len(t.gates[term])
		}
		return n
	}
	gate := &waitingGate{call, req, slices.MinFunc(req.groups, func(a, b []string) int { return crowd(a) - crowd(b) })}
	for _, term := range gate.terms {
		if t.gates[term] == nil {
			t.gates[term] = map[*waitingGate]struct{}{}
		}
		t.gates[term][gate] = struct{}{}
	}
	return gate
}

func (t *tenant) release(gate *waitingGate) {
	for _, term := range gate.terms {
		if delete(t.gates[term], gate); len(t.gates[term]) == 0 {
			delete(t.gates, term)
		}
	}
}

// wake answers the gates for which a new memory is a candidate.
func (t *tenant) wake(m analysed) {
	doc := uint32(m.record.ID)
	for _, term := range m.terms {
		for gate := range t.gates[term] {
			if t.shelf.passes(doc, gate.query.filter) && t.shelf.index.Holds(doc, gate.query.groups) {
				t.release(gate)
				gate.call.Reply(t.shelf.candidates(gate.query))
			}
		}
	}
}
