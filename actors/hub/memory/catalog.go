package memory

import (
	"slices"
	"time"
	"unique"

	"github.com/crewlatch/crewlatch/internal/fulltext"
	"github.com/crewlatch/crewlatch/messages"
)

// catalog is one tenant's memories as far as a search needs them. The contents stay on disk.
type catalog struct {
	index fulltext.Index
	// blocks has the entries by memory id, which is also the document's number. An
	// empty block is nil, so that forgotten memories give their space back.
	blocks  []*block
	highest uint64
}

const blockSize = 64

type block struct {
	entries [blockSize]entry
	present int
}

type entry struct {
	present bool
	created int64 // Unix microseconds
	project unique.Handle[string]
	tags    []unique.Handle[string]
}

// filter is what a caller can see and has asked for.
type filter struct {
	project string
	tags    []string
	since   time.Time
}

// analysed is a memory with its terms, which are found outside the actor.
type analysed struct {
	record messages.MemoryRecord
	terms  []string
}

func newCatalog() *catalog { return &catalog{} }

// newest returns the highest id that the catalog has seen.
func (s *catalog) newest() uint64 { return s.highest }

// add does nothing if the memory is there already.
func (s *catalog) add(m analysed) {
	id := m.record.ID
	if missing := int(id/blockSize) + 1 - len(s.blocks); missing > 0 {
		s.blocks = append(s.blocks, make([]*block, missing)...)
	}
	if s.blocks[id/blockSize] == nil {
		s.blocks[id/blockSize] = &block{}
	}
	d := s.blocks[id/blockSize]
	if d.entries[id%blockSize].present {
		return
	}
	c := entry{present: true, created: m.record.CreatedAt.UnixMicro(), project: unique.Make(m.record.Project)}
	for _, tag := range m.record.Tags {
		c.tags = append(c.tags, unique.Make(tag))
	}
	d.entries[id%blockSize], s.highest = c, max(s.highest, id)
	d.present++
	s.index.Add(uint32(id), m.terms)
}

// remove does nothing if the memory is not there.
func (s *catalog) remove(m analysed) {
	id := m.record.ID
	if id > s.highest || s.highest == 0 {
		return
	}
	if d := s.blocks[id/blockSize]; d != nil && d.entries[id%blockSize].present {
		d.entries[id%blockSize] = entry{}
		if d.present--; d.present == 0 {
			s.blocks[id/blockSize] = nil
		}
		s.index.Remove(uint32(id), m.terms)
	}
}

// passes takes a document that is in the index.
func (s *catalog) passes(doc uint32, f filter) bool {
	c := &s.blocks[doc/blockSize].entries[doc%blockSize]
	if project := c.project.Value(); project != "" && project != f.project || c.created < f.since.UnixMicro() {
		return false
	}
	return !slices.ContainsFunc(f.tags, func(tag string) bool {
		return !slices.ContainsFunc(c.tags, func(has unique.Handle[string]) bool { return has.Value() == tag })
	})
}

// candidates returns the memories that might pass a gate, newest first.
func (s *catalog) candidates(q *question) candidates {
	found := candidates{checked: max(s.newest(), q.After)}
	if q.After >= s.newest() {
		return found
	}
	for _, doc := range s.index.Holding(q.groups, uint32(q.After)) {
		if s.passes(doc, q.filter) {
			found.hits = append(found.hits, fulltext.Hit{Doc: doc, Score: s.index.Score(q.query, doc)})
		}
	}
	return found
}
