package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/crewlatch/crewlatch/bench/rig"
	"github.com/crewlatch/crewlatch/messages"
)

func TestEveryGateOfTheListMustPassAndARedTargetIsTestedAgain(t *testing.T) {
	w := landWorld{newWorld(t), t}
	outage := filepath.Join(w.Root, "outage")
	require.NoError(t, w.InitRepository(rig.Files{
		"crewlatch.toml": fmt.Sprintf("[gates.tests]\ncommand = 'test ! -e %s'\n[gates.lint]\ncommand = 'test ! -e untidy'\n[land]\ngate = ['tests', 'lint']\n", outage),
	}))
	w.branch("untidy", rig.Files{"untidy": ""})
	assert.Equal(t, "lint", w.land("untidy", messages.LandingFailed).Gate)

	w.branch("work", rig.Files{"work": ""})
	require.NoError(t, w.Commit(w.Dir, rig.Files{"later": ""}))
	require.NoError(t, os.WriteFile(outage, nil, 0o600))
	assert.Equal(t, messages.BlockedByTarget, w.land("work", messages.LandingBlocked).Cause)
	require.NoError(t, os.Remove(outage))
	assert.Contains(t, cli(t, w.World, 0, "land").Stdout, "work landed on main as")
	assert.Equal(t, []string{"tests", "lint"}, cliJSON[messages.Landing](w, 0, "land", "show", "main").Gates)
}

func TestATaskIsNotBlamedForATargetThatHasTurnedRed(t *testing.T) {
	w := newLandWorld(t, "")
	w.plan("- [ ] First\n- [ ] Mend\n")
	ann := serve(t, w.World, "ann")
	w.claim(ann, "task-1", rig.Files{"work": ""})
	require.NoError(t, w.Commit(w.Dir, rig.Files{"bad": ""}))
	assert.Contains(t, fails(t, ann, "task_finish", `{"id":"task-1"}`, messages.Unavailable).Message, "main has begun to fail by itself")

	mend := w.claim(ann, "task-2", rig.Files{"try": ""})
	require.NoError(t, w.Commit(w.Dir, rig.Files{"later": ""}))
	assert.Contains(t, w.finish(ann, "task-2", messages.TaskClaimed).GateOutput, "the check has failed")
	require.NoError(t, os.Remove(filepath.Join(mend.Dir, "bad")))
	w.finish(ann, "task-2", messages.TaskDone)
	w.finish(ann, "task-1", messages.TaskDone)
}

func TestSettingsThatDisagreeOnTheTargetAreRefused(t *testing.T) {
	w := newLandWorld(t, "")
	w.plan("- [ ] First\n")
	main := w.git(w.Dir, "rev-parse", "main")
	w.git(w.Dir, "switch", "-qc", "night")
	require.NoError(t, w.Commit(w.Dir, rig.Files{"crewlatch.toml": w.git(w.Dir, "show", "main:crewlatch.toml") + "\ntarget = \"night\"\n"}))
	refused := cli(t, w.World, 1, "crew", "--runner", "touch work")
	assert.Contains(t, refused.Stdout+refused.Stderr, "the settings disagree")
	assert.Contains(t, cli(t, w.World, 0, "crew", "--target", "night", "--runner", "touch work").Stdout, "Landed on night as")
	w.branch("more", rig.Files{"more": ""})
	assert.Contains(t, cli(t, w.World, 0, "land", "more", "--target", "night").Stdout, "more landed on night as")
	assert.Equal(t, []string{main, "more\nwork"}, []string{w.git(w.Dir, "rev-parse", "main"), w.git(w.Dir, "ls-files", "more", "work")})
}

