package landing

import (
	"cmp"
	"slices"
	"time"

	"github.com/crewlatch/crewlatch/messages"
)

// A pull request is looked at again after a quarter of the time for which it has not changed, within these bounds.
const quickestPoll, slowestPoll = 2 * time.Second, 5 * time.Minute

// reviewsDue returns the landings whose pull requests a session should look at now, the longest due first.
func (q *queue) reviewsDue(now time.Time) []*record {
	due := q.where(func(l *record) bool {
		return l.Status == messages.LandingQueued && l.ToReview || l.Status == messages.LandingInReview && !now.Before(l.RecheckAt)
	})
	slices.SortStableFunc(due, func(a, b *record) int { return a.RecheckAt.Compare(b.RecheckAt) })
	return due[:min(len(due), messages.MaxBatch)]
}

// pushed follows a pass that has been put on the branch of a pull request. The next round opens or updates that.
func (q *queue) pushed(pass messages.Trial, said string, now time.Time) {
	l, pull := q.find(pass.Merged[0].ID), *pass.Pull
	note(l, pass)
	pull.State, pull.PushedAt, pull.Said = messages.PullPushed, messages.Stamp(now), messages.Clip(said, messages.MaxLandingDetail)
	l.Pull, l.URL, l.Failures, l.BlockedAt, q.Pass, q.Suspects = &pull, pull.URL, 0, time.Time{}, nil, nil
	l.ToReview = true
	q.set(l, messages.LandingQueued, "it has passed, and is pushed to "+pull.Branch, now)
}

// checkReviews keeps a report from landing, or from putting in review, what has not passed and been pushed.
func (q *queue) checkReviews(reviews []messages.ReviewedLanding) error {
	for _, r := range reviews {
		l := q.find(r.ID)
		if l == nil || !slices.Contains(q.Round.Members, r.ID) || l.Pull == nil || l.Pull.Work != l.Head && r.Status != messages.LandingFailed {
			return messages.Errorf(messages.InvalidInput, "%s has no pull request in this round", messages.Clip(r.ID, 40))
		}
	}
	return nil
}

// reviewed takes what a session has seen of a landing's pull request.
func (q *queue) reviewed(l *record, r messages.ReviewedLanding, now time.Time) {
	changed := l.Status != r.Status || l.Detail != messages.Clip(r.Detail, messages.MaxLandingDetail) || l.Pull.State != r.Pull.State
	same := !changed && string(messages.MustJSON(l.Pull)) == string(messages.MustJSON(r.Pull))
	l.Pull, l.URL, l.ToReview = &r.Pull, r.Pull.URL, r.Status == messages.LandingBlocked
	switch r.Status {
	case messages.LandingBlocked:
		q.block(l, r.Cause, r.Detail, nil, now)
	case messages.LandingInReview:
		if changed {
			l.BlockedAt = messages.Stamp(now)
		}
		if !same {
			q.set(l, r.Status, r.Detail, now)
		}
		q.postpone(l, now)
	default:
		if r.Status == messages.LandingFailed || r.Status == messages.LandingConflict {
			l.GateOutput, l.Tests = messages.Clip(r.Output, messages.MaxPullOutput), nil
		}
		l.Commit, l.BlockedAt = r.Commit, time.Time{}
		l.Unverified = cmp.Or(messages.Clip(r.Unverified, messages.MaxLandingDetail), l.Unverified)
		q.set(l, r.Status, r.Detail, now)
		l.Files = r.Files
	}
}

// holdOff leaves the forge alone until its rate limit has ended.
func (q *queue) holdOff(until time.Time) {
	if until.After(q.limited) {
		q.limited = until
	}
	for _, l := range q.open {
		if l.Status == messages.LandingInReview && l.RecheckAt.Before(until) || l.Cause == messages.BlockedByRateLimit && !until.IsZero() {
			l.RecheckAt = until
		}
	}
}
