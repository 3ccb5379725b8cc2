package loop

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/crewlatch/crewlatch/internal/baseline"
	"github.com/crewlatch/crewlatch/internal/baseline/machine"
	"github.com/crewlatch/crewlatch/internal/cores"
	"github.com/crewlatch/crewlatch/messages"
)

// LostBaseline starts the warning of a lap whose baseline has fallen back to a commit.
const LostBaseline = "the baseline was lost"

// judge is the gate of one run.
type judge struct {
	gates *Gates
	run   messages.RunRecord
	// last is what the lap before found.
	last messages.GateFinding
	// dispute, if it is set, makes the lap a dispute.
	dispute         string
	holdoutFailures int
}

func (g *Gates) judgeOf(run messages.RunRecord) *judge {
	return &judge{gates: g, run: run, last: run.Gate.Last, holdoutFailures: run.Gate.HoldoutFailures}
}

// judge measures progress from the tree as the last gate left it, so that what a gate writes is none.
func (j *judge) judge(ctx context.Context, _ Turn) (verdict Verdict, err error) {
	defer cores.Widen()() // Walking a large tree keeps the collector busy.
	v, err := j.gates.viewOf(ctx, j.run)
	if err != nil {
		return Verdict{}, err
	}
	if j.last.Base != v.base {
		j.last.Tests = nil // What failed against another baseline is not flaky for passing now.
	}
	if j.dispute != "" {
		verdict, err = j.disputed(ctx, v)
	} else {
		verdict, err = j.tried(ctx, v)
	}
	if err != nil {
		return Verdict{}, err
	}
	found := verdict.finding
	if v.pin.Baseline.FellBack {
		found.Warnings = append(found.Warnings, LostBaseline+", so the work is compared with the commit "+v.pin.Baseline.Commit)
	}
	verdict.Detail = j.gates.mask(verdict.Detail)
	j.gates.maskFinding(found)
	if !verdict.Passed && j.dispute == "" {
		found.Event = new(v.stamped(failure(verdict)))
	}
	j.last = *found
	return verdict, nil
}

func (j *judge) checkOf(v *view) baseline.Check {
	b := *v.pin.Baseline
	b.Tree = v.base
	return baseline.Check{Work: v.work, Baseline: b, Now: v.now, MustPass: j.run.Gate.MustPass, Last: j.last}
}

// tried runs the gate.
func (j *judge) tried(ctx context.Context, v *view) (Verdict, error) {
	c, gate := j.checkOf(v), v.pin.Gate
	// Tests that were red before must not hide what else is wrong. They still fail the lap.
	pastOld := j.run.AtStop() && gate.Tests != "" && !gate.AllowKnownFailures && machine.WasTold(c.Baseline, j.run.Agent)
	c.Gate.AllowKnownFailures = gate.AllowKnownFailures || pastOld
	judged, err := j.gates.check(ctx, v.root, c)
	if err != nil {
		return Verdict{}, err
	}
	found := &judged.Finding
	verdict := Verdict{Passed: judged.Passed, Detail: judged.Detail, Changed: v.now.Tree != j.last.Tree, finding: found}
	if pastOld {
		found.Warnings = slices.DeleteFunc(found.Warnings, func(w string) bool { return strings.Contains(w, "known failures") })
		if verdict.onlyOld = verdict.Passed && (len(found.Tests.Known) > 0 || *found.ExitCode != 0); verdict.onlyOld {
			verdict.Passed, verdict.Detail = false, "tests that were red before this work still fail: "+strings.Join(found.Tests.Known, ", ")
			found.Output = strings.TrimSpace(found.Output + "\n[" + verdict.Detail + "]")
		}
	}
	if found.HoldoutOutput != "" {
		if j.holdoutFailures++; j.holdoutFailures >= messages.MaxHoldoutFailures {
			verdict.end, verdict.why = messages.StatusHalt, messages.ReasonHoldout
		}
	}
	if !verdict.Passed {
		verdict.staged = v.work.Staged(ctx, judged.Blocked)
		return verdict, nil
	}
	found.Output, verdict.pause = "", gate.RequireApproval && j.run.Gate.Kind != messages.RunOnce
	found.Pass = &messages.GatePass{
		Gate: gate.Name, Command: gate.Command, Tree: found.Tree, ExitCode: *found.ExitCode, Flags: judged.Flags, Proof: judged.Proof,
		NeedsApproval: gate.RequireApproval, PinnedAt: v.pin.PinnedAt,
	}
	passed, err := v.work.PassFacts(ctx, *v.pin.Baseline, v.base, judged)
	found.Event = new(v.stamped(passed))
	return verdict, cmp.Or(err, v.work.Protection(ctx, found.Pass, v.base, v.pin.Baseline.Commit))
}

