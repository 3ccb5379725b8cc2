package lander

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/internal/git"
	"github.com/crewlatch/crewlatch/internal/pause"
	"github.com/crewlatch/crewlatch/messages"
)

// Repository is all that a round does to git and the gates. Any call may fail, and the session may die within it.
type Repository interface {
	// Tip returns the target's commit now.
	Tip(ctx context.Context) (string, error)
	// Contains reports whether part is here, and is commit or one of its ancestors.
	Contains(ctx context.Context, commit, part string) (bool, error)
	// Merge returns a commit that adds a member to onto, which is base or a merge on top of it, or else why there is none.
	Merge(ctx context.Context, base, onto string, member messages.Landing) (string, *messages.StoppedLanding, error)
	// Judge runs the gates of base, and the members' own, on a commit.
	Judge(ctx context.Context, base, commit string, members []messages.Landing) (Judgement, error)
	// Changed returns the files that differ between two commits, from the top of the repository.
	Changed(ctx context.Context, from, to string) ([]string, error)
	// Move takes the target from a trial's base to its tested commit, and reports false if it is elsewhere by now.
	// After a *git.Obstacle the target is known not to have moved. After another error that is unknown.
	Move(ctx context.Context, trial messages.Trial) (moved bool, err error)
	// Moved follows a move, and returns what else the authors should know.
	Moved(ctx context.Context, trial messages.Trial) (note string)
	// Obstructed fails while something keeps a change to files out of the target's checkout.
	Obstructed(ctx context.Context, files []string) error
	// Withdraw deletes what was put on the remote for landings that have ended. It does what it can.
	Withdraw(ctx context.Context, ended []messages.Landing)
	// PullRequests returns the way to pull requests for one round, or nil if there is no remote.
	PullRequests() *Pulls
}

// round is one step of a queue, under its lease.
type round struct {
	messages.Round
	hub    actors.Hub
	repo   Repository
	report messages.EndRound
	// moving says that the hub has this round's pass, so that the report must reach it even as the session ends.
	moving bool
}

// PlayRound does a round that the session has taken, and reports on it. mask hides the secrets in what git has said.
func PlayRound(session context.Context, hub actors.Hub, repo Repository, taken messages.Round, mask func(string) string) error {
	r := &round{Round: taken, hub: hub, repo: repo, report: messages.EndRound{RoundFence: taken.RoundFence, Outcome: messages.RoundUnknown}}
	ctx, void := context.WithCancelCause(session)
	var keeper sync.WaitGroup
	defer keeper.Wait()
	defer void(nil)
	keeper.Go(func() { void(r.keepLease(ctx)) })

	switch err := r.work(ctx); {
	case ctx.Err() != nil && !r.moving:
		return context.Cause(ctx)
	case messages.CodeOf(err) == messages.Denied || messages.CodeOf(err) == messages.HubUnreachable:
		return err
	case err != nil:
		for _, member := range r.Members {
			r.stop(member.ID, blockedBy(err))
		}
	}
	for i := range r.report.Stopped {
		r.report.Stopped[i].Detail = mask(r.report.Stopped[i].Detail)
	}
	if r.moving {
		session = context.WithoutCancel(session)
	}
	repo.Withdraw(ctx, r.ending())
	_, err := actors.AskHub(session, hub, r.report) // The report itself ends the round, and with it ctx.
	return err
}

// blockedBy is what becomes of a member when the fault is neither its own nor the target's.
func blockedBy(err error) messages.StoppedLanding {
	return messages.StoppedLanding{Status: messages.LandingBlocked, Cause: causeOf(err), Detail: messages.AsError(err).Message}
}

// keepLease returns when the round is void or ctx has ended.
func (r *round) keepLease(ctx context.Context) error {
	for {
		_, err := actors.AskHub(ctx, r.hub, messages.KeepRound{RoundFence: r.RoundFence, Wait: messages.RoundLease / 4})
		if messages.CodeOf(err) == messages.Denied || err != nil && pause.For(ctx, time.Second) != nil {
			return err
		}
	}
}

