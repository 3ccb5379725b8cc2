package shell

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/crewlatch/crewlatch/messages"
)

// maxArgument is below what Linux allows for one argument or variable.
const maxArgument = 120 << 10

// Command is something to run.
type Command struct {
	// Script is given to the shell, without pagers and prompts. If it is empty, Args is run as it stands.
	Script string
	Args   []string
	// Dir is relative to the session's directory.
	Dir string
	// Env is added to the session's environment.
	Env   map[string]string
	Stdin string
	// Streams, if set, are the command's standard input, output and error, and nothing is captured.
	Streams *[3]*os.File
	// Tee, if set, also gets the captured output, until the job is done.
	Tee io.Writer
	// Timeout counts from the start, not from the wait for Slot. 0 is none.
	Timeout time.Duration
	Slot    string
	// Nice runs it at the lowest priority.
	Nice bool
	// Private keeps the command out of the session's list, and ends it with the session whatever the options say.
	Private bool
	// Leftovers, if set, holds what the command leaves running until its End. Otherwise that is released.
	Leftovers *Leftovers
	// Lock, if set, is a locked file that stays so until the command's processes have ended, even if the session dies first.
	Lock *os.File
}

// shellArgs start the shell, up to its script.
var shellArgs = sync.OnceValue(func() []string {
	for _, name := range []string{"bash", "/bin/bash"} {
		if path, err := exec.LookPath(name); err == nil {
			return []string{path, "--noprofile", "--norc", "-c"}
		}
	}
	return []string{"/bin/sh", "-c"}
})

// unattended keeps programs from waiting for a person.
var unattended = map[string]string{
	"PAGER": "cat", "GIT_PAGER": "cat", "MANPAGER": "cat", "GH_PAGER": "cat", "AWS_PAGER": "", "SYSTEMD_PAGER": "cat",
	"GIT_TERMINAL_PROMPT": "0", "GCM_INTERACTIVE": "never", "GIT_EDITOR": "true",
}

// program resolves c, or says which of its parts is wrong.
func (c Command) program(sessionDir string) (p program, err error) {
	if p.dir, err = workingDir(sessionDir, c.Dir); err != nil {
		return p, err
	}
	set := map[string]string{"PWD": p.dir}
	if c.Slot != "" {
		set[heldSlots] = strings.TrimSpace(os.Getenv(heldSlots) + " " + c.Slot)
	}
	p.env, p.contained, p.lock = inheritedEnv(), c.Leftovers != nil, c.Lock
	if c.Script != "" {
		p.args = scriptArgs(c.Script)
		p.path, p.args[0] = p.args[0], filepath.Base(p.args[0])
		p.env = slices.DeleteFunc(p.env, func(entry string) bool { return strings.HasPrefix(entry, "BASH_ENV=") })
		maps.Copy(set, unattended)
	} else if p.args, p.path = c.Args, c.Args[0]; !strings.Contains(p.path, "/") {
		if p.path, err = exec.LookPath(p.path); err != nil && !errors.Is(err, exec.ErrDot) {
			return p, messages.Errorf(messages.NotFound, "%s: command not found", c.Args[0])
		}
	}
	if c.Nice {
		p.args = slices.Concat([]string{"nice", "-n", "19", p.path}, p.args[1:])
		if p.path, err = exec.LookPath("nice"); err != nil {
			return p, messages.Errorf(messages.NotFound, "nice: command not found")
		}
	}
	maps.Copy(set, c.Env)
	p.env = slices.DeleteFunc(p.env, func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		_, replaced := set[name]
		return replaced
	})
	for name, value := range set {
		if len(name)+len(value) > maxArgument {
			return p, messages.Errorf(messages.TooLarge, "env.%s has %d bytes; the limit is %d", messages.Clip(name, 80), len(value), maxArgument)
		}
		p.env = append(p.env, name+"="+value)
	}
	return p, nil
}

// scriptArgs passes a script that is too long for one argument in pieces.
func scriptArgs(script string) []string {
	if len(script) <= maxArgument {
		return append(slices.Clone(shellArgs()), script)
	}
	joined, pieces := "", []string{filepath.Base(shellArgs()[0])}
	for piece := range slices.Chunk([]byte(script), maxArgument) {
		joined += fmt.Sprintf("${%d}", len(pieces))
		pieces = append(pieces, string(piece))
	}
	return slices.Concat(shellArgs(), []string{`eval "set --; ` + joined + `"`}, pieces)
}

func workingDir(sessionDir, given string) (string, error) {
	dir := given
	if home, err := os.UserHomeDir(); err == nil && (dir == "~" || strings.HasPrefix(dir, "~/")) {
		dir = home + dir[1:]
	}
	if !filepath.IsAbs(dir) {
		dir = filepath.Join(sessionDir, dir)
	}
	info, err := os.Stat(dir)
	switch {
	case err == nil && !info.IsDir():
		err = unix.ENOTDIR
	case err == nil:
		err = unix.Access(dir, unix.X_OK)
	}
	if wrapped, ok := errors.AsType[*fs.PathError](err); ok {
		err = wrapped.Err
	}
	if err != nil {
		return "", messages.Errorf(messages.InvalidInput, "cwd %q: %v", messages.Clip(dir, 300), err)
	}
	return dir, nil
}

// inheritedEnv is the session's environment without crewlatch's own credentials.
func inheritedEnv() []string {
	return slices.DeleteFunc(os.Environ(), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return strings.HasPrefix(name, "CREWLATCH_") &&
			(strings.Contains(name, "KEY") || strings.HasSuffix(name, "TOKEN") || strings.Contains(name, "SECRET"))
	})
}
