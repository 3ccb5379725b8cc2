package main

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/crewlatch/crewlatch/bench/rig"
	"github.com/crewlatch/crewlatch/messages"
)

// landWorld is a repository with a merge queue. Its gate fails on a file named bad, and on left together with right.
type landWorld struct {
	*rig.World
	t *testing.T
}

const landCheck = `if [ -e bad ] || { [ -e left ] && [ -e right ]; }; then echo "the check has failed"; exit 1; fi
[ ! -e needs ] || [ -e "$(cat needs)" ]
`

func newLandWorld(t *testing.T, land string, more ...rig.Files) landWorld {
	w := landWorld{newWorld(t), t}
	gate := fmt.Sprintf("echo >>%[1]s/runs; if [ -p %[1]s/hold ]; then cat %[1]s/hold; fi; sh check.sh", w.Root)
	files := rig.Files{
		"crewlatch.toml": fmt.Sprintf("name = \"shop\"\n[gates.tests]\ncommand = %q\nprotect = [\"check.sh\"]\n[land]\ngate = \"tests\"\n%s\n", gate, land),
		"check.sh":       landCheck, "shared": "old\n", ".gitignore": "*.local\n",
	}
	for _, others := range more {
		maps.Copy(files, others)
	}
	require.NoError(t, w.InitRepository(files))
	return w
}

func (w landWorld) git(dir string, args ...string) string {
	w.t.Helper()
	out, err := w.Git(dir, args...)
	require.NoError(w.t, err)
	return out
}

func (w landWorld) branch(name string, files rig.Files) string {
	dir, err := w.Branch(name, files)
	require.NoError(w.t, err)
	return dir
}

func (w landWorld) runs() int {
	runs, _ := os.ReadFile(filepath.Join(w.Root, "runs"))
	return len(runs)
}

// holdGate makes the next run of the gate wait. reached returns once it does, with the function that lets it go on.
func (w landWorld) holdGate() (reached func() (release func())) {
	path := filepath.Join(w.Root, "hold")
	require.NoError(w.t, syscall.Mkfifo(path, 0o600))
	return func() func() {
		pipe, err := os.OpenFile(path, os.O_WRONLY, 0)
		require.NoError(w.t, err)
		require.NoError(w.t, os.Remove(path))
		return func() { pipe.Close() }
	}
}

func cliJSON[R any](w landWorld, code int, args ...string) (result R) {
	w.t.Helper()
	require.NoError(w.t, json.Unmarshal([]byte(cli(w.t, w.World, code, append(args, "--json")...).Stdout), &result))
	return result
}

func (w landWorld) land(branch string, want messages.LandingStatus) messages.Landing {
	w.t.Helper()
	l := cliJSON[messages.Landing](w, map[bool]int{true: 0, false: 1}[want == messages.LandingLanded], "land", branch)
	require.Equal(w.t, want, l.Status, "%+v", l)
	return l
}

func (w landWorld) queue(s *rig.Session, branch string) messages.Landing {
	return call[messages.Landing](w.t, s, "land", messages.Land{Branch: branch, WaitS: new(0.0)})
}

func TestLandingKeepsMainGreen(t *testing.T) {
	w := newLandWorld(t, "")
	for name, files := range map[string]rig.Files{"left": {"left": "", "shared": "left\n"}, "right": {"right": ""}, "clash": {"shared": "clash\n"}, "other": {"other": ""}} {
		w.branch(name, files)
	}
	require.NoError(t, rig.Files{"forgotten": ""}.Write(filepath.Join(w.Root, "trees/other")))
	s, reached := serve(t, w.World, "ann"), w.holdGate()
	first := w.queue(s, "left")
	release := reached()
	assert.Equal(t, first.ID, w.queue(s, "left").ID)
	right, clash := w.queue(s, "right"), w.queue(s, "clash")
	assert.Equal(t, []string{"forgotten"}, w.queue(s, "other").Uncommitted)
	release()

	other := call[messages.Landing](t, s, "land", messages.Land{Cwd: filepath.Join(w.Root, "trees/other")})
	assert.Equal(t, []any{messages.LandingLanded, w.git(w.Dir, "rev-parse", "main")}, []any{other.Status, other.Commit})
	assert.Equal(t, ".gitignore check.sh crewlatch.toml left other shared", strings.Join(strings.Fields(w.git(w.Dir, "ls-files")), " "))
	assert.Empty(t, w.git(w.Dir, "status", "--porcelain"))
	assert.Equal(t, messages.LandingFailed, cliJSON[messages.Landing](w, 0, "land", "show", right.ID).Status)
	assert.Equal(t, []string{"shared"}, cliJSON[messages.Landing](w, 0, "land", "show", clash.Head).Files)
	assert.Contains(t, cli(t, w.World, 0, "land", "show", "main").Stdout, "Tested       "+other.Commit)
	var mail string
	require.NoError(t, rig.Eventually(func() bool {
		mail = string(call[messages.RawJSON](t, s, "mesh_inbox", `{}`))
		return strings.Contains(mail, "the check has failed") && strings.Contains(mail, "Files: shared")
	}), mail)

	runs := w.runs()
	assert.Equal(t, first.ID, w.land("left", messages.LandingLanded).ID)
	assert.Equal(t, runs, w.runs())
	w.git(w.Dir, "reset", "-q", "--hard", "HEAD~")
	assert.NotEqual(t, other.ID, w.land("other", messages.LandingLanded).ID, "a landing that was reset away is made again")
}

