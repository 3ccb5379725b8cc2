package loop

import (
	"bytes"
	"strings"

	"github.com/crewlatch/crewlatch/internal/compress"
	"github.com/crewlatch/crewlatch/internal/terminal"
)

const (
	// maxExplanation is the size of gate_output, in bytes.
	maxExplanation = 6000
	// maxLineBytes is where a line of a runner's output is cut.
	maxLineBytes = 3200
)

// lines splits what is written to it, and gives out each line at once, cut short and as a terminal would show it.
type lines struct{ partial []byte }

func (l *lines) split(p []byte, take func(string)) {
	for piece := range bytes.Lines(p) {
		l.partial = append(l.partial, piece[:min(len(piece), max(maxLineBytes-len(l.partial), 0))]...)
		if piece[len(piece)-1] == '\n' {
			l.flush(take)
		}
	}
}

func (l *lines) flush(take func(string)) {
	if len(l.partial) == 0 {
		return
	}
	line := terminal.Shown(strings.TrimSuffix(string(l.partial), "\n"))
	l.partial = l.partial[:0]
	take(strings.ToValidUTF8(line, "\uFFFD"))
}

// explainer keeps, of any amount of a gate's output, what explains its failure. A short output stays whole.
type explainer struct{ compress.Stream }

func (e *explainer) String() string { return e.Excerpt(maxExplanation) }
