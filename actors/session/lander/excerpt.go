package lander

import (
	"strings"

	"github.com/crewlatch/crewlatch/messages"
)

// Excerpt keeps the end of a command's output, where its complaint usually is, from the start of a line if it can.
// It masks first, since a secret may be cut.
func (l *Lander) Excerpt(output string) string {
	output = l.Mask(output)
	over := len(output) - messages.MaxLandingDetail
	if over <= 0 {
		return output
	}
	if _, lines, _ := strings.Cut(output[over:], "\n"); lines != "" {
		return lines
	}
	return strings.ToValidUTF8(output[over:], "")
}
