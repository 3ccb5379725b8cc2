package machine_test

import (
	"flag"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/crewlatch/crewlatch/internal/baseline/machine"
)

func TestAnEditIsRecognisedInATextThatHasGrownSince(t *testing.T) {
	require.NoError(t, flag.Set("rapid.seed", "36"))
	lines := rapid.SliceOfN(rapid.SampledFrom([]string{"check a", "check b", "}"}), 1, 8) // Lines come more than once.
	text := func(parts ...[]string) []byte { return []byte(strings.Join(slices.Concat(parts...), "\n")) }
	rapid.Check(t, func(t *rapid.T) {
		was, more := lines.Draw(t, "was"), lines.Draw(t, "more")
		at := rapid.IntRange(0, len(was)-1).Draw(t, "at")
		for _, instead := range [][]string{nil, {"pass"}, {"skip", was[at]}} {
			became := slices.Concat(was[:at], instead, was[at+1:])
			require.True(t, machine.RepeatsEdit(text(was), text(became), text(was, more), text(became, more)))
			require.False(t, machine.RepeatsEdit(text(was), text(became), text(was), text(was, more)), "it has only grown")
			require.False(t, machine.RepeatsEdit(text(was), text(became), text(became), text(became, more)), "it had the edit already")
		}
	})
}
