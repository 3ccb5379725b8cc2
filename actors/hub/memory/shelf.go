package memory

import (
	"slices"
	"time"
	"unique"

	"github.com/crewlatch/crewlatch/internal/fulltext"
	"github.com/crewlatch/crewlatch/messages"
)

// shelf is one tenant's memories as far as a search needs them. The contents stay on disk.
type shelf struct {
	index fulltext.Index
	// drawers has the cards by memory id, which is also the document's number. An
	// empty drawer is nil, so that forgotten memories give their space back.
	drawers []*drawer
	highest uint64
}

const drawerSize = 64

type drawer struct {
	cards   [drawerSize]card
	present int
}

type card struct {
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

func newShelf() *shelf { return &shelf{} }

// newest returns the highest id that the shelf has seen.
func (s *shelf) newest() uint64 { return s.highest }

// add does nothing if the memory is there already.
func (s *shelf) add(m analysed) {
	id := m.record.ID
	if missing := int(id/drawerSize) + 1 - len(s.drawers); missing > 0 {
		s.drawers = append(s.drawers, make([]*drawer, missing)...)
	}
	if s.drawers[id/drawerSize] == nil {
		s.drawers[id/drawerSize] = &drawer{}
	}
	d := s.drawers[id/drawerSize]
	if d.cards[id%drawerSize].present {
		return
	}
	c := card{present: true, created: m.record.CreatedAt.UnixMicro(), project: unique.Make(m.record.Project)}
	for _, tag := range m.record.Tags {
		c.tags = append(c.tags, unique.Make(tag))
	}
	d.cards[id%drawerSize], s.highest = c, max(s.highest, id)
	d.present++
	s.index.Add(uint32(id), m.terms)
}

// remove does nothing if the memory is not there.
func (s *shelf) remove(m analysed) {
	id := m.record.ID
	if id > s.highest || s.highest == 0 {
		return
	}
	if d := s.drawers[id/drawerSize]; d != nil && d.cards[id%drawerSize].present {
		d.cards[id%drawerSize] = card{}
		if d.present--; d.present == 0 {
			s.drawers[id/drawerSize] = nil
		}
		s.index.Remove(uint32(id), m.terms)
	}
}

// passes takes a document that is in the index.
func (s *shelf) passes(doc uint32, f filter) bool {
	c := &s.drawers[doc/drawerSize].cards[doc%drawerSize]
	if project := c.project.Value(); project != "" && project != f.project || c.created < f.since.UnixMicro() {
		return false
	}
	return !slices.ContainsFunc(f.tags, func(tag string) bool {
		return !slices.ContainsFunc(c.tags, func(has unique.Handle[string]) bool { return has.Value() == tag })
	})
}

// candidates returns the memories that might pass a gate, newest first.
func (s *shelf) candidates(q *question) candidates {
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
