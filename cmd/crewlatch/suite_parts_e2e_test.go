//go:build e2e

package main

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/crewlatch/crewlatch/bench/rig"
	"github.com/crewlatch/crewlatch/messages"
)

// slowTest makes the suite one whose likely failures go first, and notes each of its whole runs.
const slowTest = `import os, time

def test_slow():
    with open(os.path.expanduser("~/runs"), "a") as runs:
        runs.write("whole\n")
    time.sleep(5)
`

func slowWorld(t *testing.T) (dialect, *rig.World) {
	d := dialects()[1]
	return d, d.world(t, steps(d.fix, write("tests/test_slow.py", slowTest), gateSays("[land]\ngate = \"tests\"")))
}

func TestSuiteFailsFirstAndGivesTheSameTreeAWholeRunNext(t *testing.T) {
	d, w := slowWorld(t)
	agent := serve(t, w, "coder")
	requireStatus(t, messages.StatusDone, startGate(t, agent, "first"))
	d.checks(fmt.Sprintf(d.equal, "1", 2))(t, w)

	result := requireStatus(t, messages.StatusRunning, startGate(t, agent, "second"))
	require.True(t, result.Tests.Partial)
	require.Len(t, runsOf(w), 1)
	require.False(t, nextLap(t, agent, result.RunID).Tests.Partial, "the test may need those before it")
	require.Len(t, runsOf(w), 2)
}

func TestSuiteRunsTwiceForABatchWithABadBranch(t *testing.T) {
	const branches, bad = 6, 3
	d, plain := slowWorld(t)
	w := landWorld{World: plain, t: t}
	for n := range branches + 1 {
		files := rig.Files{fmt.Sprint("note", n): ""}
		if n == bad {
			files = rig.Files{d.source: d.files[d.source]}
		}
		require.NoError(t, w.BareBranch(fmt.Sprint("b", n), files))
	}
	// The others arrive while the first is tested, and that gives the target its pass.
	s := serve(t, plain, "coder")
	w.queue(s, "b0")
	require.NoError(t, rig.Eventually(func() bool { return len(runsOf(plain)) > 0 }))
	for n := 1; n <= branches; n++ {
		w.queue(s, fmt.Sprint("b", n))
	}
	w.land("b0", messages.LandingLanded)
	w.land(fmt.Sprint("b", bad), messages.LandingFailed)
	require.Equal(t, "note0\nnote1\nnote2\nnote4\nnote5\nnote6", w.git(w.Dir, "ls-files", "note*"))
	require.Len(t, runsOf(plain), 4, "the first branch, its baseline, the batch, and the batch without the bad one")
}
