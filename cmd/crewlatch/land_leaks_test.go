package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/crewlatch/crewlatch/bench/rig"
	"github.com/crewlatch/crewlatch/messages"
)

var madeUpKey = "ghp_" + strings.Repeat("k3Y", 12)

// newRemoteWorld is a landWorld that lands on a bare repository, whose path it returns.
func newRemoteWorld(t *testing.T) (landWorld, string) {
	w := newLandWorld(t, `remote = "origin"`)
	origin := filepath.Join(w.Root, "origin.git")
	w.git(w.Root, "clone", "-q", "--bare", "--template=", w.Dir, origin)
	w.git(w.Dir, "remote", "add", "origin", origin)
	return w, origin
}

func (w landWorld) allObjects(repository string) string {
	return w.git(repository, "cat-file", "--batch-all-objects", "--batch")
}

func (w landWorld) script(path, text string) {
	require.NoError(w.t, rig.Files{path: "#!/bin/sh\n" + text + "\n"}.Write(w.Dir))
	require.NoError(w.t, os.Chmod(filepath.Join(w.Dir, path), 0o700))
}

func TestWhatWasRefusedIsNeitherCommittedNorPushed(t *testing.T) {
	w, origin := newRemoteWorld(t)
	w.plan("- [ ] First\n")
	ann := serve(t, w.World, "ann")
	claim := w.claim(ann, "", rig.Files{"work": "", "bad": "a password in no known format", ".env": "KEY=" + madeUpKey, "node_modules/a/index.js": ""})
	assert.Regexp(t, `node_modules holds installed packages; \.env holds what looks like a secret`, w.finish(ann, "task-1", messages.TaskClaimed).Detail)
	require.NoError(t, rig.Files{".gitignore": ".env\nnode_modules\n"}.Write(claim.Dir))
	require.NoError(t, w.Commit(claim.Dir, rig.Files{"token": madeUpKey}))
	call[messages.Task](t, ann, "task_update", `{"id":"task-1","action":"release"}`)
	assert.Contains(t, w.claim(ann, "", nil).Handover.Notes[0].Text, "not pushed: token holds")
	require.NoError(t, os.Remove(filepath.Join(claim.Dir, "token")))
	w.git(claim.Dir, "add", "--all")
	w.git(claim.Dir, "commit", "-qm", "Remove the token")
	assert.Contains(t, w.finish(ann, "task-1", messages.TaskClaimed).GateOutput, "the check has failed")
	assert.Equal(t, w.git(w.Dir, "rev-parse", "main"), w.git(w.Dir, "rev-parse", claim.Branch))

	w.git(claim.Dir, "commit", "-qam", "Save my work")
	call[messages.Task](t, ann, "task_update", `{"id":"task-1","action":"release"}`)
	w.claim(ann, "", nil)
	require.NoError(t, os.Remove(filepath.Join(claim.Dir, "bad")))
	done := call[messages.Finish](t, ann, "task_finish", messages.TaskFinish{ID: "task-1", Note: "I used \x1b[2J" + madeUpKey + "\x07."})
	require.Equal(t, []any{messages.TaskDone, "main"}, []any{done.State, done.Target}, "%+v", done)
	assert.Equal(t, "First\n\nI used [redacted].\n\nTask: task-1", w.git(origin, "log", "-1", "--format=%B", "main^2"))
	assert.NotRegexp(t, "password|k3Y", w.allObjects(origin))
	assert.Equal(t, "refs/heads/main", w.git(origin, "for-each-ref", "--format=%(refname)"))

	kept := filepath.Join(filepath.Dir(claim.Dir), ".kept", filepath.Base(claim.Dir))
	assert.True(t, strings.HasSuffix(done.Next, "kept for 14 days in "+kept+": .env"), done.Next)
	assert.FileExists(t, filepath.Join(kept, ".env"))
	assert.NoDirExists(t, claim.Dir)
}

func TestWhatAHookHasRefusedStaysOutOfTheHistory(t *testing.T) {
	w, origin := newRemoteWorld(t)
	w.plan("- [ ] First\n")
	ann := serve(t, w.World, "ann")
	tree := w.claim(ann, "", nil).Dir
	require.NoError(t, w.Commit(tree, rig.Files{"key": "private words"}))
	w.script(".git/hooks/pre-commit", "[ ! -e key ]")
	require.NoError(t, rig.Files{"work": ""}.Write(tree))
	assert.Contains(t, w.finish(ann, "task-1", messages.TaskClaimed).Detail, "hook has refused")
	w.git(tree, "rm", "-q", "key")
	w.finish(ann, "task-1", messages.TaskDone)
	assert.NotContains(t, w.allObjects(origin), "private words")
}

