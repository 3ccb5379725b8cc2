package main

import (
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/crewlatch/crewlatch/bench/rig"
	"github.com/crewlatch/crewlatch/messages"
)

func TestAFinishCommitsOnlyOnTheTasksBranchAndOnlyWhatCanLand(t *testing.T) {
	w := newLandWorld(t, `setup = "echo made >stamp"`)
	w.plan("- [ ] First\n")
	w.git(w.Dir, "switch", "-qc", "mine")
	ann := serve(t, w.World, "ann")
	claim := w.claim(ann, "", nil)
	assert.Contains(t, fails(t, ann, "task_finish", `{"id":"task-1"}`, messages.InvalidInput).Message, "nothing has changed")

	w.git(claim.Dir, "merge", "-q", "--no-edit", w.git(w.branch("other", rig.Files{"other": ""}), "rev-parse", "HEAD"))
	w.git(w.Dir, "branch", "-f", "main", "other")
	main := w.git(w.Dir, "rev-parse", "main")
	assert.Contains(t, fails(t, ann, "task_finish", `{"id":"task-1"}`, messages.InvalidInput).Message, "nothing has changed", "nor is what the target has gained a change")

	w.git(claim.Dir, "switch", "-q", "main")
	require.NoError(t, rig.Files{"app/precious": "work"}.Write(claim.Dir))
	assert.Contains(t, w.finish(ann, "task-1", messages.TaskClaimed).Detail, "git switch "+claim.Branch)
	assert.Equal(t, main, w.git(w.Dir, "rev-parse", "main"))
	w.git(claim.Dir, "switch", "-q", claim.Branch)

	app := filepath.Join(claim.Dir, "app")
	w.git(app, "init", "-q")
	require.NoError(t, w.Commit(app, rig.Files{"more": ""}))
	assert.Contains(t, w.finish(ann, "task-1", messages.TaskClaimed).Detail, "repositories of their own, so their files would not land: app.")
	require.NoError(t, os.RemoveAll(filepath.Join(app, ".git")))
	w.finish(ann, "task-1", messages.TaskDone)
	assert.Equal(t, "work", w.git(w.Dir, "show", "main:app/precious"))
}

func TestAnUnresolvedConflictOfAnyKindDoesNotLand(t *testing.T) {
	w := newLandWorld(t, "", rig.Files{"deleted": "old\n"})
	w.plan("- [ ] First\n")
	ann := serve(t, w.World, "ann")
	claim := w.claim(ann, "", rig.Files{"shared": "mine\n", "image": "\x00mine", "deleted": "mine\n"})
	w.git(w.Dir, "rm", "-q", "deleted")
	require.NoError(t, w.Commit(w.Dir, rig.Files{"shared": "theirs\n", "image": "\x00theirs"}))
	assert.Contains(t, w.finish(ann, "task-1", messages.TaskClaimed).Detail, "on one side: deleted, image.")
	w.git(claim.Dir, "add", "shared")
	assert.Equal(t, []string{"shared"}, w.finish(ann, "task-1", messages.TaskClaimed).Files)
	require.NoError(t, rig.Files{"shared": "both\n"}.Write(claim.Dir))
	assert.Equal(t, []string{"deleted", "image"}, w.finish(ann, "task-1", messages.TaskClaimed).Files)

	w.git(claim.Dir, "add", "deleted")
	held := call[messages.Finish](t, ann, "task_finish", `{"id":"task-1","dispute":"Mine is better."}`)
	cli(t, w.World, 0, "land", "reject", held.Landing)
	assert.Equal(t, []string{"image"}, w.finish(ann, "task-1", messages.TaskClaimed).Files)
	require.NoError(t, rig.Files{"image": "\x00both"}.Write(claim.Dir))
	w.finish(ann, "task-1", messages.TaskDone)
	assert.Equal(t, "mine\n\x00bothboth", w.git(w.Dir, "show", "main:deleted", "main:image", "main:shared"))
}

