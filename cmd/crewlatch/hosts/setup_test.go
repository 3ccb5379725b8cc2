package hosts

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func newSetup(t *testing.T, files map[string]string) Setup {
	s := Setup{
		Scope: Scope{Project: t.TempDir(), UserDir: t.TempDir()}, Starter: true, Settings: []byte("# starter\n"), Traces: filepath.Join(t.TempDir(), "setup.json"),
		Launch: Launch{Binary: "/opt/it's here/crewlatch", Home: "/data dir", WithoutShell: []string{"memory", "loops"}, Tools: []string{"loop_run", "shell_run"}},
	}
	s.Hosts, s.Guard.Path = s.AllIn(), filepath.Join(s.Project, "hooks/pre-commit")
	for name, content := range files {
		require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(s.Project, name)), 0o755))
		require.NoError(t, os.WriteFile(filepath.Join(s.Project, name), []byte(content), 0o640))
	}
	_ = os.Chmod(s.Guard.Path, 0o750) // If there is one.
	return s
}

// contents maps each file and directory under root to its mode and text.
func contents(t *testing.T, root string) map[string]string {
	all := map[string]string{}
	require.NoError(t, filepath.Walk(root, func(path string, info fs.FileInfo, err error) error {
		data, _ := os.ReadFile(path)
		all[strings.TrimPrefix(path, root+"/")] = info.Mode().String() + " " + string(data)
		return err
	}))
	return all
}

func actions(t *testing.T, run func() ([]Change, error)) map[Action]int {
	changes, err := run()
	require.NoError(t, err)
	count := map[Action]int{}
	for _, c := range changes {
		count[c.Action]++
	}
	return count
}

func TestUninstallRestoresEveryByte(t *testing.T) {
	const commented = "// mine\n{\n\t\"z\": 1, // keep\n\t\"mcpServers\": {\n\t\t\"other\": {\"command\": \"x\"} // last\n\t},\n" +
		"\t\"hooks\": {\"Stop\": [{\"hooks\": [{\"type\": \"command\", \"command\": \"say done\"}]}], \"stop\": []},\n}\n"
	for name, text := range map[string]string{
		"comments": commented, "BOM and CRLF": bom + strings.ReplaceAll(commented, "\n", "\r\n"),
		"one line": `{"mcpServers":{"other":{"command":"x"}},"n":9007199254740993}`, "empty containers": "{\n    \"mcpServers\": {},\n    \"hooks\": {}\n}",
		"own rules": `{"permissions":{"allow":["mcp__crewlatch"],"ask":[]},"tools":{"allowed":["x"]}}`, "empty object": "{}\n", "empty file": "", "only a comment inside": "{\n  // nothing yet\n}\n", "no files": "absent",
	} {
		t.Run(name, func(t *testing.T) {
			files := map[string]string{"go.mod": "module x"}
			if text != "absent" {
				files[".codex/config.toml"], files["hooks/pre-commit"] = "# mine\nmodel = \"x\"", "#!/usr/bin/env bash\nexec lint\n"
				for _, file := range []string{".mcp.json", ".claude/settings.json", ".gemini/settings.json", ".cursor/hooks.json", ".vscode/mcp.json", "opencode.jsonc"} {
					files[file] = text
				}
			}
			s := newSetup(t, files)
			before := contents(t, s.Project)
			s.DryRun = true
			planned := actions(t, s.Install)
			require.Equal(t, before, contents(t, s.Project))

			s.DryRun = false
			require.Equal(t, planned, actions(t, s.Install))
			require.Zero(t, planned[Skipped]+planned[Unchanged])
			entries := s.Entries()
			require.Len(t, entries, len(s.Hosts))
			for _, entry := range entries {
				require.NoError(t, entry.Err)
				assert.Equal(t, []string{"serve", "--toolsets", "memory,loops"}, entry.Server.Args[:3])
			}
			assert.Contains(t, contents(t, s.Project)["crewlatch.toml"], "# starter")
			assert.Len(t, actions(t, s.Install), 1, "a second run leaves all unchanged")
			assert.Positive(t, actions(t, s.Install)[Unchanged])

			s.Launch.Shell, s.Launch.OnPath, s.Launch.Approve = true, true, true
			actions(t, s.Install)
			for _, entry := range s.Entries() {
				assert.NotContains(t, entry.Server.Args, "--toolsets", entry.Host)
				assert.False(t, entry.Server.Trust, "that would approve the shell")
				assert.True(t, s.approves(hostNamed(entry.Host), entry.Server), entry.Host)
			}
			actions(t, s.Uninstall)
			assert.Equal(t, before, contents(t, s.Project))
		})
	}
}

