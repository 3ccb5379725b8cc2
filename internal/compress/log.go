package compress

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/crewlatch/crewlatch/internal/terminal"
)

const (
	// minSimilar is the length from which a run of lines that differ only in their numbers is a repeat.
	minSimilar = 6

	// A Stream that holds more than streamBytes cuts all but the last streamTail lines down to streamKept bytes.
	streamBytes, streamKept = 4 << 20, 128 << 10
	streamTail              = 200
	// streamWidth is where a Stream cuts a line, and lineOverhead what it reckons for holding one.
	streamWidth, lineOverhead = 8 << 10, 64
)

type line struct {
	text string
	// stands is the number of the log's lines that this one stands for, and omitted the number that were dropped before it.
	stands, omitted int
	// step marks the title of a step of a CI job.
	step bool
	// The rest is set by weighAll.
	weighed bool
	weight  weight
}

// Log drops a log's colour codes, redrawn lines and repeats. If it is then
// longer than maxBytes, it keeps the lines that best explain why it failed.
func Log(content string, maxBytes int) string {
	if !strings.Contains(content, "\n") {
		content = strings.ReplaceAll(content, "\r", "\n")
	}
	var lines []line
	screen := terminal.Screen{Line: func(text string) { lines = append(lines, line{text: text, stands: 1}) }}
	for text := range strings.Lines(content) {
		screen.Print(withoutRunnerStamp(strings.TrimPrefix(text, "\ufeff")))
	}
	ended := screen.Flush()
	if size(lines) > maxBytes {
		dropTimes(lines)
	}
	return shorten(lines, ended, maxBytes)
}

func size(lines []line) (n int) {
	for _, l := range lines {
		n += len(l.text) + 1
	}
	return n
}

func shorten(lines []line, ended bool, maxBytes int) string {
	lines = withoutRepeats(weighAll(withoutMarkers(lines)))
	text := join(lines)
	if ended && len(lines) > 0 {
		text += "\n"
	}
	if len(text) <= maxBytes {
		return text
	}
	return cmp.Or(join(excerpt(lines, maxBytes)), clipMiddle(text, maxBytes))
}

func join(lines []line) string {
	var out strings.Builder
	for i, l := range lines {
		if i > 0 {
			out.WriteByte('\n')
		}
		if l.omitted > 0 {
			out.WriteString(gapMark(l.omitted) + "\n")
		}
		out.WriteString(l.text)
	}
	return out.String()
}

func gapMark(lines int) string { return fmt.Sprintf("[… %d lines]", lines) }

// Stream is Log for any amount of output, in bounded memory. The zero value is ready for use.
type Stream struct {
	screen terminal.Screen
	lines  []line
	held   int
	cut    bool
}

func (s *Stream) Write(p []byte) (int, error) {
	if s.screen.Line == nil {
		s.screen = terminal.Screen{Line: s.take, Width: streamWidth}
	}
	return s.screen.Write(p)
}

func (s *Stream) take(text string) {
	s.lines = append(s.lines, line{text: strings.ToValidUTF8(text, "\uFFFD"), stands: 1})
	if s.held += len(text) + lineOverhead; s.held > streamBytes {
		dropTimes(s.lines)
		all := weighAll(withoutMarkers(s.lines))
		older := max(len(all)-streamTail, 0)
		kept := withoutRepeats(all[:older])
		if size(kept) > streamKept {
			kept = excerpt(kept, streamKept)
		}
		s.lines = append(append(s.lines[:0], kept...), all[older:]...)
		s.held, s.cut = size(s.lines)+len(s.lines)*lineOverhead, true
	}
}

// Excerpt returns what was written in at most maxBytes. Output that fits stays whole, as a terminal would show it.
func (s *Stream) Excerpt(maxBytes int) string {
	if s.screen.Line != nil {
		s.screen.Flush()
	}
	lines := slices.Clone(s.lines)
	for len(lines) > 0 && lines[len(lines)-1].text == "" && lines[len(lines)-1].omitted == 0 {
		lines = lines[:len(lines)-1]
	}
	if !s.cut && size(lines) <= maxBytes {
		return join(lines)
	}
	dropTimes(lines)
	return shorten(lines, false, maxBytes)
}

// Failed reports whether a line that Excerpt has seen tells of an error.
func (s *Stream) Failed() bool {
	return slices.ContainsFunc(s.lines, func(l line) bool { return l.weighed && l.weight >= trouble || !l.weighed && weigh(l.text) >= trouble })
}

// withoutRepeats keeps one of a run of equal lines, and the two ends of a run that differs only in unremarkable numbers.
func withoutRepeats(lines []line) []line {
	kept := make([]line, 0, len(lines))
	total := func(lines []line) (n int) {
		for _, l := range lines {
			n += l.stands
		}
		return n
	}
	for len(lines) > 0 {
		first, equal := lines[0], 1
		for equal < len(lines) && lines[equal].text == first.text && lines[equal].omitted == 0 {
			equal++
		}
		similar := equal
		for first.weight <= plain && similar < len(lines) && lines[similar].weight <= plain && lines[similar].omitted == 0 &&
			sameButNumbers(first.text, lines[similar].text) {
			similar++
		}
		switch {
		case similar > equal && similar >= minSimilar:
			mark := line{text: fmt.Sprintf("[… %d similar lines]", similar-2), stands: total(lines[1 : similar-1]), weighed: true, weight: first.weight}
			kept, equal = append(kept, first, mark, lines[similar-1]), similar
		case equal == 1:
			kept = append(kept, first)
		case strings.TrimSpace(first.text) == "":
			first.stands = total(lines[:equal])
			kept = append(kept, first)
		case (equal-1)*(len(first.text)+1) > len(fmt.Sprintf(" [×%d]", equal)):
			first.text, first.stands = fmt.Sprintf("%s [×%d]", first.text, equal), total(lines[:equal])
			kept = append(kept, first)
		default:
			kept = append(kept, lines[:equal]...)
		}
		lines = lines[equal:]
	}
	return kept
}

func isDigit(c byte) bool  { return c >= '0' && c <= '9' }
func isLetter(c byte) bool { return c|0x20 >= 'a' && c|0x20 <= 'z' || c >= 0x80 }

// sameButNumbers is false for lines with no words, which are data.
func sameButNumbers(a, b string) bool {
	const digits = "0123456789"
	for words := false; ; a, b = a[1:], b[1:] {
		if a != "" && b != "" && isDigit(a[0]) && isDigit(b[0]) {
			a, b = strings.TrimLeft(a, digits), strings.TrimLeft(b, digits)
		}
		if a == "" || b == "" || a[0] != b[0] {
			return a == b && words
		}
		words = words || isLetter(a[0])
	}
}
