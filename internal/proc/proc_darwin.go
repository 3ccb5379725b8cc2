package proc

import "golang.org/x/sys/unix"

// zombieState is SZOMB of <sys/proc.h>.
const zombieState = 5

// Inspect reports false for a process that is gone or cannot be seen.
func Inspect(pid int) (Info, bool) {
	row, err := unix.SysctlKinfoProc("kern.proc.pid", pid)
	if err != nil || int(row.Proc.P_pid) != pid {
		return Info{}, false
	}
	return FromKinfo(row), true
}

// FromKinfo converts a row of the kernel's table.
func FromKinfo(row *unix.KinfoProc) Info {
	session, _ := unix.Getsid(int(row.Proc.P_pid))
	return Info{
		Name: unix.ByteSliceToString(row.Proc.P_comm[:]), Parent: int(row.Eproc.Ppid), Session: session,
		Start: uint64(row.Proc.P_starttime.Nano()), Zombie: row.Proc.P_stat == zombieState,
	}
}
