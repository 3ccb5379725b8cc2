package policy

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/crewlatch/crewlatch/internal/git"
)

func TestTheFileBehindAPointerOfGitLFSIsSearchedForNewSecrets(t *testing.T) {
	repo := git.Repo{Dir: t.TempDir(), Env: []string{"GIT_CONFIG_GLOBAL=" + os.DevNull}}.With("user.name=Ann", "user.email=ann@example.invalid")
	run := func(args ...string) {
		_, err := repo.Run(t.Context(), args...)
		require.NoError(t, err)
	}
	run("init", "-q", "--template=")
	run("commit", "-qm", "Start", "--allow-empty")
	key, store := "ghp_"+strings.Repeat("k3Y", 12), "lfs"
	leaksOf := func(content string) (what string) {
		id := fmt.Sprintf("%x", sha256.Sum256([]byte(content)))
		dir := filepath.Join(repo.Dir, ".git", store, "objects", id[:2], id[2:4])
		require.NoError(t, os.MkdirAll(dir, 0o700))
		require.NoError(t, os.WriteFile(filepath.Join(dir, id), []byte(content), 0o600))
		pointer := fmt.Appendf(nil, "version https://git-lfs.github.com/spec/v1\noid sha256:%s\nsize %d\n", id, len(content))
		require.NoError(t, os.WriteFile(filepath.Join(repo.Dir, "data"), pointer, 0o600))
		run("add", "data")
		run("commit", "-qm", "Change the data")
		leaks, err := Leaks(t.Context(), repo, "HEAD^", "HEAD", []string{"the user's password"})
		require.NoError(t, err)
		for _, leak := range leaks {
			what += leak.Path + " " + leak.What
		}
		return what
	}
	assert.Empty(t, leaksOf("plain"))
	assert.Equal(t, "data holds what looks like a secret key or token", leaksOf(strings.Repeat(" ", partBytes-10)+key), "it lies across two parts")
	assert.Empty(t, leaksOf("edited "+key), "the file had it before")
	store = "elsewhere"
	assert.Empty(t, leaksOf("not on this machine: the user's password"))
	run("config", "lfs.storage", store)
	assert.Empty(t, leaksOf("plain"))
	assert.Equal(t, "data holds a secret from one of the user's .env files", leaksOf("the user's password"))
}
