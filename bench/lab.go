package main

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/crewlatch/crewlatch"
	"github.com/crewlatch/crewlatch/bench/rig"
)

// lab is what a scenario works with.
type lab struct {
	ctx   context.Context
	quick bool
	// suiteTime is the CPU time of the tests of a made-up suite.
	suiteTime time.Duration
	// dir is scratch space; binary and bare are the built crewlatch and baseline server.
	dir, binary, bare string

	figures  []figure
	cleanups []func() error
}

func (l *lab) report(figures ...figure) { l.figures = append(l.figures, figures...) }

// size returns n, or a small part of it in a quick run.
func (l *lab) size(n int) int {
	if l.quick {
		return max(n/100, 3)
	}
	return n
}

func (l *lab) onCleanUp(fn func() error) { l.cleanups = append(l.cleanups, fn) }

func (l *lab) cleanUp() (err error) {
	for _, fn := range slices.Backward(l.cleanups) {
		err = errors.Join(err, fn())
	}
	l.cleanups = nil
	return err
}

// world returns a scratch world for real processes.
func (l *lab) world() (*rig.World, error) {
	w, err := rig.NewWorld(l.binary)
	if err == nil {
		l.onCleanUp(w.Close)
	}
	return w, err
}

// embedded returns a hub in this process, on disk.
func (l *lab) embedded() (*crewlatch.System, error) {
	dir, err := os.MkdirTemp(l.dir, "store")
	if err != nil {
		return nil, err
	}
	sys, err := crewlatch.Open(crewlatch.Options{Dir: dir})
	if err == nil {
		l.onCleanUp(sys.Close)
	}
	return sys, err
}

// operation is the i-th use of something that is measured.
type operation func(i int) error

func warmUpOf(n int) int { return n/10 + 1 }

// timeEach times n uses of each operation, after a tenth as many to warm up.
// The operations take turns in short bursts, so that a change in the machine's load touches them alike.
func (l *lab) timeEach(n int, ops ...operation) ([]samples, error) {
	return l.timeInBursts(n, max(n/20, 1), ops)
}

// timeInOrder is timeEach for operations of which each needs the one before.
func (l *lab) timeInOrder(n int, ops ...operation) ([]samples, error) {
	return l.timeInBursts(n, 1, ops)
}

func (l *lab) timeInBursts(n, burst int, ops []operation) ([]samples, error) {
	all, warmUp := make([]samples, len(ops)), warmUpOf(n)
	for first := 0; first < warmUp+n && l.ctx.Err() == nil; first += burst {
		for o, op := range ops {
			for i := first; i < min(first+burst, warmUp+n); i++ {
				began := time.Now()
				if err := op(i); err != nil {
					return nil, err
				}
				if i >= warmUp {
					all[o] = append(all[o], time.Since(began))
				}
			}
		}
	}
	return all, l.ctx.Err()
}

// rate shares n uses of op among workers and returns the uses per second.
func (l *lab) rate(workers, n int, op func(worker, i int) error) (float64, error) {
	var next atomic.Int64
	var running sync.WaitGroup
	errs, began := make([]error, workers), time.Now()
	for w := range workers {
		running.Go(func() {
			for i := int(next.Add(1)) - 1; i < n && errs[w] == nil && l.ctx.Err() == nil; i = int(next.Add(1)) - 1 {
				errs[w] = op(w, i)
			}
		})
	}
	running.Wait()
	return float64(n) / time.Since(began).Seconds(), errors.Join(append(errs, l.ctx.Err())...)
}

// toolCall is the operation that calls a tool with the i-th arguments.
func toolCall(s *rig.Session, tool string, args func(i int) any) operation {
	return func(i int) error {
		_, err := rig.Call[struct{}](s, tool, args(i))
		return err
	}
}

// residentMB returns a process's resident memory.
func residentMB(pid int) (float64, error) {
	var kb string
	if status, err := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/status"); err == nil {
		_, kb, _ = strings.Cut(string(status), "VmRSS:")
		kb, _, _ = strings.Cut(kb, "kB")
	} else {
		out, err := exec.Command("ps", "-o", "rss=", "-p", strconv.Itoa(pid)).Output()
		if err != nil {
			return 0, err
		}
		kb = string(out)
	}
	n, err := strconv.ParseFloat(strings.TrimSpace(kb), 64)
	return n * 1024 / 1e6, err
}
