package files

import "golang.org/x/sys/unix"

// openDirect opens a path only if it passes through no link.
func openDirect(path string) (int, error) { return unix.Open(path, openFlags|unix.O_NOFOLLOW_ANY, 0) }
