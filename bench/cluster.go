package main

import (
	"errors"
	"fmt"
	"syscall"
	"time"

	"github.com/crewlatch/crewlatch"
	"github.com/crewlatch/crewlatch/bench/rig"
	"github.com/crewlatch/crewlatch/internal/pause"
)

var clusterScenarios = []scenario{{"cluster/failover", benchFailover}, {"cluster/send", benchClusterSend}}

// hubs is one or three real team hubs, and agents in this process that have joined them.
type hubs struct {
	*rig.Cluster
	agents []*crewlatch.Session
}

// hubs gives each agent a connection of its own, and a recipient that is offline.
func (l *lab) hubs(size, agents int) (*hubs, error) {
	w, err := l.world()
	if err != nil {
		return nil, err
	}
	h := &hubs{}
	if h.Cluster, err = rig.NewCluster(w, size, nil); err != nil {
		return nil, err
	}
	l.onCleanUp(func() error {
		h.Close()
		return nil
	})
	for i := range agents {
		sys, err := crewlatch.Connect(crewlatch.ConnectOptions{Home: w.Home})
		if err != nil {
			return nil, err
		}
		l.onCleanUp(sys.Close)
		recipient, recipientErr := sys.NewSession(crewlatch.SessionOptions{Agent: fmt.Sprint("recipient", i), Dir: w.Dir})
		sender, senderErr := sys.NewSession(crewlatch.SessionOptions{Agent: fmt.Sprint("sender", i), Dir: w.Dir})
		if err := errors.Join(recipientErr, senderErr); err != nil {
			return nil, err
		}
		if err := errors.Join(recipient.Join(l.ctx), sender.Join(l.ctx)); err != nil {
			return nil, err
		}
		recipient.Close()
		h.agents = append(h.agents, sender)
	}
	return h, nil
}

func (h *hubs) send(l *lab, agent int) error {
	_, err := h.agents[agent].MeshSend(l.ctx, mailTo(fmt.Sprint("recipient", agent)))
	return err
}

// benchFailover times one call of an agent, which begins as the leader is hit and must succeed by itself.
func benchFailover(l *lab) error {
	h, err := l.hubs(3, 1)
	if err != nil {
		return err
	}
	for _, fault := range []struct {
		name    string
		signal  syscall.Signal
		targetS float64
	}{{"kill -9", syscall.SIGKILL, 2}, {"freeze", syscall.SIGSTOP, 3}, {"orderly stop", syscall.SIGTERM, 0}} {
		var took samples
		for range l.size(15) {
			// The pause lets the agent reach the member that has come back.
			if err := errors.Join(h.AwaitWhole(), pause.For(l.ctx, time.Second), h.send(l, 0)); err != nil {
				return err
			}
			leader, began := h.Leader(), time.Now()
			if leader == nil {
				return errors.New("the cluster lost its leader by itself")
			}
			if leader.Signal(fault.signal); fault.signal != syscall.SIGKILL {
				time.Sleep(2 * time.Millisecond) // The signal takes a moment, in which the old leader would answer.
			}
			if err := h.send(l, 0); err != nil {
				return fmt.Errorf("after a %s: %w", fault.name, err)
			}
			took = append(took, time.Since(began))
			leader.End(syscall.SIGKILL)
			if err := leader.Start(); err != nil {
				return err
			}
		}
		f := figure{Name: "from the leader's " + fault.name + " to the next acknowledged write", Unit: "ms", Value: micros(took.median()) / 1000, P99: micros(took.quantile(1)) / 1000}
		if fault.targetS > 0 {
			f.AtMost = new(1000 * fault.targetS)
		}
		l.report(f)
	}
	return nil
}

func benchClusterSend(l *lab) error {
	const senders, rounds = 64, 4
	single, singleErr := l.hubs(1, senders)
	three, threeErr := l.hubs(3, senders)
	if err := errors.Join(singleErr, threeErr); err != nil {
		return err
	}
	times, err := l.timeEach(l.size(3000), func(i int) error { return three.send(l, i%senders) }, func(i int) error { return single.send(l, i%senders) })
	if err != nil {
		return err
	}
	var rates [2]float64
	for range rounds {
		for at, h := range []*hubs{three, single} {
			rate, err := l.rate(senders, l.size(10_000), func(worker, _ int) error { return h.send(l, worker) })
			if err != nil {
				return err
			}
			rates[at] += rate / rounds
		}
	}
	l.report(
		latency("a send to a cluster of three", times[0], "a single team hub", times[1].median(), 3),
		figure{Name: "sends of 64 agents to a cluster of three", Unit: "/s", Value: rates[0], BaselineName: "a single team hub", Baseline: rates[1], AtLeast: new(0.334)},
	)
	return nil
}
