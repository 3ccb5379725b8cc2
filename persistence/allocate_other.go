//go:build !linux

package persistence

import "os"

// allocate gives the file at path real blocks for size bytes.
func allocate(path string, size int64) error {
	if info, err := os.Stat(path); err == nil && info.Size() == size {
		return nil
	}
	return os.WriteFile(path, make([]byte, size), 0o600)
}
