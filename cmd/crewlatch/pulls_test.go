package main

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/crewlatch/crewlatch/bench/rig"
	"github.com/crewlatch/crewlatch/messages"
)

// pullWorld's remote is a plain repository, and a person merges in a clone of it. The forges have their checks in testdata/e2e.
type pullWorld struct {
	landWorld
	remote, theirs string
}

func newPullWorld(t *testing.T, land string) pullWorld {
	w := pullWorld{landWorld: newLandWorld(t, "remote = \"origin\"\nvia = \"pull-request\"\n"+land)}
	w.remote, w.theirs = filepath.Join(w.Root, "remote.git"), filepath.Join(w.Root, "theirs")
	w.git(w.Dir, "clone", "-q", "--bare", ".", w.remote)
	w.git(w.Dir, "remote", "add", "origin", "../remote.git")
	w.git(w.Dir, "clone", "-q", w.remote, w.theirs)
	w.script("../remote.git/hooks/post-receive", "echo Ask for a merge here")
	return w
}

func (w pullWorld) commit(dir string, files rig.Files, flags ...string) {
	require.NoError(w.t, files.Write(dir))
	w.git(dir, "add", "-A")
	w.git(dir, append([]string{"commit", "-qm", "Work"}, flags...)...)
}

func (w pullWorld) propose(branch string) messages.Landing {
	w.t.Helper()
	l := cliJSON[messages.Landing](w.landWorld, 0, "land", branch)
	require.Equal(w.t, messages.LandingInReview, l.Status, l.Detail)
	w.git(w.theirs, "fetch", "-q")
	return l
}

func (w pullWorld) show(l messages.Landing) messages.Landing {
	return cliJSON[messages.Landing](w.landWorld, 0, "land", "show", l.ID)
}

func (w pullWorld) squash(commit string) {
	w.git(w.theirs, "merge", "--squash", commit)
	w.commit(w.theirs, nil)
	w.git(w.theirs, "push", "-q")
}

func TestABranchForReviewIsFollowedByItsContent(t *testing.T) {
	w := newPullWorld(t, "")
	remote, theirs, commit, propose, show := w.remote, w.theirs, w.commit, w.propose, w.show
	start := w.git(remote, "rev-parse", "main")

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

	rightTree := w.branch("right", rig.Files{"right": ""})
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
	assert.Equal(t, 1, cliJSON[messages.Tasks](w.landWorld, 0, "task", "list").States[messages.TaskBlocked])
	assert.Equal(t, []any{messages.LandingConflict, []string{"left"}}, []any{show(clash).Status, show(clash).Files})
	assert.Equal(t, messages.PullClosed, show(unwanted).Pull.State)
	assert.Equal(t, clash.Pull.Branch+"\nmain", w.git(remote, "branch", "--format=%(refname:short)"))

	w.git(theirs, "revert", "--no-edit", "HEAD~1")
	w.git(theirs, "push", "-q")
	assert.Contains(t, w.land("right", messages.LandingConflict).Detail, "has since undone it")
	commit(rightTree, rig.Files{"more": ""})
	assert.Equal(t, []string{"right"}, w.land("right", messages.LandingConflict).Files)
}

func TestATaskWhoseMergeFailsTheGatesIsUnverified(t *testing.T) {
	w := newPullWorld(t, "")
	w.plan("- [ ] First\n")
	ann := serve(t, w.World, "ann")
	w.claim(ann, "", rig.Files{"left": ""})
	l := w.show(messages.Landing{ID: w.finish(ann, "task-1", messages.TaskLanding).Landing})
	w.git(w.theirs, "fetch", "-q")
	require.NoError(t, rig.Files{"bad": ""}.Write(w.theirs))
	w.squash(l.Tested)
	cli(t, w.World, 0, "land")
	done := w.finish(ann, "task-1", messages.TaskDone)
	assert.True(t, done.Unverified)
	assert.Contains(t, done.Reason, "main fails its gates")
}

func TestATaskIsDoneOnceItsPullRequestIsMergedAfterItCameBack(t *testing.T) {
	w := newPullWorld(t, "")
	w.plan("- [ ] First\n")
	ann := serve(t, w.World, "ann")
	tree := w.claim(ann, "", rig.Files{"work": "mine\n"}).Dir
	l := w.show(messages.Landing{ID: w.finish(ann, "task-1", messages.TaskLanding).Landing})
	w.commit(w.theirs, rig.Files{"work": "theirs\n"})
	w.git(w.theirs, "push", "-q")
	cli(t, w.World, 1, "land")
	w.git(w.theirs, "fetch", "-q")
	w.git(w.theirs, "merge", "-q", "--no-edit", "-Xtheirs", l.Tested)
	w.git(w.theirs, "push", "-q")
	w.git(w.Dir, "fetch", "-q")
	w.git(tree, "reset", "-q", "--hard", "origin/main")
	w.finish(ann, "task-1", messages.TaskDone)
}

