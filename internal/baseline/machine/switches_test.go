package machine_test

import (
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/crewlatch/crewlatch/internal/baseline/machine"
	"github.com/crewlatch/crewlatch/messages"
)

func TestTestsStayBehindOnlyWithTheirCodeOrOnceTheyHavePassed(t *testing.T) {
	for added := range 20 {
		for kept := range added + 1 {
			require.False(t, machine.LeavesTests(false, false, added, kept), "a turn's own commit with tests that never passed")
			require.Equal(t, kept <= added/5, machine.LeavesTests(true, true, added, kept), "%d of %d lines", kept, added)
			for _, older := range []bool{false, true} {
				require.Equal(t, added > 0 && kept <= added/5, machine.LeavesTests(older, !older, added, kept), "%d of %d lines", kept, added)
			}
		}
	}
}

func TestTheShelfOfAHeldFileOutlastsThoseOfOtherBranches(t *testing.T) {
	gate, b := messages.Gate{Tests: "go"}, messages.Baseline{Held: map[messages.GitPath]bool{"0": true}}
	for i := range 2 * messages.MaxShelved {
		branch := strconv.Itoa(i)
		file := messages.FileFact{Path: messages.GitPath(branch), Guarded: true, Old: content(1), Tip: content(2)}
		b, _ = machine.Step(gate, b, messages.BaselineEvent{Kind: messages.EventSwitched, Seen: b.Version, From: branch, Files: []messages.FileFact{file}})
	}
	require.Len(t, b.Shelved, messages.MaxShelved)
	require.Empty(t, b.Earlier)

	b, _ = machine.Step(gate, b, messages.BaselineEvent{Kind: messages.EventSwitched, Seen: b.Version, Returned: []string{"0"}})
	require.Equal(t, []messages.TestVersion{{"0": content(1)}}, b.Earlier)
}
