package main

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestInitDoctorAndUninstall(t *testing.T) {
	w := newWorld(t)
	w.Env = []string{"PATH=" + w.Root} // No host of this machine is found.
	require.NoError(t, os.Mkdir(filepath.Join(w.Root, "home", ".gemini"), 0o700))
	assert.Regexp(t, "FAILED +hosts.*\n +Run `crewlatch init`", cli(t, w, 1, "doctor").Stdout)

	assert.Regexp(t, `created +\S+/project/.gemini/settings.json`, cli(t, w, 0, "init").Stdout)
	assert.NoFileExists(t, filepath.Join(w.Dir, ".mcp.json"))
	assert.NotContains(t, cli(t, w, 0, "init").Stdout, "created")
	assert.Regexp(t, `ok +gemini: .*lists \d+ tools`, cli(t, w, 0, "doctor").Stdout)

	broken := filepath.Join(w.Dir, ".mcp.json")
	require.NoError(t, os.WriteFile(broken, []byte("{\n,"), 0o600))
	assert.Regexp(t, `skipped +\S+/.mcp.json +left alone: line 2`, cli(t, w, 1, "init", "--host", "claude", "--no-hooks").Stdout)
	require.NoError(t, os.WriteFile(broken, []byte(`{"mcpServers":{"crewlatch":{"command":"/gone/crewlatch"}}}`), 0o600))
	assert.Regexp(t, `FAILED +claude: its command /gone/crewlatch cannot be found`, cli(t, w, 1, "doctor").Stdout)
	require.NoError(t, os.WriteFile(broken, []byte(`{"mcpServers":{"crewlatch":{"command":"`+binary+`","args":["backup","serve"]}}}`), 0o600))
	assert.Contains(t, cli(t, w, 1, "doctor").Stdout, "do not start a server")
	require.NoError(t, os.Remove(broken))

	cli(t, w, 0, "uninstall")
	left, err := os.ReadDir(w.Dir)
	require.NoError(t, err)
	assert.Empty(t, left)
	cli(t, w, exitUsage, "init", "--host", "emacs")
}
