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

func TestATaskNeitherCommitsNorLosesIgnoredFiles(t *testing.T) {
	const rules = ".env\nout/\nscratch/\n"
	w := newLandWorld(t, "", rig.Files{".gitignore": rules, ".worktreeinclude": ".env\n"})
	require.NoError(t, rig.Files{".env": "PASSWORD=of no known format\n"}.Write(w.Dir))
	w.plan("- [ ] First\n")
	ann := serve(t, w.World, "ann")
	claim := w.claim(ann, "", rig.Files{".gitignore": "out/\nscratch/\n", "shared": "mine\n", "out/result": "", "scratch/notes": ""})
	assert.Contains(t, w.finish(ann, "task-1", messages.TaskClaimed).Detail, ".env is a file that the user's checkout")

	require.NoError(t, rig.Files{".gitignore": rules}.Write(claim.Dir))
	require.NoError(t, w.Commit(w.Dir, rig.Files{"shared": "theirs\n", "out": "a file"}))
	assert.Contains(t, w.finish(ann, "task-1", messages.TaskClaimed).Detail, "would overwrite ignored files; move them away: out")
	require.NoError(t, os.Rename(filepath.Join(claim.Dir, "out/result"), filepath.Join(claim.Dir, "scratch/result")))
	require.NoError(t, os.Remove(filepath.Join(claim.Dir, "out")))

	assert.Equal(t, []string{"shared"}, w.finish(ann, "task-1", messages.TaskClaimed).Files)
	require.NoError(t, rig.Files{"shared": "both\n"}.Write(claim.Dir))
	w.git(filepath.Join(claim.Dir, "scratch"), "init", "-q")
	w.git(claim.Dir, "update-index", "--assume-unchanged", "check.sh")
	require.NoError(t, rig.Files{"check.sh": "an edit that git overlooks"}.Write(claim.Dir))
	call[messages.Finish](t, ann, "task_finish", messages.TaskFinish{ID: "task-1", Note: "I log in with of no known format."})
	assert.Contains(t, w.git(w.Dir, "log", "main"), "I log in with [redacted].")
	assert.FileExists(t, filepath.Join(filepath.Dir(claim.Dir), ".kept", filepath.Base(claim.Dir), "scratch/notes"))
	assert.FileExists(t, filepath.Join(filepath.Dir(claim.Dir), ".kept", filepath.Base(claim.Dir), "check.sh"))
}

func TestGitCommandsOfTheAgentsHideNoConflict(t *testing.T) {
	const markers = "<<<<<<< HEAD\nmine\n=======\ntheirs\n>>>>>>> main\n"
	w := newLandWorld(t, "", rig.Files{"fixture": markers})
	w.plan("- [ ] First\n")
	ann := serve(t, w.World, "ann")
	claim := w.claim(ann, "", nil)
	require.NoError(t, w.Commit(claim.Dir, rig.Files{"shared": markers, "fixture": markers + markers, "image": "\x00mine"}))
	assert.Contains(t, w.finish(ann, "task-1", messages.TaskClaimed).Detail, "nothing was committed: shared holds conflict markers.")
	require.NoError(t, rig.Files{"keys.local": "mine"}.Write(w.Dir))
	copied := w.branch("copied", rig.Files{"shared": markers})
	require.NoError(t, w.Commit(copied, rig.Files{".gitignore": "", "keys.local": "mine"}))
	assert.Regexp(t, "^keys.local is a file that the user's checkout .*; shared holds conflict markers$", w.land("copied", messages.LandingAwaitingApproval).Detail)

	require.NoError(t, rig.Files{"shared": "both\n"}.Write(claim.Dir))
	require.NoError(t, w.Commit(w.Dir, rig.Files{"image": "\x00theirs"}))
	assert.Equal(t, []string{"image"}, w.finish(ann, "task-1", messages.TaskClaimed).Files)
	w.git(claim.Dir, "reset", "-q")
	assert.Equal(t, []string{"image"}, w.finish(ann, "task-1", messages.TaskClaimed).Files)
	w.git(claim.Dir, "add", "image")
	w.finish(ann, "task-1", messages.TaskDone)
}
