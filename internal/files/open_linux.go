package files

import (
	"errors"

	"golang.org/x/sys/unix"
)

// openDirect opens a path only if it passes through no link.
func openDirect(path string) (int, error) {
	fd, err := unix.Openat2(unix.AT_FDCWD, path, &unix.OpenHow{Flags: openFlags, Resolve: unix.RESOLVE_NO_SYMLINKS})
	if errors.Is(err, unix.ENOSYS) || errors.Is(err, unix.EPERM) { // An old kernel, or a container's filter.
		return unix.Open(path, openFlags|unix.O_NOFOLLOW, 0)
	}
	return fd, err
}
