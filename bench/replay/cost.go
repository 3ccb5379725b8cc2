package main

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"syscall"
	"time"

	"github.com/crewlatch/crewlatch"
	"github.com/crewlatch/crewlatch/messages"
)

// cpuOf returns the CPU time that work takes, in this process and in all others of the trial.
func (t *trial) cpuOf(work func() error) (time.Duration, error) {
	used := func() (time.Duration, error) {
		var own syscall.Rusage
		others, err := t.CPUTime()
		err = errors.Join(err, syscall.Getrusage(syscall.RUSAGE_SELF, &own))
		return others + time.Duration(own.Utime.Nano()+own.Stime.Nano()), err
	}
	before, beforeErr := used()
	err := work()
	after, afterErr := used()
	return after - before, errors.Join(beforeErr, err, afterErr)
}

// judgeWithCost is judge, and prints what that took beside a plain run of the gate's command. The plain run comes second, so it has the warmer caches.
func (t *trial) judgeWithCost(ctx context.Context, s *crewlatch.Session, gate messages.Gate) (verdict string, pass messages.GatePass, err error) {
	judged, err := t.cpuOf(func() (err error) {
		verdict, pass, err = t.judge(ctx, s, gate.Name)
		return err
	})
	if err != nil || verdict != done {
		return verdict, pass, err
	}
	plain, err := t.cpuOf(func() error {
		_, err := t.shell(fmt.Sprintf("cd %q && export GOFLAGS=-count=1 && %s", filepath.Join(t.Dir, gate.Dir), gate.Command))
		return err
	})
	fmt.Printf("    %s: %.2f runs in CPU time, of %.1f s each\n", gate.Name, float64(judged)/float64(plain), plain.Seconds())
	return verdict, pass, err
}
