package main

import (
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/crewlatch/crewlatch/messages"
)

func TestAWrongTestIsDisputedAndAPersonDecides(t *testing.T) {
	t.Parallel()
	for name, before := range map[string]step{
		"tests": nil, "protect": write("crewlatch.toml", "[gates.tests]\ncommand = \"sh run.sh\"\nprotect = [\"tests\"]\n"),
	} {
		t.Run(name, func(t *testing.T) {
			w := shellSample.world(t, steps(before, replace("tests/add.sh", "= 5", "= 6")))
			agent := serve(t, w, "coder")
			id := startGate(t, agent, "fix").RunID
			dispute := func() {
				paused := call[messages.LoopResult](t, agent, "loop_lap", messages.LoopLap{RunID: id, Dispute: "2 and 3 make 5"})
				require.Equal(t, messages.ReasonDisputed, requireStatus(t, messages.StatusPause, paused).Reason)
			}
			mail := func() string { return string(call[messages.RawJSON](t, agent, "mesh_inbox", `{}`)) }
			write("tests/add.sh", demoTest)(t, w)
			dispute()
			requireStatus(t, messages.StatusRunning, loopJSON(t, w, 0, "loop", "reject", id, "--reason", "look again"))
			require.Contains(t, mail(), "look again")

			dispute()
			killHub(t, w)
			require.Contains(t, cli(t, w, 0, "loop", "review", id).Stdout, "+[ \"$got\" = 5 ]")
			require.Contains(t, cli(t, w, 1, "loop", "approve", id).Stderr, "terminal")
			write("tests/add.sh", "true\n")(t, w)
			require.Contains(t, atTerminal(t, w, "y", "loop", "approve", id), "changed since the dispute (tests/add.sh)")
			write("tests/add.sh", demoTest)(t, w)
			require.Contains(t, atTerminal(t, w, "y", "loop", "approve", id), "approved: RUNNING")
			require.Contains(t, mail(), "The gate must still pass")
			requireStatus(t, messages.StatusRunning, nextLap(t, agent, id))
			shellSample.fix(t, w)
			requireStatus(t, messages.StatusDone, nextLap(t, agent, id))
		})
	}
}

func TestAGateRunsInADirectoryWhoseNameIsNotUTF8(t *testing.T) {
	t.Parallel()
	for name, before := range map[string]step{"tests": nil, "protect": write("crewlatch.toml", "[gates.tests]\ncommand = \"sh run.sh\"\n")} {
		t.Run(name, func(t *testing.T) {
			w := shellSample.world(t, before)
			require.NoError(t, os.Rename(w.Dir, w.Dir+"\xe9"))
			w.Dir += "\xe9"
			agent := serve(t, w, "coder")
			run := requireStatus(t, messages.StatusRunning, startGate(t, agent, "fix"))
			steps(shellSample.fix, write("tests/\xe9.txt", ""))(t, w)
			requireStatus(t, messages.StatusDone, nextLap(t, agent, run.RunID))
		})
	}
}

func TestAnApprovalAcceptsNoMoreThanThePersonSaw(t *testing.T) {
	w := shellSample.world(t, steps(shellSample.fix, gateSays("known_failures = \"allow\"\nrequire_approval = true")))
	agent := serve(t, w, "coder")
	write("rejected.sh", "")(t, w)
	loopJSON(t, w, 0, "loop", "reject", requireStatus(t, messages.StatusPause, startGate(t, agent, "first")).RunID)
	write("other.sh", "")(t, w)
	id := requireStatus(t, messages.StatusPause, startGate(t, agent, "second")).RunID
	require.Contains(t, cli(t, w, 0, "loop", "review", id).Stdout, "rejected.sh")
	require.Contains(t, atTerminal(t, w, "y", "loop", "approve", id), "DONE")

	replace("tests/add.sh", "= 5", "= 6")(t, w)
	id = requireStatus(t, messages.StatusRunning, startGate(t, agent, "third")).RunID
	call[messages.LoopResult](t, agent, "loop_lap", messages.LoopLap{RunID: id, Dispute: "it should be 6"})
	require.NotContains(t, cli(t, w, 0, "loop", "review", id).Stdout, "rejected.sh")
	atTerminal(t, w, "y", "loop", "approve", id)
	require.Equal(t, "add", requireStatus(t, messages.StatusRunning, nextLap(t, agent, id)).Tests.Failed[0].Name, "a corrected test is no known failure")
}
