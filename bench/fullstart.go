package main

import (
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/crewlatch/crewlatch"
	"github.com/crewlatch/crewlatch/bench/rig"
	"github.com/crewlatch/crewlatch/messages"
)

// startPoll is the time between attempts to reach a hub that is starting.
const startPoll = 200 * time.Microsecond

// stock is what a store holds.
type stock struct{ orders, memories, unread int }

func benchFullStart(l *lab) error {
	big := stock{orders: l.size(900_000), memories: l.size(90_000), unread: l.size(messages.MaxMailbox)}
	full, fullErr := l.stocked(big)
	empty, emptyErr := l.stocked(stock{})
	if err := errors.Join(fullErr, emptyErr); err != nil {
		return err
	}
	var starts, recalls, both [2]samples
	for range l.size(15) {
		for i, w := range []*rig.World{full, empty} {
			start, recall, err := l.timeHubStart(w)
			if err != nil {
				return err
			}
			starts[i], recalls[i] = append(starts[i], start), append(recalls[i], recall)
			both[i] = append(both[i], start+recall)
		}
	}
	l.report(
		latency(fmt.Sprintf("hub start with %d records", big.orders+big.memories+big.unread), starts[0], "an empty one", starts[1].median(), 0).withGoal(10),
		latency(fmt.Sprintf("the first recall after it, among %d memories", big.memories), recalls[0], "", 0, 0),
		latency("from that start to its first recall", both[0], "an empty hub", both[1].median(), 15),
	)
	return nil
}

// stocked returns a world whose hub has been filled and stopped.
func (l *lab) stocked(with stock) (*rig.World, error) {
	w, err := l.world()
	if err != nil {
		return nil, err
	}
	err = withAgent(w, "reader", func(s *crewlatch.Session) error { return s.Join(l.ctx) })
	if err == nil && with.orders > 0 {
		_, err = importOrders(w, with.orders)
	}
	if err != nil {
		return nil, err
	}
	err = withAgent(w, "loader", func(s *crewlatch.Session) error {
		_, err := l.rate(crowdSize, with.unread, func(int, int) error {
			_, err := s.MeshSend(l.ctx, mailTo("reader"))
			return err
		})
		return errors.Join(err, l.fillMemories(s, with.memories))
	})
	if out := w.Run("", "hub", "stop"); out.Code != 0 {
		err = errors.Join(err, errors.New(out.Stderr))
	}
	return w, err
}

// timeHubStart times a hub from its launch until an agent has joined, read its mail and listed the entities.
// The index of memories is loaded on first use, so the first recall is timed apart.
func (l *lab) timeHubStart(w *rig.World) (start, recall time.Duration, err error) {
	sys, err := crewlatch.Connect(crewlatch.ConnectOptions{Home: w.Home})
	if err != nil {
		return 0, 0, err
	}
	defer sys.Close()
	s, err := sys.NewSession(crewlatch.SessionOptions{Agent: "reader", Dir: w.Dir})
	if err != nil {
		return 0, 0, err
	}
	cmd := w.Command("hub")
	cmd.Stderr = io.Discard
	began := time.Now()
	hub, err := w.Start(cmd)
	if err != nil {
		return 0, 0, err
	}
	defer hub.Terminate()
	defer s.Close()
	for _, err = sys.Status(l.ctx); err != nil; _, err = sys.Status(l.ctx) {
		if l.ctx.Err() != nil || time.Since(began) > rig.Patience {
			return 0, 0, err
		}
		time.Sleep(startPoll)
	}
	_, inboxErr := s.MeshInbox(l.ctx, messages.ReadInbox{})
	_, entitiesErr := s.Entities(l.ctx)
	start = time.Since(began)
	if s.Agent() != "reader" {
		return 0, 0, fmt.Errorf("the reader has joined as %s, so its start includes a wait for the name", s.Agent())
	}
	_, recallErr := s.Recall(l.ctx, messages.Recall{Query: word(1) + " " + word(2)})
	return start, time.Since(began) - start, errors.Join(inboxErr, entitiesErr, recallErr)
}
