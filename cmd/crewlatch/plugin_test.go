package main

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/crewlatch/crewlatch"
	"github.com/crewlatch/crewlatch/cmd/crewlatch/hosts"
	"github.com/crewlatch/crewlatch/messages"
)

// setUpPluginHosts writes what `init` does by default for Claude Code and Codex.
func setUpPluginHosts(t *testing.T) hosts.Scope {
	setup := hosts.Setup{
		Scope: hosts.Scope{Project: t.TempDir(), UserDir: t.TempDir()}, Traces: filepath.Join(t.TempDir(), tracesFile),
		Hosts: value[[]hosts.Host](t)(hosts.Named([]string{"claude", "codex"})), Launch: hosts.Launch{OnPath: true, WithoutShell: toolsetsWithoutShell()},
	}
	value[[]hosts.Change](t)(setup.Install())
	return setup.Scope
}

func TestReleasePluginHasWhatInitWrites(t *testing.T) {
	scope := setUpPluginHosts(t)
	read := func(name string) string {
		return string(value[[]byte](t)(os.ReadFile(filepath.Join(scope.Project, name))))
	}
	hooks := strings.NewReplacer("crewlatch hook", "crewlatch hook --plugin", "mcp__crewlatch__", "mcp__(plugin_crewlatch_)?crewlatch__")
	indented := func(v any) string { return string(value[[]byte](t)(json.MarshalIndent(v, "", "  "))) + "\n" }
	type object = map[string]any
	manifest := object{
		"name": "crewlatch", "version": crewlatch.Version(), "author": object{"name": "crewlatch"},
		"description": "Holds an agent to your tests, and lets several agents work side by side. It needs the crewlatch binary on your PATH.",
	}
	codex := scope.Entries()[1].Server
	files := map[string]string{
		".claude-plugin/plugin.json": indented(manifest), ".mcp.json": read(".mcp.json"), "hooks/hooks.json": hooks.Replace(read(".claude/settings.json")),
		"codex/hooks.json": hooks.Replace(read(".codex/hooks.json")),
		"codex/mcp.json":   indented(object{"mcpServers": object{"crewlatch": object{"command": codex.Command, "args": codex.Args, "env_vars": codex.EnvVars}}}),
	}
	manifest["mcpServers"], manifest["hooks"], manifest["skills"] = "./codex/mcp.json", "./codex/hooks.json", "./skills/"
	files[".codex-plugin/plugin.json"] = indented(manifest)
	for name, want := range files {
		path := filepath.Join("plugin", name)
		if *update {
			require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o755))
			require.NoError(t, os.WriteFile(path, []byte(want), 0o644))
		}
		assert.Equal(t, want, string(value[[]byte](t)(os.ReadFile(path))), updateHint)
	}
}

func TestThePluginsHookYieldsOnlyToOneThatWillRun(t *testing.T) {
	t.Setenv("CLAUDE_PROJECT_DIR", "")
	scope := setUpPluginHosts(t)
	event := func(fields string) hosts.Event {
		e, _ := hosts.ParseEvent([]byte(`{"session_id":"s",` + fields + `}`))
		return e
	}
	claudeStop, codexStop := event(`"hook_event_name":"Stop"`), event(`"hook_event_name":"Stop","turn_id":"1"`)
	assert.True(t, scope.RunsHook(claudeStop, false, false))
	assert.True(t, scope.RunsHook(claudeStop, true, false))
	assert.True(t, scope.RunsHook(event(`"hook_event_name":"PreToolUse","tool_name":"mcp__crewlatch__recall"`), false, true))
	own := event(`"hook_event_name":"PreToolUse","tool_name":"mcp__plugin_crewlatch_crewlatch__recall","tool_input":{}`)
	assert.False(t, scope.RunsHook(own, false, true))
	assert.Contains(t, string(own.WithCaller()), messages.CallerArgument)

	trust := []string{
		fmt.Sprintf("[projects.%q]\ntrust_level = 'trusted'\n", scope.Project),
		fmt.Sprintf("[hooks.state.%q]\ntrusted_hash = 'x'\n", scope.Project+"/.codex/hooks.json:stop:0:0"),
	}
	require.NoError(t, os.Mkdir(scope.UserDir+"/.codex", 0o700))
	for config, want := range map[string]bool{"": false, trust[0]: false, trust[1]: false, trust[0] + trust[1]: true} {
		require.NoError(t, os.WriteFile(scope.UserDir+"/.codex/config.toml", []byte(config), 0o600))
		assert.Equal(t, want, scope.RunsHook(codexStop, false, false), config)
	}

	t.Setenv("CLAUDE_PROJECT_DIR", filepath.Join(scope.Project, "sub"))
	assert.False(t, scope.RunsHook(claudeStop, false, false), "Claude Code was started below the settings")
}

func TestTheSkillNamesOnlyRealTools(t *testing.T) {
	released := string(value[[]byte](t)(os.ReadFile(filepath.Join(releaseDir, "tools.txt"))))
	skill := string(value[[]byte](t)(os.ReadFile("plugin/skills/crewlatch/SKILL.md")))
	named := regexp.MustCompile(`\b(loop|task|mesh)_\w+`).FindAllString(skill, -1)
	require.NotEmpty(t, named)
	for _, name := range named {
		assert.Contains(t, released, "\n"+name+" ")
	}
}
