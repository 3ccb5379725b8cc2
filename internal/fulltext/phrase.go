package fulltext

import (
	"slices"

	"github.com/crewlatch/crewlatch/messages"
)

// ErrNoWords refuses a phrase that has no Groups.
var ErrNoWords = messages.Errorf(messages.InvalidInput,
	`gate_query has only stop words and punctuation, so no memory could pass it; name what must happen, as in "build passed"`)

// Phrase is what a gate waits to hear.
type Phrase struct {
	// parts must each be stated. There are several when the phrase has commas or full stops.
	parts [][]word
}

// NewPhrase analyses a gate's query.
func NewPhrase(query string) Phrase {
	var p Phrase
	for _, c := range clauses(normalize(query)) {
		words := slices.DeleteFunc(c.words, func(w word) bool { return fillers[w.folded] })
		switch last := len(p.parts) - 1; {
		case len(words) == 0:
		case c.soft && last >= 0:
			p.parts[last] = append(p.parts[last], words...)
		default:
			p.parts = append(p.parts, words)
		}
	}
	return p
}

// Groups returns terms for Index.Holding: a text that states p holds one of each
// group. There are none if p has only stop words.
func (p Phrase) Groups() [][]string {
	var groups [][]string
	for _, part := range p.parts {
		for _, w := range part {
			if terms := w.appendTerms(nil); len(terms) > 0 {
				groups = append(groups, terms)
			}
		}
	}
	return groups
}

// StatedIn reports whether each part of p stands in one clause of text, and is
// not denied, asked or merely expected there. It returns the last such clause.
func (p Phrase) StatedIn(text string) (excerpt string, stated bool) {
	text = normalize(text)
	all := clauses(text)
	for _, part := range p.parts {
		if excerpt, stated = findStatement(part, all, text); !stated {
			break
		}
	}
	return excerpt, stated
}
