package compress

import (
	"cmp"
	"math"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/crewlatch/crewlatch/messages"
)

const (
	// maxLine is the bytes of a line that are kept where the whole does not fit.
	maxLine = 400
	// edgeLines at the start and the end of a log say what ran and how it ended.
	edgeLines = 3

	// A line passes this part of its worth on to the next one, and to the one before it. Errors are mostly explained after they are named.
	worthAfter, worthBefore = 0.88, 0.75
	// The lines just before the point of failure are worth tailWorth whatever they say. That fades over about tailLines.
	tailWorth, tailLines = 0.55, 30
	// An error counts farShare at any distance from the point of failure, and the rest fades over about nearLines.
	farShare, nearLines = 0.6, 200
	// otherStep is the share of a line in a step of a CI job that did not fail.
	otherStep = 0.3
	// libraryFrame is the share of a line of a stack trace that lies outside the project.
	libraryFrame = 0.45
	// A log that has a failure leaves out lines below leastWorth, even if there is room.
	leastWorth = 0.025
)

// worthOf is a line's worth before its rarity and place count.
var worthOf = [...]float64{secret: 0, routine: 0.01, plain: 0.1, warning: 0.2, odd: 0.4, trouble: 0.55, failure: 1}

var (
	// jobFailed are the words with which CI services say that a step has failed.
	jobFailed = []string{
		"Process completed with exit code", "exited with code", "ERROR: Job failed", "Exited with code exit status",
		"The operation was canceled", "failed with exit code", "script returned exit code",
	}
	libraries = []string{
		"node_modules/", "node:internal", "site-packages/", "dist-packages/", "/lib/python", "/rustc/", "/.cargo/registry/", "/go/src/", "/pkg/mod/", "/gems/",
		"at java.", "at jdk.", "at sun.", "at org.junit.", "at org.gradle.", "at org.apache.maven.", "at System.",
	}
)

// template is what a line has in common with its like: its first words, without those that hold numbers, names or paths.
func template(text string) string {
	const firstWords = 8
	var out strings.Builder
	n := 0
	for field := range strings.FieldsSeq(headOf(text)) {
		if strings.ContainsAny(strings.TrimRight(field, ":.,"), "0123456789/\\_:.'\"`‘") {
			field = "*"
		}
		out.WriteString(field + " ")
		if n++; n == firstWords {
			break
		}
	}
	return out.String()
}

// rarities returns, for each line, a factor in 0..1 that falls with the number of lines like it, and whether it interrupts a run of like lines.
func rarities(lines []line) (rarity []float64, interrupts []bool) {
	type kind struct {
		template string
		weight   weight
	}
	kinds, counts := make([]kind, len(lines)), map[kind]int{}
	// A saying is a line without its numbers.
	sayings, said := make([]string, len(lines)), map[string]int{}
	for i, l := range lines {
		kinds[i] = kind{template(l.text), l.weight}
		if counts[kinds[i]]++; l.weight > plain {
			sayings[i] = strings.Join(strings.FieldsFunc(headOf(l.text), unicode.IsDigit), "")
			said[sayings[i]]++
		}
	}
	rarity, interrupts = make([]float64, len(lines)), make([]bool, len(lines))
	before, saidBefore := map[kind]int{}, map[string]int{}
	for i, l := range lines {
		k := kinds[i]
		// Among many of a kind the first few and the last stand for the others.
		rank := func(before, all int) float64 { return float64(min(before, 2*(all-1-before)+1)) }
		rarity[i] = math.Pow(float64(counts[k]), -0.08) / (1 + 0.12*rank(before[k], counts[k]))
		if before[k]++; l.weight > plain {
			rarity[i] /= 1 + 0.5*rank(saidBefore[sayings[i]], said[sayings[i]])
			saidBefore[sayings[i]]++
		}
		interrupts[i] = l.weight != routine && l.text != "" && counts[k] <= 2 && i > 0 && i+1 < len(lines) &&
			counts[kinds[i-1]] >= 2*minSimilar && counts[kinds[i+1]] >= 2*minSimilar && lines[i-1].text != ""
	}
	return rarity, interrupts
}

// failurePoints marks where a CI service says that a step failed. If it does not say so, that is its last error, or else the log's end.
func failurePoints(lines []line) []bool {
	points, last := make([]bool, len(lines)), len(lines)-1
	for i, l := range lines {
		marked := strings.HasPrefix(l.text, "##[error]")
		points[i] = (marked || strings.HasPrefix(l.text, "ERROR: ") || strings.HasPrefix(l.text, "Exited ") || strings.HasPrefix(l.text, "Error: Process")) &&
			hasAny(strings.Contains, l.text, jobFailed)
		if marked {
			last = i
		}
	}
	if !slices.Contains(points, true) || last < len(lines)-1 {
		points[last] = true
	}
	return points
}

