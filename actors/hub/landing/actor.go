// Package landing is the hub's actor for merge queues. It decides what is tested
// next and remembers the evidence. Sessions run git and the gates, a round at a time.
package landing

import (
	"errors"
	"slices"
	"time"

	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/messages"
	"github.com/crewlatch/crewlatch/persistence"
)

const (
	// idleNotice is how long a queue with work waits for a session to ask, before it calls on those of its project.
	idleNotice = 500 * time.Millisecond
	// recentLandings is how many ended landings a queue keeps at hand, for requests that read the store before they were in it.
	recentLandings = 2 * messages.MaxBatch
)

// Spec declares the actor.
func Spec(env actors.Env) actors.Spec {
	r := reader{env.Store}
	return actors.Spec{
		Name:     "landing",
		Restarts: actors.StandardBudget,
		Start:    func(self *actors.Self) (any, error) { return start(self, env) },
		Routes: []actors.Route{
			actors.Serve(r.queueLanding), actors.Serve(r.get), actors.Serve(r.list), actors.Serve(r.cancel), actors.Serve(r.settle),
			actors.Handle((*queues).enqueue), actors.Handle((*queues).await), actors.Handle((*queues).change), actors.Handle((*queues).listQueues),
			actors.Handle((*queues).takeRound), actors.Handle((*queues).keepRound), actors.Handle((*queues).beginMove), actors.Handle((*queues).endRound),
			actors.Handle((*queues).retryLandings), actors.On((*queues).sessionEnded), actors.On((*queues).sessionChanged),
		},
	}
}

type queueRef struct {
	tenant string
	messages.QueueKey
}

type queues struct {
	self *actors.Self
	env  actors.Env
	all  map[queueRef]*servedQueue
	// counts has each tenant's last landing number.
	counts map[string]uint64
}

// servedQueue is a queue with the calls and timers that wait on it.
type servedQueue struct {
	queue
	*queues
	tenant string
	recent []*record
	// takers wait for a round, keepers for the end of theirs, and watchers for a landing to change.
	takers   []actors.Call[messages.Round]
	keepers  []actors.Call[messages.Done]
	watchers map[actors.Call[messages.Done]]await

	stopLease, stopRecheck, stopNotice func()
	// noticed says that the project's sessions have been called on since one last asked.
	noticed bool
}

func keyOf(by messages.Caller, id messages.QueueID) messages.QueueKey {
	key := messages.QueueKey{QueueID: id, Project: by.Project}
	if id.Repository != "" {
		key.Machine = by.Key
	}
	return key
}

func (a *queues) queue(tenant string, key messages.QueueKey) *servedQueue {
	q := a.all[queueRef{tenant, key}]
	if q == nil {
		q = &servedQueue{queues: a, tenant: tenant, watchers: map[actors.Call[messages.Done]]await{}}
		q.Key, q.stopLease, q.stopRecheck, q.stopNotice = key, func() {}, func() {}, func() {}
		a.all[queueRef{tenant, key}] = q
	}
	return q
}

func start(self *actors.Self, env actors.Env) (*queues, error) {
	a := &queues{self: self, env: env, all: map[queueRef]*servedQueue{}, counts: map[string]uint64{}}
	reopen := func(tenant string, l record) {
		q := a.queue(tenant, l.Queue)
		if l.RecheckAt = l.QueuedAt; !l.Status.Ended() {
			q.open = append(q.open, &l)
		}
		self.Later(func() { q.tellAuthor(&l, mailRetry) })
	}
	return a, env.Store.View(func(snap persistence.Snapshot) error {
		var searched error
		err := errors.Join(
			persistence.LandingCounts.All(snap, func(tenant string, last uint64) { a.counts[tenant] = last }),
			persistence.Queues.All(snap, func(tenant string, r messages.QueueRecord) { a.queue(tenant, r.Key).QueueRecord = r }),
			persistence.OpenLandings.AllReadable(snap, reopen, func(u *persistence.Unreadable) {
				// The project's history has a second copy.
				searched = errors.Join(searched, persistence.Landings.In(u.Tenant).Scan(snap, persistence.Range[record]{}, func(l record) bool {
					found := messages.LandingNumber(l.ID) == u.Num()
					if found {
						reopen(u.Tenant, l)
					}
					return !found
				}))
			}),
		)
		err = errors.Join(err, searched)
		for _, q := range a.all {
			live := false
			if q.Round != nil && err == nil {
				_, live, err = persistence.Sessions.In(q.tenant).Str(q.Round.Session).Get(snap)
			}
			self.Later(func() { q.resume(live) })
		}
		return err
	})
}

func (q *servedQueue) resume(holderLives bool) {
	switch {
	case q.Round == nil:
		q.dispatch()
	case holderLives:
		q.renewLease()
	default:
		q.voidRound()
	}
}

