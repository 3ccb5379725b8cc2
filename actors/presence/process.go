package presence

import (
	"bytes"
	"errors"
	"os"
	"strconv"
	"syscall"
)

// dead reports whether a process has ended. One that its parent has not reaped
// still takes signals, so where there is a /proc its state is read as well.
func dead(pid int) bool {
	if errors.Is(syscall.Kill(pid, 0), syscall.ESRCH) {
		return true
	}
	stat, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat")
	// The state follows the program's name, which may itself hold a bracket.
	state := bytes.TrimSpace(stat[bytes.LastIndexByte(stat, ')')+1:])
	return len(state) > 0 && (state[0] == 'Z' || state[0] == 'X')
}
