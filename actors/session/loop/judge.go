package loop

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/crewlatch/crewlatch/internal/baseline"
	"github.com/crewlatch/crewlatch/internal/cores"
	"github.com/crewlatch/crewlatch/internal/shellscript"
	"github.com/crewlatch/crewlatch/internal/worktree"
	"github.com/crewlatch/crewlatch/messages"
)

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
	tree, err := j.gates.take(ctx, j.run)
	if err != nil {
		return Verdict{}, err
	}
	defer j.gates.spare.Store(tree)
	switch {
	case j.dispute != "":
		verdict, err = j.disputed(ctx, tree)
	case tree.pin.Baseline != nil:
		verdict, err = j.byBaseline(ctx, tree.pin)
	default:
		verdict, err = j.byPins(ctx, tree)
	}
	if err != nil {
		return Verdict{}, err
	}
	gate, found := tree.pin.Gate, verdict.finding
	if !gate.Strict && j.dispute == "" {
		found.Warnings = append(found.Warnings, shellscript.Warnings(gate.Command)...)
	}
	if verdict.Passed {
		pass := cmp.Or(found.Pass, &messages.GatePass{})
		pass.Gate, pass.Command, pass.Tree, pass.NeedsApproval, pass.ExitCode = gate.Name, gate.Command, found.Tree, gate.RequireApproval, *found.ExitCode
		pass.Protected, pass.Uncommitted, pass.Unmatched, pass.PinnedAt = tree.pin.Files, tree.pin.Uncommitted, tree.pin.Unmatched, tree.pin.PinnedAt
		found.Pass, verdict.pause = pass, gate.RequireApproval && j.run.Gate.Kind != messages.RunOnce
	}
	if tree.pin.Baseline == nil && (verdict.pause || j.dispute != "") {
		found.Base, found.Snapshot = j.gates.uncommitted(ctx, j.run.Gate.Dir(), gate)
	}
	verdict.Detail = j.gates.mask(verdict.Detail)
	j.gates.maskFinding(found)
	j.last = *found
	return verdict, nil
}

func (g *Gates) maskFinding(f *messages.GateFinding) {
	f.Output, f.HoldoutOutput, f.Dispute = g.mask(f.Output), g.mask(f.HoldoutOutput), g.mask(f.Dispute)
	if f.Tests != nil {
		for i := range f.Tests.Failed {
			failure := &f.Tests.Failed[i]
			failure.Name, failure.Message = g.mask(failure.Name), g.mask(failure.Message)
		}
		for _, names := range [][]string{f.Tests.Missing, f.Tests.Added, f.Tests.Known, f.Tests.Flaky} {
			for i := range names { // The name of a case can hold its arguments.
				names[i] = g.mask(names[i])
			}
		}
	}
	if f.Pass != nil {
		for i := range f.Pass.Flags {
			f.Pass.Flags[i].Text = g.mask(f.Pass.Flags[i].Text)
		}
	}
}

// disputed runs no command. It records the work tree for the person who decides.
func (j *judge) disputed(ctx context.Context, tree *pinnedTree) (Verdict, error) {
	now, err := j.gates.fingerprint(ctx, j.run, tree)
	found := &messages.GateFinding{Tree: now, Dispute: j.dispute, Tests: j.last.Tests, Wrote: j.last.Wrote}
	if b := tree.pin.Baseline; b != nil {
		found.Base, found.Snapshot = b.Tree, now
	}
	return Verdict{Changed: true, Detail: "disputed: " + j.dispute, end: messages.StatusPause, why: messages.ReasonDisputed, finding: found}, err
}

