package shell

import (
	"fmt"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// ownExecutable stays this very program when its file is replaced.
func ownExecutable() (string, error) { return "/proc/self/exe", nil }

// adoptOrphans makes every descendant stay one, whichever of its ancestors die.
func adoptOrphans() error { return unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) }

// strays reports whether a helper without children has processes left. A subreaper has none.
func strays() bool { return false }

// ownProcesses finds the helper's descendants.
func ownProcesses() func() []process {
	self := os.Getpid()
	if _, err := os.Stat(fmt.Sprintf("/proc/%d/task/%[1]d/children", self)); err != nil {
		return func() []process {
			return withDescendants(processTable(), func(p process) bool { return p.parent == self })
		}
	}
	return func() []process {
		me, _ := inspect(self)
		found := childrenOf(me)
		for i := 0; i < len(found); i++ {
			found = append(found, childrenOf(found[i])...)
		}
		return found
	}
}

func childrenOf(parent process) []process {
	var children []process
	tasks, _ := os.ReadDir(fmt.Sprintf("/proc/%d/task", parent.pid))
	for _, task := range tasks {
		list, _ := os.ReadFile(fmt.Sprintf("/proc/%d/task/%s/children", parent.pid, task.Name()))
		for text := range strings.FieldsSeq(string(list)) {
			pid, _ := strconv.Atoi(text)
			if child, ok := inspect(pid); ok && child.parent == parent.pid {
				children = append(children, child)
			}
		}
	}
	if now, ok := inspect(parent.pid); !ok || now.identity != parent.identity {
		return nil
	}
	return children
}

func processTable() []process {
	var table []process
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil {
			if p, ok := inspect(pid); ok {
				table = append(table, p)
			}
		}
	}
	return table
}
