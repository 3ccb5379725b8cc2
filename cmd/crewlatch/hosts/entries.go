package hosts

import (
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/crewlatch/crewlatch/messages"
)

// serverName has no underscore, which Gemini's policy rules cannot match.
const serverName = "crewlatch"

// claudeServer is the server as Claude Code's rules name it. Its tools' names begin with that.
const claudeServer = "mcp__" + serverName

// workspaceArguments have an editor tell the server its folder.
var workspaceArguments = []string{"--dir", "${workspaceFolder}"}

// The approval modes of Codex.
const (
	codexApproved = "approve"
	codexAsks     = "prompt"
)

// Launch says how hosts are to start crewlatch.
type Launch struct {
	// Binary is its absolute path. OnPath says that the plain name finds the same file, which suits settings that a team shares.
	Binary string
	OnPath bool
	// Home is set if the data directory is not the default. Some hosts do not pass the environment on.
	Home string
	// WithoutShell are the toolsets for a host with a shell of its own, unless Shell is set.
	WithoutShell []string
	Shell        bool
	// Approve lets hosts call the Tools without asking, except for the one that runs any command.
	Approve bool
	Tools   []string
	// Variables are those that the gates list. Only their names are written.
	Variables []string
}

// Server is a host's entry for an MCP server.
type Server struct {
	Type    string            `json:"type,omitempty" toml:"-"`
	Command string            `json:"command" toml:"command"`
	Args    []string          `json:"args" toml:"args"`
	Env     map[string]string `json:"env,omitempty" toml:"env,inline,omitempty"`
	// Trust is Gemini CLI's approval of all tools.
	Trust bool `json:"trust,omitempty" toml:"-"`
	// The rest is Codex's: the variables that it passes on, and its approval of all tools and of single ones.
	EnvVars  []string             `json:"-" toml:"env_vars,omitempty"`
	Approval string               `json:"-" toml:"default_tools_approval_mode,omitempty"`
	Tools    map[string]codexTool `json:"-" toml:"tools,inline,omitempty"`
}

type codexTool struct {
	Approval string `toml:"approval_mode"`
}

// openCodeServer is a Server as OpenCode has it.
type openCodeServer struct {
	Type    string            `json:"type"`
	Command []string          `json:"command"`
	Env     map[string]string `json:"environment,omitempty"`
}

// serverOf returns crewlatch's entry in a host's JSON file. It is zero if there is none.
func (h Host) serverOf(d *document) Server {
	entry := d.find(h.serversKey, serverName)
	if s := decode[openCodeServer](entry); h.Name == "opencode" && len(s.Command) > 0 {
		return Server{Type: s.Type, Command: s.Command[0], Args: s.Command[1:], Env: s.Env}
	}
	return decode[Server](entry)
}

// entryOf returns what serverOf reads as s.
func (h Host) entryOf(s Server) any {
	if h.Name == "opencode" {
		return openCodeServer{s.Type, append([]string{s.Command}, s.Args...), s.Env}
	}
	return s
}

func (l Launch) program() string {
	if l.OnPath {
		return serverName
	}
	return l.Binary
}

// server returns a host's entry. It keeps the toolsets, variables and approval of one that set-up has written before.
func (l Launch) server(h Host, old Server) Server {
	s := Server{Type: h.serverType, Command: l.program(), Args: []string{"serve"}}
	if h.servers.project == "" {
		s.Command = l.Binary // A desktop program does not get the shell's PATH.
	}
	if !old.plain() {
		old = Server{}
	}
	toolsets := l.toolsets(h, old)
	if toolsets != nil {
		s.Args = append(s.Args, "--toolsets", strings.Join(toolsets, ","))
	}
	if h.namesWorkspace {
		s.Args = append(s.Args, workspaceArguments...)
	}
	env := map[string]string{}
	switch h.Name {
	case "codex":
		s.EnvVars, s.Approval, s.Tools = sortedSet(usualVariables, l.Variables, old.EnvVars), old.Approval, old.Tools
		if l.Approve {
			s.Approval, s.Tools = codexApproved, map[string]codexTool{shellTool: {codexAsks}}
		}
	case "gemini":
		for _, name := range slices.Concat(geminiWithholds, l.Variables, slices.Collect(maps.Keys(old.Env))) {
			env[name] = reference(name)
		}
		delete(env, homeVariable)
		s.Trust = (l.Approve || old.Trust) && toolsets != nil && !slices.Contains(toolsets, "shell")
	}
	if l.Home != "" {
		env[homeVariable] = l.Home
		s.EnvVars = slices.DeleteFunc(s.EnvVars, func(name string) bool { return name == homeVariable })
	}
	if len(env) > 0 {
		s.Env = env
	}
	return s
}

