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

func TestInitForwardsNamesApprovesToolsAndKeepsAStableLink(t *testing.T) {
	w := newWorld(t)
	w.Env = []string{"DB_PASSWORD=hunter2"}
	script(t, w, `git init -q; printf '[gates.t]\ncommand = "true"\nenv = ["DB_PASSWORD"]\n' >crewlatch.toml; echo .gemini >.gitignore; ln -s `+binary+` ../crewlatch`)
	const hosts = " --host codex --host gemini --host claude"
	said := script(t, w, "../crewlatch init"+hosts)
	assert.Regexp(t, `Commit these.*\.codex/config.toml.*\.mcp.json.*\ngit ignores these.*\.gemini/settings.json`, said)
	written := script(t, w, "cat .codex/config.toml .gemini/settings.json .mcp.json")
	assert.Regexp(t, `(?s)env_vars = .*'CREWLATCH_AGENT'.*'DB_PASSWORD'.*'VIRTUAL_ENV'.*"DB_PASSWORD": "\$\{DB_PASSWORD:-\}"`, written)
	assert.Contains(t, written, w.Root+"/crewlatch")
	assert.NotContains(t, written, binary)
	assert.NotContains(t, written, "hunter2")

	report := cli(t, w, 0, "doctor").Stdout
	for _, warning := range []string{"codex: it does not trust", "gemini: it does not trust", "codex: it skips the hooks", "claude: a run without a terminal", "codex: a run without", "gemini: a run without"} {
		assert.Contains(t, report, "warning "+warning)
	}
	assert.Contains(t, script(t, w, "../crewlatch init --approve-tools"+hosts), "outside the host's sandbox")
	assert.NotContains(t, script(t, w, "../crewlatch init"+hosts), "updated", "a later run keeps the approval")
	assert.NotContains(t, cli(t, w, 0, "doctor").Stdout, "without a terminal")
	cli(t, w, 0, "uninstall")
	assert.Equal(t, ".git\n.gitignore\ncrewlatch.toml\n", script(t, w, "LC_ALL=C ls -A"))
}

func TestTheGuardGoesWhereHookManagersLeaveIt(t *testing.T) {
	w := newWorld(t)
	guard := []string{"init", "--git-hook", "--host", "opencode"}
	script(t, w, "git init -q")
	cli(t, w, 0, guard...)
	assert.Contains(t, script(t, w, "git commit --allow-empty -m x"), "warning: this commit is not checked")

	script(t, w, `printf '#!/bin/sh\ncall_lefthook run pre-commit\n' >.git/hooks/pre-commit; echo 'pre-commit:' >lefthook.yml`)
	assert.Regexp(t, `FAILED +git hook: .*no longer run it`, cli(t, w, 1, "doctor").Stdout)
	assert.Regexp(t, `lefthook.yml, add .*crewlatch: \{run: ".* hook --pre-commit"\}`, cli(t, w, 1, guard...).Stdout)
	assert.Equal(t, "pre-commit:\n", script(t, w, "cat lefthook.yml"))

	script(t, w, `mkdir -p .husky/_; echo generated >.husky/_/pre-commit; echo 'npm test' >.husky/pre-commit; git config core.hooksPath .husky/_`)
	cli(t, w, 0, guard...)
	assert.Regexp(t, `(?s)^generated\n# crewlatch.*hook --pre-commit.*\nnpm test\n$`, script(t, w, "cat .husky/_/pre-commit .husky/pre-commit"))
	assert.Regexp(t, `ok +git hook`, cli(t, w, 0, "doctor").Stdout)
	cli(t, w, 0, "uninstall")
	assert.Equal(t, "npm test\n", script(t, w, "cat .husky/pre-commit"))
	assert.NotContains(t, cli(t, w, 1, "doctor").Stdout, "git hook")
}
