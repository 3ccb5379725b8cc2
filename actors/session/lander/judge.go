package lander

import (
	"cmp"
	"context"
	"errors"
	"path/filepath"
	"reflect"
	"slices"

	"github.com/crewlatch/crewlatch/actors/session/loop"
	"github.com/crewlatch/crewlatch/internal/failpoint"
	"github.com/crewlatch/crewlatch/internal/place"
	"github.com/crewlatch/crewlatch/internal/settings"
	"github.com/crewlatch/crewlatch/messages"
)

// Judgement is what all the gates of a landing say of one commit.
type Judgement struct {
	// Verdict is that of the gate Gate: the one that failed, else the first, with what the others have found too.
	Verdict       messages.CommitVerdict
	Gate, Command string
	// Gates names those that ran, if there were several.
	Gates []string
	// NeedsPerson says that one of them wants a person to approve each pass.
	NeedsPerson bool
	// FirstFailing is the commit of a failed batch with which its failed tests begin to fail, where that has been looked for.
	FirstFailing string
	// Prefix leads from the top of the repository to where the verdict's paths start.
	Prefix string
}

// GatesOf returns the gates of a project's [land], and then those with further names, each once. An empty name is none.
// One without a timeout of its own gets the default wall clock, so that it cannot hold the queue for ever.
func GatesOf(project *settings.Project, more ...string) (gates []messages.Gate, err error) {
	for _, name := range slices.Concat(project.Land.Gate, more) {
		if name == "" || slices.ContainsFunc(gates, func(g messages.Gate) bool { return g.Name == name }) {
			continue
		}
		gate, err := loop.GateIn(project, name)
		if err != nil {
			return nil, err
		}
		gate.TimeoutS = cmp.Or(gate.TimeoutS, messages.DefaultGateWallclock.Seconds())
		gates = append(gates, gate)
	}
	return gates, nil
}

// Judge is the one way in which work is judged for a target, by a finish and by the queue: on a commit that merges
// the members into base, in a clean place, by the gates that base declares. It stops at the first that fails.
// What goes wrong in a gate is a verdict, since a member may be its cause, unless it is owed to the place.
func (l *Lander) Judge(ctx context.Context, t *Target, base, commit string, members []messages.Landing) (j Judgement, err error) {
	project, err := t.Settings(ctx, base)
	if err == nil {
		_, err = GatesOf(project)
	}
	if err != nil {
		return j, err
	}
	candidate := loop.Candidate{Root: filepath.Join(t.Repo.Dir, t.Prefix), Commit: commit, Base: base, Land: project.Land}
	if candidate.Accepted, err = l.accepted(ctx, t, base, commit); err != nil {
		return j, err
	}
	// A finish asks for the proof. The queue does for a branch that has had none, unless others are merged with it.
	candidate.Prove = len(members) == 1 && members[0].Task == "" && members[0].Reverts == ""
	var own []string
	for _, member := range members {
		candidate.Accepted, own = append(candidate.Accepted, member.Approved...), append(own, member.TaskGate)
	}
	if failpoint.On(failpoint.TestBranchAlone) && len(members) > 0 {
		candidate.Commit = cmp.Or(members[0].Head, commit)
	}
	gates, undeclared := GatesOf(project, own...)
	if j.Prefix = t.Prefix; undeclared != nil {
		j.Verdict.Detail = messages.AsError(undeclared).Message
	}
	for i, gate := range gates {
		candidate.Gate = gate
		verdict, err := l.Gates.JudgeCommit(ctx, candidate)
		if err != nil && causeOf(err) == messages.BlockedByPlace || ctx.Err() != nil {
			return j, cmp.Or(ctx.Err(), err)
		} else if err != nil {
			verdict = messages.CommitVerdict{Detail: l.Mask(messages.AsError(err).Message)}
		}
		if len(gates) > 1 {
			j.Gates = append(j.Gates, gate.Name)
			if !verdict.Passed {
				verdict.Detail = gate.Name + ": " + verdict.Detail
			}
		}
		if i == 0 || !verdict.Passed {
			j.Gate, j.Command, j.Verdict = gate.Name, gate.Command, verdict
		} else {
			j.Verdict = joined(j.Verdict, verdict)
		}
		if j.NeedsPerson = j.NeedsPerson || gate.RequireApproval; !verdict.Passed {
			if len(members) > 1 && verdict.Tests != nil && len(verdict.Tests.Failed) > 0 && !verdict.Tests.Failed[0].Baseline {
				j.FirstFailing = l.firstFailing(ctx, t, candidate)
			}
			break
		}
		if !slices.Contains(project.Land.Gate, gate.Name) && j.Verdict.Proof != nil && j.Verdict.Proof.Kind != messages.ProofTested {
			j.Verdict.Proof = j.Verdict.Proof.Stronger(l.proofByGate(ctx, candidate))
		}
	}
	return j, t.guardSettings(ctx, &j.Verdict, project, commit, candidate.Accepted)
}

