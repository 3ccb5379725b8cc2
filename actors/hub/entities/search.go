package entities

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/internal/fulltext"
	"github.com/crewlatch/crewlatch/messages"
	"github.com/crewlatch/crewlatch/persistence"
)

// indexWait ends before the session would take the hub for unreachable.
const indexWait = messages.RetrieveTimeout - 5*time.Second

type (
	// search is the request that reaches the mailbox.
	search struct {
		messages.Local[found]
		entity        string
		query         []string
		limit, offset int
	}
	found struct {
		ids     []string
		total   int
		version uint64
	}
)

// searchIndex is an entity's searchable text at one version.
type searchIndex struct {
	text    fulltext.Index
	version uint64
	// ids is indexed by document. Each is as ordered returns it, so that ties sort without work.
	ids  []string
	docs map[string]uint32
	// free holds the documents of deleted records.
	free []uint32
}

// searchEdits is what a change does to a searchIndex.
type searchEdits struct{ edits []searchEdit }

type searchEdit struct {
	id string
	// before and after are empty where there is no record, or no word in it.
	before, after []string
}

func (s *searchEdits) add(id string, by shape, before, after row) {
	s.edits = append(s.edits, searchEdit{id, by.terms(nil, before), by.terms(nil, after)})
}

func (ix *searchIndex) apply(edit searchEdit) {
	id := ordered(edit.id)
	if doc, indexed := ix.docs[id]; indexed {
		ix.text.Remove(doc, edit.before)
		delete(ix.docs, id)
		ix.free = append(ix.free, doc)
	}
	if len(edit.after) == 0 {
		return
	}
	doc := uint32(len(ix.ids))
	if last := len(ix.free) - 1; last >= 0 {
		doc, ix.free = ix.free[last], ix.free[:last]
		ix.ids[doc] = id
	} else {
		ix.ids = append(ix.ids, id)
	}
	ix.docs[id] = doc
	ix.text.Add(doc, edit.after)
}

// follow returns the index after a change, or nil if it must be loaded again.
func (ix *searchIndex) follow(change *searchEdits, version uint64) *searchIndex {
	if change == nil {
		return nil
	}
	for _, edit := range change.edits {
		ix.apply(edit)
	}
	ix.version = version
	return ix
}

// find ranks by score and then by id, so that the order does not depend on how the index came about.
func (ix *searchIndex) find(req search) found {
	docs := ix.text.Holding([][]string{req.query}, 0)
	result := found{total: len(docs), version: ix.version}
	if req.offset >= len(docs) {
		return result
	}
	hits := make([]fulltext.Hit, len(docs))
	for i, doc := range docs {
		hits[i] = fulltext.Hit{Doc: doc, Score: ix.text.Score(req.query, doc)}
	}
	slices.SortFunc(hits, func(a, b fulltext.Hit) int {
		if a.Score != b.Score {
			return cmp.Compare(b.Score, a.Score)
		}
		return cmp.Compare(ix.ids[a.Doc], ix.ids[b.Doc])
	})
	for _, hit := range hits[req.offset:min(req.offset+req.limit, len(hits))] {
		result.ids = append(result.ids, ix.ids[hit.Doc][1:])
	}
	return result
}

func loadIndex(ctx context.Context, store *persistence.Store, s shape) (*searchIndex, error) {
	ix := &searchIndex{version: s.Version, ids: []string{""}, docs: map[string]uint32{}} // Documents count from 1.
	analyzer := fulltext.NewAnalyzer()
	return ix, store.View(func(snap persistence.Snapshot) error {
		return s.eachRow(snap, "", func(r row) (bool, error) {
			ix.apply(searchEdit{id: r.id, after: s.terms(analyzer, r)})
			return true, ctx.Err()
		})
	})
}

// search loads the index on first use, in a turn of its own, so that no change is missed.
func (e *entities) search(call actors.Call[found], req search) {
	l := e.changeQueue(call.Tenant, req.entity)
	if l.index != nil {
		call.Reply(l.index.find(req))
		return
	}
	answered := e.self.After(indexWait, func() {
		call.Fail(messages.Errorf(messages.Overloaded, "the search index of %s is not ready after %s; it is being built, so try again shortly", l.Name, indexWait))
	})
	e.enqueue(l, func() {
		if l.index != nil || !l.exists() {
			answered()
			call.Reply(cmp.Or(l.index, &searchIndex{}).find(req))
			e.next(l)
			return
		}
		now := l.shape
		e.self.Go(func(ctx context.Context) func() {
			index, err := loadIndex(ctx, e.env.Store, now)
			return func() {
				if answered(); err != nil {
					call.Fail(err)
				} else {
					l.index = index
					call.Reply(index.find(req))
				}
				e.next(l)
			}
		})
	})
}
