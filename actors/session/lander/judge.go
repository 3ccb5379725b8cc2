package lander

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"reflect"
	"slices"

	"github.com/crewlatch/crewlatch/actors/session/loop"
	"github.com/crewlatch/crewlatch/internal/failpoint"
	"github.com/crewlatch/crewlatch/internal/place"
	"github.com/crewlatch/crewlatch/internal/settings"
	"github.com/crewlatch/crewlatch/messages"
)

// judge runs the gates on the round's commit, and reports whether one of them wants a person to approve each pass.
// The gates and the setup are the target's. What goes wrong in the work tree is a verdict, since a branch may be its cause.
func (r *round) judge(ctx context.Context, project *settings.Project) (needsPerson bool, err error) {
	trial := &r.report.Trial
	gate, err := loop.GateIn(project, project.Land.Gate)
	if err != nil {
		return false, err
	}
	trial.Gate, trial.Command = gate.Name, gate.Command
	accepted, err := r.Gates.Accepted(ctx)
	if err != nil {
		return false, err
	}
	names := []string{gate.Name}
	for _, merged := range trial.Merged {
		member := r.member(merged.ID)
		if accepted = append(accepted, member.Approved...); member.TaskGate != "" && !slices.Contains(names, member.TaskGate) {
			names = append(names, member.TaskGate)
		}
	}
	commit := trial.Tested
	if failpoint.On(failpoint.TestBranchAlone) && len(trial.Merged) > 0 {
		commit = r.member(trial.Merged[0].ID).Head
	}
	for i, name := range names {
		gate, err := loop.GateIn(project, name)
		verdict := messages.CommitVerdict{}
		if err == nil {
			verdict, err = r.Judge(ctx, loop.Candidate{Root: filepath.Join(r.target.Repo.Dir, r.target.Prefix), Commit: commit, Land: project.Land, Gate: gate, Base: trial.Base, Accepted: accepted})
		}
		if _, owed := errors.AsType[*place.Error](err); owed {
			return false, err
		} else if err != nil {
			verdict = messages.CommitVerdict{Detail: r.Mask(messages.AsError(err).Message)}
		}
		if i == 0 || !verdict.Passed {
			trial.Gate, trial.Command, trial.Verdict = name, gate.Command, verdict
		}
		if needsPerson = needsPerson || gate.RequireApproval; !verdict.Passed {
			break
		}
	}
	return needsPerson, cmp.Or(ctx.Err(), r.guardSettings(ctx, project, accepted))
}

// Judge runs a gate on a commit. A gate without a timeout of its own gets the default wall clock, so that it cannot hold the queue for ever.
func (l *Lander) Judge(ctx context.Context, candidate loop.Candidate) (messages.CommitVerdict, error) {
	candidate.Gate.TimeoutS = cmp.Or(candidate.Gate.TimeoutS, messages.DefaultGateWallclock.Seconds())
	return l.Gates.JudgeCommit(ctx, candidate)
}

// guardSettings has a change to [land], or to any gate, wait for a person: it decides how every later branch is judged.
func (r *round) guardSettings(ctx context.Context, before *settings.Project, accepted []messages.FileVersion) error {
	verdict := &r.report.Trial.Verdict
	if !verdict.Passed && len(verdict.NeedsApproval) == 0 {
		return nil
	}
	after, blob, err := r.target.settingsAt(ctx, r.report.Trial.Tested)
	if broken, ok := errors.AsType[*messages.Error](err); ok && broken.Code == messages.InvalidInput {
		*verdict = messages.CommitVerdict{Detail: fmt.Sprintf("the settings would be broken %s", broken.Message)}
		return nil
	}
	if err != nil {
		return err
	}
	version := messages.FileVersion{Path: settings.ProjectFile, Blob: blob}
	same := reflect.DeepEqual(before.Land, after.Land) && reflect.DeepEqual(before.Gates, after.Gates)
	if !same && !slices.Contains(accepted, version) && !slices.Contains(verdict.NeedsApproval, version) {
		verdict.Passed, verdict.NeedsApproval = false, append(verdict.NeedsApproval, version)
		verdict.Detail = "it changes the gates or [land] in " + settings.ProjectFile
	}
	return nil
}
