// Package daemon is the hub as a process of the machine: its home directory,
// its socket, and how sessions start and replace it.
package daemon

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/crewlatch/crewlatch/internal/pause"
)

// Home is the absolute path of the data directory.
type Home string

// The entries of a Home.
const (
	storeDir   = "store"
	socketFile = "hub.sock"
	// hubLock is held by the running hub, and startLock by whoever is starting one.
	hubLock   = "hub.lock"
	startLock = "start.lock"
	// startsFile has the recent starts, for the back-off.
	startsFile = "starts.json"
	// LogFile is the log of a hub that a session started.
	LogFile = "hub.log"
	// crashFile is that hub's standard error, which gets only what the Go runtime prints as it dies.
	crashFile = "hub.crash"
)

// lockRetry is the time between attempts at a lock file. flock cannot wait with a deadline.
const lockRetry = 2 * time.Millisecond

// FindHome returns dir, else $CREWLATCH_HOME, else ~/.crewlatch. It creates nothing.
func FindHome(dir string) (Home, error) {
	if dir == "" {
		dir = os.Getenv("CREWLATCH_HOME")
	}
	if dir == "" {
		dir = "~/.crewlatch"
	}
	// Hosts pass a configured "~/…" on unexpanded.
	if rest, ok := strings.CutPrefix(dir, "~/"); ok {
		user, err := os.UserHomeDir()
		if err != nil {
			return "", fmt.Errorf("finding the data directory: %w; set CREWLATCH_HOME", err)
		}
		dir = filepath.Join(user, rest)
	}
	abs, err := filepath.Abs(dir)
	return Home(abs), err
}

// Path returns the path of an entry.
func (h Home) Path(name string) string { return filepath.Join(string(h), name) }

// Prepare creates the directory and closes it to other users.
func (h Home) Prepare() error {
	if err := os.MkdirAll(string(h), 0o700); err != nil {
		return fmt.Errorf("creating the data directory: %w", err)
	}
	info, err := h.stat()
	if err != nil || info.Mode().Perm() == 0o700 {
		return err
	}
	if info.Mode()&os.ModeSticky != 0 {
		return fmt.Errorf("%s is a shared directory; set CREWLATCH_HOME to one of your own", h)
	}
	return os.Chmod(string(h), 0o700)
}

// stat refuses a directory in which another user could have put a socket.
func (h Home) stat() (os.FileInfo, error) {
	info, err := os.Stat(string(h))
	if err != nil {
		return nil, err
	}
	if stat, ok := info.Sys().(*syscall.Stat_t); ok && int(stat.Uid) != os.Geteuid() {
		return nil, fmt.Errorf("%s belongs to another user; set CREWLATCH_HOME to a directory of your own", h)
	}
	return info, nil
}

// lock takes a lock file, trying until ctx ends and at least once. Closing the file, or dying, releases it.
func (h Home) lock(ctx context.Context, name string) (*os.File, error) {
	f, err := os.OpenFile(h.Path(name), os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return nil, err
	}
	for {
		err := syscall.Flock(int(f.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
		if err == nil {
			return f, nil
		}
		if errors.Is(err, syscall.EWOULDBLOCK) {
			err = pause.For(ctx, lockRetry)
		}
		if err != nil {
			_ = f.Close()
			return nil, err
		}
	}
}

// AwaitExit returns when no hub holds the home.
func (h Home) AwaitExit(ctx context.Context) error {
	f, err := h.lock(ctx, hubLock)
	if err != nil {
		return err
	}
	return f.Close()
}