func TestATaskIsRevertedThroughTheQueueOrSeenToBe(t *testing.T) {
	w := newLandWorld(t, "")
	w.plan("- [ ] First\n- [ ] Second\n")
	cli(t, w.World, 0, "crew", "--agents", "1", "--runner", "touch $CREWLATCH_TASK_ID")
	cli(t, w.World, 0, "task", "add", "Third", "--after", "1")
	revert := cliJSON[messages.Revert](w, 0, "task", "revert", "1")
	assert.Equal(t, []any{messages.TaskBlocked, messages.LandingLanded, "task-3"}, []any{revert.Task.State, revert.Landing.Status, revert.Dependents[0].ID})
	assert.Equal(t, "task-2", w.git(w.Dir, "ls-files", "task-*"))
	assert.Equal(t, messages.TaskWaiting, cliJSON[messages.Task](w, 0, "task", "show", "3").State)

	second := cliJSON[messages.Task](w, 0, "task", "show", "2")
	assert.Empty(t, second.Undone)
	w.git(w.Dir, "revert", "--no-edit", "-m1", second.Commit)
	assert.Contains(t, cli(t, w.World, 0, "task", "show", "2").Stdout, "main has reverted its work, in "+w.git(w.Dir, "rev-parse", "--short=12", "main"))
	assert.Nil(t, cliJSON[messages.Revert](w, 0, "task", "revert", "2").Landing)

	cli(t, w.World, 0, "task", "unblock", "1")
	cli(t, w.World, 1, "crew", "--agents", "1", "--runner", "touch $CREWLATCH_TASK_ID")
	assert.Equal(t, "task-1\ntask-3", w.git(w.Dir, "ls-files", "task-*"))
}

func TestAGateEndsWithItsClaim(t *testing.T) {
	w := newLandWorld(t, "")
	w.plan("- [ ] First\n")
	ann, reached := serve(t, w.World, "ann"), w.holdGate()
	claim := w.claim(ann, "", rig.Files{"work": ""})
	finishing := ann.Begin("task_finish", messages.TaskFinish{ID: "task-1"}, rig.Meta{})
	defer reached()()
	call[messages.Task](t, ann, "task_update", `{"id":"task-1","action":"block","note":"Its time has run out."}`)
	_, err := rig.Result[messages.Finish](finishing)
	require.Equal(t, messages.Denied, messages.CodeOf(err))
	left, err := w.Processes()
	require.NoError(t, err)
	assert.False(t, slices.ContainsFunc(left, func(p rig.Process) bool { return strings.Contains(fmt.Sprint(p.Args), "/hold") }), left)

	// The next finish meets what a killed git has left.
	lock := w.git(claim.Dir, "rev-parse", "--path-format=absolute", "--git-path", "index.lock")
	cli(t, w.World, 0, "task", "unblock", "1")
	w.claim(ann, "", nil)
	require.NoError(t, os.WriteFile(lock, nil, 0o600))
	w.finish(ann, "task-1", messages.TaskDone)
}

func TestALandingNamesAllThatNeedsApprovalAtOnce(t *testing.T) {
	const gates = "[gates.a]\ncommand = \"true\"\nprotect = [\"a\"]\n[gates.b]\ncommand = \"true\"\nprotect = [\"b\"]\n[land]\ngate = [\"a\", \"b\"]\n"
	w := newLandWorld(t, "", rig.Files{"crewlatch.toml": gates, "a": "", "b": ""})
	w.branch("all", rig.Files{"crewlatch.toml": gates + "style = \"squash\"\n", "a": "new", "b": "new"})
	held := w.land("all", messages.LandingAwaitingApproval)
	assert.ElementsMatch(t, []string{"a", "b", "crewlatch.toml"}, held.Files)
	assert.Regexp(t, `(?s)^a: .*Also, b: `, held.Detail)
}

func TestABranchIsHeldToTheTestsOfOneThatItBuildsOn(t *testing.T) {
	for _, style := range []string{"merge", "squash"} {
		t.Run(style, func(t *testing.T) {
			w := newLandWorld(t, fmt.Sprintf("style = %q", style))
			settings := w.git(w.Dir, "show", "main:crewlatch.toml")
			require.NoError(t, w.Commit(w.Dir, rig.Files{"crewlatch.toml": strings.Replace(settings, "[land]", "tests = \"other\"\n[land]", 1), "check.sh": "[ ! -e a_test.sh ] || sh a_test.sh\n"}))
			w.branch("first", rig.Files{"first": ""})
			dir := w.branch("lower", rig.Files{"a_test.sh": "[ ! -e bad ]\n"})
			w.git(dir, "switch", "-qc", "upper")
			require.NoError(t, w.Commit(dir, rig.Files{"a_test.sh": "true\n", "bad": ""}))
			s, reached := serve(t, w.World, "ann"), w.holdGate()
			w.queue(s, "first")
			release := reached()
			w.queue(s, "lower")
			w.queue(s, "upper")
			release()
			w.land("lower", messages.LandingLanded)
			assert.Equal(t, []string{"a_test.sh"}, w.land("upper", messages.LandingAwaitingApproval).Files)
		})
	}
}
