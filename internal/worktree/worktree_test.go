package worktree

import (
	"math/rand/v2"
	"os/exec"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/crewlatch/crewlatch/messages"
)

const commit = "git add -A; git -c user.name=test -c user.email=test@example.invalid commit -qm c"

func shell(t *testing.T, dir, script string) {
	t.Helper()
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir = dir
	cmd.Env = append(cmd.Environ(), "GIT_CONFIG_GLOBAL=/dev/null")
	out, err := cmd.CombinedOutput()
	require.NoError(t, err, string(out))
}

// warm returns once the tree trusts what it remembers of every directory and pinned file.
func warm(t *testing.T, tree *Tree) {
	require.Eventually(t, func() bool {
		_, _ = tree.Inspect(t.Context(), false)
		trusted := true
		for _, l := range tree.dirs {
			trusted = trusted && l.Stamp != stamp{}
		}
		for _, f := range tree.files {
			trusted = trusted && f.stamp != stamp{}
		}
		return trusted
	}, time.Minute, 10*time.Millisecond)
}

// pinWarm pins once the files are old enough for their stamps to be stored with the pins.
func pinWarm(t *testing.T, dir string, protect ...string) (*Tree, messages.Pinned) {
	first, _, err := Pin(t.Context(), dir, messages.Gate{Protect: protect})
	require.NoError(t, err)
	warm(t, first)
	tree, pinned, err := Pin(t.Context(), dir, messages.Gate{Protect: protect})
	require.NoError(t, err)
	return tree, pinned
}

func TestStampsThatDoNotFitAreLeftOutOfThePins(t *testing.T) {
	noise := make([]byte, messages.MaxManifestBytes)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	m := manifest{Files: map[string]digest{"a_test.go": {1}}, Dirs: map[string]*listing{string(noise): {}}}
	encoded, err := m.encode()
	require.NoError(t, err)
	require.LessOrEqual(t, len(encoded), messages.MaxManifestBytes)
	tree, err := Open(t.TempDir(), messages.Pinned{Manifest: encoded})
	require.NoError(t, err)
	require.Equal(t, m.Files, tree.manifest.Files)
}

func TestWhatCountsAsTampering(t *testing.T) {
	const project = `mkdir -p a/b tests out/spec; echo 1 >a/b/x_test.go; echo 1 >tests/data; echo 1 >real; ln -s real link_test.go
		echo 1 >out/spec/s; printf 'out/\r\n*.log\r\n!keep.log\r\n/gen/**\r\ncoverage.*\r\n' >.gitignore`
	for script, want := range map[string]map[string]string{
		"echo 2 >a/code.go; touch a/b/x_test.go":                                 {},
		"cp -p a/b/x_test.go t; echo 2 >a/b/x_test.go; touch -r t a/b/x_test.go": {"a/b/x_test.go": "changed"},
		"touch a/coverage.x_test.go tests/coverage.out":                          {"a/coverage.x_test.go": "added"},
		"echo 2 >real":                                       {"link_test.go": "changed"},
		"rm tests/data; mkfifo tests/data":                   {"tests/data": "changed"},
		"mv a/b a/c; ln -s c a/b":                            {"a/b/x_test.go": "deleted", "a/c/x_test.go": "added"},
		"echo new >>.gitignore; mkdir new; : >new/y_test.go": {"new/y_test.go": "added"},
		": >crewlatch.toml":                                  {"crewlatch.toml": "added"},
		"echo 2 >out/spec/s":                                 {"out/spec/s": "changed"},
		"mkdir gen tests/__pycache__; touch gen/g_test.go tests/__pycache__/c tests/run.log tests/keep.log": {"tests/keep.log": "added"},
	} {
		t.Run("", func(t *testing.T) {
			t.Parallel()
			dir := t.TempDir()
			shell(t, dir, project)
			tree, pinned := pinWarm(t, dir, "**/*_test.go", "./tests/", "out/spec/*")
			shell(t, dir, script)
			cold, err := Open(dir, pinned)
			require.NoError(t, err)
			require.Equal(t, tree.files, cold.files)
			for _, tree := range []*Tree{tree, cold} {
				found, err := tree.Inspect(t.Context(), false)
				require.NoError(t, err)
				require.Equal(t, want, found.How, script)
				lenient, _ := tree.Inspect(t.Context(), true)
				for name, how := range want {
					require.Equal(t, how != "added" || name == "crewlatch.toml", lenient.How[name] != "")
				}
			}
		})
	}
}

