// Package git is the one place that runs the git program.
package git

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"time"
)

// pipeWait is how long a command's output may stay open after git itself has ended, as when a hook left a daemon.
const pipeWait = time.Second

// locating are the variables with which a git hook's environment would send a command to another repository or index.
var locating = []string{"GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY", "GIT_PREFIX"}

// Repo runs git in one directory.
type Repo struct {
	// Dir is where git runs. If it is empty, git finds the repository as it would for this process, by its variables too.
	Dir string
	// Env has further variables, each as NAME=VALUE.
	Env []string
	// Config overrides settings, each as NAME=VALUE.
	Config []string
	// Detached takes git out of the terminal's reach: it can ask nothing there, and Ctrl-C does not stop it halfway.
	Detached bool
	// Holds are open files that git keeps open, so that a lock on one lasts while git outlives this process.
	Holds []*os.File
	// Stderr is also given what git prints there, if it is set.
	Stderr io.Writer
}

// Error is a run of git that exited with a code other than 0.
type Error struct {
	// Command is git's first argument.
	Command string
	Code    int
	Stderr  string
}

func (e *Error) Error() string {
	if e.Stderr == "" {
		return fmt.Sprintf("git %s exited with %d", e.Command, e.Code)
	}
	return fmt.Sprintf("git %s: %s", e.Command, e.Stderr)
}

// ExitCode returns the code with which git exited, or -1 if err is not such a failure.
func ExitCode(err error) int {
	if failure, ok := errors.AsType[*Error](err); ok {
		return failure.Code
	}
	return -1
}

// Run returns what git printed, also if it failed.
func (r Repo) Run(ctx context.Context, args ...string) (string, error) {
	var out bytes.Buffer // It takes a long listing in fewer copies than a strings.Builder.
	err := r.Stream(ctx, nil, &out, args...)
	return out.String(), err
}

// Line is Run without the final newline.
func (r Repo) Line(ctx context.Context, args ...string) (string, error) {
	out, err := r.Run(ctx, args...)
	return strings.TrimSuffix(out, "\n"), err
}

// Fields is Run for a command with -z: it returns the entries that NUL ends.
func (r Repo) Fields(ctx context.Context, args ...string) ([]string, error) {
	out, err := r.Run(ctx, args...)
	return slices.DeleteFunc(strings.Split(out, "\x00"), func(field string) bool { return field == "" }), err
}

// Stream runs git with the given input and output, either of which may be nil. Git never prompts, and takes no lock
// that it can do without, so it does not get in the way of the user's own commands.
func (r Repo) Stream(ctx context.Context, stdin io.Reader, stdout io.Writer, args ...string) error {
	env := os.Environ()
	if r.Dir != "" {
		env = slices.DeleteFunc(env, func(entry string) bool {
			name, _, _ := strings.Cut(entry, "=")
			return slices.Contains(locating, name)
		})
	}
	var stderr bytes.Buffer
	var overrides []string
	for _, setting := range r.Config {
		overrides = append(overrides, "-c", setting)
	}
	cmd := exec.CommandContext(ctx, "git", append(overrides, args...)...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: r.Detached}
	cmd.ExtraFiles = r.Holds
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) } // On this signal git removes its lock files.
	cmd.Dir, cmd.Env = r.Dir, slices.Concat(env, []string{"GIT_OPTIONAL_LOCKS=0", "GIT_TERMINAL_PROMPT=0"}, r.Env)
	cmd.Stdin, cmd.Stdout, cmd.Stderr, cmd.WaitDelay = stdin, stdout, &stderr, pipeWait
	if r.Stderr != nil {
		cmd.Stderr = io.MultiWriter(&stderr, r.Stderr)
	}
	err := cmd.Run()
	exit, exited := errors.AsType[*exec.ExitError](err)
	switch {
	case err == nil || errors.Is(err, exec.ErrWaitDelay):
		return nil
	case ctx.Err() != nil:
		return ctx.Err()
	case exited:
		if exit.ExitCode() < 0 {
			fmt.Fprintf(&stderr, "it was ended (%s)", exit)
		}
		// Git has its own word for a full disk, and at times gives no cause.
		if said := stderr.String(); strings.Contains(said, "Out of diskspace") || strings.Contains(said, "unable to write") && isFull(r.Dir) {
			stderr.WriteString("no space left on device")
		}
		return &Error{Command: args[0], Code: exit.ExitCode(), Stderr: strings.TrimSpace(stderr.String())}
	default:
		return fmt.Errorf("running git: %w", err)
	}
}

func isFull(dir string) bool {
	const almostNothing = 1 << 20
	var disk syscall.Statfs_t
	return syscall.Statfs(dir, &disk) == nil && disk.Bavail*uint64(disk.Bsize) < almostNothing
}
