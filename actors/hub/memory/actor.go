// Package memory is the hub's actor for memories: it numbers and stores them,
// keeps their index, and holds the gates that wait for one.
//
// The actor does only what needs its state. Analysing text and reading contents
// happen on the callers' goroutines, in requests.go and recall.go.
package memory

import (
	"context"
	"math"
	"slices"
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
		// replaced leave the index in the same commit.
		replaced []replaced
		similar  []messages.SimilarMemory
		// also is stored with the memory, or not at all.
		also []persistence.Op
	}
	remove struct {
		messages.Local[messages.Forgotten]
		analysed
	}
	// look runs a function that reads the catalog.
	look struct {
		messages.Local[[]fulltext.Hit]
		at func(*catalog) []fulltext.Hit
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

// replaced is a memory that a new one takes the place of.
type replaced struct {
	analysed
	// named says that the caller asked for it by id. kept moves it to the history.
	named, kept bool
}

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
			actors.Serve(r.recallNotes),
			actors.Handle((*memory).add), actors.Handle((*memory).remove),
			actors.Handle((*memory).look), actors.Handle((*memory).findCandidates), actors.On((*memory).passed), actors.On((*memory).missing),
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
	noIDs error
	// leaving has the memories whose removal is being committed.
	leaving  map[uint64]bool
	segments segments
	watches  map[watchKey]*watch
	// filed holds each watch under the terms of one of its words, so that
	// a new memory wakes only gates that it shares a term with.
	filed map[string]map[*watch]struct{}
}

// with runs fn when the tenant's memories are indexed. That happens on first
// use, so a hub starts in the same time however much it holds.
func (m *memory) with(name string, fn func(*tenant)) {
	t := m.tenants[name]
	if t == nil {
		t = &tenant{leaving: map[uint64]bool{}, watches: map[watchKey]*watch{}, filed: map[string]map[*watch]struct{}{}}
		m.tenants[name] = t
		m.self.Go(func(ctx context.Context) func() {
			found, err := load(ctx, m.env.Store, name)
			return func() {
				if err != nil {
					panic(err)
				}
				t.catalog, t.lastID, t.noIDs, t.segments = found.catalog, found.lastID, found.noIDs, found.segments
				for ops := range slices.Chunk(found.obsolete, maxReplaced) {
					m.self.Commit(ops, nil)
				}
				m.saveSoon(name, t)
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
		gone := func(old replaced) bool {
			return t.leaving[old.record.ID] || t.catalog.entry(uint32(old.record.ID)) == nil
		}
		for _, old := range req.replaced {
			if old.named && gone(old) {
				call.FailSettled(messages.Errorf(messages.StateConflict,
					"memory %d was superseded or forgotten just now, so nothing was stored; recall with that id shows what replaced it", old.record.ID))
				return
			}
		}
		t.lastID++
		// Milliseconds could not tell a memory from a gate that starts right after it.
		req.record.ID, req.record.CreatedAt = t.lastID, time.Now().UTC().Truncate(time.Microsecond)
		reply := messages.Remembered{ID: t.lastID, Similar: req.similar}
		ops := append(slices.Clip(req.also),
			persistence.Memories.In(call.Tenant).Num(t.lastID).Put(req.record),
			persistence.Counters.In(call.Tenant).Str(idCounter).Put(t.lastID))
		leaving := slices.DeleteFunc(slices.Clone(req.replaced), gone)
		for _, old := range leaving {
			ops, reply.Superseded = t.deletion(ops, call.Tenant, old.record.ID), append(reply.Superseded, old.record.ID)
			if old.record.SupersededBy = t.lastID; old.kept {
				ops = append(ops, persistence.SupersededMemories.In(call.Tenant).Num(old.record.ID).Put(old.record))
			}
		}
		call.Commit(reply, ops, func() {
			for _, old := range leaving {
				t.deleted(old.analysed)
			}
			t.catalog.add(req.analysed)
			t.segments.unsaved += len(req.terms)
			m.wake(call.Tenant, t, req.analysed)
			m.saveSoon(call.Tenant, t)
		})
	})
}

// deletion appends what takes a memory out of the store. When that is on disk, deleted must follow.
func (t *tenant) deletion(ops []persistence.Op, tenantName string, id uint64) []persistence.Op {
	t.leaving[id] = true
	return append(t.segments.spoil(ops, tenantName, id), persistence.Memories.In(tenantName).Num(id).Delete())
}

func (t *tenant) deleted(m analysed) {
	delete(t.leaving, m.record.ID)
	t.catalog.remove(m)
}

func (m *memory) remove(call actors.Call[messages.Forgotten], req remove) {
	m.with(call.Tenant, func(t *tenant) {
		id := req.record.ID
		reply := messages.Forgotten{ID: id}
		for _, twin := range t.catalog.copies(req.record.Content, filter{project: call.Project}) {
			if other := uint64(twin.Doc); other != id && !t.leaving[other] {
				reply.Copy = other
				break
			}
		}
		// It may have been superseded since it was read.
		ops := t.deletion([]persistence.Op{persistence.SupersededMemories.In(call.Tenant).Num(id).Delete()}, call.Tenant, id)
		call.Commit(reply, ops, func() {
			t.deleted(req.analysed)
			m.saveSoon(call.Tenant, t)
		})
	})
}

func (m *memory) look(call actors.Call[[]fulltext.Hit], req look) {
	m.with(call.Tenant, func(t *tenant) { call.Reply(req.at(t.catalog)) })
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
