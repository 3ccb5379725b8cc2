package shell

import (
	"os"
	"syscall"
	"time"

	"github.com/crewlatch/crewlatch/internal/proc"
)

const (
	// grace is the time between TERM and KILL.
	grace = 500 * time.Millisecond
	// sweepLimit is when a sweep gives up on a process that it may not signal, or that is stuck in the kernel.
	sweepLimit = 5 * time.Second
	// A sweep looks again after a pause that doubles from the first of these to the second.
	minSweepPause = time.Millisecond
	maxSweepPause = 25 * time.Millisecond
)

// identity tells a process from a later one with the same pid.
type identity struct {
	pid   int
	start uint64
}

// process is a row of the system's process table.
type process struct {
	identity
	parent, session int
	zombie          bool
}

func processOf(pid int, info proc.Info) process {
	return process{identity: identity{pid: pid, start: info.Start}, parent: info.Parent, session: info.Session, zombie: info.Zombie}
}

func inspect(pid int) (process, bool) {
	info, ok := proc.Inspect(pid)
	return processOf(pid, info), ok
}

// signal reaches p and no other process. On Linux the handle is a pidfd, which
// is taken before the identity is checked, so a reused pid cannot slip in between.
func (p process) signal(signals ...syscall.Signal) {
	handle, err := os.FindProcess(p.pid)
	if err != nil {
		return
	}
	defer handle.Release() //nolint:errcheck // it only closes the pidfd
	if now, ok := inspect(p.pid); ok && now.identity == p.identity {
		for _, sig := range signals {
			_ = handle.Signal(sig)
		}
	}
}

// sweep sends TERM to what find returns, and KILL to what it still returns after the grace, until gone says so.
func sweep(find func() []process, gone func(found []process) bool) bool {
	began := time.Now()
	for pause := minSweepPause; ; pause = min(2*pause, maxSweepPause) {
		found := find()
		if gone(found) {
			return true
		}
		for _, p := range found {
			switch {
			case pause == minSweepPause: // Later arrivals are left to do their parents' cleaning up.
				p.signal(syscall.SIGTERM, syscall.SIGCONT)
			case time.Since(began) >= grace:
				p.signal(syscall.SIGKILL)
			}
		}
		if time.Since(began) > sweepLimit {
			return false
		}
		time.Sleep(pause)
	}
}

// endSession ends what can be found of a process session without being its subreaper.
func endSession(leader int) {
	sweep(sessionProcesses(leader), func(found []process) bool { return len(found) == 0 })
}

// sessionProcesses finds the members of a process session and their descendants,
// except for this process. It remembers them, so one whose parent dies is not lost.
func sessionProcesses(leader int) func() []process {
	first, _ := inspect(leader)
	known := map[identity]bool{}
	return func() []process {
		table := processTable()
		now, taken := inspect(leader)
		reused := taken && now.identity != first.identity
		var found []process
		for _, p := range withDescendants(table, func(p process) bool { return known[p.identity] || p.session == leader && !reused }) {
			if known[p.identity] = true; !p.zombie && p.pid != os.Getpid() {
				found = append(found, p)
			}
		}
		return found
	}
}

// withDescendants returns the rows that are roots, and all below them.
func withDescendants(table []process, root func(process) bool) []process {
	var found []process
	children := map[int][]process{}
	for _, p := range table {
		if root(p) {
			found = append(found, p)
		} else {
			children[p.parent] = append(children[p.parent], p)
		}
	}
	for i := 0; i < len(found); i++ {
		for _, child := range children[found[i].pid] {
			if child.start >= found[i].start { // An older one had an earlier parent of that pid.
				found = append(found, child)
			}
		}
		delete(children, found[i].pid)
	}
	return found
}
