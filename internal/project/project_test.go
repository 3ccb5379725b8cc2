package project

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func tree(t *testing.T, files map[string]string) string {
	root, err := filepath.EvalSymlinks(t.TempDir())
	require.NoError(t, err)
	for name, content := range files {
		require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(root, name)), 0o700))
		require.NoError(t, os.WriteFile(filepath.Join(root, name), []byte(content), 0o600))
	}
	return root
}

func TestFind(t *testing.T) {
	root := tree(t, map[string]string{
		"repo/.git/worktrees/side/commondir": "../..\n", "repo/src/x": "", "repo/.git/HEAD": "", "repo/.git/objects/x": "", "repo/.git/refs/x": "",
		"hollow/.git/x": "", "hollow/sub/x": "", "side/.git": "gitdir: ../repo/.git/worktrees/side\n", "plain/x": "",
		"named/crewlatch.toml": "\ufeffname = \"shop\"\r\n", "named/sub/x": "", "typo/crewlatch.toml": "name = \"shop\"\n[broken\n",
	})
	for dir, want := range map[string][2]string{
		"repo/src": {root + "/repo", "repo"}, "side": {root + "/repo", "side"}, "plain": {root + "/plain", "plain"},
		"hollow/sub": {root + "/hollow/sub", "hollow/sub"}, "named/sub": {"name:shop", "named"}, "typo": {"name:shop", "typo"},
	} {
		p, err := Find(filepath.Join(root, dir))
		require.NoError(t, err)
		assert.Equal(t, want[0], p.ID, dir)
		assert.Equal(t, filepath.Join(root, want[1]), p.Root, dir)
	}
}

func TestAnUnknownKeyNamesFileLineAndNearestKey(t *testing.T) {
	p, err := Find(tree(t, map[string]string{"crewlatch.toml": "# ours\nnames = \"shop\"\n"}))
	require.NoError(t, err)
	_, err = p.Settings()
	assert.ErrorContains(t, err, `crewlatch.toml:2: unknown key "names"; the nearest known key is "name"`)

	require.NoError(t, os.WriteFile(p.SettingsPath(), []byte("\xff\xfen\x00a\x00m\x00e\x00=\x00'\x00x\x00'\x00"), 0o600))
	settings, err := p.Settings()
	require.NoError(t, err)
	assert.Equal(t, "x", settings.Name)
}
