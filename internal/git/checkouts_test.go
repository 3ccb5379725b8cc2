package git

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// moving is a repository whose main is at base, and is to be moved to next.
type moving struct {
	t *testing.T
	Repo
	base, next string
}

func (m *moving) git(line string) string {
	m.t.Helper()
	out, err := m.Line(m.t.Context(), strings.Fields(line)...)
	require.NoError(m.t, err)
	return out
}

func (m *moving) put(path, content string) {
	require.NoError(m.t, os.MkdirAll(filepath.Dir(filepath.Join(m.Dir, path)), 0o700))
	require.NoError(m.t, os.WriteFile(filepath.Join(m.Dir, path), []byte(content), 0o600))
}

func (m *moving) content(path string) string {
	data, _ := os.ReadFile(filepath.Join(m.Dir, path))
	return string(data)
}

func (m *moving) move() (bool, error) {
	return m.FastForward(m.t.Context(), filepath.Join(m.Dir, ".git"), "main", m.base, m.next, "test")
}

func TestAFastForwardNeverHarmsTheCheckout(t *testing.T) {
	t.Setenv("HOME", t.TempDir())
	t.Setenv("XDG_CONFIG_HOME", "")
	seed := &moving{t: t, Repo: Repo{Dir: t.TempDir()}}
	seed.git("init -q -b main --template=")
	seed.put(".git/config", seed.content(".git/config")+"[user]\nname = n\nemail = e@example.test\n[merge]\nautoStash = true\n[branch \"main\"]\nmergeOptions = --squash\n[gc]\nauto = 0\n")
	for _, files := range []map[string]string{
		{".gitignore": ".env\nbuild\ncache/\n"}, {"shared": "old", "other": "old"},
		{"shared": "new", "added": "new", ".env": "new", "build": "new", "cache/kept": "new"},
	} {
		for path, content := range files {
			seed.put(path, content)
		}
		seed.git("add -Af")
		seed.git("commit -qm files")
	}
	seed.base, seed.next = seed.git("rev-parse HEAD~"), seed.git("rev-parse HEAD")
	seed.git("reset -q --hard HEAD~")
	run := func(name string, test func(*testing.T, *moving)) {
		t.Run(name, func(t *testing.T) {
			m := &moving{t: t, Repo: Repo{Dir: t.TempDir()}, base: seed.base, next: seed.next}
			require.NoError(t, os.CopyFS(m.Dir, os.DirFS(seed.Dir)))
			test(t, m)
		})
	}

	run("unrelated edits are kept, and nothing is left staged against the move", func(t *testing.T, m *moving) {
		m.put("other", "mine")
		m.put("cache/mine", "mine")
		moved, err := m.move()
		require.NoError(t, err)
		assert.True(t, moved)
		assert.Equal(t, []string{m.next, "new", "mine", "mine", " M other"}, []string{m.git("rev-parse main"), m.content("shared"), m.content("other"), m.content("cache/mine"), m.git("status --porcelain")})
	})
	run("a branch that is not checked out moves alone", func(t *testing.T, m *moving) {
		m.git("checkout -qb side")
		moved, err := m.move()
		require.NoError(t, err)
		assert.True(t, moved)
		assert.Equal(t, []string{m.next, "old"}, []string{m.git("rev-parse main"), m.content("shared")})
	})
	for path, named := range map[string]string{"shared": "shared", "added": "added", ".env": ".env", "build/out": "build", "cache/kept": "cache/kept"} {
		run("the user's own "+path+" is in the way", func(t *testing.T, m *moving) {
			m.put(path, "mine")
			moved, err := m.move()
			var obstacle *Obstacle
			require.ErrorAs(t, err, &obstacle)
			assert.False(t, moved)
			assert.Equal(t, []string{named}, obstacle.Files)
			assert.Equal(t, []string{m.base, "mine", ""}, []string{m.git("rev-parse main"), m.content(path), m.git("stash list")})
		})
	}
	for _, checkedOut := range []string{"main", "--detach"} {
		run("a commit that was reset away does not come back: "+checkedOut, func(t *testing.T, m *moving) {
			m.git("reset -q --hard HEAD~")
			m.git("checkout -q " + checkedOut)
			moved, err := m.move()
			require.NoError(t, err)
			assert.False(t, moved)
			assert.Equal(t, m.git("rev-parse "+m.base+"~"), m.git("rev-parse main"))
		})
	}
	run("a switch to the branch during the move gets its files", func(t *testing.T, m *moving) {
		m.put("other", "mine")
		require.NoError(t, m.moveRef(t.Context(), filepath.Join(m.Dir, ".git"), "main", m.base, m.next, "test"))
		assert.Equal(t, []string{"new", "mine", " M other"}, []string{m.content("shared"), m.content("other"), m.git("status --porcelain")})
	})
	run("such a switch loses no ignored file", func(t *testing.T, m *moving) {
		m.put(".env", "mine")
		require.NoError(t, m.moveRef(t.Context(), filepath.Join(m.Dir, ".git"), "main", m.base, m.next, "test"))
		assert.Equal(t, "mine", m.content(".env"))
	})
	run("a move that has hit the branch that the user switched to is undone", func(t *testing.T, m *moving) {
		m.git("branch ahead " + m.next)
		m.git("checkout -qb side")
		m.put("other", "mine")
		_, err := Repo{Dir: m.Dir, Env: []string{"GIT_REFLOG_ACTION=test"}}.Run(t.Context(), "merge", "--ff-only", m.next)
		require.NoError(t, err)
		m.takeBack(t.Context(), filepath.Join(m.Dir, ".git"), m.next, "test")
		assert.Equal(t, []string{m.base, m.next, "old", " M other"}, []string{m.git("rev-parse side"), m.git("rev-parse ahead"), m.content("shared"), m.git("status --porcelain")})
	})
	run("a rebase is left to go on", func(t *testing.T, m *moving) {
		_, err := m.Run(t.Context(), "rebase", "--exec", "false", "HEAD~")
		require.Error(t, err)
		_, err = m.move()
		require.ErrorContains(t, err, "a rebase of main is in progress")
		m.git("rebase --continue")
	})
	run("a commit that cannot be read is no conflict", func(t *testing.T, m *moving) {
		merge, err := m.Merge(t.Context(), m.base, strings.Repeat("1", 40))
		require.Error(t, err)
		assert.Empty(t, merge.Conflicts)
	})
	run("a revert is left to go on", func(t *testing.T, m *moving) {
		m.git("revert --no-commit HEAD")
		_, err := m.move()
		require.ErrorContains(t, err, "a revert is in progress")
	})
	run("a filter that fails leaves the old files, and is named", func(t *testing.T, m *moving) {
		m.put(".git/info/attributes", "shared filter=broken\n")
		m.put(".git/config", m.content(".git/config")+"[filter \"broken\"]\nclean = cat\nsmudge = false\nrequired\n")
		_, err := m.move()
		require.ErrorContains(t, err, "smudge filter broken failed")
		assert.Equal(t, []string{m.base, "old", ""}, []string{m.git("rev-parse main"), m.content("shared"), m.git("status --porcelain --ignored")})
		m.git("config filter.broken.smudge cat")
		moved, err := m.move()
		require.NoError(t, err)
		assert.True(t, moved)
	})
	run("a git that is killed leaves the old files, and no lock", func(t *testing.T, m *moving) {
		m.put(".git/info/attributes", "shared filter=fatal\n")
		m.put(".git/config", m.content(".git/config")+"[filter \"fatal\"]\nsmudge = kill -9 $PPID\n")
		_, err := m.move()
		require.ErrorContains(t, err, "killed")
		assert.Equal(t, []string{"old", ""}, []string{m.content("shared"), m.git("status --porcelain --ignored")})
		assert.NoFileExists(t, filepath.Join(m.Dir, ".git/index.lock"))
	})
	run("the user's own lock stays", func(t *testing.T, m *moving) {
		m.put(".git/index.lock", "")
		_, err := m.move()
		require.ErrorContains(t, err, "index.lock")
		assert.FileExists(t, filepath.Join(m.Dir, ".git/index.lock"))
	})
	run("a branch that cannot be written leaves the old files and the old index", func(t *testing.T, m *moving) {
		m.put(".git/refs/heads/main.lock", "")
		_, err := m.move()
		require.ErrorContains(t, err, "main.lock")
		assert.Equal(t, []string{"old", ""}, []string{m.content("shared"), m.git("status --porcelain --ignored")})
	})
	for _, links := range []string{"with", "without"} {
		run("what a crash has cut short is mended later, "+links+" hard links, and an edit made since stays", func(t *testing.T, m *moving) {
			dir := filepath.Join(m.Dir, ".git", undoDir)
			require.NoError(t, m.keepOldFiles(t.Context(), dir, FileChange{m.base, m.next, m.base, m.next}))
			m.git("commit -q --allow-empty -m meanwhile")
			require.NoError(t, os.Remove(filepath.Join(m.Dir, "shared")))
			if links == "without" {
				require.NoError(t, os.Remove(filepath.Join(dir, "4")))
			}
			for path, content := range map[string]string{"shared": "n", "cache/kept": "new", "build": "", "added": "mine"} {
				m.put(path, content)
			}
			require.NoError(t, m.Obstructed(t.Context(), filepath.Join(m.Dir, ".git"), "main", nil))
			assert.Equal(t, []string{"old", "mine", "?? added"}, []string{m.content("shared"), m.content("added"), m.git("status --porcelain --ignored")})
		})
	}
}

func TestWorkTreesAreListedWhileOneIsBeingAdded(t *testing.T) {
	t.Setenv("HOME", t.TempDir())
	t.Setenv("XDG_CONFIG_HOME", "")
	m := &moving{t: t, Repo: Repo{Dir: t.TempDir()}}
	m.git("init -q -b main --template=")
	m.git("-c user.name=n -c user.email=e@example.test commit -q --allow-empty -m first")
	m.git("worktree add -q linked")
	// A pipe shows the first reader the file as it is between its creation and its write. The next finds it whole.
	file := filepath.Join(m.Dir, ".git", "worktrees", "linked", "commondir")
	require.NoError(t, os.Rename(file, file+".whole"))
	require.NoError(t, syscall.Mkfifo(file, 0o600))
	var adding sync.WaitGroup
	adding.Go(func() {
		if pipe, err := os.OpenFile(file, os.O_WRONLY, 0); assert.NoError(t, err) {
			assert.NoError(t, errors.Join(os.Rename(file+".whole", file), pipe.Close()))
		}
	})
	all, err := m.Checkouts(t.Context())
	adding.Wait()
	require.NoError(t, err)
	assert.Len(t, all, 2)
}
