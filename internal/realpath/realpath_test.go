package realpath

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestOf(t *testing.T) {
	dir, err := filepath.EvalSymlinks(t.TempDir())
	require.NoError(t, err)
	require.NoError(t, os.MkdirAll(dir+"/a/b", 0o700))
	for link, target := range map[string]string{"deep": "a/b", "dangling": dir + "/a/new", "loop": "loop"} {
		require.NoError(t, os.Symlink(target, dir+"/"+link))
	}
	for path, want := range map[string]string{
		"//a/./b/": "/a/b", "/deep/../x": "/a/x", "/dangling": "/a/new", "/missing/../deep/y/z": "/a/b/y/z",
	} {
		got, err := Of(dir + path)
		require.NoError(t, err)
		require.Equal(t, dir+want, got)
	}
	_, err = Of(dir + "/loop")
	require.ErrorContains(t, err, "loop of symbolic links")
}
