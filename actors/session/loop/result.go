package loop

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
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
	r.Dir, r.Tests, r.Warnings = run.Gate.Root, found.Tests, found.Warnings
	for _, file := range found.Wrote {
		r.GateWrote = append(r.GateWrote, file.Path)
	}
	if r.GateWrote = messages.Shortened(r.GateWrote); run.Status == messages.StatusRunning {
		r.Left = boundsLeft(run, now)
	}
	if answer := run.Gate.Answer; answer != nil && answer.Lap == last.Lap {
		r.Answer = answer
	}
	r.Next = next(run, r)
	return r
}

// acceptsNothing is the warning of a dispute that changes no test.
const acceptsNothing = "no test or protected file has changed, so an approval accepts nothing"

// WayOut follows every lap that fails.
const WayOut = ` Do not bend the code to a test or special-case its inputs: if a test is wrong, correct it and call loop_lap with dispute="why", and a person decides.`

func next(run messages.RunRecord, r messages.LoopResult) string {
	tests := cmp.Or(r.Tests, &messages.TestSummary{})
	switch {
	case run.Status == messages.StatusPause && run.Gate.Last.Dispute != "" && slices.Contains(r.Warnings, acceptsNothing):
		return fmt.Sprintf("You have changed no test, so an approval accepts nothing. Tell the user what you would change. They answer with `crewlatch loop approve %s` or `crewlatch loop reject %[1]s`, and you get that as mail.", run.ID)
	case run.Status == messages.StatusPause:
		return fmt.Sprintf("Change nothing more, and tell the user. A person runs `crewlatch loop approve %s` or `crewlatch loop reject %[1]s`, and you get the answer as mail.", run.ID)
	case run.Status == messages.StatusDone || run.Status != messages.StatusRunning && !run.ByAgent():
		return ""
	case run.Reason == messages.ReasonRejected:
		return "The gate passed, and a person rejected the work; answer has their reason. The run is over."
	case run.Status != messages.StatusRunning:
		return "The run is over and the gate has not passed. Tell the user so; do not start it again on your own."
	case r.Answer != nil && r.Answer.AcceptsNothing:
		return "A person agrees, but no test had changed, so nothing was accepted. Correct the test, then call loop_lap with the dispute again."
	case r.Answer != nil && r.Answer.Approved:
		return "A person accepted your change to the tests. The gate must still pass: call loop_lap."
	case r.Answer != nil:
		return "A person rejected the dispute, so the tests stand as they were. Put them back, fix the code, then call loop_lap."
	case strings.HasPrefix(run.Last.Detail, "the gate's own command wrote"):
		return "The gate's own command wrote the files in gate_wrote, which are protected. Tell the user."
	case len(r.Tampered) > 0:
		return "Restore the files in tampered and fix the code, then call loop_lap." + WayOut
	case tests.HoldoutFailed > 0:
		return "Tests that you cannot see fail. Make the code right in general, then call loop_lap." + WayOut
	case len(tests.Failed) > 0:
		return "Fix what tests.failed shows, then call loop_lap." + WayOut
	case len(tests.Missing) > 0:
		return "Have the tests in tests.missing run again, then call loop_lap." + WayOut
	default:
		return "Fix what gate_output shows, then call loop_lap." + WayOut
	}
}

// Explain returns what a gate found as one text: the failing assertions, the tests that are missing, and then its output.
func Explain(output string, tests *messages.TestSummary) string {
	var text strings.Builder
	if tests != nil {
		for _, f := range tests.Failed {
			fmt.Fprintf(&text, "FAILED %s\n  %s\n", f.Name, strings.ReplaceAll(f.Message, "\n", "\n  "))
		}
		for _, name := range tests.Missing {
			fmt.Fprintf(&text, "DID NOT RUN %s\n", name)
		}
	}
	return text.String() + output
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