// firstToolsets is the list that release 0.1.0 wrote for all toolsets but the shell.
var firstToolsets = []string{"memory", "loops", "mesh", "files", "cache", "entities"}

// toolsets returns those to offer, or nil for all. Those that a user has chosen only ever gain the shell, when it is asked for.
func (l Launch) toolsets(h Host, old Server) []string {
	chosen, had := old.toolsets()
	if !had && h.ownShell || slices.Equal(chosen, firstToolsets) {
		chosen = l.WithoutShell
	}
	switch {
	case !l.Shell || chosen == nil || slices.Contains(chosen, "shell"):
		return chosen
	case slices.Equal(chosen, l.WithoutShell):
		return nil
	default:
		return append(slices.Clip(chosen), "shell")
	}
}

// toolsets returns those that an entry names, and whether its arguments are as set-up writes them.
func (s Server) toolsets() (names []string, plain bool) {
	args := s.Args
	if n := len(args) - len(workspaceArguments); n > 0 && slices.Equal(args[n:], workspaceArguments) {
		args = args[:n]
	}
	if len(args) == 3 && args[0] == "serve" && args[1] == "--toolsets" {
		return strings.Split(args[2], ","), true
	}
	return nil, slices.Equal(args, []string{"serve"})
}

// command returns the command line of a hook in either layout.
func (k hook) command() string {
	if len(k.Hooks) == 1 {
		return k.Hooks[0].Command
	}
	return k.Command
}

// plain reports whether an entry is as set-up writes it, with nothing of the user's in it.
func (s Server) plain() bool {
	_, plain := s.toolsets()
	for name, value := range s.Env {
		plain = plain && (name == homeVariable || value == reference(name))
	}
	for name, tool := range s.Tools {
		plain = plain && name == shellTool && tool.Approval == codexAsks
	}
	return plain && (s.Approval == "" || s.Approval == codexApproved) && strings.HasPrefix(filepath.Base(s.Command), serverName)
}

// shellCommand returns the command line that runs crewlatch with plain words as arguments.
func (l Launch) shellCommand(args string) string {
	command := shellQuote(l.program()) + " " + args
	if l.Home != "" {
		return "env CREWLATCH_HOME=" + shellQuote(l.Home) + " " + command
	}
	return command
}

func shellQuote(word string) string {
	if strings.Trim(word, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789/._-") == "" {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}

// hook is a hook in either layout: a group that holds hooks, or a command.
type hook struct {
	Matcher     string `json:"matcher,omitempty"`
	Hooks       []hook `json:"hooks,omitempty"`
	Type        string `json:"type,omitempty"`
	Command     string `json:"command,omitempty"`
	Timeout     int    `json:"timeout,omitempty"`
	AsyncRewake bool   `json:"asyncRewake,omitempty"`
	LoopLimit   int    `json:"loop_limit,omitempty"`
}

func (l Launch) hook(h Host, event hookEvent) hook {
	command := hook{Command: l.shellCommand(strings.TrimSpace("hook " + event.flag)), Timeout: event.seconds * h.timeoutUnit, AsyncRewake: event.flag == wakeFlag}
	switch h.hookLayout {
	case groupedHooks:
		command.Type = "command"
		return hook{Matcher: event.matcher, Hooks: []hook{command}}
	case flatHooks:
		command.Type = "command"
	case cursorHooks:
		if command.Matcher = event.matcher; event.seconds == stopHook {
			command.LoopLimit = messages.MaxIterations // The loop's own bounds end it, not the host's default of 5.
		}
	}
	return command
}

// ours reports whether an entry runs crewlatch's hook and nothing else, and with which flag.
func (k hook) ours() (ours bool, flag string) {
	const word = `(?:[^\s';&|]|'[^']*'|\\')+`
	command := regexp.MustCompile(`^(?:env CREWLATCH_HOME=` + word + ` )?(` + word + `) hook(?: (` + wakeFlag + `|` + callerFlag + `))?$`).FindStringSubmatch(k.command())
	if command == nil {
		return false, ""
	}
	return strings.HasPrefix(filepath.Base(strings.Trim(command[1], "'")), serverName), command[2]
}
