// Package filelock waits for a lock on a file for a bounded time, which flock cannot. Its holder may be stopped for good.
package filelock

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/crewlatch/crewlatch/internal/pause"
)

const poll = 10 * time.Millisecond

// ErrBusy says that the lock was held for all of the wait.
var ErrBusy = errors.New("another process holds its lock; resume or end that one if it is stopped")

// Take locks an open file or directory. On a file system without locks it succeeds at once.
func Take(ctx context.Context, file *os.File, patience time.Duration) error {
	return lock(ctx, file, unix.LOCK_EX, patience)
}

// Share is Take for a lock that any number of sharers can have at once.
func Share(ctx context.Context, file *os.File, patience time.Duration) error {
	return lock(ctx, file, unix.LOCK_SH, patience)
}

func lock(ctx context.Context, file *os.File, kind int, patience time.Duration) error {
	for deadline := time.Now().Add(patience); errors.Is(unix.Flock(int(file.Fd()), kind|unix.LOCK_NB), unix.EWOULDBLOCK); {
		if !time.Now().Before(deadline) {
			return fmt.Errorf("waited %s for %s: %w", patience, file.Name(), ErrBusy)
		}
		if err := pause.For(ctx, poll); err != nil {
			return err
		}
	}
	return nil
}

// Release unlocks and closes a file. Closing alone would leave the lock with any child that has inherited it.
func Release(file *os.File) {
	_ = unix.Flock(int(file.Fd()), unix.LOCK_UN)
	_ = file.Close()
}