func TestABranchGoesOnAfterItWasSquashed(t *testing.T) {
	w := newLandWorld(t, `style = "squash"`)
	gone := w.branch("gone", rig.Files{"gone": ""})
	dir := w.branch("work", rig.Files{"draft": ""})
	pruned := w.land("gone", messages.LandingLanded).Head
	w.git(w.Dir, "worktree", "remove", gone)
	w.git(w.Dir, "branch", "-D", "gone")
	require.NoError(t, os.Remove(filepath.Join(w.Dir, ".git/objects", pruned[:2], pruned[2:])))

	w.land("work", messages.LandingLanded)
	require.NoError(t, w.Commit(dir, rig.Files{"shared": "first\n", "notes": ""}))
	w.git(dir, "branch", "stacked")
	w.git(dir, "rm", "-q", "draft", "notes")
	w.git(dir, "commit", "-qm", "Tidy up")
	w.land("work", messages.LandingLanded)
	require.NoError(t, w.Commit(dir, rig.Files{"shared": "second\n"}))
	w.git(dir, "commit", "--amend", "-qm", "Try a second")
	w.land("work", messages.LandingLanded)
	assert.Equal(t, "Try a second", w.git(w.Dir, "log", "-1", "--format=%s"))

	// This one has left the branch between two landings, and still has what that has deleted.
	w.git(dir, "switch", "-q", "stacked")
	w.git(dir, "rm", "-q", "draft")
	require.NoError(t, w.Commit(dir, rig.Files{"stacked": ""}))
	w.land("stacked", messages.LandingLanded)
	assert.Equal(t, "gone\nstacked", w.git(w.Dir, "ls-files", "draft", "notes", "gone", "stacked"))
	assert.Equal(t, "second", w.git(w.Dir, "show", "main:shared"))
}

func TestRevertedWorkIsNotCalledLanded(t *testing.T) {
	for _, style := range []string{"merge", "squash"} {
		t.Run(style, func(t *testing.T) {
			w := newLandWorld(t, fmt.Sprintf("style = %q", style))
			w.git(w.Dir, "config", "trailer.separators", "=")
			dir := w.branch("work", rig.Files{"work": "first\n"})
			first := w.land("work", messages.LandingLanded)
			require.NoError(t, w.Commit(dir, rig.Files{"more": ""}))
			second := w.land("work", messages.LandingLanded)
			require.NoError(t, w.Commit(w.Dir, rig.Files{"work": "a colleague's\n"}))
			assert.Equal(t, second.ID, w.land("work", messages.LandingLanded).ID, "an edit is no revert")

			w.branch("later", rig.Files{"later": ""})
			w.git(w.Dir, "rm", "-q", "work")
			w.git(w.Dir, "commit", "-qm", "Take it out")
			revert := w.git(w.Dir, "rev-parse", "main")
			for range 2 {
				assert.Contains(t, w.land("work", messages.LandingConflict).Detail, first.Commit[:12])
			}
			w.land("later", messages.LandingLanded)
			require.NoError(t, w.Commit(dir, rig.Files{"mended": ""}))
			w.land("work", messages.LandingConflict)

			w.git(dir, "merge", "-q", "--no-edit", "main")
			if style == "squash" { // Git's merge knows nothing of the squash, and keeps the file.
				w.git(dir, "rm", "-q", "work")
				w.git(dir, "commit", "-qm", "Follow main")
			}
			held := w.land("work", messages.LandingAwaitingApproval)
			w.git(w.Dir, "revert", "--no-edit", revert)
			w.git(dir, "merge", "-q", "--no-edit", "main")
			w.land("work", messages.LandingLanded)
			assert.Equal(t, messages.LandingCancelled, cliJSON[messages.Landing](w, 0, "land", "show", held.ID).Status)
			assert.Equal(t, "later\nmended\nwork", w.git(w.Dir, "ls-files", "work", "mended", "later"))
		})
	}
}

