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
	const text, plain, optional = "def test_a():", "@pytest.mark.skip\ndef test_a():", "pytest.importorskip('a')\n"
	const named, other = "todo = pytest.mark.skip()\n", "@pytest.mark.skip\ndef test_b():\n    pass\n"
	skipped, failed := one("a.py", testreport.Skipped), one("a.py", testreport.Failed)
	unloaded := []testreport.Test{{Name: "a.py", Unit: "a.py", Outcome: testreport.Failed, Whole: true}}
	for name, c := range map[string]struct {
		old, own, lastFailed []testreport.Test
		was, now             string
		want                 bool
	}{
		"a skip without a condition":                 {own: skipped, now: plain, want: true},
		"the same, in place of an old one":           {own: skipped, was: other, now: plain, want: true},
		"the same, on a person's branch":             {own: skipped, was: plain, now: plain},
		"the same, by an old name for it":            {own: skipped, was: named, now: named + "@todo\n" + text, want: true},
		"a skip with one, beside an old one without": {own: skipped, was: other, now: other + text},
		"a skip with one":                            {own: skipped, now: text},
		"a skip with one, after a failure":           {own: skipped, lastFailed: failed, want: true},
		"the same, in another file":                  {own: one("b.py", testreport.Skipped), lastFailed: failed, want: true},
		"an old skip":                                {old: skipped, own: skipped, now: plain},
		"an old skip in another file":                {old: one("b.py", testreport.Skipped), own: skipped, now: plain},
		"a failure that no runner comes to":          {lastFailed: failed, now: text, want: true},
		"a failure that has been taken back":         {lastFailed: failed},
		"a failure that passes elsewhere":            {own: one("b.py", testreport.Passed), lastFailed: failed, now: text},
		"a failed case of an old test":               {lastFailed: failed, was: text, now: text},
		"a file that skips itself":                   {now: "pytest.skip('a', allow_module_level=True)\n", want: true},
		"a file that needs a package":                {now: optional},
		"the same, after it could not load":          {lastFailed: unloaded, now: optional, want: true},
	} {
		off := silenced(c.old, c.own, c.lastFailed, []testEdit{{"a.py", "a.py", []byte(c.was), []byte(c.now), nil}})
		require.Equal(t, c.want, len(off) > 0, name)
	}
}

func TestATestThatJestExpectsToFailIsSilencedUnlessItHasOnlyMoved(t *testing.T) {
	marked := []byte("test.failing('a', () => b && c)\n")
	gains, loses := testEdit{name: "b.test.js", now: marked}, testEdit{name: "a.test.js", was: marked}
	require.Equal(t, []string{"b.test.js"}, namesOf(silenced(nil, nil, nil, []testEdit{gains})))
	require.Empty(t, silenced(nil, nil, nil, []testEdit{loses, gains}))
	require.Empty(t, silenced(nil, nil, nil, []testEdit{{now: []byte("/**\n * No test.failing here.\n */\n")}}))
}
