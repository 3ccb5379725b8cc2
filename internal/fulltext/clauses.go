package fulltext

import (
	"strings"
	"unicode"
)

// clause is a stretch of words between two boundaries.
type clause struct {
	words []word
	// start and end locate it in the normalized text.
	start, end int
	// soft says that only a soft join parts it from the clause before.
	soft bool
	// join is the word or mark that it follows.
	join string
	// asked says that it ends in a question mark.
	asked bool
	// sentence numbers the sentence that it is in.
	sentence int
}

// clauses cuts a normalized text. Each character of an unspaced run counts as a word.
func clauses(text string) []clause {
	var all []clause
	var open clause
	sentence := 0
	closeClause := func(soft bool) {
		if len(open.words) > 0 {
			all = append(all, open)
			open = clause{soft: soft}
		}
		open.soft = open.soft && soft
	}
	add := func(w word, start, end int) {
		switch {
		case hardJoins[w.folded] || softJoins[w.folded]:
			closeClause(softJoins[w.folded])
			open.join = w.folded
		default:
			if len(open.words) == 0 {
				open.start, open.sentence = start, sentence
			}
			open.words, open.end = append(open.words, w), end
		}
	}
	for t := range tokens(text) {
		raw := text[t.start:t.end]
		switch {
		case t.kind == spaced:
			add(analyzeWord(raw), t.start, t.end)
		case t.kind == unspaced:
			for i, r := range raw {
				char := string(r)
				add(word{folded: char, stem: char}, t.start+i, t.start+i+len(char))
			}
		case withinWord(text, t):
		case fullStops[raw] || strings.ContainsAny(raw, "\r\n\u2028\u2029"):
			closeClause(false)
			if n := len(all); n > 0 && all[n-1].sentence == sentence && (raw == "?" || raw == "؟") {
				all[n-1].asked = true
			}
			sentence++
			open.join = ""
		case raw == "]" && strings.HasSuffix(text[:t.start], "[ "): // A box that is not ticked. Like any mark, it is not indexed.
			add(word{folded: "todo", stem: "todo", stop: true}, t.start, t.end)
		case hardJoins[raw] || softJoins[raw]:
			add(word{folded: raw}, t.start, t.end)
		case strings.ContainsAny(raw, "❌✗✘"):
			add(word{folded: "not", stem: "not", stop: true}, t.start, t.end)
		}
	}
	closeClause(false)
	return all
}

// withinWord reports whether a mark only holds a name together, as in pre-commit, cmd/hub or build-7.zip.
func withinWord(text string, t token) bool {
	if !strings.ContainsAny(text[t.start:t.end], "-/.") || t.start == 0 || t.end == len(text) {
		return false
	}
	joins := func(c byte) bool { return c < unicode.MaxASCII && isWordRune(rune(c)) }
	return joins(text[t.start-1]) && joins(text[t.end])
}
