package baseline

import (
	"flag"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/crewlatch/crewlatch/internal/testreport"
	"github.com/crewlatch/crewlatch/messages"
)

func TestAnEarlierVersionFailsTheWorkIfATestOfItFailsIsGoneOrDoesNotBuild(t *testing.T) {
	const absent = testreport.Outcome(99)
	require.NoError(t, flag.Set("rapid.seed", "36"))
	rapid.Check(t, func(t *rapid.T) {
		var e expected
		var own, run ran
		var wrong bool
		builds := rapid.Bool().Draw(t, "builds")
		for i := range rapid.IntRange(1, 5).Draw(t, "tests") {
			note := func(r *testreport.Report, label string, outcomes ...testreport.Outcome) testreport.Outcome {
				outcome := rapid.SampledFrom(outcomes).Draw(t, label)
				if outcome != absent {
					r.Tests = append(r.Tests, testreport.Test{Name: fmt.Sprint("u.Test", i), Unit: "u", Title: fmt.Sprint("Test", i), Outcome: outcome})
					r.Units = []string{"u"}
				}
				return outcome
			}
			base := note(&e.Report, "at the baseline", absent, testreport.Passed, testreport.Failed)
			now := note(&own.Report, "in the work", absent, testreport.Passed, testreport.Skipped)
			if builds {
				then := note(&run.Report, "in the version", testreport.Passed, testreport.Failed, testreport.Skipped)
				wrong = wrong || then == testreport.Failed && base != testreport.Failed || then == testreport.Passed && base == absent && now != testreport.Passed
			}
		}
		if !builds || rapid.Bool().Draw(t, "misses a threshold of coverage") {
			run.ExitCode = 1
		}
		fault := Work{}.weighEarlier(e, own, run, func(testreport.Test) bool { return true }).fault
		require.Equal(t, wrong || !builds, fault != "", fault)
	})
}

func TestAReviewShowsWhatWorkGivesUpOfAnEarlierVersion(t *testing.T) {
	w, do := newWork(t, messages.Gate{Tests: "go"})
	const start = `rm -rf *; put a/a_test.go "package a\nfunc TestA(t *testing.T) {\n\tt.Log(1)\n%s}"; put b/b_test.go "package b"; `
	const row = `\tt.Log(2)\n`
	base := do(fmt.Sprintf(start, "")).Tree
	changes, err := w.Changes(t.Context(), base, do(fmt.Sprintf(start, row)).Tree)
	require.NoError(t, err)
	version := messages.TestVersion{"a/a_test.go": contentOf(changes.Tests[0].New)}
	for script, want := range map[string]string{
		fmt.Sprintf(start, row) + `put a/a_test.go "func TestB(t *testing.T) {}"`: "",
		fmt.Sprintf(start, row) + `put b/b_test.go "var x int"`:                   "",
		fmt.Sprintf(start, ""):               "-\tt.Log(2)",
		fmt.Sprintf(start, `\treturn\n`+row): "+\treturn",
	} {
		var review messages.Review
		require.NoError(t, w.Review(t.Context(), &review, base, do(script).Tree, []messages.TestVersion{version}))
		_, givenUp, shown := strings.Cut(review.Diff, "(earlier version 1)/a/a_test.go")
		assert.Equal(t, want != "", shown, script)
		assert.Contains(t, givenUp, want)
	}
}
