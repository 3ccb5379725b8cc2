// Package loop runs gated loops: the engine that decides each lap, the actor
// that drives one run, and the gate that waits on memory.
package loop

import (
	"cmp"
	"fmt"
	"time"

	"github.com/crewlatch/crewlatch/internal/failpoint"
	"github.com/crewlatch/crewlatch/messages"
)

// Report is what a runner says about its lap.
type Report struct {
	// ClaimedDone and AtStop are recorded and change nothing.
	ClaimedDone, AtStop bool
	// Changed says that the lap made progress.
	Changed bool
	Tokens  int64
	// Note goes into the ledger.
	Note string
}

// Verdict is what a gate found.
type Verdict struct {
	Passed bool
	// Detail goes into the ledger, and to the runner on the next lap.
	Detail string
	// Changed says that the gate saw progress, whatever the runner reported.
	Changed  bool
	Evidence *messages.Evidence

	finding *messages.GateFinding
	// pause has a pass wait for approval.
	pause bool
	// onlyOld is as in messages.BaselineEvent.
	onlyOld bool
	// staged has the refused changes that git keeps.
	staged []messages.FileFact
	// end, if it is set, is the status and reason that a lap which has not passed gives the run.
	end messages.Status
	why messages.Reason
}

// Outcome is a finished lap and where it leaves the run.
type Outcome struct {
	Lap      messages.Lap
	Status   messages.Status
	Reason   messages.Reason
	Evidence *messages.Evidence
}

// Engine holds the rules of a run. It touches no clock, disk or process.
//
// A lap is Begin, Ran and Judged, in that order. Each returns the lap's outcome
// if it is decided at that step, and the later steps are then skipped.
type Engine struct {
	Bounds  messages.Bounds
	Started time.Time
	// Laps and Tokens are what has been spent.
	Laps   int
	Tokens int64
	// Unchanged counts the latest laps in a row without progress.
	Unchanged int
	// Cancelled ends the run at the next step.
	Cancelled bool

	report Report
}

// Deadline returns when the wall clock runs out, or the zero time.
func (e *Engine) Deadline() time.Time {
	if e.Bounds.MaxWallclock == 0 {
		return time.Time{}
	}
	return e.Started.Add(e.Bounds.MaxWallclock)
}

// Begin opens a lap.
func (e *Engine) Begin(now time.Time) *Outcome {
	e.Laps++
	e.report = Report{}
	return cmp.Or(e.killed(), e.overBudget(now))
}

// Ran takes the runner's result. A runner that fails once the wall clock has run
// out was cut off by it, and that is a halt.
func (e *Engine) Ran(now time.Time, report Report, err error) *Outcome {
	report.Tokens = min(max(report.Tokens, 0), maxTokens-e.Tokens)
	e.report = report
	e.Tokens += report.Tokens
	if !e.Cancelled && err != nil && !e.late(now) {
		return e.outcome(messages.StatusError, messages.ReasonRunnerError, "the runner failed: "+err.Error())
	}
	return cmp.Or(e.killed(), e.overBudget(now))
}

const maxTokens = 1<<63 - 1

// Judged takes the gate's result and always decides the lap.
func (e *Engine) Judged(now time.Time, verdict Verdict, err error) *Outcome {
	e.Unchanged++
	if e.report.Changed || verdict.Changed {
		e.Unchanged = 0
	}
	switch {
	case e.Cancelled:
		return e.killed()
	case err != nil && e.late(now):
		return e.overBudget(now)
	case err != nil:
		return e.outcome(messages.StatusError, messages.ReasonGateError, "the gate could not run: "+err.Error())
	case verdict.Passed && verdict.pause:
		paused := e.outcome(messages.StatusPause, messages.ReasonAwaitingApproval, verdict.Detail)
		paused.Lap.Passed = true
		return paused
	case verdict.Passed || failpoint.On(failpoint.TrustDoneClaim) && e.report.ClaimedDone:
		done := e.outcome(messages.StatusDone, messages.ReasonGatePassed, verdict.Detail)
		done.Lap.Passed, done.Evidence = true, verdict.Evidence
		return done
	case verdict.end != "":
		return e.outcome(verdict.end, verdict.why, verdict.Detail)
	case e.Bounds.NoProgressWindow > 0 && e.Unchanged >= e.Bounds.NoProgressWindow:
		return e.outcome(messages.StatusHalt, messages.ReasonNoProgress, verdict.Detail)
	case e.Laps >= e.Bounds.MaxIterations:
		return e.outcome(messages.StatusHalt, messages.ReasonMaxIterations, verdict.Detail)
	default:
		return e.outcome(messages.StatusRunning, "", verdict.Detail)
	}
}

func (e *Engine) killed() *Outcome {
	if !e.Cancelled {
		return nil
	}
	return e.outcome(messages.StatusKilled, messages.ReasonKilled, "cancelled by its caller")
}

func (e *Engine) overBudget(now time.Time) *Outcome {
	switch {
	case e.Bounds.MaxTokens > 0 && e.Tokens >= e.Bounds.MaxTokens:
		return e.outcome(messages.StatusHalt, messages.ReasonTokenBudget, fmt.Sprintf("%d of %d tokens are spent", e.Tokens, e.Bounds.MaxTokens))
	case e.late(now):
		return e.outcome(messages.StatusHalt, messages.ReasonWallclock, fmt.Sprintf("the wall clock of %s has run out", e.Bounds.MaxWallclock))
	default:
		return nil
	}
}

func (e *Engine) late(now time.Time) bool {
	return e.Bounds.MaxWallclock > 0 && !now.Before(e.Deadline())
}

func (e *Engine) outcome(status messages.Status, reason messages.Reason, detail string) *Outcome {
	return &Outcome{Status: status, Reason: reason, Lap: messages.Lap{
		Lap: e.Laps, Decision: status.Decision(), Detail: detail, AgentClaimedDone: e.report.ClaimedDone, Tokens: e.report.Tokens, Note: e.report.Note,
		AtStop: e.report.AtStop,
	}}
}
