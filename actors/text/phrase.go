package text

import (
	"slices"
	"strings"
	"unicode"

	"github.com/crewlatch/crewlatch/messages"
)

// ErrNoWords refuses a phrase that has no Groups.
var ErrNoWords = messages.Errorf(messages.InvalidInput,
	`gate_query has only stop words and punctuation, so no memory could pass it; name what must happen, as in "build passed"`)

var (
	// fillers of a phrase need not stand in the text.
	fillers = wordSet(`a an the is are was were be been has have had`)
	// negators deny the words that follow them in their clause.
	negators = wordSet(`not no never neither nor none nothing nobody cannot without hardly barely almost nearly
		partially partly unable false isnt wasnt hasnt havent didnt doesnt dont wont arent werent cant
		fail fails failed failing failure broke broken errored crashed aborted cancelled canceled skipped
		nicht kein keine nie pas jamais non nao nunca не нет 不 未 没 沒 无 無 非 否 안 못`)
	// conditions make the rest of their sentence something that has not happened.
	conditions = wordSet(`if unless until till whether once when whenever assuming suppose`)
	// hedges make the rest of their clause a plan, a wish or a guess.
	hedges = wordSet(`will would shall should must might may could maybe perhaps probably hopefully hope hoping
		expect expecting wait waiting awaiting need needs want wants todo try trying ensure make making going yet 将 等`)
	// denials answer a phrase when they are all that follows it: "build passed: no".
	denials = wordSet(`no not yet false never nope pending unknown nicht`)
	// deniedEndings follow the verb in Japanese and Korean.
	deniedEndings = []string{"ない", "なかっ", "ません", "せず", "失敗", "失败", "않", "실패"}
)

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

func findStatement(phrase []word, all []clause, text string) (string, bool) {
	for first := range all {
		// Soft joins are crossed while all so far belongs to the phrase or is an aside.
		var words []word
		for last := first; last < len(all) && last-first <= 2*len(phrase); last++ {
			words = append(words, all[last].words...)
			if end, ok := locate(phrase, words); ok {
				if affirmed(phrase, words, end, all, first, last) {
					return text[all[first].start:all[last].end], true
				}
				break
			}
			if last+1 == len(all) || !all[last+1].soft || !all[last].within(phrase) && (last == first || !all[last].aside) {
				break
			}
		}
	}
	return "", false
}

// within reports whether the clause has no words of its own, beside the phrase's, stop words and numbers.
func (c clause) within(phrase []word) bool {
	return !slices.ContainsFunc(c.words, func(w word) bool {
		return !w.stop && strings.ContainsFunc(w.folded, unicode.IsLetter) && !slices.ContainsFunc(phrase, w.covers) && !partOf(phrase, w)
	})
}

// covers reports whether w is the wanted word, or an identifier that holds it.
func (w word) covers(wanted word) bool {
	return w.stem == wanted.stem || slices.ContainsFunc(w.parts, func(part word) bool { return part.stem == wanted.stem })
}

func partOf(phrase []word, w word) bool {
	return slices.ContainsFunc(phrase, func(wanted word) bool { return wanted.covers(w) })
}

// locate returns the position after the last word that is needed to hold the whole phrase.
func locate(phrase, words []word) (end int, ok bool) {
	for _, wanted := range phrase {
		at := slices.IndexFunc(words, func(w word) bool { return w.covers(wanted) }) + 1
		if at == 0 && wanted.parts != nil {
			at, _ = locate(wanted.parts, words)
		}
		if at == 0 {
			return 0, false
		}
		end = max(end, at)
	}
	return end, true
}

// affirmed judges a phrase that was found in words[:end], which are those of all[first:last+1].
func affirmed(phrase, words []word, end int, all []clause, first, last int) bool {
	// A word of the phrase itself, such as the "no" of "no errors", denies nothing.
	var in func(set map[string]bool) func(word) bool
	in = func(set map[string]bool) func(word) bool {
		return func(w word) bool {
			listed := set[w.folded] || set[w.stem] && w.stop
			return listed && !partOf(phrase, w) || slices.ContainsFunc(w.parts, in(set))
		}
	}
	before, after := words[:end], words[end:]
	if slices.ContainsFunc(before, in(negators)) || slices.ContainsFunc(before, in(hedges)) || slices.ContainsFunc(before, in(conditions)) {
		return false
	}
	// "If lint and the build passed", "TODO: build passes".
	for i := first; i > 0 && all[i].soft; i-- {
		if lead := all[i-1].words; slices.ContainsFunc(lead, in(conditions)) || slices.ContainsFunc(lead, in(hedges)) && len(lead) <= 3 {
			return false
		}
	}
	for last+1 < len(all) && all[last+1].soft && len(after) == 0 {
		last++
		after = all[last].words
	}
	if all[last].asked {
		return false
	}
	if len(after) > 0 && !slices.ContainsFunc(after, func(w word) bool { return !in(denials)(w) }) {
		return false
	}
	var tail strings.Builder
	for _, w := range after {
		tail.WriteString(w.folded)
	}
	return !slices.ContainsFunc(deniedEndings, func(ending string) bool { return strings.Contains(tail.String(), ending) })
}
