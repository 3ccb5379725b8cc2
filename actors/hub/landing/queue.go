package landing

import (
	"slices"
	"time"

	"github.com/crewlatch/crewlatch/messages"
)

const (
	// tries is how often a landing must fail alone before the target is suspected, and how often the target must then fail.
	tries = 2
	// A blocked landing is looked at again after a tenth of the time for which it has been blocked, within these bounds.
	// What only another attempt can show to have cleared has the longer pair.
	quickRecheck, quickRecheckMost = 500 * time.Millisecond, 30 * time.Second
	slowRecheck, slowRecheckMost   = 30 * time.Second, 30 * time.Minute
)

type record = messages.LandingRecord

// queue is the rules of one merge queue. It touches no clock, disk or process.
//
// Waiting landings are tested as one batch. When a batch fails, its members become the
// suspects, and the first half of the suspects is tested until one is left. Where the failed tests
// alone have pointed at a culprit, all the others are tested instead. The last suspect
// fails only after two failures of its own on a target that passes without it.
type queue struct {
	messages.QueueRecord
	// open has the landings that have not ended, in order of arrival.
	open []*record
	// changed has the landings that the actor has yet to store. It also stores the QueueRecord after every transition.
	changed []*record
	// singly is as in the newest TakeRound.
	singly bool
	// limited is when the forge's rate limit ends.
	limited time.Time
}

func (q *queue) find(id string) *record {
	if i := slices.IndexFunc(q.open, func(l *record) bool { return l.ID == id }); i >= 0 {
		return q.open[i]
	}
	return nil
}

// all returns the open landings among ids.
func (q *queue) all(ids []string) (found []*record) {
	for _, id := range ids {
		if l := q.find(id); l != nil {
			found = append(found, l)
		}
	}
	return found
}

func (q *queue) where(keep func(*record) bool) []*record {
	return slices.DeleteFunc(slices.Clone(q.open), func(l *record) bool { return !keep(l) })
}

func idsOf(landings []*record) (ids []string) {
	for _, l := range landings {
		ids = append(ids, l.ID)
	}
	return ids
}

func mergedIDs(trial messages.Trial) (ids []string) {
	for _, m := range trial.Merged {
		ids = append(ids, m.ID)
	}
	return ids
}

// set gives a landing a status, and forgets what explained the last.
func (q *queue) set(l *record, status messages.LandingStatus, detail string, now time.Time) {
	l.Status, l.Detail, l.Cause, l.Files = status, messages.Clip(detail, messages.MaxLandingDetail), "", nil
	if !slices.Contains(q.changed, l) {
		q.changed = append(q.changed, l)
	}
	if !status.Running() {
		q.Suspects = slices.DeleteFunc(slices.Clone(q.Suspects), func(id string) bool { return id == l.ID })
	}
	if status.Ended() {
		l.EndedAt = messages.Stamp(now)
		q.open = slices.DeleteFunc(q.open, func(other *record) bool { return other == l })
		if q.Pass != nil && slices.Contains(mergedIDs(q.Pass.Trial), l.ID) {
			q.Pass = nil
		}
	}
}

func (q *queue) add(l *record, now time.Time) {
	l.QueuedAt = messages.Stamp(now)
	if l.Own != nil {
		l.Proof, l.Review, l.Unverified = l.Own.Proof, l.Own.Review, l.Own.Doubt()
	}
	q.open = append(q.open, l)
	q.set(l, messages.LandingQueued, "", now)
}

// hold has a landing wait until a person approves some files.
func (q *queue) hold(l *record, hold messages.Hold, now time.Time) {
	q.set(l, messages.LandingAwaitingApproval, hold.Why, now)
	l.NeedsApproval = hold.Files
	for _, v := range hold.Files[:min(len(hold.Files), messages.MaxNamedFiles)] {
		l.Files = append(l.Files, v.Path)
	}
}

// retryAll lets the landings that are blocked for one cause, or with none all blocked ones, try again.
func (q *queue) retryAll(cause messages.BlockCause, now time.Time) {
	for _, l := range q.where(func(l *record) bool { return cause == "" || l.Cause == cause }) {
		q.retry(l, now)
	}
	q.RedAt = ""
}

