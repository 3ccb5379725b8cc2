package fulltext

import (
	"cmp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Two words are forms of each other by how much of their spelling they share. That covers
// endings, prefixes and compounds in any language that spaces its words, with no rules for one.
const (
	minFormLength, maxFormLength = 3, 40
	// A shared beginning counts prefixShare of the overlap, and shared runs of three letters the rest.
	prefixShare = 0.3
	// The overlap is measured against a length that is otherShare the other word's, and for the rest the sought word's.
	otherShare = 0.4
	// Likeness rises from 0 at leastOverlap to maxLikeness at fullOverlap.
	leastOverlap, fullOverlap = 0.33, 0.8
	maxLikeness               = 0.9
	// A word of minTypoLength that no document holds may be one slip away from a word that has typoLikeness.
	minTypoLength = 5
	typoLikeness  = 0.7
	// maxForms bounds the forms of one word.
	maxForms = 10
)

// form is a term that may stand for a word. likeness lies in 0..1.
type form struct {
	term     string
	likeness float64
}

// certainty is what a form counts for the score. It falls much faster than likeness: "contract" is
// worth a look when nothing says "control", but must not make a search confident.
func (f form) certainty() float64 {
	share := f.likeness / maxLikeness
	return f.likeness * share * share
}

// trigram is three runes, or two and a word's edge.
type trigram uint64

// spellings finds an index's terms by their trigrams. A nil one holds nothing.
type spellings struct {
	// terms has "" at the numbers in free.
	terms   []string
	free    []uint32
	holders map[trigram][]uint32
	// shared is scratch space, by number: all zero between calls.
	shared []uint8
}

// MatchForms lets searches find other forms of a word. It costs memory for each distinct term.
func (ix *Index) MatchForms() {
	ix.spellings = &spellings{holders: map[trigram][]uint32{}}
	for term := range ix.lists {
		ix.spellings.add(term)
	}
}

// hasForms is false for a term with a digit: 5432 is no form of 5433.
func hasForms(term string) bool {
	n := utf8.RuneCountInString(term)
	return n >= minFormLength && n <= maxFormLength && !strings.ContainsFunc(term, unicode.IsDigit)
}

// arabicLetters merges letters that writers exchange, and arabicArticles are written as part of the word.
var (
	arabicLetters  = strings.NewReplacer("ة", "ه", "ى", "ي", "ـ", "")
	arabicArticles = []string{"وال", "بال", "كال", "فال", "لل", "ال"}
)

// spelling appends the letters by which a term is compared.
func spelling(letters []rune, term string) []rune {
	if first, _ := utf8.DecodeRuneInString(term); first >= 0x0600 && unicode.Is(unicode.Arabic, first) {
		term = arabicLetters.Replace(term)
		for _, article := range arabicArticles {
			if rest, found := strings.CutPrefix(term, article); found && utf8.RuneCountInString(rest) > 1 {
				term = rest
				break
			}
		}
	}
	for _, r := range term {
		letters = append(letters, r)
	}
	return letters
}

// trigrams appends the distinct trigrams of a term.
func trigrams(all []trigram, term string) []trigram {
	const runeBits = 21
	var g trigram
	for i, r := range append(spelling(make([]rune, 0, maxFormLength+1), term), 0) {
		if g = (g<<runeBits | trigram(r)) & (1<<(3*runeBits) - 1); i > 0 && !slices.Contains(all, g) {
			all = append(all, g)
		}
	}
	return all
}

func (s *spellings) add(term string) {
	if s == nil || !hasForms(term) {
		return
	}
	number := uint32(len(s.terms))
	if last := len(s.free) - 1; last >= 0 {
		number, s.free = s.free[last], s.free[:last]
		s.terms[number] = term
	} else {
		s.terms, s.shared = append(s.terms, term), append(s.shared, 0)
	}
	for _, g := range trigrams(make([]trigram, 0, maxFormLength), term) {
		s.holders[g] = append(s.holders[g], number)
	}
}

func (s *spellings) remove(term string) {
	if s == nil || !hasForms(term) {
		return
	}
	grams := trigrams(nil, term)
	if len(grams) == 0 {
		return
	}
	rarest := s.holders[slices.MinFunc(grams, func(a, b trigram) int { return len(s.holders[a]) - len(s.holders[b]) })]
	number := rarest[slices.IndexFunc(rarest, func(n uint32) bool { return s.terms[n] == term })]
	for _, g := range grams {
		at := slices.Index(s.holders[g], number)
		if s.holders[g] = slices.Delete(s.holders[g], at, at+1); len(s.holders[g]) == 0 {
			delete(s.holders, g)
		}
	}
	s.terms[number], s.free = "", append(s.free, number)
}

// forms returns the terms that are most like a word, other than its own. unknown says that no document holds the word.
func (s *spellings) forms(w Word, unknown bool) []form {
	if s == nil {
		return nil
	}
	var touched []uint32
	for _, g := range trigrams(nil, w.term) {
		for _, number := range s.holders[g] {
			if s.shared[number]++; s.shared[number] == 1 {
				touched = append(touched, number)
			}
		}
	}
	var found []form
	sought, other := spelling(nil, w.term), make([]rune, 0, maxFormLength)
	mistyped := unknown && w.letters >= minTypoLength
	for _, number := range touched {
		shared, term := int(s.shared[number]), s.terms[number]
		s.shared[number] = 0
		// One slip spoils at most four trigrams.
		slip := mistyped && shared >= len(sought)-4 && term[0] == w.term[0]
		if shared < 2 && !slip || term == w.term {
			continue
		}
		other = spelling(other[:0], term)
		like := likeness(sought, other, shared)
		if slip && like < typoLikeness && oneSlipApart(sought, other) {
			like = typoLikeness
		}
		if next := (form{term, like}); like > 0 && (len(found) < maxForms || closerForm(next, found[maxForms-1]) < 0) {
			at, _ := slices.BinarySearchFunc(found, next, closerForm)
			found = slices.Insert(found[:min(len(found), maxForms-1)], at, next)
		}
	}
	return found
}

func closerForm(a, b form) int {
	if a.likeness != b.likeness {
		return cmp.Compare(b.likeness, a.likeness)
	}
	return cmp.Compare(a.term, b.term)
}

func likeness(sought, other []rune, sharedTrigrams int) float64 {
	if sharedTrigrams < 2 {
		return 0
	}
	shared := (1-prefixShare)*float64(sharedTrigrams) + prefixShare*float64(commonPrefix(sought, other))
	overlap := shared / ((1-otherShare)*float64(len(sought)) + otherShare*float64(len(other)))
	return maxLikeness * min((overlap-leastOverlap)/(fullOverlap-leastOverlap), 1)
}

func commonPrefix(a, b []rune) (n int) {
	for n < len(a) && n < len(b) && a[n] == b[n] {
		n++
	}
	return n
}

// oneSlipApart reports whether one letter is missing, added or wrong, or two neighbours are swapped, after the first letter.
func oneSlipApart(a, b []rune) bool {
	n := commonPrefix(a, b)
	if a, b = a[n:], b[n:]; len(a) < len(b) {
		a, b = b, a
	}
	if n == 0 || len(a) == 0 {
		return false
	}
	if len(a) != len(b) {
		return slices.Equal(a[1:], b)
	}
	return slices.Equal(a[1:], b[1:]) || a[0] == b[1] && a[1] == b[0] && slices.Equal(a[2:], b[2:])
}