func TestLandingTestsOnlyWhatIsCommitted(t *testing.T) {
	w := newLandWorld(t, `setup = "touch made.local"`+"\nstyle = \"squash\"")
	require.NoError(t, rig.Files{"fix.local": ""}.Write(w.branch("leans", rig.Files{"needs": "fix.local"})))
	require.NoError(t, rig.Files{"fix.local": ""}.Write(w.Dir))
	w.land("leans", messages.LandingFailed)
	trees, _ := filepath.Glob(filepath.Join(w.Home, "places/*/0/tree/project"))
	require.NoError(t, rig.Files{"fix.local": ""}.Write(trees[0])) // As an earlier branch's tests might have left it.
	w.land("leans", messages.LandingFailed)
	require.NoError(t, w.Commit(w.branch("set-up", rig.Files{"needs": "made.local"}), rig.Files{"second": ""}))
	w.land("set-up", messages.LandingLanded)
	assert.Equal(t, "2", w.git(w.Dir, "rev-list", "--count", "main"))
}

func TestABlockedLandingGoesOnByItselfAndHoldsNoOtherUp(t *testing.T) {
	w := newLandWorld(t, "")
	w.branch("edit", rig.Files{"shared": "new\n"})
	w.branch("other", rig.Files{"other": ""})
	require.NoError(t, rig.Files{"shared": "mine\n"}.Write(w.Dir))
	blocked := w.land("edit", messages.LandingBlocked)
	assert.Equal(t, []string{"shared"}, blocked.Files)
	w.land("other", messages.LandingLanded)
	assert.Equal(t, "M shared", w.git(w.Dir, "status", "--porcelain"))

	serve(t, w.World, "bystander")
	w.git(w.Dir, "checkout", "shared")
	require.NoError(t, rig.Eventually(func() bool { return w.git(w.Dir, "show", "main:shared") == "new" }))
	assert.Equal(t, 3, w.runs(), "it is tested again, since main has moved")
}

func TestALandingSurvivesItsSessionTheHubAndAMovedTarget(t *testing.T) {
	w := newLandWorld(t, "")
	w.branch("work", rig.Files{"work": ""})
	doomed, reached := serve(t, w.World, "doomed"), w.holdGate()
	first := w.queue(doomed, "work")
	defer reached()()
	reached = w.holdGate()
	doomed.Kill()

	heir := serve(t, w.World, "heir")
	release := reached()
	killHub(t, w.World)
	require.NoError(t, w.Commit(w.Dir, rig.Files{"by-hand": ""}))
	release()
	landed := call[messages.Landing](t, heir, "land", messages.Land{Branch: "work"})
	assert.Equal(t, []any{first.ID, messages.LandingLanded, w.git(w.Dir, "rev-parse", "main~")}, []any{landed.ID, landed.Status, landed.Base})
	assert.Equal(t, "1", w.git(w.Dir, "rev-list", "--count", "--merges", "main"))
	assert.FileExists(t, filepath.Join(w.Dir, "by-hand"))
}

func TestACrashBetweenTheMoveAndItsReportIsSettledByAncestry(t *testing.T) {
	w := newLandWorld(t, `style = "squash"`)
	w.branch("work", rig.Files{"work": ""})
	w.git(w.Dir, "checkout", "-q", "--detach")
	hook := filepath.Join(w.Dir, ".git/hooks/reference-transaction")
	require.NoError(t, os.Mkdir(filepath.Dir(hook), 0o700))
	require.NoError(t, os.WriteFile(hook, fmt.Appendf(nil, "#!/bin/sh\nif [ $1 = committed ] && grep -q refs/heads/main; then rm $0; cat %s/moved; fi\n", w.Root), 0o700))
	require.NoError(t, syscall.Mkfifo(filepath.Join(w.Root, "moved"), 0o600))
	doomed := serve(t, w.World, "doomed")
	first := w.queue(doomed, "work")
	moved, err := os.OpenFile(filepath.Join(w.Root, "moved"), os.O_WRONLY, 0)
	require.NoError(t, err)
	doomed.Kill()
	moved.Close()

	assert.Contains(t, cli(t, w.World, 1, "land", "cancel", first.ID).Stderr, "cannot be cancelled")
	assert.Equal(t, first.ID, w.land("work", messages.LandingLanded).ID)
	assert.Equal(t, []any{"2", 1}, []any{w.git(w.Dir, "rev-list", "--count", "main"), w.runs()})
}

