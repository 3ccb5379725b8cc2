package compress

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode"
	"unicode/utf8"

	"github.com/crewlatch/crewlatch/internal/terminal"
	"github.com/crewlatch/crewlatch/messages"
)

const (
	// maxLine is the bytes of a line that are kept where the whole does not fit.
	maxLine = 400
	// minSimilar is the length from which a run of lines that differ only in their numbers is a repeat.
	minSimilar = 6
	// edgeLines is how many routine lines are kept at the start and the end.
	edgeLines = 3
	// gapBytes is what the mark for omitted lines takes at most.
	gapBytes = len("[… 10000000 lines]\n")
	// judgedBytes is how much of a line decides its weight.
	judgedBytes = 300
)

var (
	failureLine = lazy(`\b(?:FAIL|FAILED|FATAL|ERROR|PANIC|Traceback|DATA RACE)\b|ERR!|^\s*(?:panic:|fatal\b|not ok |npm error |E   |[✖✗✕●] )|(?:[Ee]rror|Exception)(?: ?\[?\w*\d\]?)?:|level=(?:error|fatal)|"level": ?"(?:error|fatal)"`)
	placeLine   = lazy(`^\s*\S+\.\w+:\d+(?::\d+)?: `)

	// alarms spare failureLine the lines that cannot match it.
	alarms   = []string{"err", "fail", "fatal", "panic", "exception", "traceback", "race", "not ok", "e   ", "✖", "✗", "✕", "●"}
	troubles = []string{"error", "fail", "fatal", "panic", "exception", "warn", "cannot", "unable to", "denied", "refused", "timed out", "not found", "undefined"}
)

func lazy(pattern string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(pattern) })
}

// weight is how much a line says about what went wrong.
type weight int

const (
	routine weight = iota
	plain
	trouble
	failure
)

type line struct {
	text   string
	weight weight
}

// Log drops a log's colour codes and repeats. If it is then longer than
// maxBytes, it keeps the start, the end and the lines around errors.
func Log(content string, maxBytes int) string {
	lines := withoutRepeats(byGoTest(cleanLines(content)))
	whole := make([]string, len(lines))
	for i, l := range lines {
		whole[i] = l.text
	}
	text := strings.Join(whole, "\n")
	if strings.HasSuffix(content, "\n") {
		text += "\n"
	}
	if len(text) <= maxBytes {
		return text
	}
	return cmp.Or(excerpt(lines, maxBytes), clipMiddle(text, maxBytes))
}

// cleanLines returns the lines as a terminal would have left them, without colours.
func cleanLines(content string) []line {
	if !strings.Contains(content, "\n") {
		content = strings.ReplaceAll(content, "\r", "\n")
	}
	var lines []line
	for text := range strings.Lines(strings.TrimPrefix(content, "\ufeff")) {
		text = terminal.Shown(text)
		lines = append(lines, line{text, weigh(text)})
	}
	return lines
}

func weigh(text string) weight {
	text = text[:min(len(text), judgedBytes)]
	lower := strings.ToLower(text)
	holds := func(word string) bool { return strings.Contains(lower, word) }
	switch {
	case terminal.Routine(text):
		return routine
	case slices.ContainsFunc(alarms, holds) && failureLine().MatchString(text):
		return failure
	case slices.ContainsFunc(troubles, holds) || strings.Count(text, ":") >= 3 && placeLine().MatchString(text):
		return trouble
	default:
		return plain
	}
}

// byGoTest weighs what a test printed by how it ended, which `go test -v` says many lines later.
func byGoTest(lines []line) []line {
	printed, test := map[string][]int{}, ""
	for i, l := range lines {
		if l.weight != routine && l.weight != failure {
			if strings.HasPrefix(l.text, "    ") && test != "" {
				printed[test] = append(printed[test], i)
			}
			continue
		}
		switch words := strings.Fields(l.text); {
		case len(words) == 3 && words[0] == "===":
			test = words[2]
		case len(words) > 2 && words[0] == "---":
			for _, at := range printed[words[2]] {
				if lines[at].weight = routine; words[1] == "FAIL:" {
					lines[at].weight = failure
				}
			}
			delete(printed, words[2])
			test = ""
		}
	}
	return lines
}

