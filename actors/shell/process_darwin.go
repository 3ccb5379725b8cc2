package shell

import (
	"os"

	"golang.org/x/sys/unix"
)

// zombieState is SZOMB of <sys/proc.h>.
const zombieState = 5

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
		table[i] = processOf(&rows[i])
	}
	return table
}

func inspect(pid int) (process, bool) {
	row, err := unix.SysctlKinfoProc("kern.proc.pid", pid)
	if err != nil || int(row.Proc.P_pid) != pid {
		return process{}, false
	}
	return processOf(row), true
}

func processOf(row *unix.KinfoProc) process {
	pid := int(row.Proc.P_pid)
	session, _ := unix.Getsid(pid)
	return process{
		identity: identity{pid: pid, start: uint64(row.Proc.P_starttime.Nano())},
		parent:   int(row.Eproc.Ppid), session: session, zombie: row.Proc.P_stat == zombieState,
	}
}