func TestLandingOnARemote(t *testing.T) {
	w, origin := newRemoteWorld(t)
	clone := filepath.Join(w.Root, "clone")
	w.git(w.Root, "clone", "-q", "--template=", origin, clone)
	w.branch("work", rig.Files{"work": ""})
	hook := filepath.Join(origin, "hooks/update")
	require.NoError(t, os.Mkdir(filepath.Dir(hook), 0o700))
	require.NoError(t, os.WriteFile(hook, []byte("#!/bin/sh\n[ $1 != refs/heads/main ] || { echo protected branch; exit 1; }\n"), 0o700))
	blocked := w.land("work", messages.LandingBlocked)
	assert.Equal(t, messages.BlockedByRemote, blocked.Cause)
	assert.Contains(t, blocked.Detail, "protected branch")
	require.NoError(t, os.Remove(hook))

	// The other clone takes the queue over, and a push that gets in first is not overwritten.
	require.NoError(t, w.Commit(clone, rig.Files{"pushed": ""}))
	w.git(clone, "push", "-q")
	doomed, reached := serve(t, w.World, "doomed"), w.holdGate()
	w.queue(doomed, "work")
	defer reached()()
	reached = w.holdGate()
	doomed.Kill()
	serve(t, w.World, "far", "--dir", clone)
	release := reached()
	require.NoError(t, w.Commit(clone, rig.Files{"raced": ""}))
	w.git(clone, "push", "-q")
	release()
	require.NoError(t, rig.Eventually(func() bool { return cliJSON[messages.LandingList](w, 0, "land", "list", "--open").Count == 0 }))
	assert.Equal(t, ".gitignore check.sh crewlatch.toml pushed raced shared work", strings.Join(strings.Fields(w.git(origin, "ls-tree", "--name-only", "main")), " "))
	assert.FileExists(t, filepath.Join(clone, "work"))
	assert.Equal(t, "refs/heads/main", w.git(origin, "for-each-ref", "--format=%(refname)"))
}

func TestARemoteThatPushesElsewhereTakesNoLanding(t *testing.T) {
	w, origin := newRemoteWorld(t)
	w.git(w.Root, "clone", "-q", "--bare", origin, "fork")
	w.git(w.Dir, "config", "remote.origin.pushurl", filepath.Join(w.Root, "fork"))
	w.branch("work", rig.Files{"work": ""})
	assert.Contains(t, cli(t, w.World, 1, "land", "work").Stderr, "pushes to another repository")
	w.git(w.Dir, "config", "remote.origin.pushurl", "file://"+origin)
	w.land("work", messages.LandingLanded)
}

func TestWhatCannotLandSaysWhatToDo(t *testing.T) {
	w := landWorld{newWorld(t), t}
	refused := func(want string, args ...string) {
		t.Helper()
		assert.Contains(t, cli(t, w.World, 1, append([]string{"land"}, args...)...).Stderr, want)
	}
	refused("run `git init`")
	w.git(w.Dir, "init", "-q", "-b", "main")
	refused("A person adds this")
	settings := rig.Files{"crewlatch.toml": "[gates.tests]\ncommand = \"true\"\n[land]\ngate = \"tests\"\n"}
	require.NoError(t, settings.Write(w.Dir))
	refused("has no commits")
	require.NoError(t, w.InitRepository(rig.Files{"first": ""}))
	refused("[land] is not committed on main")
	require.NoError(t, w.Commit(w.Dir, settings))
	refused("nothing to land")
	refused(`no branch "--all"`, "--", "--all")

	w.branch("work", rig.Files{"work": ""})
	w.git(w.Dir, "config", "commit.gpgSign", "true")
	w.git(w.Dir, "config", "gpg.program", "false")
	assert.Contains(t, w.land("work", messages.LandingBlocked).Detail, "signing must work without a prompt")
	require.NoError(t, rig.Files{".gitconfig": "[user]\nuseConfigOnly = true\n"}.Write(filepath.Join(w.Root, "home")))
	refused("git config --global user.name", "work")
	require.NoError(t, rig.Files{".git/shallow": w.git(w.Dir, "rev-parse", "work") + "\n"}.Write(w.Dir))
	refused("git fetch --unshallow", "work")
}

func TestSubmodulesAreThereForTheGateAndMissingLFSIsNamed(t *testing.T) {
	w := newLandWorld(t, "")
	library := filepath.Join(w.Root, "library")
	w.git(w.Root, "clone", "-q", "--template=", w.Dir, library)
	w.git(w.Dir, "config", "--global", "protocol.file.allow", "always")
	tree := w.branch("uses", rig.Files{"needs": "library/shared"})
	w.git(tree, "submodule", "-q", "add", library)
	w.git(tree, "commit", "-qm", "Add the library")
	w.land("uses", messages.LandingLanded)

	w.git(w.Dir, "config", "filter.lfs.smudge", "")
	w.branch("large", rig.Files{".gitattributes": "*.bin filter=lfs\n"})
	assert.Contains(t, w.land("large", messages.LandingBlocked).Detail, "git lfs install")
}
