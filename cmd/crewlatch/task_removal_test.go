package main

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/crewlatch/crewlatch/bench/rig"
	"github.com/crewlatch/crewlatch/messages"
)

func TestALockedTreeStaysAndTheFilesOfAnInterruptedRemovalGo(t *testing.T) {
	w := newLandWorld(t, "")
	w.plan("- [ ] First\n")
	ann := serve(t, w.World, "ann")
	dir := w.claim(ann, "task-1", rig.Files{"new": ""}).Dir
	w.git(w.Dir, "worktree", "lock", dir)
	require.Equal(t, messages.TaskDone, call[messages.Finish](t, ann, "task_finish", `{"id":"task-1"}`).State)
	assert.FileExists(t, filepath.Join(dir, "new"))

	w.git(w.Dir, "worktree", "unlock", dir)
	require.NoError(t, rig.Files{"task-7-old-abcd.removed/file": ""}.Write(filepath.Dir(dir)))
	cli(t, w.World, 0, "task", "clean")
	left, _ := filepath.Glob(filepath.Dir(dir) + "/task-*")
	assert.Empty(t, left)
	assert.NotContains(t, w.git(w.Dir, "worktree", "list"), "task-1")
}
