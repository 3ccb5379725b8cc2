package crewlatch

import (
	"cmp"
	"context"

	"github.com/crewlatch/crewlatch/actors/session/loop"
	"github.com/crewlatch/crewlatch/messages"
	"github.com/crewlatch/crewlatch/transport/tools"
)

// CommandLoop is a run in which a command does each lap's work, and another judges it.
type CommandLoop = loop.CommandLoop

func withGates[R any](s *Session, use func(*loop.Gates) (R, error)) (result R, err error) {
	gates, err := tools.GatesOf(s.inner)
	if err == nil {
		result, err = use(gates)
	}
	if err != nil {
		return result, messages.AsError(err)
	}
	return result, nil
}

// LoopLap runs the gate of one of the agent's open runs again, or joins the lap that is under way.
// After messages.ShellPatience it returns with LapPending, and the next call joins that lap.
func (s *Session) LoopLap(ctx context.Context, req messages.LoopLap) (messages.LoopResult, error) {
	return call[messages.LoopResult](ctx, s, "loop_lap", req)
}

// OpenLoops lists the runs in this project that the agent drives with LoopLap, oldest first.
func (s *Session) OpenLoops(ctx context.Context) (messages.OpenLoops, error) {
	return withGates(s, func(g *loop.Gates) (messages.OpenLoops, error) { return g.Open(ctx) })
}

// DriveCommand runs a loop until its gate passes or a bound is spent. Iterations
// and a wall clock of 0 take their defaults. When ctx ends, the run is returned as killed.
func (s *Session) DriveCommand(ctx context.Context, l CommandLoop) (messages.LoopResult, error) {
	l.Bounds.MaxIterations = cmp.Or(max(l.Bounds.MaxIterations, 0), messages.DefaultIterations)
	l.Bounds.MaxWallclock = cmp.Or(l.Bounds.MaxWallclock, messages.DefaultGateWallclock)
	return withGates(s, func(g *loop.Gates) (messages.LoopResult, error) { return g.Drive(ctx, l) })
}

// Gates lists the gates that the project declares.
func (s *Session) Gates() (messages.GateList, error) { return withGates(s, (*loop.Gates).List) }

// CheckGate tries a declared gate once, under the pins that are held for it. It leaves none of its own.
func (s *Session) CheckGate(ctx context.Context, name string) (messages.LoopResult, error) {
	return withGates(s, func(g *loop.Gates) (messages.LoopResult, error) { return g.Check(ctx, name) })
}

// Repin accepts a gate and its protected files as they are now. Offer it to people only.
func (s *Session) Repin(ctx context.Context, name string) (messages.Repinned, error) {
	return withGates(s, func(g *loop.Gates) (messages.Repinned, error) { return g.Repin(ctx, name) })
}

// Approve ends a paused run as done, unless the work tree has changed since its pass. Offer it to people only.
func (s *Session) Approve(ctx context.Context, runID string) (messages.LoopResult, error) {
	return withGates(s, func(g *loop.Gates) (messages.LoopResult, error) { return g.Settle(ctx, runID, true) })
}

// Reject halts a paused run.
func (s *Session) Reject(ctx context.Context, runID string) (messages.LoopResult, error) {
	return withGates(s, func(g *loop.Gates) (messages.LoopResult, error) { return g.Settle(ctx, runID, false) })
}
