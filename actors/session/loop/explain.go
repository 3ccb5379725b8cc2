package loop

import (
	"github.com/crewlatch/crewlatch/internal/compress"
)

const (
	// maxExplanation is the size of gate_output, in bytes.
	maxExplanation = 6000
)

// explainer keeps, of any amount of a gate's output, what explains its failure. A short output stays whole.
type explainer struct{ compress.Stream }

func (e *explainer) String() string { return e.Excerpt(maxExplanation) }
