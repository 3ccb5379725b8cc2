package loop

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/crewlatch/crewlatch/actors/session/shell"
	"github.com/crewlatch/crewlatch/internal/cores"
	"github.com/crewlatch/crewlatch/internal/worktree"
	"github.com/crewlatch/crewlatch/messages"
)

// judge is the gate of one run: the pinned command, between two looks at the protected files.
type judge struct {
	gates *Gates
	run   messages.RunRecord
	// last is what the lap before found.
	last messages.GateFinding
}

func (g *Gates) judgeOf(run messages.RunRecord) *judge {
	return &judge{gates: g, run: run, last: run.Gate.Last}
}

// judge measures progress from the tree as the last gate left it, so that what a gate writes is none.
func (j *judge) judge(ctx context.Context, _ Turn) (Verdict, error) {
	defer cores.Widen()() // Walking a large tree keeps the collector busy.
	tree, err := j.gates.take(ctx, j.run)
	if err != nil {
		return Verdict{}, err
	}
	defer j.gates.spare.Store(tree)
	before, err := tree.Inspect(ctx, tree.pin.Gate.AllowNew)
	if err != nil {
		return Verdict{}, err
	}
	fingerprint, err := tree.Fingerprint(ctx)
	if err != nil {
		return Verdict{}, err
	}
	verdict := Verdict{Changed: fingerprint.Sum != j.last.Tree, finding: &messages.GateFinding{Tree: fingerprint.Sum}}
	if len(before.Tampered) > 0 {
		j.refuse(&verdict, before, "The gate was not run")
	} else if err := j.try(ctx, tree, &verdict, before, fingerprint); err != nil {
		return Verdict{}, err
	}
	verdict.finding.Output = j.gates.mask(verdict.finding.Output)
	j.last = *verdict.finding
	return verdict, nil
}

func (j *judge) try(ctx context.Context, tree *pinnedTree, verdict *Verdict, before worktree.Inspection, fingerprint worktree.Fingerprint) error {
	gate, found := tree.pin.Gate, verdict.finding
	var output explainer
	result, err := j.gates.runCommand(ctx, shell.Command{
		Script: gate.Command, Dir: j.run.Gate.Root, Slot: gate.Slot, Tee: &output,
		Timeout: messages.Seconds(gate.TimeoutS, 0, messages.MaxGateWallclock),
	})
	if err != nil {
		return err
	}
	after, err := tree.Inspect(ctx, gate.AllowNew)
	if err != nil {
		return err
	}
	if *result.ExitCode == 0 {
		fingerprint, err = tree.Fingerprint(ctx)
	} else {
		fingerprint, err = tree.Refresh(ctx, fingerprint, before, after)
	}
	found.Tree, found.ExitCode = fingerprint.Sum, result.ExitCode
	verdict.Detail = fmt.Sprintf("the gate exited with %d", *result.ExitCode)
	switch {
	case len(after.Tampered) > 0:
		j.refuse(verdict, after, "The gate's result does not count")
	case result.State == messages.ShellTimedOut:
		verdict.Detail = fmt.Sprintf("the gate timed out after %v s", gate.TimeoutS)
		found.Output = strings.TrimSpace(output.String() + "\n[" + verdict.Detail + "]")
	case *result.ExitCode != 0:
		found.Output = cmp.Or(output.String(), "["+verdict.Detail+" and printed nothing]")
	default:
		verdict.Passed, verdict.Detail = true, "the gate passed"
		verdict.pause = gate.RequireApproval && j.run.Gate.Kind != messages.RunOnce
		found.Pass = &messages.GatePass{
			Gate: gate.Name, Command: gate.Command, Tree: found.Tree, NeedsApproval: gate.RequireApproval,
			Protected: tree.pin.Files, Uncommitted: tree.pin.Uncommitted, Unmatched: tree.pin.Unmatched, PinnedAt: tree.pin.PinnedAt,
		}
	}
	return err
}

func (j *judge) refuse(verdict *Verdict, files worktree.Inspection, consequence string) {
	named := make([]string, len(files.Tampered))
	for i, name := range files.Tampered {
		if named[i] = name; files.How[name] != "" {
			named[i] += " (" + files.How[name] + ")"
		}
	}
	verdict.Detail = "tampered: " + strings.Join(named, ", ")
	verdict.finding.Tampered = files.Tampered
	verdict.finding.Output = fmt.Sprintf("%s, because protected files differ from their pins:\n  %s\nPut them back as they were.", consequence, strings.Join(named, "\n  "))
	if name := j.run.Gate.Name; name != "" {
		verdict.finding.Output += fmt.Sprintf(" If the change is wanted, a person runs `crewlatch gate repin %s`.", name)
	}
}

// runCommand returns a command that completed or timed out. Any other end is an error.
func (g *Gates) runCommand(ctx context.Context, c shell.Command) (messages.ShellResult, error) {
	c.Private = true
	result, err := g.shell.Run(ctx, c)
	switch {
	case ctx.Err() != nil && result.State != messages.ShellCompleted:
		return result, ctx.Err()
	case result.State == messages.ShellCancelled || messages.CodeOf(err) == messages.Cancelled:
		return result, errClosing
	case err == nil && result.State == messages.ShellLost:
		return result, fmt.Errorf("the command was lost (%s)", result.Notice)
	default:
		return result, err
	}
}
