package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/crewlatch/crewlatch"
	"github.com/crewlatch/crewlatch/bench/rig"
	"github.com/crewlatch/crewlatch/messages"
)

var teamScenarios = []scenario{{"team/agents", benchTeam}, {"team/fairness", benchFairness}}

// crowd is a team hub's process and its agents. They live in this process, each with a key and a TLS connection of its own, and wait for mail.
type crowd struct {
	*lab
	world    *rig.World
	tenant   string
	pid      int
	operator *crewlatch.System
	actors   *actor.ActorSystem
	sender   *crewlatch.Session
	readers  []string
	// woken gets the time at which a reader's wait returned with mail.
	woken chan time.Time
}

func (l *lab) crowd() (*crowd, error) {
	w, err := l.world()
	if err != nil {
		return nil, err
	}
	hub := w.Command("hub", "--listen", "127.0.0.1:0")
	if err := hub.Start(); err != nil {
		return nil, err
	}
	l.onCleanUp(func() error { return errors.Join(hub.Process.Signal(syscall.SIGTERM), hub.Wait()) })
	c := &crowd{lab: l, world: w, tenant: "bench", pid: hub.Process.Pid, woken: make(chan time.Time, messages.MaxRecipients)}
	c.actors = actor.NewActorSystem(actor.WithLoggerFactory(func(*actor.ActorSystem) *slog.Logger { return slog.New(slog.DiscardHandler) }))
	if c.operator, err = crewlatch.Connect(crewlatch.ConnectOptions{Home: w.Home}); err != nil {
		return nil, err
	}
	l.onCleanUp(c.operator.Close)
	err = rig.Eventually(func() bool {
		_, err := c.operator.CreateTenant(l.ctx, messages.CreateTenant{Name: c.tenant})
		return err == nil
	})
	if err == nil {
		c.sender, err = c.join("sender")
	}
	return c, err
}

func (c *crowd) join(name string) (*crewlatch.Session, error) {
	sys, err := c.machine(name)
	if err != nil {
		return nil, err
	}
	return c.agentOn(sys, name)
}

// machine returns a data directory that has joined with a key of its own.
func (c *crowd) machine(name string) (*crewlatch.System, error) {
	invitation, err := c.operator.Invite(c.ctx, messages.Grant{Tenant: c.tenant})
	if err != nil {
		return nil, err
	}
	home := filepath.Join(c.world.Root, name)
	if _, err := crewlatch.Join(c.ctx, home, invitation.Text, name); err != nil {
		return nil, err
	}
	sys, err := crewlatch.Connect(crewlatch.ConnectOptions{Home: home, ActorSystem: c.actors})
	if err != nil {
		return nil, err
	}
	c.onCleanUp(sys.Close)
	return sys, nil
}

func (c *crowd) agentOn(sys *crewlatch.System, name string) (*crewlatch.Session, error) {
	s, err := sys.NewSession(crewlatch.SessionOptions{Agent: name, Dir: c.world.Dir})
	if err != nil {
		return nil, err
	}
	return s, s.Join(c.ctx)
}

func (c *crowd) addReaders(n int) error {
	for range n {
		name := fmt.Sprint("reader", len(c.readers))
		s, err := c.join(name)
		if err != nil {
			return err
		}
		c.readers = append(c.readers, name)
		ctx, stop := context.WithCancel(c.ctx)
		var reading sync.WaitGroup
		reading.Go(func() {
			for ack := ""; ctx.Err() == nil; {
				if inbox, _ := s.MeshInbox(ctx, messages.ReadInbox{AckThrough: ack, WaitS: 600}); inbox.Count > 0 {
					c.woken <- time.Now()
					ack = inbox.AckThrough
				}
			}
		})
		c.onCleanUp(func() error {
			stop()
			reading.Wait()
			return nil
		})
	}
	return nil
}

// wake sends one message, and returns how long it took until the last of n readers had it.
func (c *crowd) wake(to string, n int) (time.Duration, error) {
	began := time.Now()
	if _, err := c.sender.MeshSend(c.ctx, mailTo(to)); err != nil {
		return 0, err
	}
	var took time.Duration
	for range n {
		select {
		case at := <-c.woken:
			took = max(took, at.Sub(began))
		case <-time.After(rig.Patience):
			return 0, errors.New("a reader was not woken")
		}
	}
	return took, nil
}

func benchTeam(l *lab) error {
	const few = 10
	small, smallErr := l.crowd()
	large, largeErr := l.crowd()
	if err := errors.Join(smallErr, largeErr); err != nil {
		return err
	}
	many := few + l.size(1000-few)
	if err := errors.Join(small.addReaders(few), large.addReaders(many)); err != nil {
		return err
	}
	// The two take turns, which also gives each reader the time to wait again.
	var wakes [2]samples
	for i := range l.size(2000) {
		for at, c := range []*crowd{small, large} {
			took, err := c.wake(c.readers[i%len(c.readers)], 1)
			if err != nil {
				return err
			}
			wakes[at] = append(wakes[at], took)
		}
	}
	before, beforeErr := residentMB(small.pid)
	after, afterErr := residentMB(large.pid)
	var all samples
	for range l.size(20) {
		took, err := large.wake(messages.TargetBroadcast, many)
		if err != nil {
			return err
		}
		all = append(all, took)
	}
	l.report(
		figure{Name: "a team hub's RSS with 1,000 agents", Unit: "MB", Value: after, BaselineName: "with 10", Baseline: before},
		figure{Name: "the same, for each further agent", Unit: "KB", Value: (after - before) * 1000 / float64(many-few)},
		latency("a send over TLS to the waiting reader, among 1,000", wakes[1], "among 10", wakes[0].median(), 0),
		latency("a broadcast to the last of 1,000 waiting readers", all, "1,000 such sends", time.Duration(many)*wakes[1].median(), 0),
	)
	return errors.Join(beforeErr, afterErr)
}
