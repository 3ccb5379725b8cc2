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

// The forges have their checks in testdata/e2e. Here the remote is a plain repository, and a person merges in a clone of it.
func TestABranchForReviewIsFollowedByItsContent(t *testing.T) {
	w := newLandWorld(t, "remote = \"origin\"\nvia = \"pull-request\"")
	remote, theirs := filepath.Join(w.Root, "remote.git"), filepath.Join(w.Root, "theirs")
	w.git(w.Dir, "clone", "-q", "--bare", ".", remote)
	w.git(w.Dir, "remote", "add", "origin", remote)
	w.git(w.Dir, "clone", "-q", remote, theirs)
	require.NoError(t, os.WriteFile(filepath.Join(remote, "hooks/post-receive"), []byte("#!/bin/sh\necho Ask for a merge here\n"), 0o700))
	start := w.git(remote, "rev-parse", "main")
	commit := func(dir string, files rig.Files, flags ...string) {
		require.NoError(t, files.Write(dir))
		w.git(dir, "add", "-A")
		w.git(dir, append([]string{"commit", "-qm", "Work"}, flags...)...)
	}
	propose := func(branch string) messages.Landing {
		l := cliJSON[messages.Landing](w, 0, "land", branch)
		require.Equal(t, messages.LandingInReview, l.Status, l.Detail)
		w.git(theirs, "fetch", "-q")
		return l
	}
	show := func(l messages.Landing) messages.Landing {
		return cliJSON[messages.Landing](w, 0, "land", "show", l.ID)
	}

	tree := w.branch("left", rig.Files{"left": "first\n"})
	first := propose("left")
	assert.Contains(t, first.Detail, "Ask for a merge here")
	w.git(theirs, "checkout", "-q", first.Pull.Branch)
	commit(theirs, rig.Files{"theirs": ""})
	w.git(theirs, "push", "-q")
	commit(tree, rig.Files{"left": "amended\n"}, "--amend")
	left := propose("left")
	assert.Equal(t, []any{first.Pull.Branch, messages.LandingCancelled}, []any{left.Pull.Branch, show(first).Status})
	w.git(theirs, "pull", "-q", "--ff-only")
	assert.Equal(t, "amended", w.git(theirs, "show", "HEAD:left", "HEAD:theirs"))

	w.branch("right", rig.Files{"right": ""})
	w.branch("clash", rig.Files{"left": "clash\n"})
	w.branch("unwanted", rig.Files{"unwanted": ""})
	right, clash, unwanted := propose("right"), propose("clash"), propose("unwanted")
	assert.Equal(t, start, w.git(remote, "rev-parse", "main"))

	w.git(theirs, "checkout", "-q", "main")
	w.git(theirs, "merge", "--squash", left.Tested)
	commit(theirs, nil)
	squash := w.git(theirs, "rev-parse", "HEAD")
	w.git(theirs, "cherry-pick", right.Tested)
	commit(theirs, rig.Files{"left": "edited since\n"})
	w.git(theirs, "push", "-q", "origin", "main", ":"+unwanted.Pull.Branch)
	cli(t, w.World, 1, "land")
	assert.Equal(t, []string{squash, ""}, []string{show(left).Commit, show(left).Detail})
	assert.Contains(t, show(right).Detail, "main fails its gates")
	assert.Equal(t, 1, cliJSON[messages.Tasks](w, 0, "task", "list").States[messages.TaskBlocked])
	assert.Equal(t, []any{messages.LandingConflict, []string{"left"}}, []any{show(clash).Status, show(clash).Files})
	assert.Equal(t, messages.PullClosed, show(unwanted).Pull.State)
	assert.Equal(t, clash.Pull.Branch+"\nmain", w.git(remote, "branch", "--format=%(refname:short)"))

	w.git(theirs, "revert", "--no-edit", "HEAD~1")
	w.git(theirs, "push", "-q")
	assert.Contains(t, cli(t, w.World, 1, "land", "right").Stderr, "has since undone it")
}
