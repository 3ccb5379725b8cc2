package loop

import (
	"fmt"
	"time"

	"github.com/crewlatch/crewlatch/messages"
)

// resultOf shows a run as it stands, with its newest lap. now is by the hub's clock.
func resultOf(run messages.RunRecord, now time.Time) messages.LoopResult {
	last := run.Last
	r := messages.LoopResult{
		Status: run.Status, Reason: run.Reason, Passed: run.Status == messages.StatusDone,
		Laps: last.Lap, RunID: run.ID, Ledger: []messages.LedgerRow{}, Evidence: run.Evidence,
	}
	if last.Lap > 0 {
		r.Ledger = append(r.Ledger, messages.LedgerRow{Lap: last.Lap, Decision: last.Decision, Passed: last.Passed, Detail: last.Detail})
	}
	if run.Gate == nil {
		return r
	}
	found := run.Gate.Last
	r.Name, r.Gate, r.ExitCode, r.GateOutput, r.Tampered, r.Pass = run.Name, run.Gate.Name, found.ExitCode, found.Output, found.Tampered, found.Pass
	switch {
	case run.Status == messages.StatusPause:
		r.Next = fmt.Sprintf("Change nothing more. A person runs `crewlatch loop approve %s` or `crewlatch loop reject %[1]s`.", run.ID)
	case run.Status == messages.StatusRunning && len(r.Tampered) > 0:
		r.Left, r.Next = boundsLeft(run, now), "Restore the files in tampered, fix the code instead, then call loop_lap."
	case run.Status == messages.StatusRunning:
		r.Left, r.Next = boundsLeft(run, now), "Fix what gate_output shows, then call loop_lap."
	case run.Status != messages.StatusDone && run.ByAgent():
		r.Next = "The run is over and the gate has not passed. Tell the user so; do not start it again on your own."
	}
	return r
}

func boundsLeft(run messages.RunRecord, now time.Time) *messages.BoundsLeft {
	b := run.Bounds
	left := &messages.BoundsLeft{
		Iterations: b.MaxIterations - run.Last.Lap,
		WallclockS: max(run.StartedAt.Add(b.MaxWallclock).Sub(now), 0).Round(time.Second).Seconds(),
	}
	if b.MaxTokens > 0 {
		left.Tokens = new(b.MaxTokens - run.Gate.Tokens)
	}
	if b.NoProgressWindow > 0 {
		left.IdleLaps = new(b.NoProgressWindow - run.Gate.Unchanged)
	}
	return left
}
