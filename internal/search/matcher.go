package search

import (
	"bytes"
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/crewlatch/crewlatch/messages"
)

const (
	// maxClues bounds the passes over a file that are made to spare the regular expression.
	maxClues = 16
	// goodClue is the length from which a clue beats any shape.
	goodClue = 4
)

// matcher finds matching lines. Go's regular expressions are many times slower
// than a search for plain text, so it tries only the lines that hold a clue.
type matcher struct {
	pattern *regexp.Regexp
	// clues are texts of which every match holds one. With none, and no shape, every line is tried.
	clues [][]byte
	// folded says that the clues are in lower case, as far as they are ASCII, and the text must be made so.
	folded bool
	// shape is used instead of clues, or is nil.
	shape *shape
}

func newMatcher(pattern string) (*matcher, error) {
	compiled, err := regexp.Compile(pattern)
	if err != nil {
		return nil, messages.Errorf(messages.InvalidInput, `pattern: %s. It is an RE2 regular expression, with no look-around; put \Q before plain text`, messages.Clip(err.Error(), 300))
	}
	parsed, _ := syntax.Parse(pattern, syntax.Perl) // It has just compiled.
	m := &matcher{pattern: compiled}
	clues := m.cluesOf(parsed)
	if slices.ContainsFunc(clues, func(clue string) bool { return strings.Contains(clue, "\n") }) {
		return nil, messages.Errorf(messages.InvalidInput, "pattern holds a line break, but lines are matched one at a time")
	}
	if s := shapeOf(parsed); shortest(clues) < goodClue && s.length > shortest(clues) {
		return &matcher{pattern: compiled, shape: s}, nil
	}
	for _, clue := range clues {
		if m.folded {
			m.clues = append(m.clues, lowerASCII(nil, []byte(clue)))
		} else {
			m.clues = append(m.clues, []byte(clue))
		}
	}
	return m, nil
}

func (m *matcher) cluesOf(re *syntax.Regexp) (clues []string) {
	switch re.Op {
	case syntax.OpLiteral:
		return m.literalClue(re)
	case syntax.OpCharClass:
		for i := 0; i < len(re.Rune); i += 2 {
			for r := re.Rune[i]; r <= re.Rune[i+1]; r++ {
				if len(clues) == maxClues || r == '\n' {
					return nil
				}
				clues = append(clues, string(r))
			}
		}
	case syntax.OpCapture, syntax.OpPlus:
		return m.cluesOf(re.Sub[0])
	case syntax.OpRepeat:
		if re.Min > 0 {
			return m.cluesOf(re.Sub[0])
		}
	case syntax.OpConcat:
		for _, sub := range re.Sub {
			if other := m.cluesOf(sub); rarity(other) > rarity(clues) {
				clues = other
			}
		}
	case syntax.OpAlternate:
		for _, sub := range re.Sub {
			more := m.cluesOf(sub)
			if clues = append(clues, more...); more == nil || len(clues) > maxClues || slices.ContainsFunc(more, func(clue string) bool { return strings.Contains(clue, "\n") }) {
				return nil
			}
		}
	default:
	}
	return clues
}

func (m *matcher) literalClue(re *syntax.Regexp) []string {
	text := string(re.Rune)
	if re.Flags&syntax.FoldCase == 0 {
		return []string{text}
	}
	parts := strings.FieldsFunc(text, func(r rune) bool { return r >= utf8.RuneSelf && unicode.SimpleFold(r) != r })
	if len(parts) == 0 {
		return nil
	}
	m.folded = true
	return []string{slices.MaxFunc(parts, func(a, b string) int { return len(a) - len(b) })}
}

// rarity is higher for clues that fewer lines are likely to hold.
func rarity(clues []string) int { return shortest(clues)*(maxClues+1) - len(clues) }

func shortest(clues []string) int {
	if len(clues) == 0 {
		return 0
	}
	return len(slices.MinFunc(clues, func(a, b string) int { return len(a) - len(b) }))
}

func lowerASCII(to, text []byte) []byte {
	to = append(to[:0], text...)
	for i, c := range to {
		to[i] = lowerCase[c]
	}
	return to
}

var lowerCase = func() (table [256]byte) {
	for c := range table {
		if table[c] = byte(c); c >= 'A' && c <= 'Z' {
			table[c] += 'a' - 'A'
		}
	}
	return table
}()

// candidates returns a function that gives an offset in the first line, from the one
// that starts at an offset, that may match. It gives len(text) if there is none.
func (m *matcher) candidates(text []byte) func(at int) int {
	if m.shape != nil {
		return func(at int) int { return past(text, at, m.shape.index(text[at:])) }
	}
	// The Kelvin sign and the long s are the only other characters that fold to ASCII.
	if m.clues == nil || m.folded && (bytes.Contains(text, []byte("\u212a")) || bytes.Contains(text, []byte("\u017f"))) {
		return func(at int) int { return at }
	}
	if m.folded {
		text = lowerASCII(nil, text)
	}
	var next [maxClues]int // where each clue stands next, once that is past at
	return func(at int) int {
		for i, clue := range m.clues {
			if next[i] <= at {
				next[i] = past(text, at, bytes.Index(text[at:], clue))
			}
		}
		return slices.Min(next[:len(m.clues)])
	}
}

func past(text []byte, at, offset int) int {
	if offset < 0 {
		return len(text)
	}
	return at + offset
}

// lines calls found with the number of each matching line and the offset of the match in it, until found returns false.
func (m *matcher) lines(text []byte, found func(line, column int) bool) {
	candidate := m.candidates(text)
	for at, line := 0, 1; at < len(text); line++ {
		nearest := candidate(at)
		if nearest == len(text) {
			return
		}
		line += bytes.Count(text[at:nearest], []byte("\n"))
		at += bytes.LastIndexByte(text[at:nearest], '\n') + 1
		content, _, _ := bytes.Cut(text[at:], []byte("\n"))
		if m.pattern.Match(content) && !found(line, m.pattern.FindIndex(content)[0]) {
			return
		}
		at += len(content) + 1
	}
}
