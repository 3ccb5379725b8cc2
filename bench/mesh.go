package main

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/crewlatch/crewlatch"
	"github.com/crewlatch/crewlatch/bench/rig"
	"github.com/crewlatch/crewlatch/messages"
)

var meshScenarios = []scenario{
	{"mesh/send", benchSend},
	{"mesh/crowd", benchSendCrowd},
	{"mesh/embedded", benchEmbeddedSend},
	{"mesh/inbox", benchOldInbox},
}

const (
	crowdSize = 64
	// rateRounds is how often a rate and its baseline take turns.
	rateRounds = 5
)

func mailTo(peer string) messages.Send {
	return messages.Send{To: peer, Message: "The parser is merged; rebase before you touch the lexer, and run the tests again."}
}

func crowdPeer(i int) string { return fmt.Sprint("agent", i%crowdSize) }

func benchSend(l *lab) error {
	w, err := l.world()
	if err != nil {
		return err
	}
	sender, senderErr := w.Serve("--agent", "sender")
	reader, readerErr := w.Serve("--agent", "reader")
	_, busyErr := w.Serve("--agent", "busy")
	floor, floorErr := l.floors(w)
	if err := errors.Join(senderErr, readerErr, busyErr, floorErr); err != nil {
		return err
	}
	send := toolCall(sender, "mesh_send", func(int) any { return mailTo("busy") })
	times, err := l.timeEach(l.size(2000), send, floor.call, floor.commit)
	if err != nil {
		return err
	}
	l.report(latency("mesh_send to an agent with a backlog", times[0], "a forwarded no-op call and a synced commit", sumOfMedians(times[1:]...), 2).withGoal(1.5))

	// While an agent has little unread mail, a send also waits for its session to have the new count.
	var confirmed samples
	var inbox messages.Inbox
	sendAndRead := func(int) (err error) {
		began := time.Now()
		_, sendErr := rig.Call[messages.Sent](sender, "mesh_send", mailTo("reader"))
		confirmed = append(confirmed, time.Since(began))
		inbox, err = rig.Call[messages.Inbox](reader, "mesh_inbox", messages.ReadInbox{AckThrough: inbox.AckThrough})
		return errors.Join(sendErr, err)
	}
	n := l.size(1000)
	if times, err = l.timeEach(n, sendAndRead, floor.call, floor.commit); err != nil {
		return err
	}
	l.report(latency("mesh_send to an agent that keeps up", confirmed[warmUpOf(n):], "a forwarded no-op call and a synced commit", sumOfMedians(times[1:]...), 2))

	var wakes, alone samples
	for i := range l.size(1000) {
		waiting := reader.Begin("mesh_inbox", messages.ReadInbox{AckThrough: inbox.AckThrough, WaitS: 60}, rig.Meta{})
		// The first two of these give the reader time to acknowledge and come to rest in the hub.
		var began time.Time
		for range 3 {
			began = time.Now()
			if err := send(i); err != nil {
				return err
			}
		}
		alone, began = append(alone, time.Since(began)), time.Now()
		sending := sender.Begin("mesh_send", mailTo("reader"), rig.Meta{})
		inbox, err = rig.Result[messages.Inbox](waiting)
		wakes = append(wakes, time.Since(began))
		if _, sendErr := sending.Wait(); err != nil || sendErr != nil || inbox.Count != 1 {
			return errors.Join(err, sendErr, fmt.Errorf("the reader got %d messages", inbox.Count))
		}
	}
	l.report(latency("mesh_send to the waiting reader's reply", wakes, "a send alone", alone.median(), 2))
	return nil
}

// ratesByTurns returns the mean of each of two rates.
func ratesByTurns(ours, baseline func(round int) (float64, error)) (a, b float64, err error) {
	for round := range rateRounds {
		x, oursErr := ours(round)
		y, baselineErr := baseline(round)
		if err := errors.Join(oursErr, baselineErr); err != nil {
			return 0, 0, err
		}
		a, b = a+x/rateRounds, b+y/rateRounds
	}
	return a, b, nil
}

