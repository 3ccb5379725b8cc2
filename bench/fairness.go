package main

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/crewlatch/crewlatch"
	"github.com/crewlatch/crewlatch/bench/rig"
	"github.com/crewlatch/crewlatch/messages"
)

// busyPause is the time between two lock operations of the busy tenant. Its process shares the machine with the hub's.
const busyPause = time.Millisecond

func lockOf(action string, name any) messages.Lock {
	return messages.Lock{FilePath: fmt.Sprint("/work/src/", name), Action: action}
}

// benchFairness times a quiet tenant's mail, and a lock, while another tenant is at its limits of locks and waiters.
func benchFairness(l *lab) error {
	quiet, err := l.crowd()
	if err != nil {
		return err
	}
	busy := *quiet
	busy.tenant = "busy"
	_, err = busy.operator.CreateTenant(l.ctx, messages.CreateTenant{Name: busy.tenant})
	if err = errors.Join(err, quiet.addReaders(1)); err != nil {
		return err
	}
	machine, err := busy.machine("holder")
	if err != nil {
		return err
	}
	holder, holderErr := busy.agentOn(machine, "holder")
	waiter, waiterErr := busy.agentOn(machine, "waiter")
	if err := errors.Join(holderErr, waiterErr); err != nil {
		return err
	}
	hold := func(from, to int) error {
		_, err := l.rate(4, to-from, func(_, i int) error {
			_, err := holder.MeshLock(l.ctx, lockOf(messages.LockAcquire, from+i))
			return err
		})
		return err
	}
	cycle := func(i int) error {
		_, err := holder.MeshLock(l.ctx, lockOf([]string{messages.LockAcquire, messages.LockRelease}[i%2], "spare"))
		return err
	}
	send := func(int) error {
		_, err := quiet.wake(quiet.readers[0], 1)
		return err
	}
	const few = 10
	locks, waiters, n := few+l.size(messages.MaxLocks-few-1), l.size(messages.MaxLockWaiters), l.size(1000)
	if err := hold(0, few); err != nil {
		return err
	}
	idle, err := l.timeEach(n, send, cycle)
	if err = errors.Join(err, hold(few, locks)); err != nil {
		return err
	}

	ctx, stop := context.WithCancel(l.ctx)
	var load sync.WaitGroup
	defer load.Wait()
	defer stop()
	for i := range waiters {
		wait := lockOf(messages.LockAcquire, i)
		wait.WaitS = messages.MaxMeshWait.Seconds()
		load.Go(func() { _, _ = waiter.MeshLock(ctx, wait) })
	}
	if err := awaitWaiters(l.ctx, holder, waiters); err != nil {
		return err
	}
	full, err := l.timeEach(n, cycle)
	if err != nil {
		return err
	}
	failed := make(chan error, 1)
	load.Go(func() {
		var err error
		for i := 0; err == nil && ctx.Err() == nil; i++ {
			err = cycle(i)
			time.Sleep(busyPause)
		}
		failed <- err
	})
	beside, err := l.timeEach(n, send)
	stop()
	if err = errors.Join(err, <-failed); err != nil {
		return err
	}
	l.report(
		latency(fmt.Sprintf("a lock operation among %d locks and %d waiters", locks, waiters), full[0], "among 10 locks", idle[1].median(), 1.5),
		latency("a quiet tenant's send to its reader, beside that", beside[0], "on an idle hub", idle[0].median(), 3),
	)
	return nil
}

func awaitWaiters(ctx context.Context, s *crewlatch.Session, n int) error {
	return rig.Eventually(func() bool {
		list, err := s.Locks(ctx)
		return err == nil && len(list.Waiting) == n
	})
}
