package actors

import (
	"context"
	"log/slog"
	"time"

	"github.com/crewlatch/crewlatch/messages"
	"github.com/crewlatch/crewlatch/persistence"
)

// Self is one incarnation's handle on its actor. Unless a method says
// otherwise, only the actor's handlers and continuations may call it.
//
// A continuation is a function that comes back as a message, so it runs in the
// actor like any handler. Those of an earlier incarnation are dropped.
type Self struct {
	container *container
	// writer tells this incarnation's commits from those of others.
	writer uint64
	ctx    context.Context //nolint:containedctx // it is the incarnation's lifetime
	cancel context.CancelFunc
	// refusals are the rules of Refuse.
	refusals []refusal
}

type refusal struct {
	err     error
	matches func(Origin, messages.Message) bool
}

// Refuse has this incarnation fail the calls that match with err, before their handlers run.
// Spec.Start uses it for the calls that depend on a record which it could not read.
func (s *Self) Refuse(err error, matches func(from Origin, request messages.Message) bool) {
	s.refusals = append(s.refusals, refusal{err, matches})
}

// Log returns the logger. Any goroutine may call it.
func (s *Self) Log() *slog.Logger { return s.container.ref.supervisor.log }

// Ref returns the actor's address. Any goroutine may call it.
func (s *Self) Ref() *Ref { return s.container.ref }

// Later runs fn as a continuation. Any goroutine may call it.
func (s *Self) Later(fn func()) { s.container.ref.send(&continuation{self: s, fn: fn}) }

// After runs fn as a continuation after d, unless the actor calls cancel first.
func (s *Self) After(d time.Duration, fn func()) (cancel func()) {
	if s.retired() {
		return func() {}
	}
	timers := s.container.timers
	var timer *time.Timer
	timer = time.AfterFunc(d, func() {
		s.Later(func() {
			if timers[timer] {
				delete(timers, timer)
				fn()
			}
		})
	})
	timers[timer] = true
	return func() {
		timer.Stop()
		delete(timers, timer)
	}
}

// Go runs work, which may block, on a goroutine that the actor waits for when
// it stops. The function that work returns, if any, runs as a continuation. ctx
// ends with the incarnation. A panic in work counts as the actor's.
func (s *Self) Go(work func(ctx context.Context) (then func())) {
	if s.retired() {
		return
	}
	s.container.workers.Go(func() {
		defer func() {
			if p := recover(); p != nil {
				err := s.container.ref.panicked(p)
				s.Later(func() { panic(logged{err}) })
			}
		}()
		if then := work(s.ctx); then != nil {
			s.Later(then)
		}
	})
}

// Commit stores housekeeping that answers no call, and runs then, which may be
// nil, when it is on disk. It may use the disk's reserve. If it fails, the actor
// is rebuilt from the store.
func (s *Self) Commit(ops []persistence.Op, then func()) { s.commit(ops, true, nil, then) }

func (s *Self) commit(ops []persistence.Op, essential bool, owner *call, then func()) {
	if s.retired() {
		return
	}
	h := s.container
	pending := &pendingCommit{owner: owner}
	if then != nil {
		pending.then = []func(){then}
	}
	h.commits = append(h.commits, pending)
	h.ref.supervisor.toStore(&persistence.Commit{Writer: s.writer, Ops: ops, Essential: essential, ReplyTo: h.ref.pid})
}

// Settled runs fn once the commits sent so far are on disk, at once if there
// are none. If one fails, fn does not run.
func (s *Self) Settled(fn func()) {
	switch commits := s.container.commits; {
	case len(commits) > 0:
		last := commits[len(commits)-1]
		last.then = append(last.then, fn)
	case !s.retired():
		fn()
	}
}

// Stop ends the actor as Ref.Stop does, without waiting. Any goroutine may call it.
func (s *Self) Stop() { s.container.ref.send(stop{}) }

func (s *Self) retired() bool { return s.ctx.Err() != nil }
