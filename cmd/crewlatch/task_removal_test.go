package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/crewlatch/crewlatch/bench/rig"
	"github.com/crewlatch/crewlatch/messages"
)

func TestALockedTreeStaysAndTheFilesOfAnInterruptedRemovalGo(t *testing.T) {
	w := newLandWorld(t, "")
	w.plan("- [ ] First\n")
	ann := serve(t, w.World, "ann")
	dir := w.claim(ann, "task-1", rig.Files{"new": "", "notes.local": ""}).Dir
	w.git(w.Dir, "worktree", "lock", dir)
	require.Equal(t, messages.TaskDone, call[messages.Finish](t, ann, "task_finish", `{"id":"task-1"}`).State)
	assert.FileExists(t, filepath.Join(dir, "new"))
	assert.FileExists(t, filepath.Join(dir, "notes.local"))

	w.git(w.Dir, "worktree", "unlock", dir)
	require.NoError(t, rig.Files{"task-7-old-abcd.removed/file": "", "task-8-old-abcd.ended": ""}.Write(filepath.Dir(dir)))
	assert.Contains(t, w.cleanWithGitKilledAt("worktree remove"), "kept: its removal has stopped halfway")
	assert.Contains(t, cli(t, w.World, 0, "task", "clean").Stdout, "removed")
	assert.Equal(t, "main", w.git(w.Dir, "branch", "--format=%(refname:short)"))
	left, _ := filepath.Glob(filepath.Dir(dir) + "/task-*")
	assert.Empty(t, left)
	assert.NotContains(t, w.git(w.Dir, "worktree", "list"), "task-1")
}

// cleanWithGitKilledAt returns what task clean prints while each git with these arguments dies.
func (w landWorld) cleanWithGitKilledAt(args string) string {
	git, err := exec.LookPath("git")
	require.NoError(w.t, err)
	w.script(".git/bin/git", `case "$*" in *"`+args+`"*) kill $$;; esac; exec `+git+` "$@"`)
	defer func(env []string) { w.Env = env }(w.Env)
	w.Env = append(w.Env, "PATH="+w.Dir+"/.git/bin:"+os.Getenv("PATH"))
	return cli(w.t, w.World, 0, "task", "clean").Stdout
}

// outlive makes it look as if a tree had been kept, and left alone, for longer than its retention.
func (w landWorld) outlive(dir string, files ...string) {
	for _, path := range append(files, dir+".ended", w.git(dir, "rev-parse", "--path-format=absolute", "--git-path", "logs/HEAD")) {
		require.NoError(w.t, os.Chtimes(path, time.Time{}, time.Now().Add(-messages.TreeRetention-time.Hour)))
	}
}

func TestAnAbandonedTreeStaysWhileItMayHoldTheOnlyCopyOfSomething(t *testing.T) {
	w := newLandWorld(t, "")
	w.plan("- [ ] First\n- [ ] Second\n- [ ] Third\n")
	ann := serve(t, w.World, "ann")
	ignoring, nesting, detached := w.claim(ann, "task-1", rig.Files{"notes.local": ""}).Dir, w.claim(ann, "task-2", nil).Dir, w.claim(ann, "task-3", nil).Dir
	w.git(nesting, "-c", "protocol.file.allow=always", "submodule", "-q", "add", w.Dir, "library")
	w.git(nesting+"/library", "-c", "user.name=Ann", "-c", "user.email=ann@example.invalid", "commit", "-qm", "Only here", "--allow-empty")
	w.git(nesting, "commit", "-qam", "Add a submodule")
	w.git(detached, "switch", "-q", "--detach")
	for _, id := range []string{"task-1", "task-2", "task-3"} {
		call[messages.Task](t, ann, "task_update", `{"id":"`+id+`","action":"cancel"}`)
	}
	cli(t, w.World, 0, "task", "clean")
	w.outlive(ignoring, ignoring+"/notes.local")
	w.outlive(nesting)
	w.outlive(detached)
	w.cleanWithGitKilledAt("--ignored")
	require.FileExists(t, ignoring+"/notes.local", "git has not said what it ignores")
	w.outlive(ignoring)
	cli(t, w.World, 0, "task", "clean")
	assert.DirExists(t, nesting+"/library")
	assert.FileExists(t, filepath.Join(filepath.Dir(ignoring), ".kept", filepath.Base(ignoring), "notes.local"))

	for _, dir := range []string{nesting, detached} {
		info, err := os.Stat(dir + ".ended")
		if assert.NoError(t, err) {
			assert.WithinDuration(t, time.Now(), info.ModTime(), time.Hour, "the next claim passes it over")
		}
	}
}

