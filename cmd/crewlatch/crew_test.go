package main

import (
	"bufio"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/crewlatch/crewlatch/bench/rig"
	"github.com/crewlatch/crewlatch/messages"
)

func TestACrewSaysWhatLandedAndWhatIsBlocked(t *testing.T) {
	w := newLandWorld(t, "")
	w.plan("- [ ] mends\n- [ ] idles\n- [ ] refuses\n- [ ] spends\n- [ ] follows (after: refuses)\n- [ ] weakens\n")
	summary := cliJSON[messages.CrewSummary](w, 1, "crew", "--task-iterations", "2", "--task-tokens", "100", "--runner", `read -r title; case $title in
mends) if grep -q "the check has failed"; then mv bad $CREWLATCH_TASK_ID; else touch bad; fi; echo crewlatch-tokens: 7;;
refuses) echo "crewlatch-blocked: which format?";;
spends) echo crewlatch-tokens: 100;;
weakens) echo true >check.sh; [ $CREWLATCH_LAP = 1 ] || echo "crewlatch-dispute: it is too strict";;
esac`)
	require.Len(t, summary.Done, 1)
	assert.FileExists(t, filepath.Join(w.Dir, "task-1"))
	var open []string
	for _, task := range summary.Open {
		reason, _, _ := strings.Cut(task.Reason, ":")
		open = append(open, fmt.Sprint(task.Title, " ", task.State, " ", strings.TrimLeft(strings.TrimPrefix(reason, "land-"), "12")))
	}
	assert.Equal(t, []string{
		"idles blocked 3 attempts have failed; the last verdict", "refuses blocked which format?", "spends blocked its 100 tokens are spent",
		"follows waiting ", "weakens landing  is awaiting-approval",
	}, open)
	assert.Equal(t, []int64{114, 7}, []int64{summary.Tokens, int64(summary.Attempts)})
}

func TestACrewThatIsEndedLeavesNoProcessAndLosesNoWork(t *testing.T) {
	w := newLandWorld(t, "")
	w.plan("- [ ] Work\n")
	started := filepath.Join(w.Root, "started")
	require.NoError(t, syscall.Mkfifo(started, 0o600))
	// The first two laps hang in the agent, and the third in the hook of its commit.
	hang := fmt.Sprintf("{ echo >%s; sleep 600; }", started)
	require.NoError(t, os.Mkdir(filepath.Join(w.Dir, ".git/hooks"), 0o700))
	require.NoError(t, os.WriteFile(filepath.Join(w.Dir, ".git/hooks/pre-commit"), []byte("#!/bin/sh\n[ $(wc -l <work) -eq 4 ] || "+hang), 0o700))
	args := []string{"crew", "--agents", "2", "--runner", `echo lap >>work; [ $(wc -l <work) -ge 3 ] || ` + hang}
	for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGKILL, syscall.SIGKILL} {
		crew := w.Command(args...)
		require.NoError(t, crew.Start())
		_, err := os.ReadFile(started)
		require.NoError(t, err)
		require.NoError(t, crew.Process.Signal(signal))
		require.Error(t, crew.Wait())
		require.NoError(t, rig.Eventually(func() bool {
			left, err := w.Processes()
			return err == nil && !slices.ContainsFunc(left, func(p rig.Process) bool { return !p.IsHub() })
		}))
	}
	assert.Contains(t, cli(t, w.World, 0, args...).Stdout, "Tasks: 1 done.")
	assert.Equal(t, "lap\nlap\nlap\nlap", w.git(w.Dir, "show", "main:work"))
	assert.Equal(t, 2, cliJSON[messages.Task](w, 0, "task", "show", "1").Attempts, "an interruption is no failed attempt, and a death is")
}

func TestACrewWaitsForARemoteWithoutSpendingALap(t *testing.T) {
	w := newLandWorld(t, `remote = "origin"`)
	origin := filepath.Join(w.Root, "origin.git")
	w.git(w.Root, "clone", "-q", "--bare", "--template=", w.Dir, origin)
	w.git(w.Dir, "remote", "add", "origin", origin)
	w.plan("- [ ] Work\n")
	crew := w.Command("crew", "--agents", "1", "--runner", fmt.Sprintf("echo lap >>work; mv %s %[1]s.away", origin))
	out, err := crew.StdoutPipe()
	require.NoError(t, err)
	crew.Stderr = crew.Stdout
	require.NoError(t, crew.Start())
	for lines := bufio.NewScanner(out); lines.Scan(); {
		if strings.Contains(lines.Text(), "cannot be read from the remote") && strings.Contains(lines.Text(), "paused until") {
			require.NoError(t, os.Rename(origin+".away", origin))
		}
	}
	require.NoError(t, crew.Wait())
	assert.Equal(t, "lap", w.git(origin, "show", "main:work"))
}

func TestACrewWhoseTaskIsCancelledHasNotSucceeded(t *testing.T) {
	w := newLandWorld(t, "")
	w.plan("- [-] Dropped\n- [ ] Hard\n- [ ] Easy\n")
	runner := fmt.Sprintf(`touch work; [ $CREWLATCH_TASK_ID = task-3 ] || %s task cancel $CREWLATCH_TASK_ID`, w.Command().Path)
	summary := cliJSON[messages.CrewSummary](w, 1, "crew", "--agents", "1", "--runner", runner)
	require.Len(t, summary.Open, 1)
	assert.Equal(t, []string{"Hard", string(messages.TaskCancelled)}, []string{summary.Open[0].Title, string(summary.Open[0].State)})
	assert.Contains(t, cli(t, w.World, 0, "crew", "--runner", "false").Stdout, "1 done, 2 cancelled")
}

func TestARunnerIsTriedAgainOnlyWhenAsked(t *testing.T) {
	w := newLandWorld(t, "")
	args := []string{"loop", "run", "flaky", "--gate", "tests", "--runner", `echo >>tries.local; [ $(wc -l <tries.local) -eq 3 ]`}
	assert.Equal(t, messages.ReasonRunnerError, loopJSON(t, w.World, 1, args...).Reason)
	assert.Equal(t, 1, loopJSON(t, w.World, 0, append(args, "--runner-retries", "1")...).Laps)
}

func TestTheCrewsViewRedrawsItsWorkersBelowTheLog(t *testing.T) {
	for rows, want := range map[int]string{
		0:  "crew-1 task-1 lap 2, 9 tokens: \\u001b[2Jlanded\n",
		10: "crew-2: idle\n\r\x1b[1A\x1b[Jcrew-1 task-1 lap 2, 9 tokens: \\u001b[2Jlanded\ncrew-1 task-1 la…\ncrew-2: idle\n",
	} {
		var out strings.Builder
		view := &crewView{out: &out, size: func() (int, int) { return rows, 20 }}
		view.show(messages.WorkerStatus{Worker: "crew-2", Doing: "idle"})
		view.show(messages.WorkerStatus{Worker: "crew-1", Task: "task-1", Lap: 2, Tokens: 9, Doing: "\x1b[2Jlanded", Milestone: true})
		assert.Equal(t, want, out.String())
	}
}