func TestWhatIsNotUnderstoodOrNotOursIsLeftAlone(t *testing.T) {
	files := map[string]string{
		".mcp.json": `{"mcpServers":{"crewlatch":{"command":"crewlatch","args":["serve","--agent","me"]}}}`, ".claude/settings.json": "{\n\"a\": oops}",
		".gemini/settings.json": `{"mcpServers":[]}`, ".codex/config.toml": "model = ", "hooks/pre-commit": "#!/usr/bin/python3\n", "crewlatch.toml": "name = 'x'",
	}
	s := newSetup(t, files)
	before := contents(t, s.Project)
	changes, err := s.Install()
	require.NoError(t, err)
	assert.Contains(t, changes[1].Remark, "line 2")
	assert.Equal(t, 4, actions(t, s.Install)[Skipped])
	for name := range files {
		assert.Equal(t, before[name], contents(t, s.Project)[name], name)
	}
	actions(t, s.Uninstall)
	assert.Equal(t, before, contents(t, s.Project))
}

func TestASecondRunKeepsTheUsersEditsAndUninstallOthersTables(t *testing.T) {
	s := newSetup(t, nil)
	actions(t, s.Install)
	for file, edits := range map[string][]string{
		".mcp.json": {"memory,loops", "memory"}, ".claude/settings.json": {`"timeout": 10`, `"timeout": 25`},
		".codex/config.toml": {"memory,loops", "memory", blockEnd, "[projects.x]\ntrust_level = 'trusted'\n" + blockEnd},
	} {
		text, err := os.ReadFile(filepath.Join(s.Project, file))
		require.NoError(t, err)
		require.NoError(t, os.WriteFile(filepath.Join(s.Project, file), []byte(strings.NewReplacer(edits...).Replace(string(text))), 0o600))
	}
	edited := contents(t, s.Project)
	actions(t, s.Install)
	assert.Equal(t, edited, contents(t, s.Project))
	actions(t, s.Uninstall)
	assert.Equal(t, "-rw-r--r-- [projects.x]\ntrust_level = 'trusted'\n", contents(t, s.Project)[".codex/config.toml"])
}

func TestUninstallKeepsWhatWasAddedSinceAndFollowsLinks(t *testing.T) {
	s := newSetup(t, map[string]string{"dotfiles/mcp.json": "{}"})
	link := filepath.Join(s.Project, ".mcp.json")
	require.NoError(t, os.Symlink("dotfiles/mcp.json", link))
	actions(t, s.Install)
	text, err := os.ReadFile(link)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(link, []byte(strings.Replace(string(text), "\n  }\n}", ",\n    \"later\": {}\n  }\n}", 1)), 0o600))
	require.NoError(t, os.WriteFile(filepath.Join(s.Project, "crewlatch.toml"), []byte("name = 'edited'"), 0o600))
	actions(t, s.Uninstall)
	after := contents(t, s.Project)
	assert.Equal(t, "-rw-r----- {\n  \"mcpServers\": {\n    \"later\": {}\n  }\n}", after["dotfiles/mcp.json"])
	assert.True(t, strings.HasPrefix(after[".mcp.json"], "L"))
	assert.Contains(t, after["crewlatch.toml"], "edited")
}
