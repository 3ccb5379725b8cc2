package fulltext

import (
	"slices"
	"strings"
	"unicode"
)

// maxJoined bounds the clauses that one statement, or what leads up to it, may span. It keeps the work linear.
const maxJoined = 12

// findStatement returns the first stretch of text that states the phrase.
func findStatement(phrase []word, all []clause, text string) (string, bool) {
	for first := range all {
		// Soft joins are crossed while all so far belongs to the phrase or is an aside.
		var words []word
		for last := first; last < min(len(all), first+maxJoined); last++ {
			words = append(words, all[last].words...)
			if places := locate(phrase, words); places != nil {
				s := statement{phrase, words, places}
				if s.affirmed() && s.standsAfter(all[:first+1]) && s.standsBefore(all[last:]) {
					return text[all[first].start:all[last].end], true
				}
				break
			}
			aside := last > first && (all[last].join == "(" || all[last].join == "[")
			if last+1 == len(all) || !all[last+1].soft || !aside && !all[last].within(phrase) {
				break
			}
		}
	}
	return "", false
}

// within reports whether the clause has no words of its own, beside the phrase's, stop words, labels and numbers.
func (c clause) within(phrase []word) bool {
	return !slices.ContainsFunc(c.words, func(w word) bool {
		return !w.stop && !labels[w.folded] && !w.isNumber() && !slices.ContainsFunc(phrase, w.covers) && !partOf(phrase, w)
	})
}

func (w word) isNumber() bool { return !strings.ContainsFunc(w.folded, unicode.IsLetter) }
func (w word) isPast() bool   { return strings.HasSuffix(w.folded, "ed") || w.folded == "done" }

// covers reports whether w is a form of the wanted word that means the same, or an identifier that holds one.
func (w word) covers(wanted word) bool {
	if w.stem != wanted.stem || w.stop && !wanted.stop {
		return slices.ContainsFunc(w.parts, func(part word) bool { return part.covers(wanted) })
	}
	if w.folded == wanted.folded || statives[w.stem] {
		return true
	}
	return !strings.HasSuffix(w.folded, "ing") && (w.isPast() || !wanted.isPast())
}

// partOf reports whether w is one of the phrase's words, or a part of one.
func partOf(phrase []word, w word) bool {
	return slices.ContainsFunc(phrase, func(wanted word) bool { return w.stem == wanted.stem && w.covers(wanted) || partOf(wanted.parts, w) })
}

// locate returns where each word of the phrase first stands, or nil if one is missing. Stop words alone do not stand for an identifier.
func locate(phrase, words []word) (places []int) {
	for _, wanted := range phrase {
		if at := slices.IndexFunc(words, func(w word) bool { return w.covers(wanted) }); at >= 0 {
			places = append(places, at)
		} else if parts := locate(wanted.parts, words); parts != nil && slices.ContainsFunc(wanted.parts, func(w word) bool { return !w.stop }) {
			places = append(places, slices.Max(parts))
		} else {
			return nil
		}
	}
	return places
}

// statement is a run of words that holds all of a phrase.
type statement struct {
	phrase, words []word
	// places has the position in words of each word of the phrase.
	places []int
}

// has reports whether one of the words is in a set. A word of the phrase itself, such as the "no" of "no errors", is in none.
func (s statement) has(words []word, sets ...map[string]bool) bool {
	return slices.ContainsFunc(words, func(w word) bool {
		listed := slices.ContainsFunc(sets, func(set map[string]bool) bool { return set[w.folded] || w.stop && set[w.stem] })
		return listed && !partOf(s.phrase, w) || s.has(w.parts, sets...)
	})
}

// affirmed judges the statement by its own words.
func (s statement) affirmed() bool {
	start, end := slices.Min(s.places), slices.Max(s.places)+1
	upToEnd, inside := s.words[:end], s.words[start:end]
	if s.has(upToEnd, negators, hedges, setbacks) || s.has(s.words, conditions) || s.has(inside, underway) || isShare(upToEnd) {
		return false
	}
	// Another outcome in between: "build stopped passing".
	if slices.ContainsFunc(inside, func(w word) bool { return w.isPast() && w.parts == nil && !partOf(s.phrase, w) }) {
		return false
	}
	reworded := false
	for i, wanted := range s.phrase {
		reworded = reworded || wanted.isPast() && !s.words[s.places[i]].isPast()
		// The phrase's own negator stays in front of what it denies.
		if negators[wanted.folded] && i+1 < len(s.phrase) && s.places[i] > s.places[i+1] {
			return false
		}
	}
	// A verb that is moved to the front gives an order, unless it is in the past: "complete the migration".
	ordered := start != s.places[0] && start == 0 && !s.words[0].isPast() && len(s.words) > 1 && slices.Contains([]string{"the", "a", "an"}, s.words[1].folded)
	if ordered || reworded && (start != s.places[0] || s.has(upToEnd, prompts)) {
		return false
	}
	return !s.deniedBy(s.words[end:])
}

// isShare finds a part of a whole, as in "3 of 10".
func isShare(words []word) bool {
	for i := 2; i < len(words); i++ {
		if words[i-1].folded == "of" && words[i-2].isNumber() && words[i].isNumber() && words[i-2].folded != words[i].folded {
			return true
		}
	}
	return false
}

// deniedBy judges the words that follow the phrase.
func (s statement) deniedBy(after []word) bool {
	var tail strings.Builder
	excused, onlyDenials := false, len(after) > 0
	for i, w := range after {
		tail.WriteString(w.folded)
		if !excused && s.has(after[i:i+1], setbacks) {
			return true
		}
		excused = excused || negators[w.folded]
		onlyDenials = onlyDenials && s.has(after[i:i+1], denials)
	}
	return onlyDenials || slices.ContainsFunc(deniedEndings, func(ending string) bool { return strings.Contains(tail.String(), ending) })
}

// standsAfter judges what leads up to the statement, whose first clause is the last of these.
func (s statement) standsAfter(clauses []clause) bool {
	for i := len(clauses) - 1; !timeJoins[clauses[i].join]; i-- {
		if i == 0 || !clauses[i].soft || len(clauses)-i > maxJoined {
			return true
		}
		// "If lint and the build passed", "TODO: build passed", "Not true: build passed".
		lead := clauses[i-1].words
		label := len(lead) <= 3 && clauses[i].join == ":"
		disputed := s.has(lead, negators) && slices.ContainsFunc(lead, func(w word) bool { return w.folded == "true" || w.folded == "case" })
		if s.has(lead, conditions) || disputed || label && s.has(lead, hedges, setbacks) || len(lead) <= 3 && s.has(lead, hedges) {
			return false
		}
	}
	return false
}

// standsBefore judges what follows the statement, whose last clause is the first of these.
func (s statement) standsBefore(clauses []clause) bool {
	if clauses[0].asked {
		return false
	}
	if len(clauses) == 1 || clauses[1].sentence != clauses[0].sentence {
		return true
	}
	next := clauses[1]
	// "build passed: FAILED", "3 passed, 5 failed". A longer clause is about something else.
	answers := next.soft && next.join != "and" && (len(next.words) == 1 || s.has(next.words[:1], denials))
	counts := len(next.words) == 2 && next.words[0].isNumber()
	withdrawn := next.join == "except" || next.soft && next.asked || (answers || counts) && s.deniedBy(next.words)
	return !withdrawn
}
