// Package datadir finds and makes a machine's data directory.
package datadir

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

// Find returns dir, else $CREWLATCH_HOME, else ~/.crewlatch. It creates nothing.
func Find(dir string) (string, error) {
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
	return filepath.Abs(dir)
}

// Prepare creates the directory and closes it to other users.
func Prepare(dir string) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return fmt.Errorf("creating the data directory: %w", err)
	}
	info, err := Stat(dir)
	if err != nil || info.Mode().Perm() == 0o700 {
		return err
	}
	if info.Mode()&os.ModeSticky != 0 {
		return fmt.Errorf("%s is a shared directory; set CREWLATCH_HOME to one of your own", dir)
	}
	return os.Chmod(dir, 0o700)
}

// Stat refuses a directory in which another user could have put a socket.
func Stat(dir string) (os.FileInfo, error) {
	info, err := os.Stat(dir)
	if err != nil {
		return nil, err
	}
	if stat, ok := info.Sys().(*syscall.Stat_t); ok && int(stat.Uid) != os.Geteuid() {
		return nil, fmt.Errorf("%s belongs to another user; set CREWLATCH_HOME to a directory of your own", dir)
	}
	return info, nil
}
