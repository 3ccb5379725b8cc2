package loop

import (
	"bytes"
	"regexp"
	"slices"
	"strings"

	"github.com/crewlatch/crewlatch/internal/terminal"
	"github.com/crewlatch/crewlatch/messages"
)

const (
	// maxExplanation is about the size of gate_output, in bytes. lastLines take up to endingBytes of it.
	maxExplanation = 6000
	endingBytes    = 2000
	lastLines      = 20
	// A line that tells of a failure is kept with this many before and after it.
	linesBefore, linesAfter = 3, 8
	// maxLineBytes is where a line is cut.
	maxLineBytes = 400
)

var (
	failureWords = []string{"fail", "error", "panic", "assert", "exception", "traceback", "fatal", "expected", "undefined", "not ok", "data race", "✗", "✕", "✖", "●"}
	// diagnostic is how compilers and linters name a place.
	diagnostic = regexp.MustCompile(`^\S+\.\w+:\d+:\d+`)
)

// lines splits what is written to it, and cuts each line short.
type lines struct{ partial []byte }

func (l *lines) split(p []byte, take func(string)) {
	for piece := range bytes.Lines(p) {
		const room = 8 * maxLineBytes // Colours are stripped later.
		l.partial = append(l.partial, piece[:min(len(piece), max(room-len(l.partial), 0))]...)
		if piece[len(piece)-1] == '\n' {
			l.flush(take)
		}
	}
}

func (l *lines) flush(take func(string)) {
	if len(l.partial) == 0 {
		return
	}
	line := terminal.Shown(string(l.partial))
	l.partial = l.partial[:0]
	take(strings.ToValidUTF8(line, "\uFFFD"))
}

// explainer keeps, of any amount of output, the first failures with their surroundings, and the end. A short output stays whole.
type explainer struct {
	lines
	count, size int
	// whole is all lines while they fit, kept those around failures, and last the newest.
	whole, kept, last []numbered
	keptBytes         int
	// trailing counts the lines that are still to be kept after a failure.
	trailing int
}

type numbered struct {
	n    int
	text string
}

func (e *explainer) Write(p []byte) (int, error) {
	e.split(p, e.take)
	return len(p), nil
}

func (e *explainer) take(text string) {
	e.count++
	line := numbered{e.count, messages.Clip(text, maxLineBytes)}
	if e.size <= maxExplanation {
		e.size += len(text) + 1
		e.whole = append(e.whole, numbered{e.count, text})
	}
	if e.keptBytes < maxExplanation-endingBytes {
		if tellsOfFailure(line.text) {
			e.trailing = linesAfter + 1
			for _, earlier := range e.last[max(len(e.last)-linesBefore, 0):] {
				e.keep(earlier)
			}
		}
		if e.trailing > 0 {
			e.trailing--
			e.keep(line)
		}
	}
	if len(e.last) == lastLines {
		e.last = slices.Delete(e.last, 0, 1)
	}
	e.last = append(e.last, line)
}

func tellsOfFailure(line string) bool {
	lower := strings.ToLower(line)
	suspect := slices.ContainsFunc(failureWords, func(word string) bool { return strings.Contains(lower, word) })
	return (suspect || strings.Contains(line, ":") && diagnostic.MatchString(line)) && !terminal.Routine(line)
}

func (e *explainer) keep(line numbered) {
	if (len(e.kept) == 0 || e.kept[len(e.kept)-1].n < line.n) && !terminal.Routine(line.text) {
		e.kept, e.keptBytes = append(e.kept, line), e.keptBytes+len(line.text)+1
	}
}

// String marks each gap with a line of its own.
func (e *explainer) String() string {
	e.flush(e.take)
	shown := e.whole
	if e.size > maxExplanation {
		from, room := len(e.last), max(maxExplanation-e.keptBytes, endingBytes)
		for ; from > 0 && len(e.last[from-1].text) < room; from-- {
			room -= len(e.last[from-1].text) + 1
		}
		shown = slices.Concat(e.kept, e.last[from:])
		slices.SortStableFunc(shown, func(a, b numbered) int { return a.n - b.n })
	}
	var out strings.Builder
	previous := 0
	for _, line := range slices.Compact(shown) {
		if line.n > previous+1 {
			out.WriteString("[…]\n")
		}
		out.WriteString(line.text + "\n")
		previous = line.n
	}
	return strings.TrimRight(out.String(), "\n")
}
