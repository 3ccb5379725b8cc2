package place

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestWhatIsLentIsWithinTheLimitsAndNothingElseWouldFit(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 500 {
		all := make([]loan, random.IntN(12))
		for i := range all {
			all[i] = loan{[]string{strconv.Itoa(i)}, random.IntN(maxLentFiles / 2), random.Int64N(maxLentBytes / 2)}
		}
		names, total := affordable(all), loan{}
		for _, l := range all {
			if slices.Contains(names, l.names[0]) {
				total.seen, total.bytes = total.seen+l.seen, total.bytes+l.bytes
			}
		}
		require.LessOrEqual(t, total.seen, maxLentFiles)
		require.LessOrEqual(t, total.bytes, int64(maxLentBytes))
		for _, l := range all {
			fits := total.seen+l.seen <= maxLentFiles && total.bytes+l.bytes <= maxLentBytes
			require.False(t, fits && !slices.Contains(names, l.names[0]), "%v of %v", l, all)
		}
	}
}