// store returns the operations that store a transition, and what follows once they are on disk.
// The caller commits them at once, and then calls dispatch.
func (q *servedQueue) store() (ops []persistence.Op, then func()) {
	changed, retained := q.changed, time.Now().Add(messages.LandingRetention)
	q.changed = nil
	var ended []messages.Landing
	for _, l := range changed {
		if l.Status == messages.LandingLanded && q.watched(l.ID) {
			l.Mailed = mailMark(l)
		}
		n := messages.LandingNumber(l.ID)
		whole := persistence.Landings.In(q.tenant).Str(q.Key.Project).Num(n).Put(*l)
		if l.Status.Ended() {
			whole, ended = whole.Until(retained), append(ended, l.Landing)
			q.recent = append(q.recent[max(len(q.recent)-recentLandings, 0):], l)
		}
		ops = append(ops, whole, q.storeOpen(l))
		for _, commit := range []string{l.Head, l.Commit} {
			if commit != "" {
				ops = append(ops, persistence.LandingsByCommit.In(q.tenant).Str(q.Key.Project).Str(commit).Num(n).Put(n).Until(retained))
			}
		}
	}
	queue := persistence.Queues.In(q.tenant).Str(q.Key.Project).Str(q.Key.Machine).Str(q.Key.Repository).Str(q.Key.Target).Put(q.QueueRecord)
	if len(q.open) == 0 {
		queue = queue.Until(retained)
	}
	return append(ops, queue), func() {
		for _, l := range ended {
			q.env.Announce(messages.LandingEnded{Tenant: q.tenant, Project: q.Key.Project, Landing: l})
		}
		for _, l := range changed {
			if q.tellAuthor(l, mailRetry); l.Status == messages.LandingBlocked || l.Status == messages.LandingAwaitingApproval || l.Pull != nil {
				q.env.Announce(messages.AttentionRaised{Tenant: q.tenant})
			}
		}
	}
}

func (q *servedQueue) storeOpen(l *record) persistence.Op {
	key := persistence.OpenLandings.In(q.tenant).Num(messages.LandingNumber(l.ID))
	if l.Status.Ended() && !owesMail(l) {
		return key.Delete()
	}
	return key.Put(*l)
}

// commit stores the transition that a call has made, and answers it.
func commit[R any](q *servedQueue, call actors.Call[R], reply R, more ...persistence.Op) {
	ops, then := q.store()
	call.Commit(reply, append(ops, more...), then)
	q.dispatch()
}

func (q *servedQueue) voidRound() {
	q.void(time.Now())
	q.self.Commit(q.store())
	q.dispatch()
}

func (q *servedQueue) renewLease() {
	q.stopLease()
	q.stopLease = q.self.After(messages.RoundLease, q.voidRound)
}

// dispatch ends the waits that can end. It follows every transition.
func (q *servedQueue) dispatch() {
	for call, wait := range q.watchers {
		if !q.unchanged(wait) {
			delete(q.watchers, call)
			call.ReplySettled(messages.Done{})
		}
	}
	q.stopRecheck()
	if q.Round != nil {
		return
	}
	q.stopLease()
	for _, call := range q.keepers {
		call.FailSettled(q.holds(call.Session, q.Token))
	}
	q.keepers = nil
	kind, _ := q.plan(time.Now())
	switch {
	case len(q.open) == 0:
		for _, call := range q.takers {
			call.ReplySettled(messages.Round{Empty: true})
		}
		q.takers = nil
	case kind != "" && len(q.takers) > 0:
		call := q.takers[0]
		q.takers = q.takers[1:]
		q.renewLease()
		commit(q, call, q.take(call.Caller, time.Now()))
	case kind != "":
		q.callSessions()
	case !q.nextRecheck().IsZero():
		q.stopRecheck = q.self.After(time.Until(q.nextRecheck()), q.dispatch)
	}
}

func (q *servedQueue) callSessions() {
	if q.noticed {
		return
	}
	q.noticed = true
	q.stopNotice = q.self.After(idleNotice, func() {
		q.self.Settled(func() {
			q.env.Announce(messages.Notify{Tenant: q.tenant, Event: messages.NewEvent(messages.QueueIdle{Project: q.Key.Project, Queue: q.Key.QueueID})})
		})
	})
}

func (a *queues) sessionEnded(n messages.SessionEnded) {
	for _, q := range a.all {
		if q.tenant != n.Caller.Tenant {
			continue
		}
		q.takers = slices.DeleteFunc(q.takers, func(call actors.Call[messages.Round]) bool {
			if call.Session == n.Caller.Session {
				call.Fail(actors.ErrNotJoined)
			}
			return call.Session == n.Caller.Session
		})
		if q.Round != nil && q.Round.Session == n.Caller.Session {
			q.voidRound()
		}
	}
}

// sessionChanged calls on an agent that arrives while its project's queue has nobody.
func (a *queues) sessionChanged(n messages.SessionChanged) {
	for _, q := range a.all {
		if n.Event == messages.EventJoined && q.noticed && q.tenant == n.Tenant && q.Key.Project == n.Session.Project {
			q.stopNotice()
			q.noticed = false
			q.dispatch()
		}
	}
}
