package machine_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/crewlatch/crewlatch/internal/baseline/machine"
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
