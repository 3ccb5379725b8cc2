package main

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/crewlatch/crewlatch/bench/rig"
	"github.com/crewlatch/crewlatch/messages"
)

func TestABranchCannotChangeWhatJudgesIt(t *testing.T) {
	w := newLandWorld(t, "")
	settings, err := os.ReadFile(filepath.Join(w.Dir, "crewlatch.toml"))
	require.NoError(t, err)
	w.branch("weakens", rig.Files{"bad": "", "check.sh": "true\n"})
	weakens := w.land("weakens", messages.LandingAwaitingApproval)
	assert.Equal(t, []string{"check.sh"}, weakens.Files)
	assert.Contains(t, cli(t, w.World, 0, "land", "reject", weakens.ID, "--reason", "keep the check").Stdout, "rejected by cli: keep the check")

	w.branch("sets-up", rig.Files{"crewlatch.toml": string(settings) + "setup = \"rm -f bad\"\n"})
	setsUp := w.land("sets-up", messages.LandingAwaitingApproval)
	assert.Contains(t, cli(t, w.World, 0, "land", "show", setsUp.ID, "--diff").Stdout, `+setup = "rm -f bad"`)
	assert.Contains(t, atTerminal(t, w.World, "y", "land", "approve", setsUp.ID), "sets-up landed on main")
	evidence := cliJSON[messages.Landing](w, 0, "land", "show", "main")
	assert.Equal(t, []any{setsUp.ID, "cli", "crewlatch.toml"}, []any{evidence.ID, evidence.ApprovedBy, evidence.Approved[0].Path})
}

func TestADisputedSecretStaysHereUntilAPersonAllowsIt(t *testing.T) {
	w, origin := newRemoteWorld(t)
	w.plan("- [ ] Rejected\n- [ ] Allowed\n- [ ] Dropped\n")
	ann := serve(t, w.World, "ann")
	dispute := func(id string) messages.Finish {
		result := call[messages.Finish](t, ann, "task_finish", messages.TaskFinish{ID: id, Dispute: "It is a test's."})
		require.Equal(t, []any{messages.LandingAwaitingApproval, []string{"fixture"}}, []any{result.LandingStatus, result.Files})
		return result
	}
	first := w.claim(ann, "task-1", rig.Files{"work": "", "fixture": madeUpKey})
	cli(t, w.World, 0, "land", "reject", dispute("task-1").Landing)
	require.NoError(t, os.Remove(filepath.Join(first.Dir, "fixture")))
	w.finish(ann, "task-1", messages.TaskDone)

	w.claim(ann, "task-2", rig.Files{"fixture": madeUpKey})
	waiting := dispute("task-2")
	require.NoError(t, w.Commit(w.claim(ann, "task-3", nil).Dir, rig.Files{"half": ""}))
	call[messages.Task](t, ann, "task_update", `{"id":"task-3","action":"release"}`)
	assert.Contains(t, w.git(origin, "for-each-ref"), "task-3")
	assert.NotContains(t, w.allObjects(origin), madeUpKey)
	ann.Close()

	cli(t, w.World, 0, "task", "cancel", "task-3")
	assert.Equal(t, "refs/heads/main", w.git(origin, "for-each-ref", "--format=%(refname)"))
	assert.Contains(t, atTerminal(t, w.World, "a", "review"), "landed on main as", waiting.Landing)
	assert.Equal(t, madeUpKey, w.git(origin, "show", "main:fixture"))
}

func TestAnApprovalDoesNotCoverWhatTheTargetGainsLater(t *testing.T) {
	w := newLandWorld(t, "")
	const approved = "[ ! -e bad ]\n"
	require.NoError(t, rig.Files{"check.sh": approved}.Write(w.Dir))
	atTerminal(t, w.World, "y", "gate", "repin", "tests")
	w.git(w.Dir, "checkout", ".")
	w.branch("approved", rig.Files{"check.sh": approved})
	w.land("approved", messages.LandingLanded)

	require.NoError(t, w.Commit(w.Dir, rig.Files{"check.sh": approved + "[ ! -e worse ]\n"}))
	w.branch("back", rig.Files{"check.sh": approved, "worse": ""})
	assert.Equal(t, []string{"check.sh"}, w.land("back", messages.LandingAwaitingApproval).Files)
}
