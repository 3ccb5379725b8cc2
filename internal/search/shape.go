package search

import (
	"regexp/syntax"
	"unicode"
	"unicode/utf8"
)

// maxShape is the bits of a word.
const maxShape = 64

// byteSet is the bytes that may stand in one place.
type byteSet []byte

// shape is a row of byte sets that every match holds. It serves patterns with
// little plain text, and is found with the shift-and algorithm.
type shape struct {
	// places has for each byte a bit for each place where it may stand.
	places [256]uint64
	length int
}

// shapeOf returns the row that the fewest texts hold.
func shapeOf(re *syntax.Regexp) *shape {
	var r rows
	r.add(re)
	r.end()
	s := &shape{length: len(r.best)}
	for place, set := range r.best {
		for _, b := range set {
			s.places[b] |= 1 << place
		}
	}
	return s
}

// index returns the offset of the last byte of the shape's first occurrence, or -1.
func (s *shape) index(text []byte) int {
	state, whole := uint64(0), uint64(1)<<(s.length-1)
	for i, b := range text {
		if state = (state<<1 | 1) & s.places[b]; state&whole != 0 {
			return i
		}
	}
	return -1
}

// rows cuts a pattern wherever the next byte is not known to follow.
type rows struct{ current, best []byteSet }

func (r *rows) add(re *syntax.Regexp) {
	switch re.Op {
	case syntax.OpConcat, syntax.OpCapture:
		for _, sub := range re.Sub {
			r.add(sub)
		}
	case syntax.OpLiteral:
		for _, c := range re.Rune {
			ranges := []rune{c, c}
			for other := unicode.SimpleFold(c); re.Flags&syntax.FoldCase != 0 && other != c; other = unicode.SimpleFold(other) {
				ranges = append(ranges, other, other)
			}
			r.place(ranges)
		}
	case syntax.OpCharClass:
		r.place(re.Rune)
	case syntax.OpPlus:
		r.repeat(re.Sub[0], 1, false)
	case syntax.OpRepeat:
		r.repeat(re.Sub[0], re.Min, re.Min == re.Max)
	case syntax.OpWordBoundary, syntax.OpNoWordBoundary, syntax.OpEmptyMatch:
	default:
		r.end()
	}
}

// repeat lets the least number of copies end one row and start the next.
func (r *rows) repeat(re *syntax.Regexp, least int, exact bool) {
	single := re.Op == syntax.OpCharClass || re.Op == syntax.OpLiteral
	copies := func() {
		for i := 0; i < least && single; i++ {
			r.add(re)
		}
	}
	if copies(); !exact || !single {
		r.end()
		copies()
	}
}

// place adds one character, given as pairs of first and last.
func (r *rows) place(ranges []rune) {
	var set byteSet
	for i := 0; i < len(ranges); i += 2 {
		if ranges[i+1] >= utf8.RuneSelf {
			r.end()
			return
		}
		for c := ranges[i]; c <= ranges[i+1]; c++ {
			if c != '\n' {
				set = append(set, byte(c))
			}
		}
	}
	if r.current = append(r.current, set); len(r.current) == maxShape {
		r.end()
	}
}

func (r *rows) end() {
	if chance(r.current) < chance(r.best) {
		r.best = r.current
	}
	r.current = nil
}

func chance(row []byteSet) float64 {
	p := 1.0
	for _, set := range row {
		p *= float64(len(set)) / utf8.RuneSelf
	}
	return p
}
