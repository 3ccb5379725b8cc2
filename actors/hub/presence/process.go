package presence

import (
	"errors"
	"syscall"

	"github.com/crewlatch/crewlatch/internal/proc"
)

// dead reports whether a process has ended, reaped or not.
func dead(pid int) bool {
	info, _ := proc.Inspect(pid)
	return info.Zombie || errors.Is(syscall.Kill(pid, 0), syscall.ESRCH)
}
