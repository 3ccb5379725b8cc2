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
	window = 2048
)

// Search is a query prepared for an index, which must not change while it is used.
type Search struct {
	scorer scorer
	// words are in the order of their bounds, highest first.
	words []soughtWord
	// total is the sum of the words' weights.
	total float64
}

// soughtWord is a word of the query with the terms that stand for it. A document scores by the best of them that it holds.
type soughtWord struct {
	forms      []cursor
	identifier bool
	// bound is the most that the word can add, and boundAfter that of the weaker words together.
	bound, boundAfter float64
}

// cursor walks one term's postings from the highest document down.
type cursor struct {
	*postingList
	// left is the number of postings not yet passed.
	left   int
	weight float64
	// lenient is the weight for Order, where a distant form counts more than for the score.
	lenient float64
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
	slices.SortStableFunc(s.words, func(x, y soughtWord) int { return cmp.Compare(y.bound, x.bound) })
	for i := len(s.words) - 2; i >= 0; i-- {
		s.words[i].boundAfter = s.words[i+1].boundAfter + s.words[i+1].bound
	}
	return s
}

func (w *soughtWord) add(s scorer, list *postingList, weight, lenient float64) {
	w.forms = append(w.forms, cursor{postingList: list, weight: weight, lenient: lenient})
	for frequency, length := range list.shortest {
		if length > 0 {
			w.bound = max(w.bound, weight*s.share(uint16(frequency), length))
		}
	}
}

// advance returns what the word adds to a document's score. Only lower documents may be asked for afterwards.
func (w *soughtWord) advance(s scorer, doc uint32) (best float64) {
	for i := range w.forms {
		c := &w.forms[i]
		at, found := c.find(doc, c.left)
		if c.left = at; found {
			best = max(best, c.weight*s.share(c.postings[at].frequency, c.postings[at].length))
		}
	}
	return best
}

// worth returns what the word adds for a document in Order.
func (w *soughtWord) worth(s scorer, doc uint32) (best float64) {
	for _, c := range w.forms {
		if at, found := c.find(doc, len(c.postings)); found {
			best = max(best, c.lenient*s.share(c.postings[at].frequency, c.postings[at].length))
		}
	}
	return best
}

// Best returns the k best documents among those that keep accepts, best first; of two equals the higher
// comes first. A hit must match more than the part least of the query. keep is asked in descending order.
//
// It uses MaxScore: words too weak to lift a document among the hits by themselves
// are only looked up for documents that the stronger words propose.
func (s *Search) Best(k int, least float64, keep func(doc uint32) bool) []Hit {
	for _, w := range s.words {
		for i := range w.forms {
			w.forms[i].left = len(w.forms[i].postings)
		}
	}
	best, strong := topHits{k: k, floor: least * s.total}, len(s.words)
	var proposed proposals
	for k > 0 {
		for strong > 0 && s.words[strong-1].bound+s.words[strong-1].boundAfter <= best.floor {
			strong--
		}
		if !proposed.next(s.scorer, s.words[:strong]) {
			break
		}
		for doc, sum := range proposed.drain {
			for i := strong; i < len(s.words) && sum+s.words[i].bound+s.words[i].boundAfter > best.floor; i++ {
				sum += s.words[i].advance(s.scorer, doc)
			}
			if sum > best.floor && keep(doc) {
				best.add(Hit{doc, sum})
			}
		}
	}
	for i := range best.hits {
		best.hits[i].Score = scale(best.hits[i].Score / s.total)
	}
	return best.hits
}

// proposals holds the sums of one window of documents.
type proposals struct {
	first   uint32
	present [window / 64]uint64
	// sums are of the words so far, and values of the word that is being added.
	sums, values [window]float64
	touched      []uint32
}

// next fills the highest window in which the words have postings left.
func (p *proposals) next(s scorer, words []soughtWord) (ok bool) {
	var highest uint32
	for _, w := range words {
		for _, c := range w.forms {
			if c.left > 0 {
				highest, ok = max(highest, c.postings[c.left-1].doc), true
			}
		}
	}
	p.first = highest - highest%window
	for _, w := range words {
		for i := range w.forms {
			c := &w.forms[i]
			for ; c.left > 0 && c.postings[c.left-1].doc >= p.first; c.left-- {
				at := c.postings[c.left-1]
				slot, value := at.doc%window, c.weight*s.share(at.frequency, at.length)
				p.present[slot/64] |= 1 << (slot % 64)
				if len(w.forms) == 1 {
					p.sums[slot] += value
				} else if value > p.values[slot] {
					p.values[slot], p.touched = value, append(p.touched, slot)
				}
			}
		}
		for _, slot := range p.touched {
			p.sums[slot], p.values[slot] = p.sums[slot]+p.values[slot], 0
		}
		p.touched = p.touched[:0]
	}
	return ok
}

// drain yields the window's documents, highest first, and leaves it empty.
func (p *proposals) drain(yield func(uint32, float64) bool) {
	for i := len(p.present) - 1; i >= 0; i-- {
		for p.present[i] != 0 {
			bit := bits.Len64(p.present[i]) - 1
			slot := i*64 + bit
			sum := p.sums[slot]
			p.present[i], p.sums[slot] = p.present[i]&^(1<<bit), 0
			if !yield(p.first+uint32(slot), sum) {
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
			value := w.worth(s.scorer, hit.Doc)
			if value > 0 && w.identifier {
				r.identifiers++
			}
			for _, n := range near {
				value = max(value, contextShare*n.Nearness*w.worth(s.scorer, n.Doc))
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
