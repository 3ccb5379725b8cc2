package memory

import (
	"time"

	"github.com/crewlatch/crewlatch/internal/fulltext"
	"github.com/crewlatch/crewlatch/messages"
)

const (
	// reordered is how many of the best hits are ordered again by identifiers and context. It is fixed, so that pages agree.
	reordered = 30
	// contextTime is how soon after each other one agent must have stored two memories for them to be each other's context.
	contextTime = 5 * time.Minute
)

// contextReach has the distances in id at which a memory may give context, with their nearness. What came before says more.
var contextReach = []struct {
	distance int64
	nearness float64
}{{-1, 1}, {1, 0.8}, {-2, 0.7}, {2, 0.55}}

// distinct returns a test, for entries that come newest first, which lets one of identical memories through.
func distinct(matches func(*entry) bool) func(*entry) bool {
	seen := map[uint64]bool{}
	return func(e *entry) bool {
		if !matches(e) || seen[e.sum] {
			return false
		}
		seen[e.sum] = true
		return true
	}
}

// passesLast returns up to most hits of pick: first agents' memories, then gates' passes.
func passesLast(f filter, most int, pick func(most int, keep func(*entry) bool) []fulltext.Hit) (hits []fulltext.Hit) {
	matches := f.matcher()
	for _, pass := range []bool{false, true} {
		if len(hits) < most {
			hits = append(hits, pick(most-len(hits), distinct(func(e *entry) bool { return matches(e) && e.labels.Value().Pass == pass }))...)
		}
	}
	return hits
}

// search returns at least the most best hits, as far as there are so many.
func (s *catalog) search(query []fulltext.Word, f filter, most int) []fulltext.Hit {
	search := s.index.Search(query)
	return passesLast(f, most, func(most int, keep func(*entry) bool) []fulltext.Hit {
		hits := search.Best(max(most, reordered), 0, func(doc uint32) bool { return keep(s.entry(doc)) })
		search.Order(hits[:min(len(hits), reordered)], s.neighbours)
		return hits
	})
}

// neighbours returns the memories that the same agent stored in a row with this one. Such notes lean
// on each other: "It listens on 5433" is about the database if the note before it is.
func (s *catalog) neighbours(doc uint32) (near []fulltext.Neighbour) {
	e := s.entry(doc)
	own := e.labels.Value()
	for _, reach := range contextReach {
		at := uint32(int64(doc) + reach.distance)
		if other := s.entry(at); other != nil && !own.Pass && max(e.created-other.created, other.created-e.created) <= contextTime.Microseconds() {
			if l := other.labels.Value(); l.Author == own.Author && l.Project == own.Project {
				near = append(near, fulltext.Neighbour{Doc: at, Nearness: reach.nearness})
			}
		}
	}
	return near
}

// newest returns up to most of the memories that keep accepts.
func (s *catalog) newest(most int, keep func(*entry) bool) (hits []fulltext.Hit) {
	for doc, e := range s.newestFirst {
		if len(hits) == most {
			break
		}
		if keep(e) {
			hits = append(hits, fulltext.Hit{Doc: doc})
		}
	}
	return hits
}

// copies returns the memories with this content, newest first.
func (s *catalog) copies(content string, f filter) []fulltext.Hit {
	sum, matches := sumOf(content), f.matcher()
	return s.newest(maxReplaced, func(e *entry) bool { return e.sum == sum && matches(e) })
}

// oldPasses returns the passes that must go when a gate has passed once more.
func (s *catalog) oldPasses(f filter) []fulltext.Hit {
	matches := f.matcher()
	hits := s.newest(maxReplaced, func(e *entry) bool { return e.labels.Value().Pass && matches(e) })
	return hits[min(len(hits), messages.KeptPasses-1):]
}

func (s *catalog) pinned(project string, most int) []fulltext.Hit {
	matches := filter{project: project}.matcher()
	return s.newest(most, distinct(func(e *entry) bool { return e.labels.Value().Pinned && matches(e) }))
}

// like proposes agents' memories that hold many of the terms.
func (s *catalog) like(terms []string, project string, keep func(doc uint32) bool) []fulltext.Hit {
	const leastMatch = 0.35
	fresh := distinct(filter{project: project}.matcher())
	return s.index.Search(s.index.KnownWords(terms, maxComparedWords)).Best(2*maxSimilar, leastMatch, func(doc uint32) bool {
		e := s.entry(doc)
		return keep(doc) && fresh(e) && !e.labels.Value().Pass
	})
}
