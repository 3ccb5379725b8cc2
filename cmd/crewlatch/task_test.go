package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/crewlatch/crewlatch/bench/rig"
	"github.com/crewlatch/crewlatch/messages"
)

func (w landWorld) plan(text string) {
	out := w.Run(text, "task", "import", "-")
	require.Zero(w.t, out.Code, out.Stderr)
}

func (w landWorld) claim(s *rig.Session, id string, files rig.Files) messages.Claim {
	claim := call[messages.Claim](w.t, s, "task_claim", messages.TaskClaim{ID: id, WaitS: 30})
	require.True(w.t, claim.Claimed, claim.Why)
	require.NoError(w.t, files.Write(claim.Dir))
	return claim
}

func (w landWorld) finish(s *rig.Session, id string, want messages.TaskState) messages.Finish {
	w.t.Helper()
	result := call[messages.Finish](w.t, s, "task_finish", messages.TaskFinish{ID: id})
	require.Equal(w.t, want, result.State, "%+v", result)
	return result
}

func TestOnlyALandingClosesATask(t *testing.T) {
	w := newLandWorld(t, "")
	w.plan("- [ ] First\n- [ ] Second\n- [ ] Third (after: 1, 2)\n")
	ann, bob := serve(t, w.World, "ann"), serve(t, w.World, "bob")
	_ = fails(t, ann, "task_claim", `{"id":"task-3"}`, messages.NotReady)
	first, second := w.claim(ann, "", nil), w.claim(bob, "", rig.Files{"shared": "second\n"})
	assert.Empty(t, w.git(w.Dir, "status", "--porcelain"))
	_ = fails(t, ann, "task_finish", `{"id":"task-1"}`, messages.InvalidInput)
	_ = fails(t, ann, "task_finish", `{"id":"task-2"}`, messages.Denied)
	_ = fails(t, ann, "task_update", `{"id":"task-1","action":"close"}`, messages.InvalidInput)
	_ = fails(t, ann, "task_update", `{"id":"task-1","action":"edit","gate":"none"}`, messages.InvalidInput)

	require.NoError(t, rig.Files{"bad": "", "shared": "first\n"}.Write(first.Dir))
	assert.Contains(t, w.finish(ann, "task-1", messages.TaskClaimed).GateOutput, "the check has failed")
	require.NoError(t, os.Remove(filepath.Join(first.Dir, "bad")))
	assert.Equal(t, w.finish(ann, "task-1", messages.TaskDone).Commit, w.git(w.Dir, "rev-parse", "main"))
	assert.NoDirExists(t, first.Dir)
	waiting := ann.Begin("task_claim", messages.TaskClaim{WaitS: 50}, rig.Meta{})

	assert.Equal(t, []string{"shared"}, w.finish(bob, "task-2", messages.TaskClaimed).Files)
	assert.Contains(t, w.finish(bob, "task-2", messages.TaskClaimed).Detail, "conflict markers")
	require.NoError(t, rig.Files{"shared": "both\n"}.Write(second.Dir))
	w.finish(bob, "task-2", messages.TaskDone)
	third, err := rig.Result[messages.Claim](waiting)
	require.NoError(t, err)
	assert.Equal(t, "both", w.git(third.Dir, "show", "HEAD:shared"))
	assert.Equal(t, messages.LandingLanded, cliJSON[messages.Task](w, 0, "task", "show", "2").Evidence.Status)
}

func TestAClaimEndsWithItsSessionAndItsWorkIsHandedOver(t *testing.T) {
	w := newLandWorld(t, "")
	w.plan("- [ ] First\n  All of it.\n")
	doomed := serve(t, w.World, "ann")
	first := w.claim(doomed, "", rig.Files{"half": "done"})
	call[messages.Task](t, doomed, "task_update", `{"id":"task-1","action":"note","note":"half way"}`)
	killHub(t, w.World)
	assert.Equal(t, "ann", call[messages.Tasks](t, doomed, "task_list", `{}`).Tasks[0].Owner)
	doomed.Kill()

	bob := serve(t, w.World, "bob")
	second := w.claim(bob, "task-1", nil)
	assert.Equal(t, []any{first.Dir, []string{"half"}, "half way", "All of it."}, []any{second.Dir, second.Handover.Changed, second.Handover.Notes[0].Text, second.Task.Body})
	_ = fails(t, serve(t, w.World, "ann"), "task_finish", `{"id":"task-1"}`, messages.Denied)
	call[messages.Task](t, bob, "task_update", `{"id":"task-1","action":"cancel"}`)
	assert.Contains(t, cli(t, w.World, 0, "task", "clean").Stdout, "kept: its work has not landed")
	assert.FileExists(t, filepath.Join(first.Dir, "half"))
}

