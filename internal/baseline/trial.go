package baseline

import (
	"context"

	"github.com/crewlatch/crewlatch/internal/testreport"
	"github.com/crewlatch/crewlatch/messages"
)

// Try runs the command once on Now, and judges nothing.
func (c Check) Try(ctx context.Context) (tried messages.TriedGate, err error) {
	j := &judgement{Check: c}
	defer j.close()
	run, err := j.runOwn(ctx, nil)
	if err != nil {
		return tried, err
	}
	tried = messages.TriedGate{
		ExitCode: run.ExitCode, Output: run.Output, TookS: run.took.Seconds(), NoReport: run.noReport != nil, Failed: namesOf(specific(failures(run.Tests))),
	}
	for _, t := range run.Tests {
		if t.Outcome == testreport.Passed {
			tried.Passed++
		}
	}
	if run.TimedOut {
		tried.Trouble = "it did not end in " + messages.TrialTimeout.String()
	}
	if !c.IsCommit {
		return tried, nil
	}
	rewritten, err := j.place.Rewritten(ctx)
	if tried.Rewrote = len(rewritten) > 0; !run.passed() {
		tried.Lacks = Lacks(ctx, c.Places)
	} else if err == nil {
		err = j.learnPass(ctx, run)
	}
	return tried, err
}
