package fulltext

import (
	"cmp"
	"math"
	"math/bits"
	"slices"
)

const (
	// rarityPower favours rare words a little more than BM25 does.
	rarityPower = 1.25
	// exactBonus is the part of the gap between a word's own rarity and that of all its forms that an exact match earns.
	exactBonus = 0.3
	// contextShare is what a word counts for a document when only the one before it holds the word.
	contextShare = 0.5
	// window is how many documents are scored at a time.
	window = 256
	// leastQuiet is the number of postings below which going through them is cheaper than looking documents up.
	leastQuiet = 256
)

// Search is a query prepared for an index, which must not change while it is used.
type Search struct {
	scorer scorer
	words  []soughtWord
	// total is the sum of the words' weights.
	total float64
}

// soughtWord is a word of the query with the terms that stand for it. A document scores by the best of them that it holds.
type soughtWord struct {
	forms      []cursor
	identifier bool
	// quiet has its quiet forms, weakest first, and quietBound is the most that they can add.
	quiet      []*cursor
	quietBound float64
}

// cursor walks one term's postings from the highest document down.
type cursor struct {
	*postingList
	// left is the number of postings not yet passed.
	left   int
	weight float64
	// lenient is the weight for Order, where a distant form counts more than for the score.
	lenient float64
	// most is the highest share that a posting has.
	most float64
	// quiet says that the term no longer proposes documents, and is only looked up.
	quiet bool
}

// Search prepares the result of Words or KnownWords.
func (ix *Index) Search(query []Word) *Search {
	s := &Search{scorer: ix.scorer(shortTexts)}
	for _, w := range query {
		own := ix.lists[w.term]
		var others []form
		if w.loose && (own == nil || !w.identifier) {
			others = ix.spellings.forms(w, own == nil)
		}
		count := float64(ix.Count(w.term))
		weigh := func(count float64) float64 { return w.weight * math.Pow(s.scorer.rarity(count), rarityPower) }
		exact := weigh(count)
		for _, f := range others {
			count += f.likeness * f.likeness * float64(ix.Count(f.term))
		}
		weight := weigh(count)
		sought := soughtWord{identifier: w.identifier && own != nil}
		for _, f := range others {
			sought.add(s.scorer, ix.lists[f.term], weight*f.certainty(), weight*f.likeness)
		}
		if own != nil {
			weight += exactBonus * (exact - weight)
			sought.add(s.scorer, own, weight, weight)
		}
		if s.total += weight; sought.forms != nil {
			s.words = append(s.words, sought)
		}
	}
	return s
}

func (w *soughtWord) add(s scorer, list *postingList, weight, lenient float64) {
	c := cursor{postingList: list, weight: weight, lenient: lenient}
	for frequency, length := range list.shortest {
		if length > 0 {
			c.most = max(c.most, s.share(uint16(frequency), length))
		}
	}
	// The strongest first, so that a look-up can often skip the others.
	at, _ := slices.BinarySearchFunc(w.forms, weight, func(other cursor, weight float64) int { return cmp.Compare(weight, other.weight) })
	w.forms = slices.Insert(w.forms, at, c)
}

func (c *cursor) bound() float64 { return c.weight * c.most }

// raise returns what the word adds to a document's score, given what its proposing forms do. Only lower documents may be asked for afterwards.
func (w *soughtWord) raise(s scorer, doc uint32, best float64) float64 {
	for i := len(w.quiet) - 1; i >= 0 && w.quiet[i].bound() > best; i-- {
		c := w.quiet[i]
		at, found := c.find(doc, c.left)
		if c.left = at; found {
			best = max(best, c.weight*s.share(c.postings[at].frequency, c.postings[at].length))
		}
	}
	return best
}

// worth returns what the word adds for a document in Order, if that is more than best.
func (w *soughtWord) worth(s scorer, doc uint32, share, best float64) float64 {
	for i := range w.forms {
		if c := &w.forms[i]; share*c.lenient*c.most > best {
			if at, found := slices.BinarySearchFunc(c.postings, doc, func(p posting, doc uint32) int { return cmp.Compare(p.doc, doc) }); found {
				best = max(best, share*c.lenient*s.share(c.postings[at].frequency, c.postings[at].length))
			}
		}
	}
	return best
}