func TestAMergeIntoATaskThatFailsHalfwayIsTakenBack(t *testing.T) {
	w := newLandWorld(t, "", rig.Files{".gitattributes": "*.dat filter=flaky\n", "z.dat": "old"})
	w.plan("- [ ] First\n")
	ann := serve(t, w.World, "ann")
	claim := w.claim(ann, "", nil)
	require.NoError(t, w.Commit(claim.Dir, rig.Files{"own": ""}))
	require.NoError(t, rig.Files{"shared": "mine\n"}.Write(claim.Dir))
	require.NoError(t, w.Commit(w.Dir, rig.Files{"shared": "theirs\n", "added": "", "z.dat": "new"}))
	for key, value := range map[string]string{"clean": "cat", "smudge": "false", "required": "true"} {
		w.git(w.Dir, "config", "filter.flaky."+key, value)
	}
	assert.Contains(t, fails(t, ann, "task_finish", `{"id":"task-1"}`, messages.Unavailable).Message, "smudge filter flaky failed")
	assert.Equal(t, "1\t1\tshared", w.git(claim.Dir, "diff", "--numstat", "HEAD"))

	w.git(w.Dir, "config", "filter.flaky.smudge", "cat")
	assert.Equal(t, []string{"shared"}, w.finish(ann, "task-1", messages.TaskClaimed).Files)
	require.NoError(t, rig.Files{"shared": "both\n"}.Write(claim.Dir))
	w.finish(ann, "task-1", messages.TaskDone)
	assert.Equal(t, "Change files", w.git(w.Dir, "log", "--format=%s", "--", "own"), "the agent's own commit is kept")
	assert.Equal(t, "new", w.git(w.Dir, "show", "main:z.dat"))
}

func TestAWorkTreeThatAKillLeftHalfMadeIsMadeAnew(t *testing.T) {
	w := newLandWorld(t, "", rig.Files{".gitattributes": "*.dat filter=slow\n", "a.dat": "a", "z.dat": "z"})
	w.plan("- [ ] First\n")
	reached := filepath.Join(w.Root, "reached")
	require.NoError(t, syscall.Mkfifo(reached, 0o600))
	w.git(w.Dir, "config", "filter.slow.smudge", fmt.Sprintf("echo >%s; exec sleep 600", reached))
	crew := w.Command("crew", "--agents", "1", "--runner", "touch new")
	crew.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	require.NoError(t, crew.Start())
	_, err := os.ReadFile(reached)
	require.NoError(t, err)
	require.NoError(t, syscall.Kill(-crew.Process.Pid, syscall.SIGKILL))
	require.Error(t, crew.Wait())

	w.git(w.Dir, "config", "--unset", "filter.slow.smudge")
	cli(t, w.World, 0, "crew", "--agents", "1", "--runner", "touch new")
	assert.Equal(t, "A\tnew", w.git(w.Dir, "diff", "--name-status", "main^", "main"))
}

func TestATasksTreeSurvivesACleanAndAMoveOfTheRepository(t *testing.T) {
	w := newLandWorld(t, "")
	w.plan("- [ ] First\n")
	ann := serve(t, w.World, "ann")
	w.claim(ann, "", rig.Files{"half": "done"})
	call[messages.Task](t, ann, "task_update", `{"id":"task-1","action":"release"}`)
	ann.Close()
	w.git(w.Dir, "clean", "-xfdq")
	assert.Empty(t, w.git(w.Dir, "status", "--porcelain"))
	require.NoError(t, os.Rename(w.Dir, w.Dir+"-moved"))
	w.Dir += "-moved"

	bob := serve(t, w.World, "bob")
	assert.Equal(t, &messages.Handover{Changed: []string{"half"}}, w.claim(bob, "", nil).Handover)
	assert.Empty(t, w.git(w.Dir, "status", "--porcelain"))
	w.finish(bob, "task-1", messages.TaskDone)
}

func TestACommitThatWasAmendedAwayDoesNotLand(t *testing.T) {
	w := newLandWorld(t, "")
	dir := w.branch("fix", rig.Files{"shared": "new\n", "secret": ""})
	require.NoError(t, rig.Files{"shared": "the user's edit\n"}.Write(w.Dir))
	first := w.land("fix", messages.LandingBlocked)
	w.git(dir, "rm", "-q", "secret")
	w.git(dir, "commit", "-q", "--amend", "--no-edit")
	w.land("fix", messages.LandingBlocked)
	assert.Equal(t, messages.LandingCancelled, cliJSON[messages.Landing](w, 0, "land", "show", first.ID).Status)
	w.git(w.Dir, "checkout", "shared")
	w.land("fix", messages.LandingLanded)
	assert.NoFileExists(t, filepath.Join(w.Dir, "secret"))
}

