package rig

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/crewlatch/crewlatch/internal/proc"
)

// worldVariable holds a world's Root. All that the world starts inherits it, and nothing else has it.
const worldVariable = "RIG_WORLD"

// Process is a live process that a world started, directly or through others.
type Process struct {
	PID int
	proc.Info
	Args []string
	env  []string
}

// Processes returns the world's processes, orphans included. It needs Linux's /proc.
func (w *World) Processes() ([]Process, error) {
	entries, err := os.ReadDir("/proc")
	if err != nil {
		return nil, fmt.Errorf("listing processes needs Linux: %w", err)
	}
	var found []Process
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		// The identity is read first: if the id is reused after that, Signal refuses.
		info, ok := proc.Inspect(pid)
		if !ok || info.Zombie {
			continue
		}
		if p := (Process{PID: pid, Info: info, env: procList(pid, "environ")}); p.Getenv(worldVariable) == w.Root {
			p.Args = procList(pid, "cmdline")
			found = append(found, p)
		}
	}
	return found, nil
}

func procList(pid int, name string) []string {
	data, _ := os.ReadFile(fmt.Sprintf("/proc/%d/%s", pid, name)) // A process that has ended has none.
	return strings.Split(strings.TrimSuffix(string(data), "\x00"), "\x00")
}

// Freeze stops a process, and waits until all of its threads have stopped. On Linux they run on until one of them takes the signal.
func Freeze(pid int) error {
	if err := syscall.Kill(pid, syscall.SIGSTOP); err != nil {
		return err
	}
	return Eventually(func() bool {
		threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/status", pid))
		return !slices.ContainsFunc(threads, func(name string) bool {
			status, _ := os.ReadFile(name) // A thread that has ended has none.
			return awake.Match(status)
		})
	})
}

var awake = regexp.MustCompile(`(?m)^State:\s+[RSD]`)

// Getenv returns a variable that the process started with.
func (p Process) Getenv(name string) string {
	for _, pair := range p.env {
		if value, ok := strings.CutPrefix(pair, name+"="); ok {
			return value
		}
	}
	return ""
}

// IsHub reports whether p is a hub that a session started.
func (p Process) IsHub() bool { return slices.Equal(p.Args[1:], []string{"hub", "--detached"}) }

// IsHelper reports whether p is the helper of a session.
func (p Process) IsHelper() bool { return slices.Equal(p.Args[1:], []string{"crewlatch-helper"}) }

// Reaped reports whether p has ended and its parent has taken note.
func (p Process) Reaped() bool {
	now, ok := proc.Inspect(p.PID)
	return !ok || now.Start != p.Start
}

// Signal reaches p, and never a later process with its id. It fails if p has ended.
func (p Process) Signal(signal syscall.Signal) error {
	handle, err := os.FindProcess(p.PID)
	if err != nil {
		return err
	}
	if now, ok := proc.Inspect(p.PID); !ok || now.Start != p.Start || now.Zombie {
		return errors.Join(os.ErrProcessDone, handle.Release())
	}
	return errors.Join(handle.Signal(signal), handle.Release())
}