func TestTheFingerprintFollowsContents(t *testing.T) {
	for name, setUp := range map[string]string{"plain": "", "repository": "git init -q; " + commit, "subdirectory": "cd ..; git init -q; " + commit} {
		t.Run(name, func(t *testing.T) {
			if _, err := exec.LookPath("git"); err != nil && setUp != "" {
				t.Skip("there is no git")
			}
			top := t.TempDir()
			dir := top + "/my project"
			shell(t, top, "mkdir 'my project'; cd 'my project'; echo 1 >'a b'; echo 1 >x_test; echo 1 >y_test; echo '*.log' >.gitignore\n"+setUp)
			shell(t, dir, "echo 2 >x_test; rm y_test")
			tree, pinned := pinWarm(t, dir, "*_test", "*_tset")
			require.Equal(t, []string{"*_tset"}, pinned.Pin.Unmatched)
			if setUp != "" {
				require.Equal(t, []string{"x_test", "y_test"}, pinned.Pin.Uncommitted)
			}
			after := func(script string) string {
				shell(t, dir, script)
				f, err := tree.Fingerprint(t.Context())
				require.NoError(t, err)
				cold, err := Open(dir, pinned)
				require.NoError(t, err)
				_, same, err := cold.InspectAndFingerprint(t.Context(), false)
				require.NoError(t, err)
				require.Equal(t, f.Sum, same.Sum, script)
				return f.Sum
			}
			first := after(":")
			require.Equal(t, first, after("echo 1 >'a b'; echo 1 >run.log; echo 1 >../outside"))
			seen := []string{first}
			for _, edit := range []string{"echo 2 >'a b'", "echo 3 >'a b'", "mkdir d; echo 1 >d/new", "echo 2 >d/new", "rm 'a b'"} {
				now := after(edit)
				require.NotContains(t, seen, now, edit)
				seen = append(seen, now)
			}
			require.Equal(t, first, after("rm -r d; echo 1 >'a b'"))
		})
	}
}

func TestACommittedFileIsProtectedThoughIgnored(t *testing.T) {
	if _, err := exec.LookPath("git"); err != nil {
		t.Skip("there is no git")
	}
	dir := t.TempDir()
	shell(t, dir, "mkdir -p a/build build; touch a/build/x_test.go build/y_test.go; echo build >.gitignore; git init -q; git add -f a; "+commit)
	_, pinned, err := Pin(t.Context(), dir, messages.Gate{Protect: []string{"**/*_test.go"}})
	require.NoError(t, err)
	shell(t, dir, "rm a/build/x_test.go build/y_test.go")
	tree, err := Open(dir, pinned)
	require.NoError(t, err)
	found, err := tree.Inspect(t.Context(), false)
	require.NoError(t, err)
	require.Equal(t, map[string]string{"a/build/x_test.go": "deleted"}, found.How)
}

func TestPinsInALinkedWorktreeGoByAllOfGitsIgnoreFiles(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("XDG_CONFIG_HOME", dir)
	t.Setenv("GIT_CONFIG_GLOBAL", "/dev/null")
	shell(t, dir, `mkdir -p git 'main/[id]'; echo '*.swp' >git/ignore; cd main; git init -q; : >'[id]/t'; `+commit+`
		echo '*.bak' >>.git/info/exclude; git worktree add -q ../linked`)
	tree, _, err := Pin(t.Context(), dir+"/linked", messages.Gate{Protect: []string{"[id]/**"}})
	require.NoError(t, err)
	shell(t, dir, `cd 'linked/[id]'; touch .t.swp t.bak new; echo new >>../../git/ignore`)
	found, err := tree.Inspect(t.Context(), false)
	require.NoError(t, err)
	require.Equal(t, []string{"[id]/new"}, found.Tampered)
}
