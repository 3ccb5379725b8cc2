package baseline

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/crewlatch/crewlatch/internal/testreport"
	"github.com/crewlatch/crewlatch/messages"
)

func TestARunThatEndsBeforeAnyTestListsNoneAsMissing(t *testing.T) {
	lacking := func(name string) comparison { return comparison{missing: []testreport.Test{{Name: name}}} }
	unbuilt, silent := ran{Result: Result{ExitCode: 101}}, ran{}
	for _, c := range []struct {
		own, old ran
		want     []string
	}{{unbuilt, unbuilt, nil}, {silent, unbuilt, []string{"mine"}}, {silent, silent, []string{"mine", "old"}}} {
		var s messages.TestSummary
		(&judgement{oldRun: &c.old}).summarize(&s, c.own, lacking("mine"), lacking("old"))
		require.Equal(t, c.want, s.Missing)
	}
}