func benchSendCrowd(l *lab) error {
	w, err := l.world()
	if err != nil {
		return err
	}
	socket, err := l.echoSocket(w)
	if err != nil {
		return err
	}
	var sends, forwards []operation
	for i := range crowdSize {
		s, oursErr := w.Serve("--agent", crowdPeer(i))
		bare, bareErr := l.bareServer(w, "forward", socket)
		if err := errors.Join(oursErr, bareErr); err != nil {
			return err
		}
		args := func(int) any { return mailTo(crowdPeer(i + 1)) }
		sends, forwards = append(sends, toolCall(s, "mesh_send", args)), append(forwards, toolCall(bare, "noop", args))
	}
	rateOf := func(ops []operation) func(int) (float64, error) {
		return func(int) (float64, error) {
			return l.rate(crowdSize, l.size(10_000), func(worker, i int) error { return ops[worker](i) })
		}
	}
	ours, bare, err := ratesByTurns(rateOf(sends), rateOf(forwards))
	if err == nil {
		l.report(figure{Name: "sends of 64 sessions", Unit: "/s", Value: ours, BaselineName: "64 bare forwarding servers", Baseline: bare, AtLeast: new(0.6)})
	}
	return err
}

// embeddedCrowd returns sessions that have joined a hub of their own.
func (l *lab) embeddedCrowd() ([]*crewlatch.Session, error) {
	sys, err := l.embedded()
	if err != nil {
		return nil, err
	}
	crowd := make([]*crewlatch.Session, crowdSize)
	for i := range crowd {
		if crowd[i], err = sys.NewSession(crewlatch.SessionOptions{Agent: crowdPeer(i), Dir: l.dir}); err != nil {
			return nil, err
		}
		if err := crowd[i].Join(l.ctx); err != nil {
			return nil, err
		}
	}
	return crowd, nil
}

// groupedCommits returns the rate at which one writer stores the records of crowdSize waiting callers, merging all that have queued.
func (l *lab) groupedCommits(n int, commit func(first, count int) error) (float64, error) {
	queue := make(chan chan error, crowdSize)
	defer close(queue)
	go func() {
		stored := 0
		for first := range queue {
			group := []chan error{first}
			for len(queue) > 0 {
				group = append(group, <-queue)
			}
			err := commit(stored, len(group))
			stored += len(group)
			for _, done := range group {
				done <- err
			}
		}
	}()
	return l.rate(crowdSize, n, func(int, int) error {
		done := make(chan error, 1)
		queue <- done
		return <-done
	})
}

func benchEmbeddedSend(l *lab) error {
	crowd, crowdErr := l.embeddedCrowd()
	db, storeErr := l.bareStore()
	if err := errors.Join(crowdErr, storeErr); err != nil {
		return err
	}
	n := l.size(30_000)
	ours, grouped, err := ratesByTurns(func(int) (float64, error) {
		return l.rate(crowdSize, n, func(worker, i int) error {
			_, err := crowd[worker].MeshSend(l.ctx, mailTo(crowdPeer(i)))
			return err
		})
	}, func(round int) (float64, error) {
		return l.groupedCommits(n, func(first, count int) error { return commitRecords(db, round*n+first, count) })
	})
	if err == nil {
		l.report(figure{Name: "embedded sends of 64 senders", Unit: "/s", Value: ours, BaselineName: "Badger's grouped commits", Baseline: grouped, AtLeast: new(0.5)})
	}
	return err
}

// agedInbox returns a read of a full page from a mailbox through which old messages have passed.
func (l *lab) agedInbox(old int) (operation, error) {
	crowd, err := l.embeddedCrowd()
	if err != nil {
		return nil, err
	}
	fill := func(n int) error {
		_, err := l.rate(crowdSize, n, func(worker, _ int) error {
			_, err := crowd[worker].MeshSend(l.ctx, mailTo(crowdPeer(0)))
			return err
		})
		return err
	}
	for ; old > 0; old -= messages.MaxMailbox {
		err := fill(min(old, messages.MaxMailbox))
		for inbox := (messages.Inbox{Count: 1}); err == nil && inbox.Count > 0; {
			inbox, err = crowd[0].MeshInbox(l.ctx, messages.ReadInbox{AckThrough: inbox.AckThrough, Limit: messages.MaxInboxLimit})
		}
		if err != nil {
			return nil, err
		}
	}
	return func(int) error {
		inbox, err := crowd[0].MeshInbox(l.ctx, messages.ReadInbox{})
		if err == nil && (inbox.Count != messages.DefaultInboxLimit || !strings.HasPrefix(inbox.Messages[0].Content, "The parser")) {
			err = fmt.Errorf("the page has %d messages", inbox.Count)
		}
		return err
	}, fill(messages.DefaultInboxLimit)
}

func benchOldInbox(l *lab) error {
	aged, agedErr := l.agedInbox(l.size(1_000_000))
	young, youngErr := l.agedInbox(1000)
	if err := errors.Join(agedErr, youngErr); err != nil {
		return err
	}
	times, err := l.timeEach(l.size(5000), aged, young)
	if err == nil {
		l.report(latency("mesh_inbox after 1,000,000 messages", times[0], "after 1,000", times[1].median(), 1.25))
	}
	return err
}