// accepted returns the approved contents of the files that commit changes. An approval does not cover what the target has
// put into its file since, which the person has not seen.
func (l *Lander) accepted(ctx context.Context, t *Target, base, commit string) (versions []messages.FileVersion, err error) {
	approvals, err := l.Gates.Accepted(ctx)
	if err != nil || len(approvals) == 0 {
		return nil, err
	}
	changed, err := t.Repo.ChangedBetween(ctx, base, commit)
	for _, a := range approvals {
		if !slices.Contains(changed, a.Path) {
			continue
		}
		if newer, unknown := t.Repo.Line(ctx, "rev-list", "-1", base, "^"+a.Head, "--", ":(top,literal)"+a.Path); newer == "" && unknown == nil {
			versions = append(versions, a.FileVersion)
		}
	}
	return versions, err
}

// LearnTarget has the tests of a target's commit learned while an agent works on a task, whose own gate may be empty.
func (l *Lander) LearnTarget(t *Target, tip string, project *settings.Project, own string) {
	l.Gates.Meanwhile(func(ctx context.Context) error {
		gates, err := GatesOf(project, own)
		for _, gate := range gates {
			candidate := loop.Candidate{Root: filepath.Join(t.Repo.Dir, t.Prefix), Commit: tip, Base: tip, Gate: gate, Land: project.Land}
			err = cmp.Or(err, l.Gates.LearnCommit(ctx, candidate))
		}
		return err
	})
}

// proofByGate counts a task's own gate as a test of its change, if it fails without that.
func (l *Lander) proofByGate(ctx context.Context, c loop.Candidate) *messages.Proof {
	c.Commit, c.Prove, c.Accepted = c.Base, false, nil
	if before, err := l.Gates.JudgeCommit(ctx, c); err != nil || before.Passed && !failpoint.On(failpoint.ProveByAnyGate) {
		return nil
	}
	return &messages.Proof{Kind: messages.ProofTested, Reason: "the task's gate " + c.Gate.Name + " failed before"}
}

// joined adds to one pass what another has found.
func joined(v, other messages.CommitVerdict) messages.CommitVerdict {
	v.Flags, v.Proof = slices.Compact(slices.Concat(v.Flags, other.Flags)), v.Proof.Stronger(other.Proof)
	if a, b := cmp.Or(v.Tests, &messages.TestSummary{}), other.Tests; b != nil {
		v.Tests = &messages.TestSummary{
			Ran: a.Ran + b.Ran, Passed: a.Passed + b.Passed, Added: slices.Concat(a.Added, b.Added), Changed: slices.Concat(a.Changed, b.Changed),
			Skipped: slices.Concat(a.Skipped, b.Skipped), Flaky: slices.Concat(a.Flaky, b.Flaky), Known: slices.Concat(a.Known, b.Known), Reused: a.Reused || b.Reused,
		}
	}
	return v
}

func causeOf(err error) messages.BlockCause {
	if _, owed := errors.AsType[*place.Error](err); owed || place.Outage(err.Error()) != "" {
		return messages.BlockedByPlace
	}
	return messages.BlockedByRepository
}

// guardSettings has a change to [land], or to any gate, wait for a person: it decides how every later branch is judged.
func (t *Target) guardSettings(ctx context.Context, verdict *messages.CommitVerdict, before *settings.Project, commit string, accepted []messages.FileVersion) error {
	if !verdict.Passed && len(verdict.NeedsApproval) == 0 {
		return nil
	}
	data, blob, err := t.Repo.FileAt(ctx, commit, t.settingsPath())
	if err != nil {
		return err
	}
	after, broken := t.decode(data)
	if broken != nil {
		*verdict = messages.CommitVerdict{Detail: "the settings would be broken " + messages.AsError(broken).Message}
		return nil //nolint:nilerr // it is the verdict
	}
	version := messages.FileVersion{Path: settings.ProjectFile, Blob: blob}
	same := reflect.DeepEqual(before.Land, after.Land) && reflect.DeepEqual(before.Gates, after.Gates)
	if !same && !slices.Contains(accepted, version) && !slices.Contains(verdict.NeedsApproval, version) {
		why := "it changes the gates or [land] in " + settings.ProjectFile
		if !verdict.Passed {
			why = verdict.Detail + ". Also, " + why
		}
		verdict.Passed, verdict.NeedsApproval, verdict.Detail = false, append(verdict.NeedsApproval, version), why
	}
	return nil
}
