package place

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestWhatIsLentIsOldAndWithinTheLimitsAndNothingElseWouldFit(t *testing.T) {
	random, since := rand.New(rand.NewPCG(1, 2)), time.Unix(5, 0)
	for range 500 {
		all := make([]loan, random.IntN(12))
		for i := range all {
			all[i] = loan{strconv.Itoa(i), random.IntN(maxLentFiles / 2), random.Int64N(maxLentBytes / 2), time.Unix(random.Int64N(8), 0)}
		}
		names, total := affordable(all, since), loan{}
		for _, l := range all {
			if slices.Contains(names, l.name) {
				require.True(t, l.newest.Before(since))
				total.files, total.bytes = total.files+l.files, total.bytes+l.bytes
			}
		}
		require.LessOrEqual(t, total.files, maxLentFiles)
		require.LessOrEqual(t, total.bytes, int64(maxLentBytes))
		for _, l := range all {
			fits := total.files+l.files <= maxLentFiles && total.bytes+l.bytes <= maxLentBytes
			require.False(t, fits && l.newest.Before(since) && !slices.Contains(names, l.name), "%v of %v", l, all)
		}
	}
}
