package memory

import (
	"bytes"
	"cmp"
	"context"
	"encoding/gob"
	"math"
	"slices"
	"time"
	"unique"

	"github.com/crewlatch/crewlatch/internal/fulltext"
	"github.com/crewlatch/crewlatch/messages"
	"github.com/crewlatch/crewlatch/persistence"
)

// Analysing every memory at a start would take seconds. So the catalog is stored too, in segments that each cover a
// range of ids, and a start analyses only the memories that no segment covers. The commit that deletes a memory deletes
// its segment, which is made again a little later.
const (
	// segmentTerms is how many terms the newest memories have before they get a segment.
	segmentTerms = 30_000
	// A segment takes no more memories once its size, reckoned from above, is segmentBytes. One memory can add as much again.
	segmentBytes = 512 << 10
	// remakeDelay comes before each segment that is made again. It bounds the work that deletions cause.
	remakeDelay = time.Second
)

// segment is the stored form of part of a catalog. The slices from IDs to LabelsOf have an element for each memory.
type segment struct {
	Version     int
	First, Last uint64
	IDs         []uint32
	Created     []int64
	Sums        []uint64
	// LabelsOf has positions in Labels.
	LabelsOf []uint32
	Labels   []labels
	Text     fulltext.Segment
}

// span is the ids from first to last.
type span struct{ first, last uint64 }

func (s span) has(id uint64) bool { return s.first <= id && id <= s.last }

// segments is what the actor knows about a tenant's segments.
type segments struct {
	// saved are in order, and do not overlap.
	saved []span
	// through is the highest id that a segment has covered. unsaved counts the terms of the memories above it.
	through uint64
	unsaved int
	// busy says that a segment is being made or waited for. making is what it may cover, or zero once a memory in it has gone.
	busy   bool
	making span
}

// spoil appends the deletion of the segment that covers id, if there is one.
func (s *segments) spoil(ops []persistence.Op, tenant string, id uint64) []persistence.Op {
	if s.making.has(id) {
		s.making = span{}
	}
	if at := slices.IndexFunc(s.saved, func(saved span) bool { return saved.has(id) }); at >= 0 {
		ops = append(ops, persistence.MemorySegments.In(tenant).Num(s.saved[at].first).Delete())
		s.saved = slices.Delete(s.saved, at, at+1)
	}
	return ops
}

// hole returns the first ids up to through that no segment covers.
func (s *segments) hole() (hole span, found bool) {
	next := uint64(1)
	for _, saved := range s.saved {
		if saved.first > next {
			return span{next, saved.first - 1}, true
		}
		next = saved.last + 1
	}
	return span{next, s.through}, next <= s.through
}

// saveSoon starts making the segments that are due, unless that is under way.
func (m *memory) saveSoon(name string, t *tenant) {
	s := &t.segments
	if _, found := s.hole(); !s.busy && s.unsaved >= segmentTerms {
		m.save(name, t, span{s.through + 1, t.catalog.highest})
	} else if !s.busy && found {
		s.busy = true
		m.self.After(remakeDelay, func() { m.saveNext(name, t) })
	}
}

func (m *memory) saveNext(name string, t *tenant) {
	t.segments.busy = false
	if hole, found := t.segments.hole(); found {
		m.save(name, t, hole)
	} else {
		m.saveSoon(name, t)
	}
}

// save makes and stores a segment that begins where ids does.
func (m *memory) save(name string, t *tenant, ids span) {
	s := &t.segments
	if s.busy, s.making = true, ids; ids.last > s.through {
		// From here on these ids are a hole, whatever becomes of this attempt.
		s.through, s.unsaved = ids.last, 0
	}
	// The store must show the deletions that came before.
	m.self.Settled(func() {
		m.self.Go(func(ctx context.Context) func() {
			covered, ops, err := makeSegment(ctx, m.env.Store, name, ids)
			return func() {
				if err != nil || s.making != ids {
					s.busy = false
					m.saveSoon(name, t)
					return
				}
				at, _ := slices.BinarySearchFunc(s.saved, covered, func(a, b span) int { return cmp.Compare(a.first, b.first) })
				s.saved, s.making = slices.Insert(s.saved, at, covered), span{}
				m.self.Commit(ops, func() {
					if s.busy = false; covered.last < ids.last {
						m.saveNext(name, t)
					} else {
						m.saveSoon(name, t)
					}
				})
			}
		})
	})
}