// withoutRepeats keeps one of a run of equal lines, and the two ends of a run that differs only in numbers.
func withoutRepeats(lines []line) []line {
	kept := make([]line, 0, len(lines))
	for len(lines) > 0 {
		first, equal := lines[0], 1
		for equal < len(lines) && lines[equal].text == first.text {
			equal++
		}
		similar := equal
		for first.weight <= plain && similar < len(lines) && sameButNumbers(first.text, lines[similar].text) {
			similar++
		}
		switch times := fmt.Sprintf(" [×%d]", equal); {
		case similar > equal && similar >= minSimilar:
			kept = append(kept, first, line{fmt.Sprintf("[… %d similar lines]", similar-2), first.weight}, lines[similar-1])
			equal = similar
		case strings.TrimSpace(first.text) == "":
			kept = append(kept, first)
		case (equal-1)*(len(first.text)+1) > len(times):
			kept = append(kept, line{first.text + times, first.weight})
		default:
			kept = append(kept, lines[:equal]...)
		}
		lines = lines[equal:]
	}
	return kept
}

// sameButNumbers is false for lines with no words, which are data.
func sameButNumbers(a, b string) bool {
	for words := false; ; a, b = a[1:], b[1:] {
		a, b = strings.TrimLeftFunc(a, unicode.IsDigit), strings.TrimLeftFunc(b, unicode.IsDigit)
		if a == "" || b == "" || a[0] != b[0] {
			return a == b && words
		}
		words = words || unicode.IsLetter(rune(a[0]))
	}
}

// urgencies ranks lines, lowest first, by how near they are to an end of the log or to an error.
func urgencies(lines []line) []int {
	// Each line further away costs a step. An error that has been seen often, or is one of very many, comes later.
	const step, troubleCost, repeatCost, often = 10, 60, 200, 3
	ranks, seen, failures := make([]int, len(lines)), map[string]int{}, 0
	for i, l := range lines {
		ranks[i] = step * min(i, len(lines)-1-i)
		if l.weight < trouble {
			continue
		}
		cost := troubleCost
		if l.weight == failure {
			cost, failures = min(failures, troubleCost-step), failures+1
		}
		shape := strings.Join(strings.FieldsFunc(l.text, unicode.IsDigit), "")
		if seen[shape]++; seen[shape] > often {
			cost += repeatCost
		}
		ranks[i] = min(ranks[i], cost)
	}
	for i := 1; i < len(lines); i++ {
		ranks[i] = min(ranks[i], ranks[i-1]+step)
	}
	for i := len(lines) - 2; i >= 0; i-- {
		ranks[i] = min(ranks[i], ranks[i+1]+step)
	}
	return ranks
}

// excerpt returns the most urgent lines that fit, in their order, or "" if the first and the last do not.
func excerpt(lines []line, maxBytes int) string {
	ranks, order, last := urgencies(lines), make([]int, 0, len(lines)), len(lines)-1
	eventful := slices.ContainsFunc(lines, func(l line) bool { return l.weight == failure })
	for i, l := range lines {
		if l.weight != routine || !eventful || min(i, last-i) < edgeLines {
			order = append(order, i)
		}
	}
	ranks[0], ranks[last] = -1, -1
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(ranks[a], ranks[b]) })
	lineBytes := max(min(maxLine, maxBytes/4), maxBytes/len(lines)-1)
	kept, used := make([]bool, len(lines)), gapBytes
	for _, i := range order {
		cost := min(len(lines[i].text), lineBytes) + 1 - gapBytes
		if i > 0 && !kept[i-1] {
			cost += gapBytes
		}
		if i < last && !kept[i+1] {
			cost += gapBytes
		}
		if used += cost; used > maxBytes {
			break
		}
		kept[i] = true
	}
	if !kept[last] {
		return ""
	}
	var out []string
	omitted := 0
	for i, l := range lines {
		if !kept[i] {
			omitted++
			continue
		}
		if omitted > 0 {
			out, omitted = append(out, fmt.Sprintf("[… %d lines]", omitted)), 0
		}
		out = append(out, clipMiddle(l.text, lineBytes))
	}
	return strings.Join(out, "\n")
}

// clipMiddle cuts text to at most n bytes, and keeps its start and its end.
func clipMiddle(text string, n int) string {
	if len(text) <= n {
		return text
	}
	tail := len(text) - n/3
	for tail < len(text) && !utf8.RuneStart(text[tail]) {
		tail++
	}
	return messages.Clip(text, n-n/3) + text[tail:]
}
