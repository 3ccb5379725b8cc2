// Package private writes files that only their owner may read.
package private

import (
	"path/filepath"

	"github.com/google/renameio/v2"
)

// Replace puts data in place of a file, in one step and with mode 0600 whatever the old one had.
func Replace(path string, data []byte) error {
	file, err := renameio.NewPendingFile(path, renameio.WithStaticPermissions(0o600), renameio.WithTempDir(filepath.Dir(path)))
	if err != nil {
		return err
	}
	defer func() { _ = file.Cleanup() }()
	if _, err := file.Write(data); err != nil {
		return err
	}
	return file.CloseAtomicallyReplace()
}
