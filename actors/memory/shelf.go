package memory

import (
	"slices"
	"time"

	"github.com/crewlatch/crewlatch/actors/text"
	"github.com/crewlatch/crewlatch/messages"
)

// shelf is one tenant's memories as far as a search needs them. The contents stay on disk.
type shelf struct {
	index text.Index
	// cards is indexed by memory id, which is also the document's number.
	cards []card
	// names keeps one copy of each project and tag.
	names map[string]string
}

type card struct {
	present bool
	created int64 // Unix microseconds
	project string
	tags    []string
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

func newShelf() *shelf { return &shelf{names: map[string]string{}} }

// newest returns the highest id that the shelf has seen.
func (s *shelf) newest() uint64 { return uint64(max(len(s.cards), 1) - 1) }

// add does nothing if the memory is there already.
func (s *shelf) add(m analysed) {
	id := m.record.ID
	if missing := int(id) + 1 - len(s.cards); missing > 0 {
		s.cards = append(s.cards, make([]card, missing)...)
	}
	if s.cards[id].present {
		return
	}
	c := card{present: true, created: m.record.CreatedAt.UnixMicro(), project: s.shared(m.record.Project)}
	for _, tag := range m.record.Tags {
		c.tags = append(c.tags, s.shared(tag))
	}
	s.cards[id] = c
	s.index.Add(uint32(id), m.terms)
}

// remove does nothing if the memory is not there.
func (s *shelf) remove(m analysed) {
	if id := m.record.ID; id < uint64(len(s.cards)) && s.cards[id].present {
		s.cards[id] = card{}
		s.index.Remove(uint32(id), m.terms)
	}
}

func (s *shelf) shared(name string) string {
	if known, ok := s.names[name]; ok {
		return known
	}
	s.names[name] = name
	return name
}

func (s *shelf) passes(doc uint32, f filter) bool {
	c := &s.cards[doc]
	if c.project != "" && c.project != f.project || c.created < f.since.UnixMicro() {
		return false
	}
	return !slices.ContainsFunc(f.tags, func(tag string) bool { return !slices.Contains(c.tags, tag) })
}

// candidates returns the memories that might pass a gate, newest first.
func (s *shelf) candidates(q *question) candidates {
	found := candidates{checked: max(s.newest(), q.After)}
	if q.After >= s.newest() {
		return found
	}
	for _, doc := range s.index.Holding(q.groups, uint32(q.After)) {
		if s.passes(doc, q.filter) {
			found.hits = append(found.hits, text.Hit{Doc: doc, Score: s.index.Score(q.query, doc)})
		}
	}
	return found
}
