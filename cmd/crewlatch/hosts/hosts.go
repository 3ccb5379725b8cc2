// Package hosts knows where each MCP host keeps its settings, and adds
// crewlatch to them and takes it out again without touching anything else.
package hosts

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
)

// Host is one program that runs MCP servers.
type Host struct {
	Name string
	// programs on PATH, or marks in the user's or the project's directory, show that it is installed.
	programs, marks []string
	// servers and hooks are its settings files. The key of the servers in theirs is serversKey.
	servers, hooks place
	serversKey     string
	// serverType is the "type" that a server's entry needs, if any.
	serverType string
	// namesWorkspace says that it fills in workspaceArguments.
	namesWorkspace bool
	// ownShell says that it has a sandboxed shell, which the shell toolset would go around.
	ownShell   bool
	events     []hookEvent
	hookLayout hookLayout
	// timeoutUnit is the number of its time units in a second.
	timeoutUnit int
	// advice is what the user still has to do.
	advice string
}

// place is a file's path in a project and in the user's directory. One that is empty does not exist.
type place struct{ project, user string }

// hookEvent is one hook to add.
type hookEvent struct {
	name, matcher string
	seconds       int
	// flag is wakeFlag, callerFlag or empty.
	flag string
}

// The flags of the background hook that waits for mail, and of the one that adds the caller to a tool call.
const (
	wakeFlag   = "--wake"
	callerFlag = "--add-caller"
)

// hookLayout is how a host's settings list the hooks of an event.
type hookLayout int

const (
	// groupedHooks are groups of commands, each with a matcher.
	groupedHooks hookLayout = iota
	// flatHooks are commands, which run for every tool.
	flatHooks
	// cursorHooks are commands with their own matchers, in a file with a version.
	cursorHooks
)

// Timeouts of the hooks, in seconds. The one at stop runs a gate.
const (
	endHook   = 3
	quickHook = 10
	stopHook  = 3600
	wakeHook  = 86_400
)

// commonEvents are those that Claude Code, Codex and VS Code have by the same names.
func commonEvents(editTools string, more ...hookEvent) []hookEvent {
	return append([]hookEvent{
		{name: "SessionStart", seconds: quickHook}, {name: "UserPromptSubmit", seconds: quickHook}, {name: "PreToolUse", matcher: editTools, seconds: quickHook},
		{name: "PostToolUse", seconds: quickHook}, {name: "Stop", seconds: stopHook},
	}, more...)
}

var (
	subagentStart = hookEvent{name: "SubagentStart", seconds: quickHook}
	subagentStop  = hookEvent{name: "SubagentStop", seconds: stopHook}
)

func applicationData(path string) string {
	if runtime.GOOS == "darwin" {
		return "Library/Application Support/" + path
	}
	return ".config/" + path
}

