package memory

import (
	"slices"
	"strconv"
	"strings"
	"time"
	"unique"

	"github.com/cespare/xxhash/v2"

	"github.com/crewlatch/crewlatch/internal/fulltext"
	"github.com/crewlatch/crewlatch/messages"
)

// catalog is one tenant's memories as far as a search needs them. The contents stay on disk.
type catalog struct {
	index fulltext.Index
	// blocks has the entries by memory id, which is also the document's number. An
	// empty block is nil, so that forgotten memories give their space back.
	blocks []*block
	// highest is the highest id that the catalog has seen.
	highest uint64
}

const blockSize = 64

type block struct {
	entries [blockSize]entry
	present int
}

// entry is zero where there is no memory.
type entry struct {
	created int64 // Unix microseconds
	// sum is the same for identical memories.
	sum    uint64
	labels unique.Handle[labels]
}

// labels is what many memories have in common. Its fields are stored in segments.
type labels struct {
	Project, Author string
	// Tags joins the results of quoteTag.
	Tags string
	// Pass marks the memory of a gate's pass.
	Pinned, Pass bool
}

// quoteTag returns a text that stands in labels.Tags only for that tag.
func quoteTag(tag string) string { return "\n" + strconv.Quote(tag) }

// trimmed is what identical memories have in common.
func trimmed(content string) string {
	return strings.ReplaceAll(strings.TrimSpace(content), "\r\n", "\n")
}

func sumOf(content string) uint64 { return xxhash.Sum64String(trimmed(content)) }

func entryOf(record messages.MemoryRecord) entry {
	l := labels{Project: record.Project, Author: record.Author, Pinned: record.Pinned, Pass: record.Author == messages.GateAuthor}
	for _, tag := range record.Tags {
		l.Tags += quoteTag(tag)
	}
	return entry{record.CreatedAt.UnixMicro(), sumOf(record.Content), unique.Make(l)}
}

func (e *entry) present() bool { return e.labels != unique.Handle[labels]{} }

// filter is what a caller can see and has asked for.
type filter struct {
	project string
	tags    []string
	since   time.Time
}

// matcher returns the filter as a test of entries.
func (f filter) matcher() func(*entry) bool {
	since, tags := f.since.UnixMicro(), make([]string, len(f.tags))
	for i, tag := range f.tags {
		tags[i] = quoteTag(tag)
	}
	return func(e *entry) bool {
		if e == nil {
			return false
		}
		l := e.labels.Value()
		return (l.Project == "" || l.Project == f.project) && e.created >= since &&
			!slices.ContainsFunc(tags, func(tag string) bool { return !strings.Contains(l.Tags, tag) })
	}
}

// analysed is a memory with its terms, which are found outside the actor.
type analysed struct {
	record messages.MemoryRecord
	terms  []string
}

func newCatalog() *catalog { return &catalog{} }

// entry returns nil if the memory is not there.
func (s *catalog) entry(doc uint32) *entry {
	if at := int(doc / blockSize); at < len(s.blocks) && s.blocks[at] != nil && s.blocks[at].entries[doc%blockSize].present() {
		return &s.blocks[at].entries[doc%blockSize]
	}
	return nil
}

// newestFirst yields the entries.
func (s *catalog) newestFirst(yield func(uint32, *entry) bool) {
	for at, b := range slices.Backward(s.blocks) {
		for i := blockSize - 1; b != nil && i >= 0; i-- {
			if e := &b.entries[i]; e.present() && !yield(uint32(at*blockSize+i), e) {
				return
			}
		}
	}
}

// add does nothing if the memory is there already.
func (s *catalog) add(m analysed) {
	if doc := uint32(m.record.ID); s.entry(doc) == nil {
		s.enter(doc, entryOf(m.record))
		s.index.Add(doc, m.terms)
	}
}

func (s *catalog) enter(doc uint32, e entry) {
	at := int(doc / blockSize)
	if lacking := at + 1 - len(s.blocks); lacking > 0 {
		s.blocks = append(s.blocks, make([]*block, lacking)...)
	}
	if s.blocks[at] == nil {
		s.blocks[at] = &block{}
	}
	s.blocks[at].entries[doc%blockSize], s.highest = e, max(s.highest, uint64(doc))
	s.blocks[at].present++
}

// remove does nothing if the memory is not there.
func (s *catalog) remove(m analysed) {
	doc := uint32(m.record.ID)
	if e := s.entry(doc); e != nil {
		*e = entry{}
		b := s.blocks[doc/blockSize]
		if b.present--; b.present == 0 {
			s.blocks[doc/blockSize] = nil
		}
		s.index.Remove(doc, m.terms)
	}
}

func (s *catalog) passes(doc uint32, f filter) bool { return f.matcher()(s.entry(doc)) }

// candidates returns the memories that might pass a gate, newest first.
func (s *catalog) candidates(q *question) candidates {
	found := candidates{checked: max(s.highest, q.After)}
	if q.After >= s.highest {
		return found
	}
	matches := q.filter.matcher()
	for _, doc := range s.index.Holding(q.groups, uint32(q.After)) {
		if matches(s.entry(doc)) {
			found.hits = append(found.hits, fulltext.Hit{Doc: doc, Score: s.index.Score(q.query, doc)})
		}
	}
	return found
}
