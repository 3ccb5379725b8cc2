package git

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAFetchCompletesOneThatWasCutShort(t *testing.T) {
	t.Setenv("HOME", t.TempDir())
	theirs, ours := moving{t: t, Repo: Repo{Dir: t.TempDir()}}, moving{t: t, Repo: Repo{Dir: t.TempDir()}}
	theirs.put("file", "text")
	for _, line := range []string{"init -q -b main", "add .", "-c user.name=a -c user.email=a@example.com commit -qm first"} {
		theirs.git(line)
	}
	ours.git("init -q")
	for _, lost := range []string{"main^{tree}", "main:file", "main"} {
		commit, err := ours.Fetch(t.Context(), theirs.Dir, "refs/heads/main")
		require.NoError(t, err)
		content, _, err := ours.FileAt(t.Context(), commit, "file")
		require.NoError(t, err)
		require.Equal(t, "text", string(content))

		id := theirs.git("rev-parse " + lost)
		require.NoError(t, os.Remove(filepath.Join(ours.Dir, ".git", "objects", id[:2], id[2:])))
		require.False(t, ours.HasWhole(t.Context(), commit))
	}
}