// All are the hosts that crewlatch can set up.
func All() []Host {
	return []Host{
		{
			Name: "claude", programs: []string{"claude"}, marks: []string{".claude", ".claude.json"}, ownShell: true,
			servers: place{".mcp.json", ".claude.json"}, serversKey: "mcpServers",
			hooks: place{".claude/settings.json", ".claude/settings.json"}, timeoutUnit: 1,
			events: commonEvents("Edit|Write|MultiEdit|NotebookEdit", subagentStart, subagentStop, hookEvent{name: "Stop", seconds: wakeHook, flag: wakeFlag},
				hookEvent{name: "PreToolUse", matcher: claudeServer + "__.*", seconds: quickHook, flag: callerFlag}),
			advice: "Claude Code asks once whether to use a project's MCP server.",
		},
		{
			Name: "codex", programs: []string{"codex"}, marks: []string{".codex"}, ownShell: true,
			servers: place{".codex/config.toml", ".codex/config.toml"},
			hooks:   place{".codex/hooks.json", ".codex/hooks.json"}, timeoutUnit: 1,
			events: commonEvents("apply_patch", subagentStart, subagentStop, hookEvent{name: "SessionEnd", seconds: endHook}),
			advice: "Codex reads a project's settings only if you trust the project, and skips hooks until you trust them in /hooks.",
		},
		{
			Name: "cursor", programs: []string{"cursor", "cursor-agent"}, marks: []string{".cursor"}, ownShell: true,
			servers: place{".cursor/mcp.json", ".cursor/mcp.json"}, serversKey: "mcpServers", serverType: "stdio", namesWorkspace: true,
			hooks: place{".cursor/hooks.json", ".cursor/hooks.json"}, timeoutUnit: 1, hookLayout: cursorHooks,
			events: []hookEvent{
				{name: "sessionStart", seconds: quickHook}, {name: "preToolUse", matcher: "Write|Delete", seconds: quickHook},
				{name: "beforeSubmitPrompt", seconds: quickHook}, {name: "postToolUse", seconds: quickHook}, {name: "stop", seconds: stopHook},
			},
		},
		{
			Name: "gemini", programs: []string{"gemini"}, marks: []string{".gemini"}, ownShell: true,
			servers: place{".gemini/settings.json", ".gemini/settings.json"}, serversKey: "mcpServers",
			hooks: place{".gemini/settings.json", ".gemini/settings.json"}, timeoutUnit: 1000,
			events: []hookEvent{
				{name: "SessionStart", seconds: quickHook}, {name: "BeforeTool", matcher: "write_file|replace", seconds: quickHook},
				{name: "BeforeAgent", seconds: quickHook}, {name: "AfterTool", seconds: quickHook}, {name: "AfterAgent", seconds: stopHook},
			},
			advice: "Gemini CLI uses a project's settings only in a folder that you trust.",
		},
		{
			Name: "vscode", programs: []string{"code"}, marks: []string{".vscode", applicationData("Code")}, ownShell: true,
			servers: place{".vscode/mcp.json", applicationData("Code/User/mcp.json")}, serversKey: "servers", serverType: "stdio",
			hooks: place{".github/hooks/crewlatch.json", ".copilot/hooks/crewlatch.json"}, timeoutUnit: 1, hookLayout: flatHooks, events: commonEvents(""),
		},
		{
			Name: "opencode", programs: []string{"opencode"}, marks: []string{".opencode", ".config/opencode", "opencode.json"}, ownShell: true,
			servers: place{"opencode.json", ".config/opencode/opencode.json"}, serversKey: "mcp", serverType: "local",
		},
		{
			Name: "claude-desktop", marks: []string{applicationData("Claude")},
			servers: place{user: applicationData("Claude/claude_desktop_config.json")}, serversKey: "mcpServers",
			advice: "Claude Desktop reads its settings when it starts.",
		},
	}
}

// Named returns the hosts with these names.
func Named(names []string) ([]Host, error) {
	var known []string
	for _, h := range All() {
		known = append(known, h.Name)
	}
	for _, name := range names {
		if !slices.Contains(known, name) {
			return nil, fmt.Errorf("there is no host %q; the hosts are %s", name, strings.Join(known, ", "))
		}
	}
	return slices.DeleteFunc(All(), func(h Host) bool { return !slices.Contains(names, h.Name) }), nil
}

// Scope says whose settings are meant.
type Scope struct {
	// Project is the project's root, and UserDir the user's home directory.
	Project, UserDir string
	// MainTree is the main work tree of the project's repository, if it has one.
	MainTree string
	// User picks the user's settings over the project's.
	User bool
	// ClaudeDir and CodexDir are where those hosts have been told to keep the user's settings, if anywhere.
	ClaudeDir, CodexDir string
}

// AllIn returns the hosts that have settings in this scope.
func (s Scope) AllIn() []Host {
	return slices.DeleteFunc(All(), func(h Host) bool { return h.servers.project == "" && !s.User })
}

// Installed returns those of AllIn that are found on this machine.
func (s Scope) Installed() []Host {
	return slices.DeleteFunc(s.AllIn(), func(h Host) bool {
		onPath := slices.ContainsFunc(h.programs, func(name string) bool { _, err := exec.LookPath(name); return err == nil })
		marked := slices.ContainsFunc(h.marks, func(mark string) bool {
			return exists(filepath.Join(s.UserDir, mark)) || exists(filepath.Join(s.Project, mark))
		})
		return !onPath && !marked
	})
}

// path returns "" for a place that the host does not have.
func (s Scope) path(p place) string {
	path := s.usualPath(p)
	if filepath.Base(path) == "opencode.json" && !exists(path) && exists(path+"c") {
		return path + "c"
	}
	return path
}

func (s Scope) usualPath(p place) string {
	switch {
	case p.user == "":
		return ""
	case s.User && s.ClaudeDir != "" && strings.HasPrefix(p.user, ".claude"):
		return filepath.Join(s.ClaudeDir, filepath.Base(p.user))
	case s.User && s.CodexDir != "" && strings.HasPrefix(p.user, ".codex"):
		return filepath.Join(s.CodexDir, filepath.Base(p.user))
	case s.User || p.project == "":
		return filepath.Join(s.UserDir, p.user)
	default:
		return filepath.Join(s.Project, p.project)
	}
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}
