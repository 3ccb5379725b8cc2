// Package cores lets a process that mostly passes messages on run on one core, and on all while it has parallel work.
//
// With several cores, each hand-over between goroutines wakes a thread that finds nothing to do.
// The setting is process-wide, so only the binary calls Narrow. Until then Widen does nothing.
package cores

import (
	"os"
	"runtime"
	"sync"
)

var state struct {
	sync.Mutex
	// all is the number of cores before Narrow, or 0.
	all int
	// wide counts the parallel jobs under way.
	wide int
}

// Narrow keeps the process to one core, unless the environment sets GOMAXPROCS.
func Narrow() {
	state.Lock()
	defer state.Unlock()
	if state.all == 0 && os.Getenv("GOMAXPROCS") == "" {
		state.all = runtime.GOMAXPROCS(0)
		adjust()
	}
}

// Widen gives the process all its cores until done is called.
func Widen() (done func()) {
	count := func(jobs int) {
		state.Lock()
		defer state.Unlock()
		state.wide += jobs
		adjust()
	}
	count(1)
	return func() { count(-1) }
}

func adjust() {
	switch {
	case state.all == 0:
	case state.wide > 0:
		runtime.GOMAXPROCS(state.all)
	default:
		runtime.GOMAXPROCS(1)
	}
}