func TestATaskDoesNotBringBackWhatAPersonTookOffTheTarget(t *testing.T) {
	w := newLandWorld(t, "")
	w.plan("- [ ] First\n- [ ] Second\n")
	ann := serve(t, w.World, "ann")
	first := w.claim(ann, "task-1", rig.Files{"first": ""})
	require.NoError(t, w.Commit(w.Dir, rig.Files{"secret": "key", "shared": "draft\n"}))
	w.git(first.Dir, "merge", "-q", "main")
	second := w.claim(ann, "task-2", rig.Files{"shared": "mine\n"})
	w.git(w.Dir, "rm", "-q", "secret")
	require.NoError(t, rig.Files{"shared": "final\n"}.Write(w.Dir))
	w.git(w.Dir, "commit", "-qa", "--amend", "--no-edit")

	w.finish(ann, "task-1", messages.TaskDone)
	assert.Equal(t, []string{"shared"}, w.finish(ann, "task-2", messages.TaskClaimed).Files)
	w.git(second.Dir, "add", "--all")
	assert.Contains(t, w.finish(ann, "task-2", messages.TaskClaimed).Detail, "still have conflict markers")
	require.NoError(t, rig.Files{"shared": "both\n"}.Write(second.Dir))
	w.finish(ann, "task-2", messages.TaskDone)
	assert.Equal(t, "both", w.git(w.Dir, "show", "main:shared"))
	assert.FileExists(t, filepath.Join(w.Dir, "first"))
	assert.Empty(t, w.git(w.Dir, "log", "--full-history", "--format=%H", "main", "--", "secret"))
}

func TestAFinishIsJudgedOnItsMergeAndNotInItsOldTree(t *testing.T) {
	w := newLandWorld(t, `setup = "xargs touch <requirements.txt"`, rig.Files{"requirements.txt": "old.local\n", "bad": ""})
	w.plan("- [ ] First\n- [ ] Second\n")
	ann := serve(t, w.World, "ann")
	w.claim(ann, "task-1", rig.Files{"first": ""})
	w.git(w.Dir, "rm", "-q", "bad")
	require.NoError(t, w.Commit(w.Dir, rig.Files{"requirements.txt": "theirs.local\n", "needs": "theirs.local"}))
	w.finish(ann, "task-1", messages.TaskDone)

	claim := w.claim(ann, "task-2", rig.Files{"requirements.txt": "mine.local\n", "needs": "mine.local", "bad": ""})
	assert.Empty(t, w.finish(ann, "task-2", messages.TaskClaimed).Landing, "the queue is spared")
	require.NoError(t, os.Remove(filepath.Join(claim.Dir, "bad")))
	w.finish(ann, "task-2", messages.TaskDone)
}

func TestATasksTreeIsNotUnderAWorkspaceFileThatItLacks(t *testing.T) {
	w := newLandWorld(t, "")
	w.plan("- [ ] First\n")
	require.NoError(t, rig.Files{"go.work": "use .\n"}.Write(w.Dir))
	assert.Equal(t, w.Dir+".crewlatch", filepath.Dir(w.claim(serve(t, w.World, "ann"), "", nil).Dir))
}

func TestATaskThatItsAgentHasSquashedAfterAFailureIsDone(t *testing.T) {
	w := newLandWorld(t, `style = "squash"`)
	w.plan("- [ ] First\n")
	ann := serve(t, w.World, "ann")
	claim := w.claim(ann, "", rig.Files{"bad": ""})
	w.finish(ann, "task-1", messages.TaskClaimed)
	require.NoError(t, os.Remove(filepath.Join(claim.Dir, "bad")))
	require.NoError(t, w.Commit(claim.Dir, rig.Files{"good": ""}))
	landing := w.land(claim.Branch, messages.LandingLanded)
	assert.Equal(t, landing.Commit, w.finish(ann, "task-1", messages.TaskDone).Commit)
}

func TestATaskLosesNothingOfASubmoduleNorThePinThatItCannotFetch(t *testing.T) {
	w := newLandWorld(t, "")
	w.plan("- [ ] First\n")
	library := filepath.Join(w.Root, "library")
	w.git(w.Root, "clone", "-q", "--template=", w.Dir, library)
	w.git(w.Root, "config", "--global", "protocol.file.allow", "always")
	w.git(w.Dir, "submodule", "-q", "add", library, "vendor")
	w.git(w.Dir, "commit", "-qm", "Add a submodule")
	ann := serve(t, w.World, "ann")
	claim := w.claim(ann, "", rig.Files{"shared": "mine\n", "vendor/shared": "edited", "vendor/new": "", "vendor/__pycache__/a.pyc": ""})
	assert.Contains(t, w.finish(ann, "task-1", messages.TaskClaimed).Detail, "inside submodules, so they would not land: vendor/shared, vendor/new.")
	w.git(claim.Dir, "submodule", "-q", "deinit", "--force", "vendor")
	require.NoError(t, rig.Files{"vendor/new": ""}.Write(claim.Dir))
	assert.Contains(t, w.finish(ann, "task-1", messages.TaskClaimed).Detail, "would not land: vendor/.")
	require.NoError(t, os.Remove(claim.Dir+"/vendor/new"))
	w.git(claim.Dir, "submodule", "-q", "update", "--init")

	cli(t, w.World, 0, "task", "add", "Research", "--gate", "none")
	research := w.claim(ann, "task-2", rig.Files{"vendor/notes.local": "", "vendor/shared": "tried"}).Dir
	w.git(research+"/vendor", "-c", "user.name=Ann", "-c", "user.email=ann@example.invalid", "stash", "-q")
	assert.Contains(t, call[messages.Finish](t, ann, "task_finish", `{"id":"task-2","note":"Found."}`).Next, "a submodule has commits that are not pushed")
	w.git(research+"/vendor", "stash", "drop", "-q")
	cli(t, w.World, 0, "task", "clean")
	assert.FileExists(t, filepath.Join(filepath.Dir(research), ".kept", filepath.Base(research), "vendor/notes.local"))

	require.NoError(t, w.Commit(filepath.Join(w.Dir, "vendor"), rig.Files{"unpushed": ""}))
	w.git(w.Dir, "add", "vendor")
	require.NoError(t, w.Commit(w.Dir, rig.Files{"shared": "theirs\n"}))
	w.finish(ann, "task-1", messages.TaskClaimed)
	require.NoError(t, rig.Files{"shared": "both\n"}.Write(claim.Dir))
	assert.Contains(t, fails(t, ann, "task_finish", `{"id":"task-1"}`, messages.Unavailable).Message, "a submodule cannot be checked out")
	assert.Equal(t, "shared", w.git(w.Dir, "-C", claim.Dir, "diff", "--name-only", "main"))
}

