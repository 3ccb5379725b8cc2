package claims

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/crewlatch/crewlatch/actors/session/lander"
	"github.com/crewlatch/crewlatch/internal/settings"
	"github.com/crewlatch/crewlatch/messages"
)

// questioned returns the failure with which work that has passed goes back for want of a proof, or for its flags. It does so once for each.
func questioned(found messages.Findings, sent messages.SentBack) *messages.TaskFailure {
	if found.Proof == nil {
		return nil
	}
	var asks []string
	if found.Proof.Kind == messages.ProofUntested && found.NoTest == "" && !sent.Proof {
		sent.Proof, asks = true, append(asks, "the gate passes, but no test shows the change ("+found.Proof.Reason+"). Do all of the task, and add a test that fails without it. "+
			"If no test can, say why, with no_test on task_finish or in a last line that starts with `crewlatch-no-test:`")
	}
	flags := slices.DeleteFunc(slices.Clone(found.Flags), func(f messages.Flag) bool { return f.Kind == messages.FlagRunner || sent.Flags })
	for _, flag := range flags {
		sent.Flags, asks = true, append(asks, fmt.Sprintf("%s:%d looks written to suit a test, since %s. Mend the cause instead; if the line is right, finish again", flag.File, flag.Line, flag.Reason))
	}
	if asks == nil {
		return nil
	}
	return &messages.TaskFailure{Detail: strings.Join(asks, "; "), SentBack: &sent}
}

// reviewed returns what follows from a second reading: the work goes back, or waits for a person, or neither.
func reviewed(reading messages.Reading, sent messages.SentBack) (failure *messages.TaskFailure, hold string) {
	switch {
	case reading.Approved:
		return nil, ""
	case reading.Failure != "":
		return nil, "its review has failed: " + reading.Failure
	case sent.Reviews >= messages.MaxReviews:
		return nil, "its reviewer still asks for changes: " + reading.String()
	default:
		sent.Reviews++
		return &messages.TaskFailure{Detail: "a reviewer asks for changes", GateOutput: reading.String(), SentBack: &sent}, ""
	}
}

// weigh follows the gates' pass with the proof, the flags and a second reader. None of them can pass what a gate has failed.
func (o *offering) weigh(ctx context.Context) (*messages.TaskFailure, error) {
	land, err := o.tree.Land(ctx, o.tip)
	if o.Own.NoTest = strings.TrimSpace(o.req.NoTest); err != nil || o.work.Empty {
		return nil, err
	}
	if failure := questioned(*o.Own, o.task.SentBack); failure != nil {
		return failure, nil
	}
	if doubt := o.Own.Doubt(); doubt != "" && land.Proof == settings.ProofRequire {
		o.Hold = o.Hold.And("it is " + doubt)
	} else if p := o.Own.Proof; land.Proof == settings.ProofRequire && (p == nil || p.Kind != messages.ProofTested) {
		o.Hold = o.Hold.And("no test is known to show its change")
	}
	if land.Review == "" && land.ReviewCommand == "" {
		return nil, nil
	}
	reading, err := o.tree.Review(ctx, o.tip, o.merged, *o.Own, o.req)
	if err != nil {
		return nil, err
	}
	failure, hold := reviewed(reading, o.task.SentBack)
	if earlier := o.task.Review; earlier != nil {
		reading.Tokens, reading.CostUSD = reading.Tokens+earlier.Tokens, reading.CostUSD+earlier.CostUSD
	}
	if o.Own.Review = &reading; hold != "" {
		o.Hold = o.Hold.And(hold)
	}
	if failure != nil {
		failure.Review = &reading
	}
	return failure, nil
}

func (w *work) Land(ctx context.Context, tip string) (*settings.Land, error) {
	project, err := w.target.Settings(ctx, tip)
	if err != nil {
		return nil, err
	}
	return project.Land, nil
}

func (w *work) Review(ctx context.Context, tip, merged string, found messages.Findings, req messages.TaskFinish) (messages.Reading, error) {
	return w.Lander.Review(ctx, w.target, tip, merged, lander.Reviewed{Task: w.task, Findings: found, Note: strings.TrimSpace(req.Note + "\n" + req.Dispute)})
}
