package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/crewlatch/crewlatch"
	"github.com/crewlatch/crewlatch/bench/rig"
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

// costsOf prints what a commit's work takes in plain runs of the suite. Its tests without its code are the work that fails.
// Each plain run comes second, so it has the warmer caches.
func (t *trial) costsOf(ctx context.Context, s *crewlatch.Session, c commit) error {
	patch := "git diff --binary " + c.id + "^ " + c.id + " -- '%s' | git apply --index"
	tests := fmt.Sprintf(patch, strings.Join(c.tests, "' '"))
	rest := fmt.Sprintf(patch, ":(exclude)"+strings.Join(c.tests, "' ':(exclude)"))
	gates, err := t.rewind(ctx, s, c)
	if err != nil {
		return err
	}
	fmt.Printf("  %.8s  %s\n", c.id, messages.Clip(c.subject, 70))
	var used []time.Duration
	for _, stop := range [][2]string{{"true", done}, {tests, ownFailure}, {rest, done}} {
		var verdict string
		took, err := t.cpuOf(func() (err error) {
			verdict, _, err = t.turn(ctx, s, gates, stop[0])
			return err
		})
		if err != nil {
			return err
		}
		if used = append(used, took); verdict != stop[1] {
			t.verdicts["not measured"]++
			fmt.Printf("    not measured, since the verdict of stop %d is: %s\n", len(used), verdict)
			return nil
		}
	}
	t.verdicts[done]++
	if err := t.compare(gates, "a stop whose new test fails, and one that passes", used[1:]...); err != nil {
		return err
	}
	queue, err := t.queueCost(c, tests)
	if err != nil {
		return err
	}
	task, err := t.taskCost(c, tests, rest)
	all, unread := s.Gates()
	if err = cmp.Or(err, unread); err != nil {
		return err
	}
	return t.compare(all.Gates, "16 waiting branches of which one fails, and a task with one failing lap", queue, task)
}

// queueCost has the bad branch made by a script. The others each add a note.
func (t *trial) queueCost(c commit, bad string) (time.Duration, error) {
	prefix := c.id[:8] + "-"
	_, err := t.shell("git reset -q --hard")
	for n := 0; n <= rig.Waiting && err == nil; n++ {
		work := fmt.Sprintf("echo >replayed-%d && git add -f replayed-%[1]d", n)
		if n == rig.BadBranch {
			work = bad
		}
		_, err = t.shell(fmt.Sprintf("git checkout -qb %s%d && %s && git commit -qnm Work && git checkout -q -", prefix, n, work))
	}
	if err != nil {
		return 0, err
	}
	session, err := t.Serve("--agent", "lander-"+c.id[:8])
	if err != nil {
		return 0, err
	}
	defer session.Close()
	await, err := session.QueueBehindOne(prefix)
	if err != nil {
		return 0, err
	}
	return t.cpuOf(await)
}

func (t *trial) taskCost(c commit, first, second string) (time.Duration, error) {
	agent := fmt.Sprintf("if mkdir %s/%s 2>/dev/null; then %s; else %s; fi", t.Root, c.id, first, second)
	if err := (rig.Files{"agent.sh": agent}).Write(t.Root); err != nil {
		return 0, err
	}
	return t.cpuOf(func() error {
		_, err := t.shell(fmt.Sprintf("%s task add 'Replay %.8s' && %[1]s crew --task-iterations 2 --max-attempts 1 --runner 'bash %[3]s/agent.sh'", t.Binary, c.id, t.Root))
		return err
	})
}

// compare prints costs in plain runs of some gates' commands.
func (t *trial) compare(gates []messages.Gate, what string, costs ...time.Duration) error {
	plain, err := t.cpuOf(func() (err error) {
		for i := 0; i < len(gates) && err == nil; i++ {
			_, err = t.shell(fmt.Sprintf("cd %q && export GOFLAGS=-count=1 && %s", filepath.Join(t.Dir, gates[i].Dir), gates[i].Command))
		}
		return err
	})
	if err != nil {
		return err
	}
	var runs []float64
	for _, cost := range costs {
		runs = append(runs, float64(cost)/float64(plain))
	}
	fmt.Printf("    %s: %.2f runs in CPU time, of %.1f s each\n", what, runs, plain.Seconds())
	return nil
}
