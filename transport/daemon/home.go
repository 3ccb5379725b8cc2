// Package daemon is the hub as a process of the machine: its home directory,
// its socket, and how sessions start and replace it.
package daemon

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/crewlatch/crewlatch/internal/datadir"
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
	// crashFile has why the last hub failed. It is also a detached hub's standard error, for what the Go runtime prints as it dies.
	crashFile = "hub.crash"
)

// lockRetry is the time between attempts at a lock file. flock cannot wait with a deadline.
const lockRetry = 2 * time.Millisecond

// FindHome is datadir.Find.
func FindHome(dir string) (Home, error) {
	found, err := datadir.Find(dir)
	return Home(found), err
}

// Prepare is datadir.Prepare.
func (h Home) Prepare() error { return datadir.Prepare(string(h)) }

// Path returns the path of an entry.
func (h Home) Path(name string) string { return filepath.Join(string(h), name) }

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