// makeSegment covers as many of the ids as fit.
func makeSegment(ctx context.Context, store *persistence.Store, tenant string, ids span) (covered span, ops []persistence.Op, err error) {
	if err := store.Room(); err != nil {
		return span{}, nil, err
	}
	const bytesPerTerm, bytesPerMemory = 6, 32
	made := segment{Version: fulltext.AnalysisVersion, First: ids.first, Last: ids.last}
	var index fulltext.Index
	positions, size := map[unique.Handle[labels]]uint32{}, 0
	err = store.View(func(snap persistence.Snapshot) error {
		return scan(ctx, snap, tenant, ids, fulltext.NewAnalyzer(), func(m analysed) bool {
			e := entryOf(m.record)
			if _, known := positions[e.labels]; !known {
				l := e.labels.Value()
				positions[e.labels], made.Labels = uint32(len(made.Labels)), append(made.Labels, l)
				size += len(l.Project) + len(l.Author) + len(l.Tags)
			}
			made.IDs, made.Created = append(made.IDs, uint32(m.record.ID)), append(made.Created, e.created)
			made.Sums, made.LabelsOf = append(made.Sums, e.sum), append(made.LabelsOf, positions[e.labels])
			for _, term := range m.terms {
				if size += bytesPerTerm; index.Count(term) == 0 {
					size += len(term) + bytesPerTerm
				}
			}
			index.Add(uint32(m.record.ID), m.terms)
			if size += bytesPerMemory; size >= segmentBytes {
				made.Last = m.record.ID
			}
			return size < segmentBytes
		})
	})
	made.Text = index.Segment()
	var data bytes.Buffer
	err = cmp.Or(err, gob.NewEncoder(&data).Encode(made))
	key := persistence.MemorySegments.In(tenant).Num(made.First)
	op := key.Put(data.Bytes())
	if len(made.IDs) == 0 || data.Len() > persistence.MaxValueBytes {
		op = key.Delete()
	}
	return span{made.First, made.Last}, []persistence.Op{op}, err
}

// scan visits the memories in a span, analysed, until visit returns false.
func scan(ctx context.Context, snap persistence.Snapshot, tenant string, ids span, analyzer *fulltext.Analyzer, visit func(analysed) bool) error {
	all := persistence.Memories.In(tenant)
	err := all.Scan(snap, persistence.Range[messages.MemoryRecord]{From: all.Num(ids.first)}, func(record messages.MemoryRecord) bool {
		return record.ID <= ids.last && ctx.Err() == nil && visit(analysed{record, analyzer.Terms(record.Content)})
	})
	return cmp.Or(err, ctx.Err())
}

// loaded is a tenant's state as the store has it.
type loaded struct {
	catalog  *catalog
	lastID   uint64
	noIDs    error
	segments segments
	// obsolete deletes the segments of another analysis.
	obsolete []persistence.Op
}

func load(ctx context.Context, store *persistence.Store, tenant string) (loaded, error) {
	l, analyzer := loaded{catalog: newCatalog()}, fulltext.NewAnalyzer()
	err := store.View(func(snap persistence.Snapshot) (err error) {
		if l.lastID, _, l.noIDs = persistence.Counters.In(tenant).Str(idCounter).Get(snap); l.noIDs != nil && persistence.AsUnreadable(l.noIDs) == nil {
			return l.noIDs
		}
		s := &l.segments
		var failed error
		var texts []fulltext.Segment
		analyseThrough := func(last uint64) {
			if s.unsaved = 0; s.through < last {
				l.catalog.index.AddSegments(texts)
				texts = nil
				failed = scan(ctx, snap, tenant, span{s.through + 1, last}, analyzer, func(m analysed) bool {
					l.catalog.add(m)
					s.unsaved += len(m.terms)
					return true
				})
			}
		}
		err = persistence.MemorySegments.In(tenant).Scan(snap, persistence.Range[[]byte]{}, func(data []byte) bool {
			var stored segment
			if gob.NewDecoder(bytes.NewReader(data)).Decode(&stored) != nil || stored.Version != fulltext.AnalysisVersion {
				l.obsolete = append(l.obsolete, persistence.MemorySegments.In(tenant).Num(stored.First).Delete())
				return true
			}
			analyseThrough(stored.First - 1)
			l.catalog.enterSegment(stored)
			texts = append(texts, stored.Text)
			s.saved, s.through = append(s.saved, span{stored.First, stored.Last}), stored.Last
			return failed == nil
		})
		if err == nil && failed == nil {
			analyseThrough(math.MaxUint32)
		}
		return cmp.Or(err, failed)
	})
	l.catalog.index.MatchForms()
	return l, err
}

func (s *catalog) enterSegment(stored segment) {
	handles := make([]unique.Handle[labels], len(stored.Labels))
	for i, l := range stored.Labels {
		handles[i] = unique.Make(l)
	}
	for i, doc := range stored.IDs {
		s.enter(doc, entry{stored.Created[i], stored.Sums[i], handles[stored.LabelsOf[i]]})
	}
}

// missing says that the store does not have a memory that the catalog proposed.
type missing struct {
	tenant string
	id     uint64
}

// missing mends a segment that holds a memory which a release without segments has deleted.
func (m *memory) missing(n missing) {
	m.with(n.tenant, func(t *tenant) {
		if t.leaving[n.id] || t.catalog.entry(uint32(n.id)) == nil {
			return
		}
		m.self.Commit(t.deletion(nil, n.tenant, n.id), func() {
			t.deleted(analysed{record: messages.MemoryRecord{ID: n.id}})
			m.saveSoon(n.tenant, t)
		})
	})
}
