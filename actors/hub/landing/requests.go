package landing

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/internal/failpoint"
	"github.com/crewlatch/crewlatch/messages"
	"github.com/crewlatch/crewlatch/persistence"
)

// The requests that reach the mailbox from a reader.
type (
	enqueue struct {
		messages.Local[messages.Landing]
		req messages.QueueLanding
		// earlier is the commit's newest stored landing in this queue, or nil.
		earlier *record
	}
	// await is answered when a landing is no longer as it was seen, and that is on disk.
	await struct {
		messages.Local[messages.Done]
		queue messages.QueueKey
		req   messages.GetLanding
	}
	// change applies a person's or an agent's decision to an open landing.
	change struct {
		messages.Local[messages.Landing]
		stored record
		apply  func(q *queue, l *record, now time.Time) error
	}
)

// reader serves, beside the mailbox, the part of a request that reads the store.
type reader struct{ store *persistence.Store }

// newest returns the newest landing of a commit that fits, or nil.
func (r reader) newest(tenant, project, commit string, fits func(record) bool) (found *record, err error) {
	err = r.store.View(func(snap persistence.Snapshot) error {
		var failure error
		scan := persistence.LandingsByCommit.In(tenant).Str(project).Str(commit).Scan(snap, persistence.Range[uint64]{Reverse: true}, func(n uint64) bool {
			l, stored, err := persistence.Landings.In(tenant).Str(project).Num(n).Get(snap)
			if failure = err; stored && fits(l) {
				found = &l
			}
			return found == nil && err == nil
		})
		return cmp.Or(scan, failure)
	})
	return found, err
}

func (r reader) load(from actors.Origin, project, id string) (record, error) {
	project = cmp.Or(project, from.Project)
	if err := messages.CheckProject(project); err != nil {
		return record{}, err
	}
	l, found, err := persistence.Landings.In(from.Tenant).Str(project).Num(messages.LandingNumber(id)).Load(r.store)
	if err == nil && !found {
		err = messages.Errorf(messages.NotFound, "this project has no landing %q; `crewlatch land list` shows them", messages.Clip(id, 80))
	}
	return l, err
}

func (r reader) queueLanding(ctx context.Context, ref *actors.Ref, from actors.Origin, req messages.QueueLanding) (messages.Landing, error) {
	earlier, err := r.newest(from.Tenant, from.Project, req.Head, func(l record) bool { return l.Head == req.Head && l.Queue == keyOf(from.Caller, req.Queue) })
	if err != nil {
		return messages.Landing{}, err
	}
	return actors.Ask(ctx, ref, from, enqueue{req: req, earlier: earlier})
}

func (a *queues) enqueue(call actors.Call[messages.Landing], e enqueue) {
	req, earlier, now := e.req, e.earlier, time.Now()
	q := a.queue(call.Tenant, keyOf(call.Caller, req.Queue))
	for _, l := range slices.Concat(q.recent, q.open) {
		if l.Head == req.Head && (earlier == nil || messages.LandingNumber(l.ID) >= messages.LandingNumber(earlier.ID)) {
			earlier = l
		}
	}
	landed := earlier != nil && earlier.Status == messages.LandingLanded
	if landed && req.Contained && req.Branch == req.Queue.Target && earlier.Branch != req.Branch {
		landed = false // A forge has fast-forwarded the target to another branch's commit.
	}
	joins := earlier != nil && (!earlier.Status.Ended() || landed && req.Undone != earlier.ID && !failpoint.On(failpoint.LandAgain))
	switch {
	case joins && req.Task != "" && earlier.Branch != req.Branch:
		call.FailSettled(messages.Errorf(messages.InvalidInput, "the task's work tree has no change of its own: it is at the commit of %s", earlier.Branch))
	case joins && (req.TaskGate == "" || req.TaskGate == earlier.TaskGate):
		if q.find(earlier.ID) == earlier {
			q.retry(earlier, now)
		}
		commit(q, call, earlier.Landing)
	case req.Contained && !landed:
		call.FailSettled(messages.Errorf(messages.InvalidInput, messages.NothingToLand+": %s already holds the commit of %s", req.Queue.Target, req.Branch))
	case len(q.open) >= messages.MaxOpenLandings:
		call.Fail(messages.Errorf(messages.Overloaded, "%d landings are open; try again later, or cancel some", len(q.open)))
	default:
		a.counts[call.Tenant]++
		l := &record{Queue: q.Key, Own: req.Own, Landing: messages.Landing{
			ID: messages.LandingID(a.counts[call.Tenant]), Branch: req.Branch, Head: req.Head, BuiltOn: req.BuiltOn, Target: req.Queue.Target, Reverts: req.Reverts,
			Author: call.Agent, Task: req.Task, TaskGate: req.TaskGate, Uncommitted: req.Uncommitted, Dispute: messages.Clip(req.Dispute, messages.MaxLandingDetail),
		}}
		if req.Pull != nil {
			l.Pull, l.URL = new(*req.Pull), req.Pull.URL
		}
		if q.add(l, now); req.Hold != nil {
			l.Tested = l.Head
			q.hold(l, *req.Hold, now)
		} else if req.Task == "" { // A task's finish has passed on the merge, so its landing ends the pause by itself.
			q.retryAll(messages.BlockedByTarget, now)
		}
		commit(q, call, l.Landing, persistence.LandingCounts.In(call.Tenant).Put(a.counts[call.Tenant]))
	}
}