func TestATaskMovesToAnotherCloneWithWhatWasPushed(t *testing.T) {
	w := newLandWorld(t, `remote = "origin"`)
	origin, clone := filepath.Join(w.Root, "origin.git"), filepath.Join(w.Root, "clone")
	w.git(w.Root, "clone", "-q", "--bare", "--template=", w.Dir, origin)
	w.git(w.Root, "clone", "-q", "--template=", origin, clone)
	w.git(w.Dir, "remote", "add", "origin", origin)
	w.plan("- [ ] First\n")
	ann, bob := serve(t, w.World, "ann"), serve(t, w.World, "bob", "--dir", clone)
	require.NoError(t, w.Commit(w.claim(ann, "", rig.Files{"loose": ""}).Dir, rig.Files{"committed": ""}))
	call[messages.Task](t, ann, "task_update", `{"id":"task-1","action":"release"}`)
	handover := w.claim(bob, "", nil).Handover
	assert.Equal(t, []string{"committed"}, handover.Changed)
	assert.Regexp(t, "not committed.*: loose", handover.Missing)
	w.finish(bob, "task-1", messages.TaskDone)
	assert.Equal(t, "refs/heads/main", w.git(origin, "for-each-ref", "--format=%(refname)"))
}

func TestTasksNeedNoRepositoryUntilTheyLandSomething(t *testing.T) {
	w := landWorld{newWorld(t), t}
	require.NoError(t, w.InitRepository(rig.Files{"first": ""}))
	w.plan("- [ ] Code\n- [ ] Research (gate: none)\n")
	ann := serve(t, w.World, "ann")
	assert.Contains(t, fails(t, ann, "task_claim", `{}`, messages.NotFound).Message, "[land]\ngate =")
	call[messages.Claim](t, ann, "task_claim", `{"id":2}`)
	_ = fails(t, ann, "task_finish", `{"id":"task-2"}`, messages.InvalidInput)
	assert.True(t, call[messages.Finish](t, ann, "task_finish", `{"id":"task-2","note":"It is 42."}`).Unverified)
	assert.Regexp(t, `task-1 +ready.*\ntask-2 +done \(unverified\)`, cli(t, w.World, 0, "task", "list").Stdout)
}

func TestALargeImportIsWholeAfterARestartAndASecondAddsNothing(t *testing.T) {
	w := landWorld{newWorld(t), t}
	var plan strings.Builder
	for i := range 300 {
		fmt.Fprintf(&plan, "- [ ] Step %d of it (after: %d)\n  %s\n", i, max(i, 1), strings.Repeat("long ", 1000))
	}
	assert.Contains(t, w.Run(plan.String(), "task", "import", "-").Stderr, "would wait for each other")
	text := strings.Replace(plan.String(), " (after: 1)", "", 1)
	w.plan(text)
	killHub(t, w.World)
	for _, again := range []string{text, cli(t, w.World, 0, "task", "export", "--json").Stdout} {
		assert.Equal(t, "Tasks added: 0. Already there: 300.\n", w.Run(again, "task", "import", "-").Stdout)
	}
	assert.Len(t, cliJSON[taskGraph](w, 0, "task", "graph").Stages, 300)
}

func TestHooksNameAnAgentsTaskAndHoldItToIt(t *testing.T) {
	w := landWorld{newWorld(t), t}
	w.plan("- [ ] Research (gate: none)\n")
	ann := conversation(t, w.World, "ann")
	call[messages.Claim](t, ann, "task_claim", `{}`)
	assert.Contains(t, hookSays(t, w.World, hookPayload(w.World, "ann", "SessionStart", `,"source":"compact"`)), "Your tasks: task-1")
	stop := hookPayload(w.World, "ann", "Stop", "")
	assert.Contains(t, hookSays(t, w.World, stop), `{"decision":"block","reason":"crewlatch: your task task-1`)
	call[messages.Task](t, ann, "task_update", `{"id":"task-1","action":"release"}`)
	assert.Empty(t, fireHook(t, w.World, stop))
}
