package persistence

import (
	"errors"
	"fmt"
	"time"

	"github.com/asynkron/protoactor-go/actor"
	"github.com/dgraph-io/badger/v4"

	"github.com/crewlatch/crewlatch/messages"
)

// writer is the persistence actor. While one group of commits is being written
// the next gathers in the queue, so that many commits share one sync.
//
// Its queue is bounded by the admission in front of the actors that commit.
// Its state outlives a restart, because its callers are still waiting.
type writer struct {
	store  *Store
	groups chan *group // to writeGroups; holds at most the one group in progress
	quit   chan struct{}
	// observer may be nil.
	observer func(Written)

	queue   []*Commit
	writing bool
	failed  map[uint64]error
}

// group is the commits of one transaction. It returns to the actor with errs filled.
type group struct {
	commits []*Commit
	errs    []error
	root    *actor.RootContext
	replyTo *actor.PID
}

func (*group) IgnoreDeadLetterLogging() {}

func newWriter(s *Store) writer {
	return writer{store: s, groups: make(chan *group, 1), quit: make(chan struct{}), failed: map[uint64]error{}}
}

// Actor returns the persistence actor, for a supervisor to spawn once.
func (s *Store) Actor() actor.Actor { return &s.writer }

// Receive takes *Commit and Retire.
func (w *writer) Receive(ctx actor.Context) {
	switch msg := ctx.Message().(type) {
	case *Commit:
		w.queue = append(w.queue, msg)
	case Retire:
		delete(w.failed, msg.Writer)
	case *group:
		w.writing = false
		for i, commit := range msg.commits {
			if msg.errs[i] != nil {
				w.failed[commit.Writer] = msg.errs[i]
			}
			ctx.Send(commit.ReplyTo, Committed{Err: msg.errs[i]})
		}
	}
	if !w.writing && len(w.queue) > 0 {
		g := w.nextGroup()
		g.root, g.replyTo = ctx.ActorSystem().Root, ctx.Self()
		w.writing = true
		w.groups <- g
	}
}

// nextGroup takes from the queue as much as fits one transaction.
func (w *writer) nextGroup() *group {
	g := &group{}
	ops, total := 0, 0
	for _, commit := range w.queue {
		cost, err := commit.cost()
		if err == nil {
			err = w.failed[commit.Writer]
		}
		if err == nil {
			if ops, total = ops+len(commit.Ops), total+cost; ops > MaxCommitOps || total > MaxCommitCost {
				break
			}
		}
		g.commits, g.errs = append(g.commits, commit), append(g.errs, err)
	}
	clear(w.queue[:len(g.commits)])
	w.queue = w.queue[len(g.commits):]
	return g
}

// writeGroups does the actor's disk work.
func (w *writer) writeGroups() {
	for {
		select {
		case <-w.quit:
			return
		case g := <-w.groups:
			w.admit(g)
			began := time.Now()
			if err := w.write(g); errors.Is(err, messages.ErrLeaderChanged) {
				g.fail(err)
			} else if err != nil {
				w.store.log.Error("a commit failed", "error", err)
				g.fail(messages.Errorf(messages.Internal, "the store could not write: %v", err))
			} else if w.observer != nil {
				w.meter(g, time.Since(began))
			}
			g.root.Send(g.replyTo, g)
		}
	}
}

// admit refuses the commits that the disk has no room for, and those that follow a refused one of the same writer.
func (w *writer) admit(g *group) {
	var full error
	if w.store.disk != nil {
		full = w.store.disk.room(false)
	}
	var refused map[uint64]error
	for i, commit := range g.commits {
		if g.errs[i] == nil {
			g.errs[i] = refused[commit.Writer]
		}
		if g.errs[i] == nil && full != nil {
			g.errs[i] = w.store.disk.room(commit.Essential)
		}
		if g.errs[i] != nil {
			if refused == nil {
				refused = map[uint64]error{}
			}
			refused[commit.Writer] = g.errs[i]
		}
	}
}

func (g *group) fail(err error) {
	for i := range g.errs {
		if g.errs[i] == nil {
			g.errs[i] = err
		}
	}
}

func (w *writer) write(g *group) (err error) {
	defer func() {
		if r := recover(); r != nil {
			err = fmt.Errorf("panic: %v", r)
		}
	}()
	return w.store.replicator.Replicate(func(yield func(Op) bool) {
		for i, commit := range g.commits {
			if g.errs[i] != nil {
				continue
			}
			for _, op := range commit.Ops {
				if !yield(op) {
					return
				}
			}
		}
	})
}

func apply(txn *badger.Txn, op Op) error {
	if op.Delete {
		return txn.Delete([]byte(op.Key))
	}
	return txn.SetEntry(&badger.Entry{Key: []byte(op.Key), Value: op.Value, ExpiresAt: uint64(op.ExpiresAt)})
}