func (a *queues) retryLandings(call actors.Call[messages.Done], req messages.RetryLandings) {
	q := a.all[queueRef{call.Tenant, keyOf(call.Caller, req.Queue)}]
	if q == nil {
		call.Reply(messages.Done{})
		return
	}
	q.retryAll("", time.Now())
	commit(q, call, messages.Done{})
}

func (r reader) get(ctx context.Context, ref *actors.Ref, from actors.Origin, req messages.GetLanding) (messages.Landing, error) {
	if req.ID == "" {
		l, err := r.newest(from.Tenant, cmp.Or(req.Project, from.Project), req.Commit, func(record) bool { return true })
		if l == nil {
			return messages.Landing{}, cmp.Or(err, error(messages.Errorf(messages.NotFound, "no landing of this project has the commit %s", req.Commit)))
		}
		req.ID = l.ID
	}
	l, err := r.load(from, req.Project, req.ID)
	if err != nil || l.Status.Ended() || req.Seen == "" {
		return l.Landing, err
	}
	if _, err := actors.Ask(ctx, ref, from, await{queue: l.Queue, req: req}); err != nil {
		return messages.Landing{}, err
	}
	l, err = r.load(from, req.Project, req.ID)
	return l.Landing, err
}

func (q *servedQueue) unchanged(wait await) bool {
	l := q.find(wait.req.ID)
	return l != nil && l.Status == wait.req.Seen && l.Detail == wait.req.SeenDetail
}

func (q *servedQueue) watched(id string) bool {
	for _, wait := range q.watchers {
		if wait.req.ID == id {
			return true
		}
	}
	return false
}

func (a *queues) await(call actors.Call[messages.Done], wait await) {
	q := a.queue(call.Tenant, wait.queue)
	if !q.unchanged(wait) || !call.MayWait() {
		call.ReplySettled(messages.Done{})
		return
	}
	q.watchers[call] = wait
	call.Park(func() {
		delete(q.watchers, call)
		call.Reply(messages.Done{})
	})
}

func (r reader) list(ctx context.Context, ref *actors.Ref, from actors.Origin, req messages.ListLandings) (list messages.LandingList, err error) {
	project, limit := cmp.Or(req.Project, from.Project), messages.Limit(req.Limit, messages.DefaultLandingLimit, messages.MaxLandingLimit)
	statuses, err := actors.Ask(ctx, ref, from, messages.ListQueues{})
	if err != nil {
		return list, err
	}
	var landings []messages.Landing
	for _, status := range statuses {
		if status.Project == project {
			landings, status.Open = append(landings, status.Open...), nil
			list.Queues = append(list.Queues, status)
		}
	}
	if req.Open {
		slices.SortFunc(landings, func(a, b messages.Landing) int {
			return cmp.Compare(messages.LandingNumber(b.ID), messages.LandingNumber(a.ID))
		})
		landings = landings[min(req.Offset, len(landings)):]
		list.Landings, list.HasMore = append([]messages.Landing{}, landings[:min(limit, len(landings))]...), len(landings) > limit
	} else {
		err = r.store.View(func(snap persistence.Snapshot) error {
			page, more, err := persistence.Landings.In(from.Tenant).Str(project).Page(snap, persistence.Range[record]{Reverse: true}, req.Offset, limit)
			list.Landings, list.HasMore = make([]messages.Landing, len(page)), more
			for i, l := range page {
				list.Landings[i] = l.Brief()
			}
			return err
		})
	}
	list.Count = len(list.Landings)
	return list, err
}

