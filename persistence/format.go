package persistence

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/google/renameio/v2"
)

// Format is the version of the key layout and records that this build writes.
const Format = 1

// formatFile holds the version beside Badger's files, not among the keys:
// opening the database writes to it, and a newer store must stay untouched.
const formatFile = "FORMAT"

// memberFormat is Format with what a cluster's member keeps beside the records. A release that knows
// no clusters refuses it, where it would otherwise serve a copy on its own. Backups of it have Format.
const memberFormat = 2

// readFormat returns 0 if dir has no version yet.
func readFormat(dir string) (int, error) {
	path := filepath.Join(dir, formatFile)
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return 0, nil
	}
	if err != nil {
		return 0, fmt.Errorf("reading the store's format: %w", err)
	}
	format, err := strconv.Atoi(strings.TrimSpace(string(data)))
	if err != nil || format < 1 {
		return 0, fmt.Errorf("%s does not hold a format version; the store was left untouched", path)
	}
	if format > memberFormat {
		return 0, fmt.Errorf("the store in %s has format %d and this crewlatch reads up to %d; it was left untouched. Upgrade crewlatch", dir, format, memberFormat)
	}
	return format, nil
}

// checkFormat refuses a store of another format than the wanted one, and reports whether dir has a version yet.
func checkFormat(dir string, want int) (stamped bool, err error) {
	format, err := readFormat(dir)
	if format != 0 && format != want {
		return false, fmt.Errorf("the store in %s belongs to a member of a cluster, which runs only as `crewlatch hub --listen HOST:PORT`; it was left untouched", dir)
	}
	return format != 0, err
}

func stampFormat(dir string, format int) error {
	if err := renameio.WriteFile(filepath.Join(dir, formatFile), fmt.Appendln(nil, format), 0o600); err != nil {
		return fmt.Errorf("writing the store's format: %w", err)
	}
	return nil
}