func TestAnEditToAnIgnoredFileKeepsATreeInUse(t *testing.T) {
	w := newLandWorld(t, "")
	w.plan("- [ ] First\n")
	ann := serve(t, w.World, "ann")
	dir := w.claim(ann, "task-1", rig.Files{"data.local/notes": ""}).Dir
	call[messages.Task](t, ann, "task_update", `{"id":"task-1","action":"cancel"}`)
	cli(t, w.World, 0, "task", "clean")
	w.outlive(dir, dir+"/data.local")
	cli(t, w.World, 0, "task", "clean")
	require.FileExists(t, dir+"/data.local/notes")
	w.outlive(dir, dir+"/data.local/notes")
	cli(t, w.World, 0, "task", "clean")
	assert.NoDirExists(t, dir)
}

func TestATaskThatLandsNothingKeepsWhatItHasStaged(t *testing.T) {
	w := newLandWorld(t, "")
	cli(t, w.World, 0, "task", "add", "Research", "--gate", "none")
	ann := serve(t, w.World, "ann")
	claim := w.claim(ann, "task-1", nil)
	assert.Contains(t, fails(t, ann, "land", messages.Land{Branch: claim.Branch}, messages.InvalidInput).Message, "lands nothing")
	require.NoError(t, rig.Files{"shared": "staged", "deep/gone": "staged", "same": "staged"}.Write(claim.Dir))
	w.git(claim.Dir, "add", "--all")
	require.NoError(t, rig.Files{"shared": "edited"}.Write(claim.Dir))
	require.NoError(t, os.RemoveAll(claim.Dir+"/deep"))
	assert.Contains(t, call[messages.Finish](t, ann, "task_finish", `{"id":"task-1","note":"Found."}`).Next, ".staged/shared")
	assert.NoDirExists(t, claim.Dir)
	kept := filepath.Join(filepath.Dir(claim.Dir), ".kept", filepath.Base(claim.Dir))
	for name, want := range map[string]string{"shared": "edited", "same": "staged", ".staged/shared": "staged", ".staged/deep/gone": "staged"} {
		content, _ := os.ReadFile(filepath.Join(kept, name))
		assert.Equal(t, want, string(content), name)
	}
	assert.NoFileExists(t, kept+"/.staged/same")
}

func TestATreeThatOutlivesItsTaskGoesOnceItIsAbandonedAndItsWorkStays(t *testing.T) {
	w := newLandWorld(t, "")
	w.plan("- [ ] First\n- [ ] Second\n- [ ] Third\n")
	ann := serve(t, w.World, "ann")
	first, second := w.claim(ann, "task-1", rig.Files{"deep/loose": "first"}), w.claim(ann, "task-2", nil)
	require.NoError(t, w.Commit(second.Dir, rig.Files{"committed": "second"}))
	call[messages.Task](t, ann, "task_update", `{"id":"task-1","action":"cancel"}`)
	call[messages.Task](t, ann, "task_update", `{"id":"task-2","action":"cancel"}`)
	age := func(paths ...string) {
		for _, path := range paths {
			require.NoError(t, os.Chtimes(path, time.Time{}, time.Now().Add(-messages.TreeRetention-time.Hour)))
		}
	}
	assert.NotContains(t, cli(t, w.World, 0, "task", "clean").Stdout, "removed")
	w.outlive(first.Dir)
	w.outlive(second.Dir)
	cli(t, w.World, 0, "task", "clean")
	assert.DirExists(t, first.Dir, "a file in it is new")
	assert.NoDirExists(t, second.Dir)
	assert.Equal(t, "second", w.git(w.Dir, "show", second.Branch+":committed"))

	// A new tree makes room, also where the hub has forgotten the task.
	forgotten := filepath.Join(filepath.Dir(first.Dir), "task-9-old-abcd")
	w.git(w.Dir, "worktree", "move", first.Dir, forgotten)
	w.git(forgotten, "branch", "-m", messages.TaskBranchPrefix+"task-9-old-abcd")
	require.NoError(t, os.Rename(first.Dir+".ended", forgotten+".ended"))
	w.outlive(forgotten)
	kept := filepath.Join(filepath.Dir(forgotten), ".kept/task-9-old-abcd")
	require.NoError(t, rig.Files{"deep/from-a-removal-that-failed": ""}.Write(kept))
	age(filepath.Join(forgotten, "deep/loose"), kept)
	w.claim(ann, "task-3", nil)
	assert.NoDirExists(t, forgotten)
	assert.FileExists(t, filepath.Join(kept, "deep/loose"))
	assert.Empty(t, w.git(w.Dir, "branch", "--list", "*task-9-*"))
}
