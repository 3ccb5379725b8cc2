package crewlatch

import (
	"context"

	"github.com/crewlatch/crewlatch/actors/session/loop"
	"github.com/crewlatch/crewlatch/messages"
)

// TryGate runs a gate once that need not be declared, in the work tree or in a clean place. It judges nothing. Offer it to people only.
func (s *Session) TryGate(ctx context.Context, trial messages.GateTrial) (messages.TriedGate, error) {
	return withGates(s, func(g *loop.Gates) (messages.TriedGate, error) { return g.Try(ctx, trial) })
}
