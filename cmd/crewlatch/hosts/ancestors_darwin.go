package hosts

import "golang.org/x/sys/unix"

// describeProcess returns a parent of 0 for a process that cannot be seen.
func describeProcess(pid int) (name string, parent int) {
	info, err := unix.SysctlKinfoProc("kern.proc.pid", pid)
	if err != nil {
		return "", 0
	}
	return unix.ByteSliceToString(info.Proc.P_comm[:]), int(info.Eproc.Ppid)
}
