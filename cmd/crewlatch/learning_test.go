package main

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/crewlatch/crewlatch/bench/rig"
)

// A run takes 5 s if ~/slow exists, and the next in a place hangs if ~/hang does. One in the work tree fails while that lives.
const learnedGate = `if rm ~/slow; then sleep 5; fi
case $PWD in */places/*) if rm ~/hang; then echo $$ >~/pid.new; mv ~/pid.new ~/pid; exec sleep 600; fi;; *) if kill -0 $(cat ~/pid); then exit 1; fi;; esac
echo $PWD >>~/runs; sh run.sh`

func TestTheBaselineIsLearnedWhileTheAgentWorks(t *testing.T) {
	w := shellSample.world(t, steps(shellSample.fix, commandIs(`"echo $PWD >>~/runs; sh run.sh"`, "'''"+learnedGate+"'''"), gateSays("on_stop = true")))
	agent := conversation(t, w, "a")
	do("touch ~/slow")(t, w)
	cli(t, w, 0, "gate", "check", "tests")
	marks, _ := filepath.Glob(w.Home + "/places/*/slow-*")
	require.Len(t, marks, 1)
	// turn begins one on a baseline that has not been run. Later runs are quick, so it puts back that the suite is slow.
	turns := 0
	turn := func() {
		turns++
		require.NoError(t, os.WriteFile(marks[0], nil, 0o600))
		steps(do(": >~/runs"), write("by-a-person", strconv.Itoa(turns)), fires("a", "UserPromptSubmit", ""),
			editsWithTool("a", demoFix+"# turn "+strconv.Itoa(turns)+"\n"))(t, w)
	}
	hangingTurn := func() (pid int) {
		do("rm -f ~/pid; touch ~/hang")(t, w)
		turn()
		require.NoError(t, rig.Eventually(func() bool {
			text, _ := os.ReadFile(w.Root + "/home/pid")
			pid, _ = strconv.Atoi(strings.TrimSpace(string(text)))
			return pid != 0
		}))
		return pid
	}

	records := func() int {
		found, _ := filepath.Glob(w.Home + "/places/*/runs/*")
		return len(found)
	}
	before := records()
	turn()
	require.NoError(t, rig.Eventually(func() bool { return records() > before }))
	require.Len(t, runsOf(w), 1)
	stopsWith("is DONE")(t, w)
	require.Equal(t, []string{w.Dir}, runsOf(w)[1:], "the stop runs only the work")

	pid := hangingTurn()
	priority, err := syscall.Getpriority(syscall.PRIO_PROCESS, pid)
	require.NoError(t, err)
	require.Contains(t, []int{1, 19}, priority, "Linux gives 20 less the niceness")
	stopsWith("is DONE")(t, w)
	require.Len(t, runsOf(w), 2, "it has given way, so the stop runs the baseline too")

	pid = hangingTurn()
	agent.Close()
	require.ErrorIs(t, syscall.Kill(pid, 0), syscall.ESRCH, "it ends with its session")
}