func (r *round) stopped(id string) messages.LandingStatus {
	if i := slices.IndexFunc(r.report.Stopped, func(s messages.StoppedLanding) bool { return s.ID == id }); i >= 0 {
		return r.report.Stopped[i].Status
	}
	return ""
}

func (r *round) stop(id string, why messages.StoppedLanding) {
	if r.stopped(id) == "" {
		why.ID, why.Files = id, Named(why.Files)
		r.report.Stopped = append(r.report.Stopped, why)
	}
}

// merged returns the members that the trial's commit holds.
func (r *round) merged() []messages.Landing {
	return slices.DeleteFunc(slices.Clone(r.Members), func(l messages.Landing) bool {
		return !slices.ContainsFunc(r.report.Trial.Merged, func(m messages.MergedLanding) bool { return m.ID == l.ID })
	})
}

// ending returns the members that the report ends, each with its status.
func (r *round) ending() (ended []messages.Landing) {
	trial := r.report.Trial
	for _, member := range r.Members {
		switch member.Status = r.stopped(member.ID); {
		case r.report.Outcome == messages.RoundMoved && trial.Pull == nil && member.Status == "" && slices.ContainsFunc(trial.Merged, func(m messages.MergedLanding) bool { return m.ID == member.ID }):
			member.Status = messages.LandingLanded
		case r.Kind == messages.RoundTarget && trial.Verdict.Passed && trial.Base == member.Base:
			member.Status = messages.LandingFailed
		}
		if member.Status.Ended() {
			ended = append(ended, member)
		}
	}
	return ended
}

func (r *round) work(ctx context.Context) error {
	pulls := r.repo.PullRequests()
	if r.Kind == messages.RoundReview && pulls != nil {
		pulls.review(ctx, r)
		return nil
	}
	tip, err := r.repo.Tip(ctx)
	if err != nil {
		return err
	}
	if r.Kind == messages.RoundTest && pulls != nil {
		if proposes, err := pulls.propose(ctx, r, tip); proposes {
			return err
		}
	}
	if pass := r.Pass; pass != nil {
		held, err := r.repo.Contains(ctx, tip, pass.Tested)
		usable := held
		if !held && err == nil && pass.Base == tip { // A pass that another machine has made is of no use here.
			usable, err = r.repo.Contains(ctx, pass.Tested, pass.Tested)
		}
		if err != nil {
			return err
		}
		if usable {
			r.report.Trial = pass.Trial
			return r.move(ctx, held)
		}
	}
	r.report.Outcome, r.report.Trial = messages.RoundUnmoved, messages.Trial{Base: tip, Tested: tip}
	switch r.Kind {
	case messages.RoundRecheck:
		r.recheck(ctx)
		return nil
	case messages.RoundTest:
		if err := r.merge(ctx); err != nil || len(r.report.Trial.Merged) == 0 {
			return err
		}
	case messages.RoundTarget, messages.RoundReview:
	}
	return r.judge(ctx)
}

// merge puts the members on top of the target one by one. One that conflicts only with those before it waits for their outcome.
func (r *round) merge(ctx context.Context) error {
	trial := &r.report.Trial
	for _, member := range r.Members {
		switch commit, refusal, err := r.repo.Merge(ctx, trial.Base, trial.Tested, member); {
		case err != nil:
			return err
		case refusal == nil:
			trial.Tested, trial.Merged = commit, append(trial.Merged, messages.MergedLanding{ID: member.ID, Commit: commit})
		case trial.Merged == nil || refusal.Status != messages.LandingConflict:
			r.stop(member.ID, *refusal)
		}
	}
	return nil
}

