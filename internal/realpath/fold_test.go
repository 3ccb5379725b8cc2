package realpath

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestNamesAreFoldedOnlyWhereTheFileSystemDoes(t *testing.T) {
	disk := t.TempDir()
	require.NoError(t, os.MkdirAll(disk+"/Volumes/Mac/src/2024", 0o700))
	// Below /Volumes/Mac case is ignored, and above it only the exact spelling exists.
	lstat := func(path string) (fs.FileInfo, error) {
		if rest, inside := strings.CutPrefix(path, "/Volumes/Mac/"); inside {
			path = "/Volumes/Mac/" + strings.ToLower(rest)
		} else if path != "/Volumes" && path != "/Volumes/Mac" {
			return nil, fs.ErrNotExist
		}
		return os.Lstat(filepath.Join(disk, path))
	}
	for path, want := range map[string]string{
		"/Volumes/Mac/SRC/2024/New.go":   "/Volumes/Mac/src/2024/new.go",
		"/Volumes/Mac/Src/Cafe\u0301.md": "/Volumes/Mac/src/caf\u00e9.md",
		"/Volumes/Other/README":          "/Volumes/Other/README",
		"/":                              "/",
	} {
		require.Equal(t, want, folded(path, lstat))
	}
}