func (a *queues) listQueues(call actors.Call[[]messages.QueueStatus], _ messages.ListQueues) {
	statuses := []messages.QueueStatus{}
	for _, q := range a.all {
		if q.tenant != call.Tenant || len(q.open) == 0 {
			continue
		}
		status := messages.QueueStatus{QueueID: q.Key.QueueID, Project: q.Key.Project, RedAt: q.RedAt, Suspects: q.Suspects}
		if r := q.Round; r != nil && r.Kind != messages.RoundRecheck && r.Kind != messages.RoundReview {
			status.Round, status.Runner, status.Since, status.Testing = r.Kind, r.Agent, r.Since, r.Members
		}
		for _, l := range q.open {
			status.Open = append(status.Open, l.Brief())
		}
		statuses = append(statuses, status)
	}
	slices.SortFunc(statuses, func(a, b messages.QueueStatus) int {
		return cmp.Or(cmp.Compare(a.Project, b.Project), cmp.Compare(a.Target, b.Target), cmp.Compare(a.Repository, b.Repository))
	})
	call.ReplySettled(statuses)
}

func (r reader) cancel(ctx context.Context, ref *actors.Ref, from actors.Origin, req messages.CancelLanding) (messages.Landing, error) {
	l, err := r.load(from, req.Project, req.ID)
	if err != nil {
		return messages.Landing{}, err
	}
	return actors.Ask(ctx, ref, from, change{stored: l, apply: func(q *queue, l *record, now time.Time) error { return q.cancel(l, from.Agent, now) }})
}

func (r reader) settle(ctx context.Context, ref *actors.Ref, from actors.Origin, req messages.SettleLanding) (messages.Landing, error) {
	l, err := r.load(from, req.Project, req.ID)
	if err != nil {
		return messages.Landing{}, err
	}
	return actors.Ask(ctx, ref, from, change{stored: l, apply: func(q *queue, l *record, now time.Time) error { return q.settle(l, req, from.Agent, now) }})
}

func (a *queues) change(call actors.Call[messages.Landing], c change) {
	q := a.queue(call.Tenant, c.stored.Queue)
	l := q.find(c.stored.ID)
	if l == nil {
		call.FailSettled(messages.Errorf(messages.InvalidInput, "%s has ended; `crewlatch land show %[1]s` says how", c.stored.ID))
	} else if err := c.apply(&q.queue, l, time.Now()); err != nil {
		call.FailSettled(err)
	} else {
		commit(q, call, l.Landing)
	}
}

func (a *queues) takeRound(call actors.Call[messages.Round], req messages.TakeRound) {
	q := a.all[queueRef{call.Tenant, keyOf(call.Caller, req.Queue)}]
	if q == nil {
		call.Reply(messages.Round{Empty: true})
		return
	}
	if call.WaitUntil.IsZero() {
		call.WaitUntil = time.Now()
	}
	q.stopNotice()
	q.noticed, q.singly, q.takers = false, req.Singly, append(q.takers, call)
	call.Park(func() {
		q.takers = slices.DeleteFunc(q.takers, func(other actors.Call[messages.Round]) bool { return other == call })
		call.Reply(messages.Round{})
	})
	if q.Round != nil && q.Round.Session == call.Session { // It has lost or given up the round that it had.
		q.voidRound()
		return
	}
	q.dispatch()
}

// held returns the queue whose round the caller holds. Otherwise it fails the call and returns nil.
func held[R any](a *queues, call actors.Call[R], fence messages.RoundFence) *servedQueue {
	q := cmp.Or(a.all[queueRef{call.Tenant, keyOf(call.Caller, fence.Queue)}], &servedQueue{})
	if err := q.holds(call.Session, fence.Token); err != nil {
		call.FailSettled(err)
		return nil
	}
	return q
}

func (a *queues) keepRound(call actors.Call[messages.Done], req messages.KeepRound) {
	q := held(a, call, req.RoundFence)
	if q == nil {
		return
	}
	if q.renewLease(); !call.MayWait() {
		call.Reply(messages.Done{})
		return
	}
	q.keepers = append(q.keepers, call)
	call.Park(func() {
		q.keepers = slices.DeleteFunc(q.keepers, func(other actors.Call[messages.Done]) bool { return other == call })
		call.Reply(messages.Done{})
	})
}

func (a *queues) beginMove(call actors.Call[messages.Done], req messages.BeginMove) {
	if q := held(a, call, req.RoundFence); q != nil {
		answer(q, call, q.queue.beginMove(req.Trial))
	}
}

func (a *queues) endRound(call actors.Call[messages.Done], req messages.EndRound) {
	if q := held(a, call, req.RoundFence); q != nil {
		answer(q, call, q.end(req, time.Now()))
	}
}

func answer(q *servedQueue, call actors.Call[messages.Done], err error) {
	if err != nil {
		call.FailSettled(err)
		return
	}
	commit(q, call, messages.Done{})
}
