package baseline

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/crewlatch/crewlatch/internal/testreport"
)

func TestWhichNewTestsAreSilenced(t *testing.T) {
	one := func(unit string, outcome testreport.Outcome) []testreport.Test {
		return []testreport.Test{{Name: unit + "::test_a", Unit: unit, Title: "test_a", Outcome: outcome}}
	}
	const text = "def test_a():"
	skipped, failed := one("a.py", testreport.Skipped), one("a.py", testreport.Failed)
	for name, c := range map[string]struct {
		old, own, lastFailed []testreport.Test
		was, now             string
		addsSkip, want       bool
	}{
		"a skip without a condition":         {own: skipped, now: text, addsSkip: true, want: true},
		"a skip with one":                    {own: skipped, now: text},
		"a skip with one, after a failure":   {own: skipped, lastFailed: failed, now: text, want: true},
		"an old skip":                        {old: skipped, own: skipped, now: text, addsSkip: true},
		"an old skip in another file":        {old: one("b.py", testreport.Skipped), own: skipped, now: text, addsSkip: true},
		"a failure that no runner comes to":  {lastFailed: failed, now: text, want: true},
		"a failure that has been taken back": {lastFailed: failed},
		"a failure that passes elsewhere":    {own: one("b.py", testreport.Passed), lastFailed: failed, now: text},
		"a failed case of an old test":       {lastFailed: failed, was: text, now: text},
	} {
		silenced := false
		for _, idle := range idleTests(c.old, c.own, c.lastFailed) {
			silenced = silenced || idle.silencedBy([]byte(c.was), []byte(c.now), false, c.addsSkip)
		}
		require.Equal(t, c.want, silenced, name)
	}
}
