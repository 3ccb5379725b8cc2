package hosts

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"

	"github.com/pelletier/go-toml/v2"
)

// The plugin brings the same server and hooks as set-up, and yields to those of set-up where a host has both. Codex does that
// itself for the server, and so does Claude Code if the two entries are equal. Neither does it for hooks.

// pluginServer is the plugin's server as Claude Code names it.
const pluginServer = "mcp__plugin_" + serverName + "_" + serverName

// pluginID is the plugin with its marketplace.
const pluginID = serverName + "@" + serverName

// pluginRoot is the variable that hosts give a plugin's processes.
const pluginRoot = "CLAUDE_PLUGIN_ROOT"

// LeavePlugin reports whether crewlatch's plugin has started this process, and keeps its children from believing the same.
func LeavePlugin() bool {
	root := os.Getenv(pluginRoot)
	if root == "" || decode[string](readDocument(filepath.Join(root, ".claude-plugin/plugin.json")).find("name")) != serverName {
		return false
	}
	_ = os.Unsetenv(pluginRoot) // It fails only for a name that the system would not have given.
	return true
}

// HasClaudeServer reports whether Claude Code's settings start a server of their own.
func (s Scope) HasClaudeServer() bool {
	h := hostNamed("claude")
	return slices.ContainsFunc([]bool{false, true}, func(user bool) bool {
		s.User = user
		server, _ := h.serverIn(s.path(h.servers)) // The host starts nothing from a file that does not parse.
		return server.Command != "" && slices.Index(server.Args, "serve") == 0
	})
}

// RunsHook reports whether the host's settings run a hook for this event, with the flags that wake and addCaller stand for.
// In doubt it says no, since a check that runs twice does less harm than one that does not run.
func (s Scope) RunsHook(e Event, wake, addCaller bool) bool {
	if e.Host == "" {
		return false
	}
	h, event := hostNamed(e.Host), hookEvent{name: e.name}
	switch {
	case wake:
		event.flag = wakeFlag
	case addCaller:
		if event.flag = callerFlag; e.viaPlugin { // The hook of the settings does not match the plugin's tools.
			return false
		}
	}
	if dir := os.Getenv("CLAUDE_PROJECT_DIR"); dir != "" && h.Name == "claude" {
		s.Project = dir // It reads a project's hooks only from the directory in which it was started.
	}
	user, main := s, s
	user.User = true
	if h.Name == "codex" && s.MainTree != "" && exists(filepath.Dir(s.path(h.hooks))) {
		main.Project = s.MainTree // A worktree that has settings gets the hooks of the main work tree.
	}
	return slices.ContainsFunc([]Scope{s, main, user}, func(s Scope) bool {
		path := s.path(h.hooks)
		at := readDocument(path).findHook(event)
		return at >= 0 && s.trustsProject(h) && s.trustsHook(h, path, event, at)
	})
}

// PluginHosts returns the hosts in whose user's settings the plugin is switched on.
func (s Scope) PluginHosts() (names []string) {
	s.User = true
	if decode[bool](readDocument(s.path(hostNamed("claude").hooks)).find("enabledPlugins", pluginID)) {
		names = append(names, "claude")
	}
	var codex struct {
		Plugins map[string]struct{ Enabled bool }
	}
	data, _ := readSettings(s.path(hostNamed("codex").servers))
	if toml.Unmarshal(bytes.TrimPrefix(data, []byte(bom)), &codex) == nil && codex.Plugins[pluginID].Enabled {
		names = append(names, "codex")
	}
	return names
}
