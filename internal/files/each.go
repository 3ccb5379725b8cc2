package files

import (
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/crewlatch/crewlatch/internal/cores"
)

const (
	maxWorkers = 8
	// perWorker is the least number of items for which another goroutine pays.
	perWorker = 16
)

// Each calls do for 0 to n-1 on several goroutines, each with a buffer of its
// own, and reports whether all calls returned true. After one that did not, it
// starts no more: those that it has made are then 0 to some m. A panic is the caller's.
func Each(n int, do func(i int, buf *[]byte) bool) bool {
	var next atomic.Int64
	var stopped atomic.Bool
	var panicked atomic.Pointer[any]
	work := func() {
		defer func() {
			if p := recover(); p != nil {
				stopped.Store(true)
				panicked.Store(&p)
			}
		}()
		var buf []byte
		for !stopped.Load() {
			i := int(next.Add(1)) - 1
			if i >= n {
				return
			}
			if !do(i, &buf) {
				stopped.Store(true)
			}
		}
	}
	if n >= 2*perWorker {
		defer cores.Widen()()
	}
	var workers sync.WaitGroup
	for range min(runtime.GOMAXPROCS(0), maxWorkers, n/perWorker) - 1 {
		workers.Go(work)
	}
	work()
	workers.Wait()
	if p := panicked.Load(); p != nil {
		panic(*p)
	}
	return !stopped.Load()
}
