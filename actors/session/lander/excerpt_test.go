package lander

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/crewlatch/crewlatch/messages"
)

func TestAnExcerptKeepsTheEndOfTheMaskedOutput(t *testing.T) {
	long := strings.Repeat("é", messages.MaxLandingDetail)
	l := &Lander{Options: Options{Mask: strings.NewReplacer("BEGIN\n"+long+"\nEND", "[masked]").Replace}}
	for output, want := range map[string]string{
		"short\n":                  "short\n",
		long + "\nlast\n":          "last\n",
		long + "\n":                long[len(long)-messages.MaxLandingDetail+2:] + "\n",
		"BEGIN\n" + long + "\nEND": "[masked]",
	} {
		assert.Equal(t, want, l.Excerpt(output))
	}
}
