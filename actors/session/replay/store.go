// Package replay is a session's replay store actor. It lets one call at a time
// work on an idempotency key and shares its ending with the duplicates, holds
// outcomes that the hub does not have yet, and keeps the response cache.
package replay

import (
	"context"

	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/messages"
)

// Hub is the hub as the session reaches it.
type Hub interface {
	actors.Hub
	// Joined reports whether the link is up. Counts alone are no reason to start a hub.
	Joined() bool
}

// Store is the actor's address. It is safe for concurrent use.
type Store struct {
	ref *actors.Ref
	hub Hub
	// reporting admits one ReportCounts at a time, so that each returns after all earlier counts have arrived.
	reporting chan struct{}
}

// store is the actor. After a restart the hub's records alone keep a call from running twice.
type store struct {
	*Store
	self      *actors.Self
	flights   map[string]*flight
	held      map[string]*hold
	holds     int
	responses responses
	counts    messages.CountReuse
}

// Start starts the actor.
func Start(supervisor *actors.Supervisor, hub Hub) (*Store, error) {
	s := &Store{hub: hub, reporting: make(chan struct{}, 1)}
	var err error
	s.ref, err = supervisor.Start(actors.Spec{
		Name: "replay-store", Restarts: actors.StandardBudget,
		Start: func(self *actors.Self) (any, error) {
			return &store{Store: s, self: self, flights: map[string]*flight{}, held: map[string]*hold{}}, nil
		},
		Routes: []actors.Route{
			actors.Handle((*store).enter), actors.On((*store).leaderLeft), actors.On((*store).ended), actors.Handle((*store).hold),
			actors.Handle((*store).findResponse), actors.On((*store).keepResponse),
			actors.On((*store).count), actors.Handle((*store).takeCounts),
		},
	})
	return s, err
}

// Ending is what a call leaves to its duplicates. It is empty if the call broke off.
type Ending struct {
	// Record is the key's, if the call has run, now or earlier.
	Record *messages.KeyRecord
	// Job has a newer outcome than Record, or is nil.
	Job Job
	// Refusal is why it has not.
	Refusal *messages.Error
}

// ErrConflict refuses a key that was used for another call.
var ErrConflict = messages.Errorf(messages.KeyConflict,
	"this idempotency key was used for a call with another tool, arguments or project, and this call has not run. Give a new call a new key")

type (
	// enter is answered with nil for the leader, at once, and for a duplicate with the leader's Ending.
	enter struct {
		messages.Local[*Ending]
		caller
	}
	// leaderLeft says that a leader's own caller has gone away.
	leaderLeft struct{ caller }
	ended      struct {
		use    messages.KeyUse
		ending Ending
	}
)

// caller is one call with a key. Its use.Attempt is its own.
type caller struct {
	use messages.KeyUse
	// cancel ends its work, which happens when its own caller and all duplicates have left.
	cancel func()
}

// flight is the work on one key.
type flight struct {
	leader     caller
	duplicates map[actors.Call[*Ending]]struct{}
	leaderLeft bool
}

// Once runs lead and returns nil, unless the session is at work on the key or
// holds its outcome: then it returns that Ending. lead's context outlives ctx
// for as long as a duplicate waits.
func (s *Store) Once(ctx context.Context, use messages.KeyUse, lead func(context.Context) Ending) (*Ending, error) {
	work, cancel := context.WithCancelCause(context.WithoutCancel(ctx))
	defer cancel(nil)
	me := caller{use, func() { cancel(context.Cause(ctx)) }}
	var ending Ending
	// Also after a failure: the actor may have made this call the leader just as ctx ended.
	defer func() { s.ref.Tell(ended{use, ending}) }()
	if shared, err := actors.Ask(ctx, s.ref, actors.Origin{}, enter{caller: me}); shared != nil || err != nil {
		return shared, err
	}
	defer context.AfterFunc(ctx, func() {
		s.ref.Tell(leaderLeft{me})
		select {
		case <-s.ref.Done():
			me.cancel()
		case <-work.Done():
		}
	})()
	ending = lead(work)
	return nil, nil
}

func (s *store) enter(call actors.Call[*Ending], req enter) {
	held, f := s.held[req.use.Key], s.flights[req.use.Key]
	switch {
	case held != nil:
		call.Reply(&Ending{Record: &messages.KeyRecord{KeyUse: held.settle.Use, Outcome: held.settle.Outcome}, Job: held.job})
	case f == nil:
		s.flights[req.use.Key] = &flight{leader: req.caller, duplicates: map[actors.Call[*Ending]]struct{}{}}
		call.Reply(nil)
	case f.leader.use.Fingerprint != req.use.Fingerprint:
		call.Fail(ErrConflict)
	default:
		f.duplicates[call] = struct{}{}
		call.Park(func() {
			delete(f.duplicates, call)
			f.cancelIfUnwanted()
		})
	}
}

// ledBy returns the flight that an attempt leads. It is nil for a duplicate, and for a leader of an earlier incarnation.
func (s *store) ledBy(use messages.KeyUse) *flight {
	if f := s.flights[use.Key]; f != nil && f.leader.use.Attempt == use.Attempt {
		return f
	}
	return nil
}

func (s *store) leaderLeft(msg leaderLeft) {
	f := s.ledBy(msg.use)
	if f == nil {
		msg.cancel()
		return
	}
	f.leaderLeft = true
	f.cancelIfUnwanted()
}

func (f *flight) cancelIfUnwanted() {
	if f.leaderLeft && len(f.duplicates) == 0 {
		f.leader.cancel()
	}
}

func (s *store) ended(msg ended) {
	if f := s.ledBy(msg.use); f != nil {
		delete(s.flights, msg.use.Key)
		for call := range f.duplicates {
			call.Reply(&msg.ending)
		}
	}
}
