package hosts

import (
	"fmt"
	"os"
	"strings"
)

// describeProcess returns a parent of 0 for a process that cannot be seen.
func describeProcess(pid int) (name string, parent int) {
	data, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	stat := string(data)
	open, end := strings.IndexByte(stat, '('), strings.LastIndexByte(stat, ')')
	if open < 0 || end < open {
		return "", 0
	}
	var state string
	_, _ = fmt.Sscan(stat[end+1:], &state, &parent)
	return stat[open+1 : end], parent
}