func (r *round) judge(ctx context.Context) error {
	trial := &r.report.Trial
	judged, err := r.repo.Judge(ctx, trial.Base, trial.Tested, r.merged())
	if err != nil {
		return err
	}
	trial.Gate, trial.Command, trial.Gates, trial.Verdict = judged.Gate, judged.Command, judged.Gates, judged.Verdict
	if i := slices.IndexFunc(trial.Merged, func(m messages.MergedLanding) bool { return m.Commit == judged.FirstFailing }); i >= 0 {
		trial.Culprit = trial.Merged[i].ID
	}
	if r.report.Outcome = messages.RoundJudged; r.Kind == messages.RoundTarget || !trial.Verdict.Passed {
		return nil
	}
	if err := r.attribute(ctx, judged); err != nil {
		return err
	}
	unapproved := slices.DeleteFunc(r.merged(), func(l messages.Landing) bool { return !judged.NeedsPerson || l.ApprovedBy != "" })
	for _, member := range unapproved {
		r.stop(member.ID, messages.StoppedLanding{Status: messages.LandingAwaitingApproval, Detail: "the gate passed, and requires a person's approval"})
	}
	if len(unapproved) > 0 {
		return nil
	}
	return r.move(ctx, false)
}

// attribute gives each member of a batch the findings that are about its own files.
func (r *round) attribute(ctx context.Context, judged Judgement) error {
	trial, found := &r.report.Trial, judged.Verdict.Findings()
	if len(trial.Merged) == 1 || len(found.Changed)+len(found.Flags) == 0 {
		return nil
	}
	before := trial.Base
	for i, merged := range trial.Merged {
		changed, err := r.repo.Changed(ctx, before, merged.Commit)
		if err != nil {
			return err
		}
		others := func(file string) bool { return !slices.Contains(changed, judged.Prefix+file) }
		before, trial.Merged[i].Own = merged.Commit, &messages.Findings{
			Changed: slices.DeleteFunc(slices.Clone(found.Changed), others),
			Flags:   slices.DeleteFunc(slices.Clone(found.Flags), func(f messages.Flag) bool { return others(f.File) }),
		}
	}
	return nil
}

// move records the pass, and then takes the target to it unless it holds it already.
func (r *round) move(ctx context.Context, held bool) (err error) {
	trial := r.report.Trial
	if _, err := actors.AskHub(ctx, r.hub, messages.BeginMove{RoundFence: r.RoundFence, Trial: trial}); err != nil {
		return err
	}
	if r.moving, r.report.Outcome = true, messages.RoundUnknown; !held {
		held, err = r.repo.Move(ctx, trial)
	}
	obstacle, blocked := errors.AsType[*git.Obstacle](err)
	if err != nil && !blocked {
		return err
	}
	if r.report.Outcome = messages.RoundUnmoved; held {
		r.report.Outcome, r.report.Note = messages.RoundMoved, r.repo.Moved(ctx, trial)
	} else if blocked {
		r.blockOn(ctx, obstacle)
	}
	return nil
}

// blockOn blocks the members that change the files in the way, or all of them if it is not a matter of files.
func (r *round) blockOn(ctx context.Context, obstacle *git.Obstacle) {
	why := messages.StoppedLanding{Status: messages.LandingBlocked, Cause: messages.BlockedByCheckout, Detail: obstacle.Reason}
	if r.Queue.Repository == "" {
		why.Cause = messages.BlockedByRemote
	}
	before := r.report.Trial.Base
	for _, merged := range r.report.Trial.Merged {
		changed, err := r.repo.Changed(ctx, before, merged.Commit)
		why.Files = slices.DeleteFunc(changed, func(file string) bool { return !slices.Contains(obstacle.Files, file) })
		if before = merged.Commit; len(why.Files) > 0 || obstacle.Files == nil || err != nil {
			r.stop(merged.ID, why)
		}
	}
}

// recheck clears the members whose obstacle is gone, and those whose obstacle only another attempt can show.
func (r *round) recheck(ctx context.Context) {
	for _, member := range r.Members {
		if member.Cause != messages.BlockedByTarget && (member.Cause != messages.BlockedByCheckout || r.repo.Obstructed(ctx, member.Files) == nil) {
			r.report.Cleared = append(r.report.Cleared, member.ID)
		}
	}
}
