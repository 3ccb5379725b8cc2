package crewlatch

import (
	"context"

	"github.com/crewlatch/crewlatch/actors/session/loop"
	"github.com/crewlatch/crewlatch/messages"
)

type (
	// Loop is a run with a runner and a gate written in Go.
	Loop = loop.Loop
	// Turn tells a runner or gate which lap it is in.
	Turn = loop.Turn
	// Report is what a runner says about its lap.
	Report = loop.Report
	// Verdict is what a gate found.
	Verdict = loop.Verdict
)

// Drive runs a loop until its gate passes or a bound is spent, and records each
// lap in the ledger. A MaxIterations of 0 is messages.DefaultIterations. When
// ctx ends, the run is returned as killed.
func (s *Session) Drive(ctx context.Context, l Loop) (messages.LoopResult, error) {
	if l.Gate == nil {
		return messages.LoopResult{}, messages.Errorf(messages.InvalidInput, "a loop needs a Gate: nothing else can end it as done")
	}
	if l.Bounds.MaxIterations <= 0 {
		l.Bounds.MaxIterations = messages.DefaultIterations
	}
	return loop.Run(ctx, s.inner, l)
}

// LoopRun runs the first lap on the declared req.Gate, after which LoopLap runs the others.
// Without one it waits until a memory states req.GateQuery, and returns the run as killed when ctx ends.
func (s *Session) LoopRun(ctx context.Context, req messages.LoopRun) (messages.LoopResult, error) {
	result, err := call[*messages.LoopResult](ctx, s, "loop_run", req) // A pointer keeps a waiting caller's stack small.
	if err != nil {
		return messages.LoopResult{}, err
	}
	return *result, nil
}

// LoopHistory lists the runs of a name, newest first.
func (s *Session) LoopHistory(ctx context.Context, req messages.LoopHistory) (messages.History, error) {
	return call[messages.History](ctx, s, "loop_history", req)
}

// LoopShow lists a run's laps.
func (s *Session) LoopShow(ctx context.Context, req messages.LoopShow) (messages.Laps, error) {
	return call[messages.Laps](ctx, s, "loop_show", req)
}

// LoopCancel ends a run at once, whichever session drives it.
func (s *Session) LoopCancel(ctx context.Context, req messages.LoopCancel) (messages.Cancellation, error) {
	return call[messages.Cancellation](ctx, s, "loop_cancel", req)
}
