package fulltext

import (
	"cmp"
	"math"
	"slices"
)

const (
	// The usual BM25 parameters.
	k1 = 1.2
	b  = 0.75
	// priorDocs is added to the number of documents, so that in a nearly empty
	// index a word that is present weighs about as much as one that is not.
	priorDocs = 20
	// fullMatch is the score of a document of average length that holds each term of the query once.
	fullMatch = 0.8
)

// Hit is a document that a search found.
type Hit struct {
	Doc uint32
	// Score lies in 0..1 and depends on the query and the document, not on the other hits.
	Score float64
}

// cursor walks one term's postings from the highest document down.
type cursor struct {
	*postingList
	// left is the number of postings not yet passed.
	left   int
	weight float64
	// bound is the most that the term can add, and boundBelow that of the weaker terms together.
	bound, boundBelow float64
}

type scorer struct {
	// A posting's share is f / (f + base + perLength × length).
	base, perLength float64
	docs            float64
}

func (ix *Index) scorer() scorer {
	average := max(float64(ix.length), 1) / max(float64(ix.docs), 1)
	return scorer{base: k1 * (1 - b), perLength: k1 * b / average, docs: float64(ix.docs + priorDocs)}
}

func (s scorer) share(frequency, length uint16) float64 {
	f := float64(frequency)
	return f / (f + s.base + s.perLength*float64(length))
}

func (s scorer) weight(count int) float64 {
	n := float64(max(count, 1))
	return math.Log(1 + (s.docs-n+0.5)/(n+0.5))
}

// scale maps BM25, as a fraction of the most that the query could score, onto 0..1. It keeps the order.
func scale(fraction float64) float64 {
	return 1 - math.Pow(1-fraction, math.Log(1-fullMatch)/math.Log(1-1/(1+k1)))
}

// Score returns one document's score for the result of Query.
func (ix *Index) Score(query []string, doc uint32) float64 {
	s := ix.scorer()
	var sum, most float64
	for _, term := range query {
		weight := s.weight(ix.Count(term))
		most += weight
		if p, found := ix.posting(term, doc); found {
			sum += weight * s.share(p.frequency, p.length)
		}
	}
	if sum == 0 {
		return 0
	}
	return scale(sum / most)
}

// Search returns the k best documents for the result of Query among those that
// keep accepts, best first; of two equals the higher document comes first.
//
// It uses MaxScore: once k hits are known, terms too weak to lift a document
// among them by themselves are only looked up for documents that others propose.
func (ix *Index) Search(query []string, k int, keep func(doc uint32) bool) []Hit {
	s := ix.scorer()
	cursors, most := ix.cursors(query, s)
	best := topHits{k: k}
	for weak := 0; k > 0; {
		for weak < len(cursors) && cursors[weak].boundBelow+cursors[weak].bound <= best.floor {
			weak++
		}
		doc, sum, ok := nextProposed(cursors[weak:], s)
		if !ok {
			break
		}
		for i := weak - 1; i >= 0 && sum+cursors[i].bound+cursors[i].boundBelow > best.floor; i-- {
			c := &cursors[i]
			at, found := c.find(doc, c.left)
			if c.left = at; found {
				sum += c.weight * s.share(c.postings[at].frequency, c.postings[at].length)
			}
		}
		if sum > best.floor && keep(doc) {
			best.add(Hit{doc, sum})
		}
	}
	for i := range best.hits {
		best.hits[i].Score = scale(best.hits[i].Score / most)
	}
	return best.hits
}

// cursors returns the query's terms, weakest first, and the sum of their weights.
func (ix *Index) cursors(query []string, s scorer) (cursors []cursor, most float64) {
	for _, term := range query {
		weight := s.weight(ix.Count(term))
		most += weight
		list := ix.lists[term]
		if list == nil {
			continue
		}
		c := cursor{postingList: list, left: len(list.postings), weight: weight}
		for frequency, length := range list.shortest {
			if length > 0 {
				c.bound = max(c.bound, weight*s.share(uint16(frequency), length))
			}
		}
		cursors = append(cursors, c)
	}
	slices.SortFunc(cursors, func(x, y cursor) int { return cmp.Compare(x.bound, y.bound) })
	for i := 1; i < len(cursors); i++ {
		cursors[i].boundBelow = cursors[i-1].boundBelow + cursors[i-1].bound
	}
	return cursors, most
}

// nextProposed passes the highest document left in the cursors and returns what they add for it.
func nextProposed(cursors []cursor, s scorer) (doc uint32, sum float64, ok bool) {
	for i := range cursors {
		if c := &cursors[i]; c.left > 0 {
			doc, ok = max(doc, c.postings[c.left-1].doc), true
		}
	}
	// Strongest first, as the look-ups go on: equal documents then sum to equal floats.
	for i := len(cursors) - 1; i >= 0; i-- {
		if c := &cursors[i]; c.left > 0 && c.postings[c.left-1].doc == doc {
			c.left--
			sum += c.weight * s.share(c.postings[c.left].frequency, c.postings[c.left].length)
		}
	}
	return doc, sum, ok
}

// topHits keeps the k best hits in order. A hit must beat floor to enter.
type topHits struct {
	k     int
	hits  []Hit
	floor float64
}

func (t *topHits) add(hit Hit) {
	at, _ := slices.BinarySearchFunc(t.hits, hit.Score, func(h Hit, score float64) int {
		if h.Score >= score {
			return -1
		}
		return 1
	})
	t.hits = slices.Insert(t.hits, at, hit)
	if len(t.hits) >= t.k {
		t.hits = t.hits[:t.k]
		t.floor = t.hits[t.k-1].Score
	}
}