// retry lets a blocked landing try again. What made the target red may have been outside it, so that is forgotten.
// One that is in review is looked at now.
func (q *queue) retry(l *record, now time.Time) {
	if l.Status == messages.LandingInReview {
		l.ToReview = true
		q.set(l, messages.LandingQueued, "looking at its pull request", now)
	}
	if l.Status != messages.LandingBlocked {
		return
	}
	if l.Cause == messages.BlockedByTarget {
		q.RedAt, l.Failures = "", 0
	}
	q.set(l, messages.LandingQueued, "", now)
}

func (q *queue) block(l *record, cause messages.BlockCause, detail string, files []string, now time.Time) {
	q.set(l, messages.LandingBlocked, detail, now)
	if l.Cause, l.Files = cause, files; l.BlockedAt.IsZero() {
		l.BlockedAt = messages.Stamp(now)
	}
	q.postpone(l, now)
}

func (q *queue) postpone(l *record, now time.Time) {
	if l.Status == messages.LandingInReview {
		l.RecheckAt = now.Add(min(max(now.Sub(l.BlockedAt)/4, quickestPoll), slowestPoll))
		return
	}
	least, most := quickRecheck, quickRecheckMost
	if l.Cause != messages.BlockedByCheckout && (l.Cause != messages.BlockedByTarget || q.Key.Repository == "") {
		least, most = slowRecheck, slowRecheckMost
	}
	l.RecheckAt = now.Add(min(max(now.Sub(l.BlockedAt)/10, least), most))
}

// moving reports whether the target may hold the landing already.
func (q *queue) moving(l *record) bool {
	return q.Pass != nil && q.Pass.Moving && slices.Contains(mergedIDs(q.Pass.Trial), l.ID)
}

func (q *queue) cancel(l *record, by string, now time.Time) error {
	if q.moving(l) {
		return messages.Errorf(messages.Denied, "%s has passed and %s may hold it already, so it cannot be cancelled before the queue has looked; `crewlatch land` has it do so", l.ID, l.Target)
	}
	if q.Round != nil && slices.Contains(q.Round.Members, l.ID) {
		q.void(now)
	}
	q.set(l, messages.LandingCancelled, "cancelled by "+by, now)
	return nil
}

func (q *queue) settle(l *record, req messages.SettleLanding, by string, now time.Time) error {
	switch {
	case l.Status != messages.LandingAwaitingApproval:
		return messages.Errorf(messages.InvalidInput, "%s is %s, and awaits no approval", l.ID, l.Status)
	case !req.Approve && req.Reason == "":
		q.set(l, messages.LandingFailed, "rejected by "+by, now)
	case !req.Approve:
		q.set(l, messages.LandingFailed, "rejected by "+by+": "+req.Reason, now)
	case req.Tested != l.Tested:
		return messages.Errorf(messages.InvalidInput, "%s has been merged anew since you looked at it; look again", l.ID)
	default:
		replaced := func(old messages.FileVersion) bool {
			return slices.ContainsFunc(l.NeedsApproval, func(v messages.FileVersion) bool { return v.Path == old.Path })
		}
		l.Approved = append(slices.DeleteFunc(slices.Clone(l.Approved), replaced), l.NeedsApproval...)
		l.NeedsApproval, l.ApprovedBy = nil, by
		q.set(l, messages.LandingQueued, "", now)
	}
	return nil
}

