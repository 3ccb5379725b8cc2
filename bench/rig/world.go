// Package rig drives real crewlatch processes in a scratch directory, for the benchmarks and the tests.
package rig

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"
)

// Patience bounds every wait of the rig. It only turns a hang into a failure.
const Patience = 110 * time.Second

// raced reports whether go is told to build with the race detector, which needs cgo.
func raced() bool { return slices.Contains(strings.Fields(os.Getenv("GOFLAGS")), "-race") }

// Build compiles a package of this module to out.
func Build(pkg, out string, flags ...string) error {
	args := append(append([]string{"build", "-o", out}, flags...), "github.com/crewlatch/crewlatch/"+pkg)
	cmd := exec.Command("go", args...)
	if !raced() {
		cmd.Env = append(os.Environ(), "CGO_ENABLED=0")
	}
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("building %s: %w\n%s", pkg, err, output)
	}
	return nil
}

// World is a scratch HOME, data directory and project. Its fields apply to the processes started after they are set.
type World struct {
	Binary string
	// Root holds everything else, and is removed by Close.
	Root string
	// Home is CREWLATCH_HOME, and Dir the working directory.
	Home, Dir string
	// Env is added to a minimal environment.
	Env []string

	mu       sync.Mutex
	sessions map[*Session]bool
}

// NewWorld makes the directories. The data directory does not exist yet.
func NewWorld(binary string) (*World, error) {
	root, err := os.MkdirTemp("", "crewlatch-rig")
	if err == nil {
		root, err = filepath.EvalSymlinks(root)
	}
	if err != nil {
		return nil, err
	}
	w := &World{Binary: binary, Root: root, Home: filepath.Join(root, "data"), Dir: filepath.Join(root, "project"), sessions: map[*Session]bool{}}
	return w, errors.Join(os.Mkdir(w.Dir, 0o700), os.Mkdir(filepath.Join(root, "home"), 0o700))
}

// Command returns a crewlatch command in this world.
func (w *World) Command(args ...string) *exec.Cmd {
	cmd := exec.Command(w.Binary, args...)
	cmd.Dir = w.Dir
	cmd.Env = append([]string{
		"PATH=" + os.Getenv("PATH"), "HOME=" + filepath.Join(w.Root, "home"), "CREWLATCH_HOME=" + w.Home, worldVariable + "=" + w.Root,
	}, w.Env...)
	if raced() { // A hub has nobody to hear of its races, so they go to files that Close looks for.
		cmd.Env = append(cmd.Env, "GORACE=atexit_sleep_ms=0 log_path="+filepath.Join(w.Root, "race"))
	}
	return cmd
}

// Output is what a command left.
type Output struct {
	Stdout, Stderr string
	Code           int
}

// Run runs a command to its end. One that cannot start or hangs has code -1.
func (w *World) Run(stdin string, args ...string) Output {
	cmd := w.Command(args...)
	cmd.Stdin = strings.NewReader(stdin)
	return w.RunCommand(cmd)
}

// RunCommand is Run for a command that the caller has prepared.
func (*World) RunCommand(cmd *exec.Cmd) Output {
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = &stdout, &stderr, time.Second
	if err := cmd.Start(); err != nil {
		return Output{Stderr: err.Error(), Code: -1}
	}
	defer time.AfterFunc(Patience, func() { _ = cmd.Process.Kill() }).Stop()
	_ = cmd.Wait() // The exit code says it.
	return Output{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

// HubPID returns the process id of this world's hub, or 0.
func (w *World) HubPID() int {
	var status struct{ Hub struct{ PID int } }
	_ = json.Unmarshal([]byte(w.Run("", "status", "--json").Stdout), &status)
	return status.Hub.PID
}

// KillHub sends the hub SIGKILL and returns its process id.
func (w *World) KillHub() (int, error) {
	pid := w.HubPID()
	if pid == 0 {
		return 0, errors.New("there is no hub to kill")
	}
	return pid, syscall.Kill(pid, syscall.SIGKILL)
}

// Close ends the sessions and the hub, and removes the directories.
func (w *World) Close() error {
	w.mu.Lock()
	sessions := slices.Collect(maps.Keys(w.sessions))
	w.mu.Unlock()
	var ending sync.WaitGroup
	for _, s := range sessions {
		ending.Go(s.Terminate)
	}
	ending.Wait()
	// A hub that a session had just begun to start holds its lock before it listens.
	err := Eventually(func() bool {
		w.Run("", "hub", "stop")
		lock, err := os.Open(filepath.Join(w.Home, "hub.lock"))
		if err != nil {
			return true
		}
		defer lock.Close()
		return syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB) == nil
	})
	races, _ := filepath.Glob(filepath.Join(w.Root, "race.*"))
	for _, name := range races {
		report, _ := os.ReadFile(name)
		err = errors.Join(err, errors.New(string(report)))
	}
	return errors.Join(err, os.RemoveAll(w.Root))
}

// Eventually asks until the answer is true, for state in another process that nothing announces.
func Eventually(holds func() bool) error {
	ctx, cancel := context.WithTimeout(context.Background(), Patience/4)
	defer cancel()
	for !holds() {
		select {
		case <-ctx.Done():
			return errors.New("the condition did not come to hold")
		case <-time.After(5 * time.Millisecond):
		}
	}
	return nil
}
