package main

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/crewlatch/crewlatch/messages"
)

func TestAPersonPausesTheChecksAtStops(t *testing.T) {
	w := shellSample.world(t, steps(shellSample.fix, gateSays("on_stop = true")))
	prompt := fires("a", "UserPromptSubmit", "")
	require.Contains(t, cli(t, w, 1, "pause").Stderr, "terminal")
	require.Contains(t, atTerminal(t, w, "", "pause", "--for", "2h"), "paused until")
	killHub(t, w)
	steps(prompt, write("sum.sh", demoBug), write("tests/add.sh", "true\n"), stopsWith("are paused"), ownRuns(0))(t, w)
	require.Contains(t, cli(t, w, 0, "status").Stdout, "are paused")
	require.Contains(t, atTerminal(t, w, "", "resume"), "tests/add.sh")
	require.NotContains(t, cli(t, w, 0, "status").Stdout, "paused")
	steps(prompt, stopsWith("has NOT passed"), prompt, appendTo("sum.sh", "#\n"), stopsWith("FAILED add"))(t, w)
}

func TestADisputeHasItsOwnTreesResults(t *testing.T) {
	w := shellSample.world(t, write("tests/wrong.sh", "[ $(sum 2 2) = 5 ]\n"))
	agent := serve(t, w, "coder")
	id := startGate(t, agent, "fix").RunID
	dispute := func() messages.LoopResult {
		return requireStatus(t, messages.StatusPause, call[messages.LoopResult](t, agent, "loop_lap", messages.LoopLap{RunID: id, Dispute: "2 and 2 make 4"}))
	}
	require.Contains(t, dispute().Next, "accepts nothing")
	require.Contains(t, atTerminal(t, w, "y", "loop", "approve", id), "nothing was accepted")
	require.Contains(t, string(call[messages.RawJSON](t, agent, "mesh_inbox", `{}`)), "nothing was accepted")

	steps(shellSample.fix, write("tests/wrong.sh", "[ $(sum 2 2) = 4 ]\n"))(t, w)
	require.Equal(t, []messages.TestFailure{{Name: "wrong", Baseline: true}}, dispute().Tests.Failed)
	atTerminal(t, w, "y", "loop", "approve", id)
	require.Empty(t, requireStatus(t, messages.StatusDone, nextLap(t, agent, id)).Tests.Flaky)

	// A row that has passed and is dropped again differs only from an earlier version.
	appendTo("tests/zero.sh", "[ $(sum 3 3) = 6 ]\n")(t, w)
	requireStatus(t, messages.StatusDone, startGate(t, agent, "row"))
	steps(do("git checkout -q tests/zero.sh"), appendTo("sum.sh", "sum() { [ $1 = 3 ] || echo $(($1 + $2)); }\n"))(t, w)
	id = requireStatus(t, messages.StatusRunning, startGate(t, agent, "drop")).RunID
	require.NotContains(t, dispute().Next, "accepts nothing")
	require.Contains(t, cli(t, w, 0, "loop", "review", id).Stdout, "-[ $(sum 3 3) = 6 ]")
	require.NotContains(t, atTerminal(t, w, "y", "loop", "approve", id), "nothing was accepted")
	requireStatus(t, messages.StatusDone, nextLap(t, agent, id))
}
