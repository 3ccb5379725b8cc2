package hosts

import (
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/crewlatch/crewlatch/messages"
)

// serverName has no underscore, which Gemini's policy rules cannot match.
const serverName = "crewlatch"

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
}

// Server is a host's entry for an MCP server.
type Server struct {
	Type    string            `json:"type,omitempty" toml:"-"`
	Command string            `json:"command" toml:"command"`
	Args    []string          `json:"args" toml:"args"`
	Env     map[string]string `json:"env,omitempty" toml:"env,inline,omitempty"`
}

func (l Launch) program() string {
	if l.OnPath {
		return serverName
	}
	return l.Binary
}

func (l Launch) server(h Host) Server {
	s := Server{Command: l.program(), Args: []string{"serve"}}
	if h.servers.project == "" {
		s.Command = l.Binary // A desktop program does not get the shell's PATH.
	}
	if h.typed {
		s.Type = "stdio"
	}
	if h.ownShell && !l.Shell {
		s.Args = append(s.Args, "--toolsets", strings.Join(l.WithoutShell, ","))
	}
	if l.Home != "" {
		s.Env = map[string]string{"CREWLATCH_HOME": l.Home}
	}
	return s
}

// keeping returns s with the toolsets of an entry that is already there. They only ever gain the shell, when it is asked for.
func (s Server) keeping(old Server, l Launch) Server {
	if !old.plain() {
		return s
	}
	s.Args = slices.Clone(old.Args)
	if l.Shell && len(s.Args) == 3 {
		if chosen := strings.Split(s.Args[2], ","); slices.Equal(chosen, l.WithoutShell) {
			s.Args = s.Args[:1]
		} else if !slices.Contains(chosen, "shell") {
			s.Args[2] += ",shell"
		}
	}
	return s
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
	args := slices.Equal(s.Args, []string{"serve"}) || len(s.Args) == 3 && s.Args[0] == "serve" && s.Args[1] == "--toolsets"
	env := len(s.Env) == 0 || len(s.Env) == 1 && s.Env["CREWLATCH_HOME"] != ""
	return args && env && strings.HasPrefix(filepath.Base(s.Command), serverName)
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
	command := hook{Command: l.shellCommand("hook"), Timeout: event.seconds * h.timeoutUnit, AsyncRewake: event.wake}
	if event.wake {
		command.Command += " --wake"
	}
	if !h.flatHooks {
		command.Type = "command"
		return hook{Matcher: event.matcher, Hooks: []hook{command}}
	}
	if command.Matcher = event.matcher; event.seconds == stopHook {
		command.LoopLimit = messages.MaxIterations // The loop's own bounds end it, not the host's default of 5.
	}
	return command
}

// ours reports whether an entry runs crewlatch's hook and nothing else, and whether it is the one that waits for mail.
func (k hook) ours() (ours, wake bool) {
	const word = `(?:[^\s';&|]|'[^']*'|\\')+`
	command := regexp.MustCompile(`^(?:env CREWLATCH_HOME=` + word + ` )?(` + word + `) hook( --wake)?$`).FindStringSubmatch(k.command())
	if command == nil {
		return false, false
	}
	return strings.HasPrefix(filepath.Base(strings.Trim(command[1], "'")), serverName), command[2] != ""
}
