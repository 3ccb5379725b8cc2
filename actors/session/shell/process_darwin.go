package shell

import (
	"os"

	"golang.org/x/sys/unix"

	"github.com/crewlatch/crewlatch/internal/proc"
)

func ownExecutable() (string, error) { return os.Executable() }

// adoptOrphans does nothing: macOS has no subreaper.
func adoptOrphans() error { return nil }

// strays reports whether a helper without children has processes left in its session.
func strays() bool { return len(ownProcesses()()) > 0 }

// ownProcesses finds the helper's session and the descendants of its members.
func ownProcesses() func() []process { return sessionProcesses(os.Getpid()) }

func processTable() []process {
	rows, _ := unix.SysctlKinfoProcSlice("kern.proc.all")
	table := make([]process, len(rows))
	for i := range rows {
		table[i] = processOf(int(rows[i].Proc.P_pid), proc.FromKinfo(&rows[i]))
	}
	return table
}