// failure returns the event of a lap that has failed.
func failure(verdict Verdict) messages.BaselineEvent {
	found := verdict.finding
	e := messages.BaselineEvent{Kind: messages.EventFailed, Tree: found.Tree, Detail: verdict.Detail, OnlyOld: verdict.onlyOld, PutAway: verdict.staged}
	if found.Tests != nil {
		for _, failed := range found.Tests.Failed {
			e.Tests = append(e.Tests, failed.Name)
		}
		if verdict.onlyOld {
			e.Tests = slices.Clone(found.Tests.Known)
		}
	}
	e.Tests = slices.DeleteFunc(e.Tests, func(name string) bool { return strings.HasPrefix(name, "…") }) // It counts the rest.
	return e
}

// disputed records the work tree with its own results, for the person who decides. A gate that cannot run holds up no dispute.
func (j *judge) disputed(ctx context.Context, v *view) (Verdict, error) {
	found := j.last
	if found.Tree != v.now.Tree || found.Base != v.base {
		c := j.checkOf(v)
		c.Gate.Holdout = "" // A dispute is no further try at those.
		judged, err := j.gates.check(ctx, v.root, c)
		if found = judged.Finding; ctx.Err() != nil || errors.Is(err, errClosing) {
			return Verdict{}, cmp.Or(ctx.Err(), err)
		} else if err != nil {
			found = messages.GateFinding{Tree: v.now.Tree, Base: v.base, Snapshot: v.now.Tree, Output: "[the gate could not run: " + err.Error() + "]"}
		}
	}
	found.Dispute, found.Pass, found.HoldoutOutput, found.Warnings, found.Event = j.dispute, nil, "", nil, nil
	files, err := disputedFiles(ctx, v, found)
	if len(files) == 0 && len(v.pin.Baseline.Earlier) == 0 {
		found.Warnings = []string{acceptsNothing}
	}
	return Verdict{Changed: true, Detail: "disputed: " + j.dispute, end: messages.StatusPause, why: messages.ReasonDisputed, finding: &found}, err
}

// disputedFiles returns what the approval of a dispute accepts. That is all if tests are missing, since they can live in source,
// or get their cases from it, and if it is source that detects the runner.
func disputedFiles(ctx context.Context, v *view, found messages.GateFinding) ([]messages.FileFact, error) {
	changes, err := v.work.Changes(ctx, cmp.Or(found.Base, v.base), cmp.Or(found.Snapshot, v.now.Tree))
	all := found.DetectsRunner || found.Tests != nil && len(found.Tests.Missing) > 0
	return slices.DeleteFunc(changes.Facts(), func(f messages.FileFact) bool { return !f.Guarded && !all }), err
}

func (g *Gates) maskFinding(f *messages.GateFinding) {
	f.Output, f.HoldoutOutput, f.Dispute = g.mask(f.Output), g.mask(f.HoldoutOutput), g.mask(f.Dispute)
	if f.Tests != nil {
		for i := range f.Tests.Failed {
			failure := &f.Tests.Failed[i]
			failure.Name, failure.Message = g.mask(failure.Name), g.mask(failure.Message)
		}
		for _, names := range [][]string{f.Tests.Missing, f.Tests.Added, f.Tests.Skipped, f.Tests.Known, f.Tests.Flaky} {
			for i := range names { // The name of a case can hold its arguments.
				names[i] = g.mask(names[i])
			}
		}
	}
	if f.Pass != nil {
		for i := range f.Pass.Flags {
			f.Pass.Flags[i].Text = g.mask(f.Pass.Flags[i].Text)
		}
		if proof := f.Pass.Proof; proof != nil {
			proof.Reason = g.mask(proof.Reason)
			for i := range proof.Tests {
				proof.Tests[i] = g.mask(proof.Tests[i])
			}
		}
	}
}