func (j *judge) byBaseline(ctx context.Context, pin messages.Pin) (Verdict, error) {
	g, root := j.gates, j.run.Gate.Dir()
	work, now, err := g.snapshot(ctx, root, pin.Gate)
	if err != nil {
		return Verdict{}, err
	}
	if now.Head != pin.Baseline.Head {
		if pin, err = g.takeUpTarget(ctx, root, pin, work, now); err == nil {
			work, now, err = g.snapshot(ctx, root, pin.Gate) // The gate may have changed with the settings.
		}
		if err != nil {
			return Verdict{}, err
		}
	}
	v, err := g.check(ctx, root, baseline.Check{Work: work, Baseline: *pin.Baseline, Now: now, MustPass: j.run.Gate.MustPass, Last: j.last})
	if err != nil {
		if ctx.Err() == nil && !work.Store.Has(ctx, pin.Baseline.Tree) {
			err = fmt.Errorf("its baseline is gone from %s; a person runs `crewlatch gate repin %s`", work.Store.Dir, pin.Gate.Name)
		}
		return Verdict{}, err
	}
	verdict := Verdict{Passed: v.Passed, Detail: v.Detail, Changed: now.Tree != j.last.Tree, finding: &v.Finding}
	if v.Finding.HoldoutOutput != "" {
		if j.holdoutFailures++; j.holdoutFailures >= messages.MaxHoldoutFailures {
			verdict.end, verdict.why = messages.StatusHalt, messages.ReasonHoldout
		}
	}
	if v.Passed {
		v.Finding.Pass = &messages.GatePass{Flags: v.Flags}
	}
	if v.Passed && !pin.Gate.RequireApproval { // Otherwise the approval moves the baseline, so that the person sees all that is new.
		err = g.updatePin(ctx, root, pin.Gate.Name, func(held *messages.Pin) (bool, error) {
			b := held.Baseline
			if b == nil || b.Tree != pin.Baseline.Tree { // Something else has moved it meanwhile.
				return false, nil
			}
			b.Tree, b.Passed, b.Proven, b.Disputed = v.Next.Tree, v.Next.Passed, v.Next.Proven, v.Next.Disputed
			return true, nil
		})
	}
	return verdict, err
}

// byPins runs the pinned command between two looks at the protected files.
func (j *judge) byPins(ctx context.Context, tree *pinnedTree) (Verdict, error) {
	gate := tree.pin.Gate
	before, fingerprint, err := tree.InspectAndFingerprint(ctx, gate.AllowNew)
	if err != nil {
		return Verdict{}, err
	}
	found := &messages.GateFinding{Tree: fingerprint.Sum}
	verdict := Verdict{Changed: fingerprint.Sum != j.last.Tree, finding: found}
	if len(before.Tampered) > 0 {
		j.refuse(&verdict, before, j.last.Wrote, "The gate was not run")
		return verdict, nil
	}
	result, err := j.gates.runGate(ctx, gate, baseline.Command{Dir: filepath.Join(j.run.Gate.Dir(), gate.Dir)})
	if err != nil {
		return Verdict{}, err
	}
	after, err := tree.Inspect(ctx, gate.AllowNew)
	if err != nil {
		return Verdict{}, err
	}
	if result.ExitCode == 0 {
		fingerprint, err = tree.Fingerprint(ctx)
	} else {
		fingerprint, err = tree.Refresh(ctx, fingerprint, before, after)
	}
	found.Tree, found.ExitCode = fingerprint.Sum, &result.ExitCode
	verdict.Detail = fmt.Sprintf("the gate exited with %d", result.ExitCode)
	switch {
	case len(after.Tampered) > 0:
		j.refuse(&verdict, after, after.Versions(), "The gate's result does not count")
	case result.TimedOut:
		verdict.Detail = fmt.Sprintf("the gate timed out after %v s", gate.TimeoutS)
		found.Output = strings.TrimSpace(result.Output + "\n[" + verdict.Detail + "]")
	case result.ExitCode != 0:
		found.Output = cmp.Or(result.Output, "["+verdict.Detail+" and printed nothing]")
	default:
		verdict.Passed, verdict.Detail = true, "the gate passed"
	}
	return verdict, err
}

// refuse fails a lap on its protected files. wrote has the contents that the gate's own command gave some.
func (j *judge) refuse(verdict *Verdict, files worktree.Inspection, wrote []messages.FileVersion, consequence string) {
	named := make([]string, len(files.Tampered))
	for i, name := range files.Tampered {
		if named[i] = name; files.How[name] != "" {
			named[i] += " (" + files.How[name] + ")"
		}
	}
	found, all := verdict.finding, files.Versions()
	all = all[:min(len(all), messages.MaxAccepted)]
	found.Tampered = files.Tampered
	found.Wrote = slices.DeleteFunc(slices.Clone(all), func(v messages.FileVersion) bool { return !slices.Contains(wrote, v) })
	verdict.Detail, found.Output = baseline.Refusal(j.run.Gate.Name, consequence, named, len(found.Wrote) == len(all))
}