func TestAMergeLandsOnlyIfSomeOfTheWorkIsInIt(t *testing.T) {
	for script, want := range map[string]messages.LandingStatus{
		"git mv work moved":        messages.LandingLanded,
		"echo amended >work":       messages.LandingLanded,
		"git rm -q work; >another": messages.LandingFailed,
	} {
		t.Run(script, func(t *testing.T) {
			w := newPullWorld(t, "")
			w.branch("work", rig.Files{"work": "mine\n"})
			l := w.propose("work")
			w.git(w.theirs, "checkout", "-q", l.Pull.Branch)
			w.git(w.theirs, "-c", "alias.review=!"+script, "review")
			w.commit(w.theirs, nil)
			w.git(w.theirs, "push", "-q")
			w.git(w.theirs, "checkout", "-q", "main")
			w.squash(l.Pull.Branch)
			w.Run("", "land")
			assert.Equal(t, want, w.show(l).Status)
		})
	}
}

func TestAFixThatOnlyTakesBackIsNotLostToASquash(t *testing.T) {
	w := newPullWorld(t, "")
	tree := w.branch("work", rig.Files{"kept": "", "debug": "on\n"})
	first := w.propose("work")
	w.git(tree, "rm", "-q", "debug")
	w.commit(tree, nil)
	fix := w.propose("work")
	w.squash(first.Tested)
	require.Equal(t, fix.ID, w.propose("work").ID, "the target has not got the fix")
	w.commit(tree, rig.Files{"more": ""})
	assert.Equal(t, "D\tdebug\nA\tmore", w.git(w.theirs, "diff", "--name-status", "main..."+w.propose("work").Tested))
}

func TestATaskThatCameBackDoesNotKeepASquashThatWasReverted(t *testing.T) {
	w := newPullWorld(t, "")
	w.plan("- [ ] First\n")
	ann := serve(t, w.World, "ann")
	tree := w.claim(ann, "", rig.Files{"work": "mine\n"}).Dir
	l := w.show(messages.Landing{ID: w.finish(ann, "task-1", messages.TaskLanding).Landing})
	cli(t, w.World, 0, "land", "cancel", l.ID)
	w.git(w.theirs, "fetch", "-q")
	w.squash(l.Tested)
	w.git(w.theirs, "revert", "--no-edit", "HEAD")
	w.git(w.theirs, "push", "-q")
	require.NoError(t, rig.Files{"fix": ""}.Write(tree))
	w.finish(ann, "task-1", messages.TaskClaimed)
	assert.NoFileExists(t, tree+"/work")
}

func TestWhatAPersonTakesOffABranchStaysOff(t *testing.T) {
	w := newPullWorld(t, "")
	tree := w.branch("work", rig.Files{"kept": ""})
	w.commit(tree, rig.Files{"private": "words\n"})
	branch := w.propose("work").Pull.Branch
	w.git(w.remote, "branch", "-f", branch, branch+"^")
	w.propose("work")
	w.commit(tree, rig.Files{"more": ""})
	w.propose("work")
	assert.Equal(t, "more\nkept", w.git(w.remote, "log", "--format=", "--name-only", "main.."+branch))

	w.git(w.theirs, "checkout", "-q", branch)
	w.git(w.theirs, "rm", "-q", "more", "kept")
	w.commit(w.theirs, rig.Files{"other": ""})
	w.git(w.theirs, "push", "-q")
	assert.Contains(t, w.land("work", messages.LandingFailed).Detail, "taken all its work back")
}

func TestAFixDoesNotBringBackWhatWasTakenOffTheTarget(t *testing.T) {
	w := newPullWorld(t, "")
	tree := w.branch("work", rig.Files{"work": ""})
	w.commit(w.theirs, rig.Files{"private": "words\n"})
	w.git(w.theirs, "push", "-q")
	w.propose("work")
	w.git(w.remote, "branch", "-f", "main", "main^")
	w.commit(tree, rig.Files{"more": ""})
	assert.Contains(t, w.land("work", messages.LandingFailed).Detail, "has since been taken off main")
	assert.Empty(t, w.git(w.remote, "log", "--format=%H", w.propose("work").Pull.Branch, "--", "private"))
}

func TestThePrePushHookSeesThePushedCommit(t *testing.T) {
	w := newPullWorld(t, `setup = "touch made.local"`)
	w.Env = append(w.Env, "GH_TOKEN=not for the code under test")
	w.script(".git/hooks/pre-push", `read -r _ pushed _; [ "$pushed" = "$(git rev-parse HEAD)" ] || exit 1
[ -z "$GH_TOKEN$GIT_DIR$(git status --porcelain)" ] && [ "$(git remote)" = "$1" ] || exit 1
[ -e made.local ] && [ ! -e .git/objects ] || exit 1 # Git LFS would look for its files beside those.
[ ! -e refused ] || { echo "it has refused http://ann:sesame@forge.test"; exit 1; }`)
	w.branch("wrong", rig.Files{"refused": ""})
	assert.Contains(t, cli(t, w.World, 1, "land", "wrong").Stderr, "it has refused http://forge.test")
	require.NoError(t, rig.Files{"refused": "unfinished"}.Write(w.Dir))
	w.branch("work", rig.Files{"work": ""})
	work := w.propose("work")
	assert.Contains(t, work.Detail, "Ask for a merge here")

	w.git(w.remote, "branch", "-f", "main", work.Head)
	cli(t, w.World, 0, "land")
	assert.Contains(t, cli(t, w.World, 1, "land").Stderr, messages.NothingToLand, "the target does not stand for a branch at its commit")
}