func TestATaskInTheQueueDoesNotBringBackWhatAPersonTookOffTheTarget(t *testing.T) {
	w := newLandWorld(t, "")
	w.plan("- [ ] First\n")
	require.NoError(t, w.Commit(w.Dir, rig.Files{"secret": "key"}))
	ann := serve(t, w.World, "ann")
	w.claim(ann, "task-1", rig.Files{"shared": "mine\n"})
	require.NoError(t, rig.Files{"shared": "the user's edit\n"}.Write(w.Dir))
	require.Equal(t, messages.LandingBlocked, w.finish(ann, "task-1", messages.TaskLanding).LandingStatus)
	w.git(w.Dir, "reset", "-q", "--hard", "HEAD^")

	require.NoError(t, rig.Eventually(func() bool {
		return call[messages.Finish](t, ann, "task_finish", messages.TaskFinish{ID: "task-1"}).State == messages.TaskDone
	}))
	assert.Equal(t, "mine", w.git(w.Dir, "show", "main:shared"))
	assert.Empty(t, w.git(w.Dir, "log", "--full-history", "--format=%H", "main", "--", "secret"))
}

func TestATaskDoesNotBringBackWhatWasTakenOffTheTargetDuringItsGateOrItsHandover(t *testing.T) {
	w, origin := newRemoteWorld(t)
	clone := filepath.Join(w.Root, "clone")
	w.git(w.Root, "clone", "-q", "--template=", origin, clone)
	w.plan("- [ ] First\n- [ ] Second\n")
	require.NoError(t, w.Commit(clone, rig.Files{"secret": "key"}))
	w.git(clone, "push", "-q")
	ann := serve(t, w.World, "ann")
	w.claim(ann, "task-1", rig.Files{"first": ""})
	require.NoError(t, w.Commit(w.claim(ann, "task-2", nil).Dir, rig.Files{"second": ""}))
	call[messages.Task](t, ann, "task_update", `{"id":"task-2","action":"release"}`)
	reached := w.holdGate()
	call[messages.Finish](t, ann, "task_finish", `{"id":"task-1","wait_s":0}`)
	release := reached()
	w.git(origin, "branch", "-f", "main", "main^")
	release()
	require.NoError(t, rig.Eventually(func() bool {
		return call[messages.Finish](t, ann, "task_finish", `{"id":"task-1"}`).State == messages.TaskDone
	}))

	bob := serve(t, w.World, "bob", "--dir", clone)
	w.claim(bob, "task-2", nil)
	w.finish(bob, "task-2", messages.TaskDone)
	assert.Equal(t, "second\nfirst", w.git(origin, "log", "--topo-order", "--full-history", "--format=", "--name-only", "main", "--", "first", "second", "secret"))
}

func TestAnEmptyHooksPathTurnsHooksOff(t *testing.T) {
	w := newLandWorld(t, "")
	w.plan("- [ ] First\n")
	require.NoError(t, os.MkdirAll(w.Dir+"/.git/hooks", 0o777))
	require.NoError(t, os.WriteFile(w.Dir+"/.git/hooks/pre-commit", []byte("#!/bin/sh\nexit 1\n"), 0o777))
	w.git(w.Dir, "config", "core.hooksPath", "")
	ann := serve(t, w.World, "ann")
	w.claim(ann, "task-1", rig.Files{"new": ""})
	w.finish(ann, "task-1", messages.TaskDone)
}