// plan returns the round that is due, or no kind.
func (q *queue) plan(now time.Time) (messages.RoundKind, []*record) {
	if q.Round != nil {
		return "", nil
	}
	if due := q.where(func(l *record) bool { return l.Status == messages.LandingBlocked && !now.Before(l.RecheckAt) }); len(due) > 0 {
		return messages.RoundRecheck, due[:min(len(due), messages.MaxBatch)]
	}
	if due := q.reviewsDue(now); len(due) > 0 {
		return messages.RoundReview, due
	}
	if q.Pass != nil && q.Pass.Moving {
		// Nothing else may be tested before it is known whether these have landed.
		members := q.all(mergedIDs(q.Pass.Trial))
		if slices.ContainsFunc(members, func(l *record) bool { return l.Status == messages.LandingQueued }) {
			return messages.RoundTest, members
		}
		return "", nil
	}
	switch suspects := q.all(q.Suspects); {
	case len(suspects) == 1 && suspects[0].Failures >= tries:
		return messages.RoundTarget, suspects
	case len(suspects) > 1 && slices.Contains(q.Suspects, q.Culprit):
		return messages.RoundTest, slices.DeleteFunc(suspects, func(l *record) bool { return l.ID == q.Culprit })
	case len(suspects) > 0:
		return messages.RoundTest, suspects[:(len(suspects)+1)/2]
	}
	waiting := q.where(func(l *record) bool { return l.Status == messages.LandingQueued })
	if len(waiting) == 0 {
		return "", nil
	}
	// An approved landing goes alone, so that its approval covers no other's change. On a red target each must show that it mends it.
	size := min(len(waiting), messages.MaxBatch)
	if i := slices.IndexFunc(waiting[:size], func(l *record) bool { return l.ApprovedBy != "" || q.RedAt != "" || q.singly }); i >= 0 {
		size = max(i, 1)
	}
	return messages.RoundTest, waiting[:size]
}

// nextRecheck returns when a landing that is blocked or in review is due, or the zero time.
func (q *queue) nextRecheck() (first time.Time) {
	for _, l := range q.open {
		if (l.Status == messages.LandingBlocked || l.Status == messages.LandingInReview) && (first.IsZero() || l.RecheckAt.Before(first)) {
			first = l.RecheckAt
		}
	}
	return first
}

// take gives the round that is due to a session. It has no kind if none is.
func (q *queue) take(by messages.Caller, now time.Time) messages.Round {
	kind, members := q.plan(now)
	if kind == "" {
		return messages.Round{Empty: len(q.open) == 0}
	}
	q.Token++
	q.Round = &messages.RoundRecord{Kind: kind, Members: idsOf(members), Session: by.Session, Agent: by.Agent, Since: messages.Stamp(now)}
	round := messages.Round{RoundFence: messages.RoundFence{Queue: q.Key.QueueID, Token: q.Token}, Kind: kind, NotBefore: q.limited}
	for _, l := range members {
		if kind != messages.RoundRecheck && kind != messages.RoundReview {
			q.set(l, messages.LandingTesting, progress(kind, len(members), l), now)
		}
		member := l.Brief()
		member.Approved = l.Approved
		round.Members = append(round.Members, member)
	}
	if kind == messages.RoundTest && q.Pass != nil && slices.Equal(mergedIDs(q.Pass.Trial), q.Round.Members) {
		round.Pass = new(*q.Pass)
	}
	return round
}

func (q *queue) holds(session string, token uint64) error {
	if q.Round == nil || q.Token != token || q.Round.Session != session {
		return messages.Errorf(messages.Denied, "round %d of the queue for %s has ended or passed to another session", token, q.Key.Target)
	}
	return nil
}

// void ends the round with no report.
func (q *queue) void(now time.Time) {
	for _, l := range q.where(func(l *record) bool { return l.Status == messages.LandingTesting }) {
		q.set(l, messages.LandingQueued, "", now)
	}
	q.Round = nil
}

func (q *queue) checkMembers(trial messages.Trial) error {
	for _, id := range mergedIDs(trial) {
		if !slices.Contains(q.Round.Members, id) {
			return messages.Errorf(messages.InvalidInput, "%s is not part of this round", messages.Clip(id, 40))
		}
	}
	return nil
}

func (q *queue) beginMove(trial messages.Trial) error {
	if q.Round.Kind != messages.RoundTest {
		return messages.Errorf(messages.InvalidInput, "a round of the kind %s moves nothing", q.Round.Kind)
	}
	if err := q.checkMembers(trial); err != nil {
		return err
	}
	if trial.Pull != nil {
		trial.Pull = new(*trial.Pull) // Within one process the session still has it.
	}
	if q.Pass == nil || q.Pass.Tested != trial.Tested {
		for _, l := range q.all(mergedIDs(trial)) {
			l.Rounds++
		}
	}
	q.Pass = &messages.RoundPass{Trial: trial, Moving: true}
	return nil
}
