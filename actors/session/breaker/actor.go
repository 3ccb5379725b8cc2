// Package breaker is a session's actor that makes sends fail fast while the hub cannot be reached.
package breaker

import (
	"context"
	"time"

	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/messages"
)

// The messages of the actor.
type (
	admit  struct{ messages.Local[uint64] }
	look   struct{ messages.Local[string] }
	report struct {
		ticket uint64
		result outcome
	}
	linkBack struct{}
)

// Breaker guards one session's sends. It is safe for concurrent use.
type Breaker struct{ ref *actors.Ref }

// Start starts a closed breaker. Each time that it opens it calls ping, which
// returns nil when the hub answers: that is how it learns that a frozen hub has woken.
func Start(supervisor *actors.Supervisor, ping func(context.Context) error) (Breaker, error) {
	ref, err := supervisor.Start(actors.Spec{
		Name:     "breaker",
		Restarts: actors.StandardBudget,
		Inline:   true,
		Start:    func(self *actors.Self) (any, error) { return &guard{self: self, ping: ping}, nil },
		Routes: []actors.Route{
			actors.Handle((*guard).admit), actors.Handle((*guard).look), actors.On((*guard).report), actors.On((*guard).linkBack),
		},
	})
	return Breaker{ref}, err
}

// Do runs send unless the breaker is open, and gives it messages.SendTimeout.
func (b Breaker) Do(ctx context.Context, send func(context.Context) error) error {
	// Not cancellable: a ticket that was given out must come back.
	ticket, err := actors.Ask(context.WithoutCancel(ctx), b.ref, actors.Origin{}, admit{})
	if err != nil {
		return err
	}
	result := abandoned
	defer func() { b.ref.Tell(report{ticket, result}) }()
	bounded, cancel := context.WithTimeout(ctx, messages.SendTimeout)
	defer cancel()
	err = send(bounded)
	switch code := messages.CodeOf(err); {
	case code == messages.HubUnreachable:
		result = unreachable
	case code != messages.Cancelled:
		result = answered
	case ctx.Err() == nil && bounded.Err() != nil:
		result = unreachable
		err = messages.Errorf(messages.HubUnreachable,
			"the hub has not answered in %s, and the message may or may not arrive; see `crewlatch status`", messages.SendTimeout)
	}
	return err
}

// LinkBack lets the next send probe at once. It does not block.
func (b Breaker) LinkBack() { b.ref.Tell(linkBack{}) }

// State returns messages.BreakerClosed, BreakerOpen or BreakerHalfOpen.
func (b Breaker) State(ctx context.Context) (string, error) {
	return actors.Ask(ctx, b.ref, actors.Origin{}, look{})
}

type guard struct {
	self    *actors.Self
	ping    func(context.Context) error
	circuit circuit
}

func (g *guard) admit(call actors.Call[uint64], _ admit) {
	ticket, wait := g.circuit.admit(time.Now())
	if wait > 0 {
		call.Fail(messages.Errorf(messages.CircuitOpen, "nothing was sent, because the last sends could not reach the hub; try again in %s, or when mesh_status shows it up",
			wait.Round(100*time.Millisecond)).RetryAfter(wait))
		return
	}
	call.Reply(ticket)
}

func (g *guard) report(r report) {
	if !g.circuit.report(time.Now(), r.ticket, r.result) {
		return
	}
	g.self.Go(func(ctx context.Context) func() {
		ctx, cancel := context.WithTimeout(ctx, messages.BreakerPause)
		defer cancel()
		if g.ping(ctx) != nil {
			return nil
		}
		return g.circuit.linkBack
	})
}

func (g *guard) linkBack(linkBack) { g.circuit.linkBack() }

func (g *guard) look(call actors.Call[string], _ look) { call.Reply(g.circuit.state(time.Now())) }
