package main

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"runtime/debug"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/crewlatch/crewlatch"
	"github.com/crewlatch/crewlatch/messages"
)

var scaleScenarios = []scenario{{"scale/loops", benchWaitingLoops}, {"scale/start", benchFullStart}}

const (
	// restWindow is how long a process at rest is watched.
	restWindow = 5 * time.Second
	// noCPU is the share of one core, in percent, that Badger's timers alone stay well under.
	noCPU = 0.5
)

// waitingRoom is an embedded hub on which loops wait, each for a memory of its own.
type waitingRoom struct {
	waiter, writer *crewlatch.Session
	ended          []chan error
	// laps counts the laps that have ended no loop.
	laps atomic.Int64
}

func awaited(i int) string { return fmt.Sprintf("build %d passed", i) }

func (l *lab) waitingRoom() (*waitingRoom, error) {
	sys, err := l.embedded()
	if err != nil {
		return nil, err
	}
	waiter, waiterErr := sys.NewSession(crewlatch.SessionOptions{Agent: "waiter", Dir: l.dir})
	writer, writerErr := sys.NewSession(crewlatch.SessionOptions{Agent: "writer", Dir: l.dir})
	if err := errors.Join(waiterErr, writerErr); err != nil {
		return nil, err
	}
	return &waitingRoom{waiter: waiter, writer: writer}, errors.Join(waiter.Join(l.ctx), writer.Join(l.ctx))
}

// seat starts n loops, and returns when each has made its first lap. The next is due only as their wall clock ends.
func (l *lab) seat(r *waitingRoom, n int) error {
	ctx, cancel := context.WithCancel(l.ctx)
	var running sync.WaitGroup
	l.onCleanUp(func() error {
		cancel()
		running.Wait()
		return nil
	})
	r.ended = make([]chan error, n)
	longest := messages.MaxBlockingWait.Seconds()
	_, err := l.rate(crowdSize, n, func(_, i int) error {
		lapped, ended := make(chan struct{}), make(chan error, 1)
		r.ended[i] = ended
		ctx := crewlatch.WithProgress(ctx, func(text string) {
			if r.laps.Add(1); strings.Contains(text, "lap 1:") {
				close(lapped)
			}
		})
		running.Go(func() {
			result, err := r.waiter.LoopRun(ctx, messages.LoopRun{Name: "wait", GateQuery: awaited(i), PollIntervalS: &longest, MaxWallclockS: &longest})
			if err == nil && !result.Succeeded() {
				err = fmt.Errorf("loop %d ended as %s", i, result.Status)
			}
			ended <- err
		})
		select {
		case <-lapped:
			return nil
		case err := <-ended:
			return errors.Join(err, fmt.Errorf("loop %d did not wait", i))
		}
	})
	return err
}

// wake is the operation that writes the memory which the i-th loop waits for, up to that loop's result.
func (l *lab) wake(r *waitingRoom) operation {
	return func(i int) error {
		if _, err := r.writer.Remember(l.ctx, messages.Remember{Content: "The " + awaited(i) + " on main"}); err != nil {
			return err
		}
		return <-r.ended[i]
	}
}

// rest is this process with nothing to do.
type rest struct {
	// live counts the bytes of stacks and reachable objects, and spans adds the free slots between those objects.
	live, spans float64
	// cpu is in percent of one core.
	cpu float64
}

func (l *lab) atRest() (rest, error) {
	runtime.GC()
	debug.FreeOSMemory() // Else the runtime does it during the window.
	var held runtime.MemStats
	runtime.ReadMemStats(&held)
	var before, after syscall.Rusage
	err := syscall.Getrusage(syscall.RUSAGE_SELF, &before)
	began := time.Now()
	time.Sleep(time.Duration(l.size(int(restWindow))))
	err = errors.Join(err, syscall.Getrusage(syscall.RUSAGE_SELF, &after))
	used := after.Utime.Nano() + after.Stime.Nano() - before.Utime.Nano() - before.Stime.Nano()
	return rest{
		live: float64(held.HeapAlloc + held.StackInuse), spans: float64(held.HeapInuse + held.StackInuse),
		cpu: 100 * float64(used) / float64(time.Since(began)),
	}, err
}

func benchWaitingLoops(l *lab) error {
	many, woken := l.size(10_000), l.size(300)
	full, fullErr := l.waitingRoom()
	sparse, sparseErr := l.waitingRoom()
	if err := errors.Join(fullErr, sparseErr); err != nil {
		return err
	}
	empty, emptyErr := l.atRest()
	if err := errors.Join(emptyErr, l.seat(full, many)); err != nil {
		return err
	}
	waiting, restErr := l.atRest()
	few := woken + warmUpOf(woken)
	if err := errors.Join(restErr, l.seat(sparse, few)); err != nil {
		return err
	}
	times, err := l.timeEach(woken, l.wake(full), l.wake(sparse))
	if err != nil {
		return err
	}
	others := full.laps.Load() - int64(many)
	for _, ended := range full.ended[few:] {
		others += int64(len(ended))
	}
	l.report(
		figure{Name: fmt.Sprintf("each of %d waiting loops, embedded", many), Unit: "KB", Value: (waiting.live - empty.live) / float64(many) / 1000}.withGoal(20),
		figure{Name: "the same with the heap's free slots", Unit: "KB", Value: (waiting.spans - empty.spans) / float64(many) / 1000}.withGoal(20),
		figure{Name: "CPU that they add between laps", Unit: "% of a core", Value: max(waiting.cpu-empty.cpu, 0)}.withGoal(noCPU),
		figure{Name: fmt.Sprintf("other loops woken by %d writes", few), Value: float64(others)}.withGoal(0),
		latency("a write to its loop's result, among them", times[0], fmt.Sprintf("among %d", few), times[1].median(), 0),
	)
	return nil
}
