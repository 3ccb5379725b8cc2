package hosts

import (
	"os"
	"slices"
	"strconv"

	"github.com/crewlatch/crewlatch/internal/proc"
)

const maxAncestors = 32

// ProcessMark names a host's process, for a session that it has started and for its hooks.
func ProcessMark(pid int) string { return "pid:" + strconv.Itoa(pid) }

// Ancestors returns the marks of the processes above this one, nearest first.
// Unless all is set it stops at the first that is not a shell, which is the
// hook's own host: one further up would be another conversation's.
func Ancestors(all bool) (marks []string) {
	for pid := os.Getppid(); pid > 1 && len(marks) < maxAncestors; {
		marks = append(marks, ProcessMark(pid))
		info, _ := proc.Inspect(pid)
		if pid = info.Parent; !all && !slices.Contains([]string{"sh", "bash", "dash", "zsh", "ksh", "fish", "env", "timeout"}, info.Name) {
			break
		}
	}
	return marks
}
