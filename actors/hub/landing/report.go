package landing

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/crewlatch/crewlatch/messages"
)

// end takes the report on the round.
func (q *queue) end(report messages.EndRound, now time.Time) error {
	round, trial := q.Round, report.Trial
	if err := cmp.Or(q.checkMembers(trial), q.checkReviews(report.Reviewed)); err != nil {
		return err
	}
	if report.Outcome == messages.RoundMoved && (q.Pass == nil || !q.Pass.Moving || round.Kind != messages.RoundTest) {
		return messages.Errorf(messages.InvalidInput, "no pass is recorded that the target could have moved to")
	}
	q.void(now)
	defer q.holdOff(report.NotBefore)
	if report.Outcome != messages.RoundUnknown {
		q.sawTarget(trial.Base, now)
		if q.Pass != nil && round.Kind == messages.RoundTest && report.Outcome != messages.RoundMoved {
			q.Pass = &messages.RoundPass{Trial: q.Pass.Trial}
		}
	}
	members := q.all(round.Members)
	switch {
	case round.Kind == messages.RoundRecheck:
		for _, l := range members {
			if q.postpone(l, now); l.Status == messages.LandingBlocked && slices.Contains(report.Cleared, l.ID) {
				q.set(l, messages.LandingQueued, "", now)
			}
		}
		return nil
	case report.Outcome == messages.RoundMoved && q.Pass.Pull != nil:
		q.pushed(q.Pass.Trial, report.Note, now)
	case report.Outcome == messages.RoundMoved:
		q.landed(q.Pass.Trial, report.Note, now)
	case report.Outcome == messages.RoundJudged && round.Kind == messages.RoundTarget:
		q.targetJudged(members[0], trial, now)
	case report.Outcome == messages.RoundJudged && !trial.Verdict.Passed:
		q.failed(trial, now)
	}
	for _, reviewed := range report.Reviewed {
		if l := q.find(reviewed.ID); l != nil {
			q.reviewed(l, reviewed, now)
		}
	}
	for _, stopped := range report.Stopped {
		if l := q.find(stopped.ID); l != nil && slices.Contains(members, l) {
			q.stop(l, stopped, trial, now)
		}
	}
	return nil
}

// sawTarget ends the pause for a red target that has moved since.
func (q *queue) sawTarget(commit string, now time.Time) {
	if q.RedAt != commit {
		q.RedAt = ""
	}
	for _, l := range q.where(func(l *record) bool { return l.Cause == messages.BlockedByTarget && l.Base != commit }) {
		q.set(l, messages.LandingQueued, "", now)
	}
}

// note keeps a trial as a landing's evidence.
func note(l *record, trial messages.Trial) {
	if l.Base != trial.Base {
		l.Failures = 0
	}
	l.Base, l.Tested, l.Gate, l.Command, l.Batch = trial.Base, trial.Tested, trial.Gate, trial.Command, nil
	l.Gates, l.Tests, l.GateOutput, l.Flags = trial.Gates, trial.Verdict.Tests, trial.Verdict.Output, trial.Verdict.Flags
	if len(trial.Merged) < 2 {
		l.Proof = cmp.Or(trial.Verdict.Proof, l.Proof)
		return
	}
	// The counts are the batch's. What is named is the landing's own.
	l.Batch = mergedIDs(trial)
	own := l.Own
	if i := slices.Index(l.Batch, l.ID); own == nil && i >= 0 {
		own = trial.Merged[i].Own
	}
	own = cmp.Or(own, &messages.Findings{})
	if l.Flags = own.Flags; l.Tests != nil {
		l.Tests = new(*l.Tests)
		l.Tests.Added, l.Tests.Changed = own.Added, own.Changed
	}
}

func (q *queue) stop(l *record, stopped messages.StoppedLanding, trial messages.Trial, now time.Time) {
	if stopped.Status == messages.LandingBlocked {
		q.block(l, stopped.Cause, stopped.Detail, stopped.Files, now)
		return
	}
	if stopped.Status != messages.LandingAwaitingApproval {
		trial = messages.Trial{Base: trial.Base}
	}
	note(l, trial)
	q.set(l, stopped.Status, stopped.Detail, now)
	l.Files = stopped.Files
}

func (q *queue) landed(pass messages.Trial, detail string, now time.Time) {
	for _, merged := range pass.Merged {
		l := q.find(merged.ID)
		if l.Failures > 0 && l.Base == pass.Base {
			l.Flake = "it failed once on the same commits" + failedTests(l.Tests)
		}
		note(l, pass)
		l.Commit = merged.Commit
		q.set(l, messages.LandingLanded, detail, now)
	}
	q.sawTarget(pass.Tested, now)
}

func (q *queue) failed(trial messages.Trial, now time.Time) {
	merged, verdict := q.all(mergedIDs(trial)), trial.Verdict
	for _, l := range merged {
		l.Rounds++
	}
	if q.Suspects, q.Culprit = idsOf(merged), trial.Culprit; len(merged) != 1 {
		return
	}
	l := merged[0]
	note(l, trial)
	switch {
	case len(verdict.NeedsApproval) > messages.MaxApprovalFiles:
		q.set(l, messages.LandingFailed, fmt.Sprintf("%d changed files need approval, and one landing can have %d; land them in parts", len(verdict.NeedsApproval), messages.MaxApprovalFiles), now)
	case len(verdict.NeedsApproval) > 0:
		q.hold(l, messages.Hold{Why: verdict.Detail, Files: verdict.NeedsApproval}, now)
	case q.RedAt == trial.Base:
		q.block(l, messages.BlockedByTarget, redTarget(l, verdict), nil, now)
	default:
		l.Failures++
		l.Failure = messages.Clip(verdict.Detail, messages.MaxLandingDetail)
	}
}

func (q *queue) targetJudged(l *record, trial messages.Trial, now time.Time) {
	switch {
	case trial.Base != l.Base:
		l.Failures = 0
	case trial.Verdict.Passed:
		q.set(l, messages.LandingFailed, l.Failure, now)
	case l.Failures+1 < 2*tries:
		l.Failures++
	default:
		q.RedAt = trial.Base
		l.Tests, l.GateOutput = trial.Verdict.Tests, trial.Verdict.Output
		q.block(l, messages.BlockedByTarget, redTarget(l, trial.Verdict), nil, now)
	}
}

func redTarget(l *record, verdict messages.CommitVerdict) string {
	return fmt.Sprintf("%s does not pass by itself (%s), so nobody is blamed. A branch that makes it pass can land, and the queue then goes on", l.Target, verdict.Detail)
}

func progress(kind messages.RoundKind, members int, l *record) string {
	switch {
	case kind == messages.RoundTarget:
		return "it has failed twice; testing " + l.Target + " without it"
	case members > 1:
		return fmt.Sprintf("in a batch of %d", members)
	case l.Failures > 0:
		return "it has failed; trying once more"
	default:
		return ""
	}
}

func failedTests(tests *messages.TestSummary) string {
	if tests == nil || len(tests.Failed) == 0 {
		return ""
	}
	var names []string
	for _, failed := range tests.Failed {
		names = append(names, failed.Name)
	}
	return messages.Clip(": "+strings.Join(names, ", "), messages.MaxLandingDetail)
}