// Best returns the k best documents among those that keep accepts, best first; of two equals the higher
// comes first. A hit must match more than the part least of the query. keep is asked in descending order.
//
// It uses MaxScore: terms too weak to lift a document among the hits by themselves
// are only looked up for documents that the stronger terms propose.
func (s *Search) Best(k int, least float64, keep func(doc uint32) bool) []Hit {
	weakest := s.rewind()
	best, quietSum := topHits{k: k, floor: least * s.total}, 0.0
	proposed := proposals{values: make([]float64, window*len(s.words))}
	for k > 0 {
		for ; len(weakest) > 0; weakest = weakest[1:] {
			w, c := weakest[0].word, weakest[0].cursor
			if quietSum-w.quietBound+c.bound() > best.floor {
				break
			}
			quietSum, w.quietBound, c.quiet = quietSum-w.quietBound+c.bound(), c.bound(), true
			w.quiet = append(w.quiet, c)
		}
		if !proposed.next(s.scorer, s.words) {
			break
		}
		for doc, values := range proposed.drain {
			if sum := s.complete(doc, values, best.floor); sum > best.floor && keep(doc) {
				best.add(Hit{doc, sum})
			}
		}
	}
	for i := range best.hits {
		best.hits[i].Score = scale(best.hits[i].Score / s.total)
	}
	return best.hits
}

type formOf struct {
	word *soughtWord
	*cursor
}

// rewind returns the forms that may become quiet, weakest first.
func (s *Search) rewind() (all []formOf) {
	for i := range s.words {
		w := &s.words[i]
		w.quiet, w.quietBound = nil, 0
		for j := range w.forms {
			c := &w.forms[j]
			if c.left, c.quiet = len(c.postings), false; c.left >= leastQuiet {
				all = append(all, formOf{w, c})
			}
		}
	}
	slices.SortFunc(all, func(a, b formOf) int { return cmp.Compare(a.bound(), b.bound()) })
	return all
}

// complete returns a document's sum from the values that were proposed for it, or 0 as soon as that cannot pass floor.
func (s *Search) complete(doc uint32, values []float64, floor float64) (sum float64) {
	var most float64
	for i, value := range values {
		if bound := s.words[i].quietBound; bound > value {
			value = bound
		}
		most += value
	}
	for i, value := range values {
		if most <= floor {
			return 0
		}
		if w := &s.words[i]; w.quietBound > value {
			value = w.raise(s.scorer, doc, value)
			most -= w.quietBound - value
		}
		sum += value
	}
	return sum
}

// proposals holds one window of documents.
type proposals struct {
	first   uint32
	present [window / 64]uint64
	// values has, for each document, the best value of each word's proposing forms.
	values []float64
}

// next fills the highest window in which proposing forms have postings left.
func (p *proposals) next(s scorer, words []soughtWord) (ok bool) {
	var highest uint32
	for _, w := range words {
		for i := range w.forms {
			if c := &w.forms[i]; !c.quiet && c.left > 0 {
				highest, ok = max(highest, c.postings[c.left-1].doc), true
			}
		}
	}
	p.first = highest - highest%window
	for column, w := range words {
		for i := range w.forms {
			for c := &w.forms[i]; !c.quiet && c.left > 0 && c.postings[c.left-1].doc >= p.first; c.left-- {
				at := c.postings[c.left-1]
				slot := int(at.doc % window)
				p.present[slot/64] |= 1 << (slot % 64)
				if cell, value := &p.values[slot*len(words)+column], c.weight*s.share(at.frequency, at.length); value > *cell {
					*cell = value
				}
			}
		}
	}
	return ok
}

// drain yields the window's documents, highest first, and leaves it empty.
func (p *proposals) drain(yield func(uint32, []float64) bool) {
	words := len(p.values) / window
	for i := len(p.present) - 1; i >= 0; i-- {
		for p.present[i] != 0 {
			bit := bits.Len64(p.present[i]) - 1
			slot := i*64 + bit
			p.present[i] &^= 1 << bit
			values := p.values[slot*words : (slot+1)*words]
			more := yield(p.first+uint32(slot), values)
			if clear(values); !more {
				return
			}
		}
	}
}

// Neighbour is a document that gives another its context.
type Neighbour struct {
	Doc uint32
	// Nearness lies in 0..1.
	Nearness float64
}

// Order sorts hits of Best again, and leaves their scores as they are. Those that hold more of the query's identifiers
// exactly come first. After that, distant forms count more than for the score, and a word that a document lacks counts in part if one of its neighbours holds it.
func (s *Search) Order(hits []Hit, neighbours func(doc uint32) []Neighbour) {
	type rank struct {
		identifiers int
		sum         float64
	}
	ranks := make(map[uint32]rank, len(hits))
	for _, hit := range hits {
		var r rank
		near := neighbours(hit.Doc)
		for i := range s.words {
			w := &s.words[i]
			value := w.worth(s.scorer, hit.Doc, 1, 0)
			if value > 0 && w.identifier {
				r.identifiers++
			}
			for _, n := range near {
				value = w.worth(s.scorer, n.Doc, contextShare*n.Nearness, value)
			}
			r.sum += value
		}
		ranks[hit.Doc] = r
	}
	slices.SortStableFunc(hits, func(x, y Hit) int {
		a, b := ranks[x.Doc], ranks[y.Doc]
		return cmp.Or(cmp.Compare(b.identifiers, a.identifiers), cmp.Compare(b.sum, a.sum))
	})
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
