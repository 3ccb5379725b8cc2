package main

import (
	"encoding/json"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/crewlatch/crewlatch/bench/rig"
	"github.com/crewlatch/crewlatch/messages"
)

// waitForBuild starts a loop that takes no second lap by itself, and returns once its first is on disk.
func waitForBuild(t *testing.T, s *rig.Session) (run *rig.Pending, runID string) {
	t.Helper()
	run = s.Begin("loop_run", `{"name":"ship","gate_query":"build passed","poll_interval_s":120,"max_wallclock_s":0}`, rig.Meta{ProgressToken: "laps"})
	for {
		note, err := s.Next("notifications/progress")
		require.NoError(t, err)
		var progress struct{ Message string }
		require.NoError(t, json.Unmarshal(note.Params, &progress))
		if runID, _, found := strings.Cut(progress.Message, " lap 1:"); found {
			return run, runID
		}
	}
}

func loopEnd(t *testing.T, run *rig.Pending) messages.LoopResult {
	t.Helper()
	result, err := rig.Result[messages.LoopResult](run)
	require.NoError(t, err)
	return result
}

func awaitKilled(t *testing.T, s *rig.Session, runID string) {
	t.Helper()
	require.NoError(t, rig.Eventually(func() bool {
		return call[messages.Laps](t, s, "loop_show", messages.LoopShow{RunID: runID}).Status == messages.StatusKilled
	}))
}

func TestOneAgentPassesAnothersGateAndAllSurvivesAKill(t *testing.T) {
	w := newWorld(t)
	a, b := serve(t, w, "a"), serve(t, w, "b")
	run, runID := waitForBuild(t, a)
	for _, unrelated := range []string{"lunch is at noon", "build failed, lint passed", "The build passed on main"} {
		call[messages.Remembered](t, b, "remember", messages.Remember{Content: unrelated})
	}
	result := loopEnd(t, run)
	assert.Equal(t, messages.StatusDone, result.Status)
	assert.Equal(t, 2, result.Laps, "writes that do not pass cost no lap")
	assert.Equal(t, "b", result.Evidence.Author)

	killed := killHub(t, w)
	found := call[messages.Recalled](t, b, "recall", `{"query":"main"}`)
	assert.Equal(t, result.Evidence.MemoryID, found.Results[0].ID)
	assert.Equal(t, 2, call[messages.Laps](t, a, "loop_show", messages.LoopShow{RunID: runID}).Count)
	assert.NotContains(t, []int{0, killed}, w.HubPID())
}

func TestAWaitingLoopOutlivesTheHub(t *testing.T) {
	w := newWorld(t)
	a, b := serve(t, w, "a"), serve(t, w, "b")
	run, _ := waitForBuild(t, a)
	killHub(t, w)
	call[messages.Remembered](t, b, "remember", `{"content":"build passed"}`)
	assert.Equal(t, messages.StatusDone, loopEnd(t, run).Status)
}

func TestThreeIterationsGiveThreeRows(t *testing.T) {
	w := newWorld(t)
	out := cli(t, w, 1, "loop", "run", "three", "--gate-query", "never said", "--max-iterations", "3", "--poll-interval", "0", "--max-wallclock", "2m", "--json")
	var result messages.LoopResult
	require.NoError(t, json.Unmarshal([]byte(out.Stdout), &result))
	assert.Equal(t, messages.ReasonMaxIterations, result.Reason)
	require.Len(t, result.Ledger, 3)
	assert.Equal(t, messages.DecisionHalt, result.Ledger[2].Decision)

	cli(t, w, 0, "call", "--agent", "b", "remember", `{"content":"it was \u001b[31m said \u009b here"}`)
	out = cli(t, w, 0, "loop", "run", "three", "--gate-query", "said here")
	assert.Contains(t, out.Stdout, "DONE")
	assert.Contains(t, cli(t, w, 0, "call", "recall", `{"query":"said here"}`).Stdout, `\u001b[31m said \u009b`, "an agent's text cannot steer the terminal")
	assert.Regexp(t, `(?s)DONE.*`+result.RunID+` +HALT`, cli(t, w, 0, "loop", "history", "three").Stdout)
	assert.Contains(t, cli(t, w, 0, "loop", "show", result.RunID, "--limit", "2").Stdout, "--offset 2")
	assert.Contains(t, cli(t, w, 0, "loop", "cancel", result.RunID).Stdout, "already ended")
	assert.Contains(t, cli(t, w, 1, "loop", "show", "run-none", "--json").Stdout, `"code":"not_found"`)
}

func TestEveryWayOfStoppingARun(t *testing.T) {
	w := newWorld(t)
	a, b := serve(t, w, "a"), serve(t, w, "b")

	run, runID := waitForBuild(t, a)
	assert.True(t, call[messages.Cancellation](t, b, "loop_cancel", messages.LoopCancel{RunID: runID}).Cancelled)
	result := loopEnd(t, run)
	assert.Equal(t, messages.StatusKilled, result.Status)
	require.Len(t, result.Ledger, 1, "cancelling takes no lap")
	assert.Equal(t, messages.DecisionKilled, result.Ledger[0].Decision)
	assert.Contains(t, result.Ledger[0].Detail, "; cancelled by b")

	run, runID = waitForBuild(t, a)
	require.NoError(t, run.Cancel())
	awaitKilled(t, b, runID)

	_, runID = waitForBuild(t, a)
	a.Kill()
	awaitKilled(t, b, runID)
}

func TestARunWhoseSessionDiedWhileTheHubWasDownIsEnded(t *testing.T) {
	w := newWorld(t)
	cli(t, w, 0, "call", "recall", `{"query":"start the hub"}`)
	w.Env = []string{"CREWLATCH_AUTOSTART=0"}
	a := serve(t, w, "a")
	_, runID := waitForBuild(t, a)
	killHub(t, w)
	a.Kill()
	w.Env = nil
	awaitKilled(t, serve(t, w, "b"), runID)
}

func TestACancellationThatWasMissedIsNoticedOnRejoining(t *testing.T) {
	w := newWorld(t)
	a := serve(t, w, "a")
	run, runID := waitForBuild(t, a)
	require.NoError(t, rig.Freeze(a.Cmd.Process.Pid))
	killHub(t, w)
	cli(t, w, 0, "loop", "cancel", runID)
	require.NoError(t, a.Cmd.Process.Signal(syscall.SIGCONT))
	// Its next lap is two minutes away, which is longer than the rig waits.
	assert.Equal(t, messages.StatusKilled, loopEnd(t, run).Status)
}