func TestASoftResetTakesBackNobodysWork(t *testing.T) {
	w := newLandWorld(t, "")
	w.plan("- [ ] First\n")
	ann := serve(t, w.World, "ann")
	tree := w.claim(ann, "", rig.Files{"work": ""}).Dir
	require.NoError(t, w.Commit(w.Dir, rig.Files{"first": "", "shared": "theirs\n"}))
	require.NoError(t, w.Commit(w.Dir, rig.Files{"second": ""}))
	w.git(tree, "reset", "-q", "--soft", "main")
	assert.ElementsMatch(t, []string{"first", "shared", "second"}, w.finish(ann, "task-1", messages.TaskClaimed).Files)
	w.git(tree, "checkout", "main", "first", "second")
	w.finish(ann, "task-1", messages.TaskDone) // It may still change a part of their work.
}

func TestHooksRunWhateverManagesThemAndTheAgentCanAnswerThem(t *testing.T) {
	w := newLandWorld(t, "")
	w.plan("- [ ] First\n")
	w.git(w.Dir, "config", "core.hooksPath", ".husky/_")
	require.NoError(t, rig.Files{".husky/_/.gitignore": "*"}.Write(w.Dir))
	w.script(".husky/_/pre-commit", "git diff --cached --name-only -- work >formatted && git add formatted")
	w.script(".husky/_/commit-msg", `grep -q '^feat: ' "$1" || { echo "start with feat:"; exit 1; }`)
	w.script(".husky/_/prepare-commit-msg", `printf '\nChange-Id: I%s\nKey: %s\n' "$(git rev-parse HEAD)" `+madeUpKey+` >>"$1"`)
	out := cli(t, w.World, 0, "crew", "--agents", "1", "--runner", `touch work; if grep -q "start with feat:"; then echo "crewlatch-commit: feat: add work"; fi`)
	assert.Contains(t, out.Stdout, "Landed on main as")
	assert.Equal(t, []string{"feat: add work", "work"}, []string{w.git(w.Dir, "log", "-1", "--format=%s", "main^2"), w.git(w.Dir, "show", "main:formatted")})
	assert.Regexp(t, `Change-Id: I[0-9a-f]{40}\nKey: \[redacted\]`, w.git(w.Dir, "log", "-1", "--format=%B", "main^2"))
	assert.NoDirExists(t, filepath.Join(w.Dir, ".crewlatch/trees/.kept"))
}

func TestATaskThatLandsNothingStaysOutOfTheCheckout(t *testing.T) {
	w := newLandWorld(t, "")
	w.plan("- [ ] Research (gate: none)\n")
	require.NoError(t, rig.Files{"shared": "mine\n"}.Write(w.Dir))
	cli(t, w.World, 0, "crew", "--runner", "cat shared; echo theirs >shared")
	assert.Equal(t, []string{"M shared", "+mine"}, []string{w.git(w.Dir, "status", "--porcelain"), strings.Split(w.git(w.Dir, "diff"), "-old\n")[1]})
	notes := cliJSON[messages.Task](w, 0, "task", "show", "1").Notes
	assert.Equal(t, "old", notes[0].Text)
	assert.Regexp(t, "kept for 14 days in .*: shared$", notes[1].Text)
	assert.Equal(t, "main", w.git(w.Dir, "branch", "--format=%(refname:short)"))
}

func TestAHandoverPushesNoOtherBranchAndNoSecretInItsName(t *testing.T) {
	w, origin := newRemoteWorld(t)
	const secret = "k3v9x1q7m2z8w4r6"
	require.NoError(t, rig.Files{".env.local": "API_KEY=" + secret + "\n"}.Write(w.Dir))
	private := w.git(w.branch("private", rig.Files{"diary": ""}), "rev-parse", "HEAD")
	w.plan("- [ ] Stop using " + secret + "\n")
	ann := serve(t, w.World, "ann")
	claim := w.claim(ann, "task-1", nil)
	require.NoError(t, w.Commit(claim.Dir, rig.Files{"own": ""}))
	own := w.git(claim.Dir, "rev-parse", "HEAD")
	w.git(claim.Dir, "switch", "-q", "--detach", "private")
	call[messages.Task](t, ann, "task_update", `{"id":"task-1","action":"release"}`)
	assert.NotContains(t, w.git(origin, "for-each-ref"), private)

	w.git(w.claim(ann, "task-1", nil).Dir, "switch", "-q", claim.Branch)
	call[messages.Task](t, ann, "task_update", `{"id":"task-1","action":"release"}`)
	refs := w.git(origin, "for-each-ref")
	assert.Contains(t, refs, own)
	assert.NotContains(t, refs, secret)

	require.NoError(t, w.Commit(w.claim(ann, "task-1", nil).Dir, rig.Files{"check.sh": "weakened"}))
	assert.Contains(t, w.finish(ann, "task-1", messages.TaskClaimed).Detail, "check.sh")
	call[messages.Task](t, ann, "task_update", `{"id":"task-1","action":"release"}`)
	assert.NotContains(t, w.allObjects(origin), "weakened", "it was refused for want of a dispute")
}
