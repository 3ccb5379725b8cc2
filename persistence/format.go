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

// checkFormat refuses a store that this build cannot read, and reports whether dir has a version yet.
func checkFormat(dir string) (stamped bool, err error) {
	path := filepath.Join(dir, formatFile)
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	if err != nil {
		return false, fmt.Errorf("reading the store's format: %w", err)
	}
	format, err := strconv.Atoi(strings.TrimSpace(string(data)))
	if err != nil || format < 1 {
		return false, fmt.Errorf("%s does not hold a format version; the store was left untouched", path)
	}
	if format > Format {
		return false, fmt.Errorf("the store in %s has format %d and this crewlatch reads up to %d; it was left untouched. Upgrade crewlatch", dir, format, Format)
	}
	return true, nil
}

func stampFormat(dir string) error {
	if err := renameio.WriteFile(filepath.Join(dir, formatFile), fmt.Appendln(nil, Format), 0o600); err != nil {
		return fmt.Errorf("writing the store's format: %w", err)
	}
	return nil
}
