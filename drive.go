package crewlatch

import (
	"cmp"
	"context"
	"time"

	"github.com/crewlatch/crewlatch/actors/session/loop"
	"github.com/crewlatch/crewlatch/messages"
)

// Loop is a run with a runner and a gate written in Go. Runner, Gate and Rest must return soon after
// their context ends, which it does on cancellation and when the wall clock runs out.
type Loop struct {
	Name   string
	Bounds messages.Bounds
	// Task is the id of the task that the run is an attempt at. It may be empty.
	Task string
	// Runner does one lap's work. Nil does nothing.
	Runner func(context.Context, Turn) (Report, error)
	// Gate alone can end the run as done.
	Gate func(context.Context, Turn) (Verdict, error)
	// Rest waits between two laps. Nil goes straight on.
	Rest func(context.Context)
	// OnLap sees each lap once it is on disk. It may be nil, and must not block.
	OnLap func(runID string, lap messages.Lap)
}

// Turn tells a runner or gate which lap it is in.
type Turn struct {
	RunID string
	// Lap counts from 1.
	Lap int
	// Feedback is the detail of the gate's last verdict.
	Feedback string
}

// Report is what a runner says about its lap.
type Report struct {
	// ClaimedDone is recorded and changes nothing.
	ClaimedDone bool
	// Changed says that the lap made progress.
	Changed bool
	// Tokens were spent in this lap.
	Tokens int64
	// Note goes into the ledger.
	Note string
}

// Verdict is what a gate found.
type Verdict struct {
	Passed bool
	// Detail goes into the ledger, and to the runner on the next lap.
	Detail string
	// Changed says that the gate saw progress, whatever the runner reported.
	Changed bool
	// Evidence is the memory that shows a pass. It may be nil.
	Evidence *messages.Evidence
}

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
	run := loop.Loop{Name: l.Name, Bounds: l.Bounds, Task: l.Task, Rest: l.Rest, OnLap: l.OnLap}
	run.Gate = func(ctx context.Context, turn loop.Turn) (loop.Verdict, error) {
		v, err := l.Gate(ctx, Turn(turn))
		return loop.Verdict{Passed: v.Passed, Detail: v.Detail, Changed: v.Changed, Evidence: v.Evidence}, err
	}
	if l.Runner != nil {
		run.Runner = func(ctx context.Context, turn loop.Turn) (loop.Report, error) {
			r, err := l.Runner(ctx, Turn(turn))
			return loop.Report{ClaimedDone: r.ClaimedDone, Changed: r.Changed, Tokens: r.Tokens, Note: r.Note}, err
		}
	}
	return loop.Run(ctx, s.inner, run)
}

// CommandLoop is a run in which a command does each lap's work, and another judges it.
type CommandLoop struct {
	Name string
	// Bounds have a wall clock of at most messages.MaxGateWallclock.
	Bounds messages.Bounds
	// Gate names a declared gate. Without one, GateCommand and Protect make a gate for this run alone.
	Gate        string
	GateCommand string
	Protect     []string
	// Runner is a shell command. It gets Task and the gate's last output on its standard input. Empty only runs the gate.
	Runner string
	Task   string
	// Host and HostArgs run a host's agent in place of Runner. They, RunnerRetries and IdleTime are as in Agent.
	Host          string
	HostArgs      []string
	RunnerRetries int
	IdleTime      time.Duration
	// OnOutput sees each line that the runner prints, and OnLap each lap once it is on disk. Either may be nil.
	OnOutput func(line string)
	OnLap    func(runID string, lap messages.Lap)
	// OnStart sees the run's id before the first lap. It may be nil.
	OnStart func(runID string)
}

// DriveCommand runs a loop until its gate passes or a bound is spent. Iterations
// and a wall clock of 0 take their defaults. When ctx ends, the run is returned as killed.
func (s *Session) DriveCommand(ctx context.Context, l CommandLoop) (messages.LoopResult, error) {
	l.Bounds.MaxIterations = cmp.Or(max(l.Bounds.MaxIterations, 0), messages.DefaultIterations)
	l.Bounds.MaxWallclock = cmp.Or(l.Bounds.MaxWallclock, messages.DefaultGateWallclock)
	return withGates(s, func(g *loop.Gates) (messages.LoopResult, error) { return g.Drive(ctx, loop.CommandLoop(l)) })
}