// worths rates each line by its severity, its rarity and its nearness to a point of failure, and by those of the lines around it.
func worths(lines []line) []float64 {
	worth, points := make([]float64, len(lines)), failurePoints(lines)
	rarity, interrupts := rarities(lines)
	floor := make([]float64, len(lines))
	distance, failing := math.Inf(1), false
	for i, l := range slices.Backward(lines) {
		if points[i] {
			distance, failing = 0, true
		}
		own := worthOf[l.weight] * rarity[i]
		if interrupts[i] {
			own = max(own, worthOf[odd])
		}
		own *= farShare + (1-farShare)*math.Exp(-distance/nearLines)
		if !failing {
			own *= otherStep
		} else if l.weight > routine {
			floor[i] = tailWorth * math.Exp(-distance/tailLines) * math.Sqrt(rarity[i])
		}
		if worth[i] = own; l.step && failing {
			floor[i], failing = 1, false
		}
		if l.weight > routine && l.text != "" {
			distance++
		}
	}
	spread := slices.Clone(worth)
	pass := func(i int, carried, share float64) float64 {
		switch l := lines[i]; {
		case l.weight <= routine:
			return carried * share / 4
		case strings.TrimSpace(l.text) == "":
			spread[i] = max(spread[i], carried*share)
			return carried * math.Sqrt(share)
		case l.weight < failure && carried > worthOf[plain] && hasAny(strings.Contains, l.text, libraries):
			// The project's own frames may come after many of these.
			spread[i] = max(spread[i], carried*libraryFrame*rarity[i])
			return carried * math.Sqrt(math.Sqrt(share))
		default:
			spread[i] = max(spread[i], carried*share*math.Pow(rarity[i], 0.25))
			return max(carried*share, worth[i])
		}
	}
	for i, carried := 0, 0.0; i < len(lines); i++ {
		if lines[i].omitted > 0 || lines[i].step || i > 0 && points[i-1] {
			carried = 0
		}
		carried = pass(i, carried, worthAfter)
	}
	for i, carried := len(lines)-1, 0.0; i >= 0; i-- {
		if carried = pass(i, carried, worthBefore); lines[i].omitted > 0 || lines[i].step {
			carried = 0
		}
	}
	for i := range lines {
		if spread[i] = max(spread[i], floor[i]); min(i, len(lines)-1-i) < edgeLines {
			spread[i] = max(spread[i], worthOf[trouble])
		}
	}
	return spread
}

// excerpt returns the lines of the highest worth that fit, in their order. It has the first and the last, or is empty.
func excerpt(lines []line, maxBytes int) []line {
	if len(lines) == 0 {
		return nil
	}
	worth, last := worths(lines), len(lines)-1
	lineBytes := max(min(maxLine, maxBytes/4), maxBytes/len(lines)-1)
	failed := slices.ContainsFunc(lines, func(l line) bool { return l.weight == failure })
	order, total := make([]int, 0, len(lines)), 0
	for i, l := range lines {
		// A long line must be worth somewhat more to get in.
		const usualBytes = 120
		worth[i] /= math.Pow(max(float64(min(len(l.text), lineBytes))/usualBytes, 1), 0.25)
		if total += l.stands + l.omitted; l.weight != secret && (worth[i] >= leastWorth || !failed) || i == 0 || i == last {
			order = append(order, i)
		}
	}
	worth[0], worth[last] = math.Inf(1), math.Inf(1)
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(worth[b], worth[a]) })
	gapBytes := len(gapMark(total)) + 1
	kept, used, refused := make([]bool, len(lines)), gapBytes, 0
	for _, i := range order {
		// Keeping a line splits the gap that it lies in, shortens it, or closes it.
		cost := min(len(lines[i].text), lineBytes) + 1 - gapBytes
		if i > 0 && !kept[i-1] || lines[i].omitted > 0 {
			cost += gapBytes
		}
		if i < last && (!kept[i+1] || lines[i+1].omitted > 0) {
			cost += gapBytes
		}
		switch alone := i > 0 && i < last && !kept[i-1] && !kept[i+1]; {
		case alone && strings.TrimSpace(lines[i].text) == "":
		case used+cost <= maxBytes:
			used, kept[i] = used+cost, true
		default:
			refused++
		}
		if refused > edgeLines {
			break
		}
	}
	if !kept[last] {
		return nil
	}
	return pick(lines, kept, lineBytes)
}

// pick also keeps the lines of a gap that are shorter than the mark for it.
func pick(lines []line, kept []bool, lineBytes int) (picked []line) {
	from := 0
	for i, l := range lines {
		if !kept[i] {
			continue
		}
		gap, whole := lines[from:i], l.omitted == 0
		for _, dropped := range gap {
			l.omitted += dropped.stands + dropped.omitted
			whole = whole && dropped.omitted == 0 && dropped.weight != secret
		}
		if whole && size(gap) <= len(gapMark(l.omitted)) {
			picked, l.omitted = append(picked, gap...), 0
		}
		l.text = clipMiddle(l.text, lineBytes)
		picked, from = append(picked, l), i+1
	}
	return picked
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
