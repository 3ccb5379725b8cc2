// Package tasks is the hub's actor for backlogs: which tasks are ready, who has
// claimed each, and which are done because their work has landed.
package tasks

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/messages"
	"github.com/crewlatch/crewlatch/persistence"
)

const (
	// sweepInterval is the time between looks for leases and retentions that have run out.
	sweepInterval = time.Minute
	// expiredPerSweep keeps a sweep's deletions, notes and all, within one commit.
	expiredPerSweep = 100
	queueRetry      = time.Second
)

// Spec declares the actor.
func Spec(env actors.Env) actors.Spec {
	r := reader{env.Store}
	return actors.Spec{
		Name:     "tasks",
		Restarts: actors.StandardBudget,
		Start:    func(self *actors.Self) (any, error) { return start(self, env) },
		Routes: []actors.Route{
			route((*servedBacklog).addTask), route((*servedBacklog).importTasks), route((*servedBacklog).recordTaskWork), route((*servedBacklog).submitTask),
			route((*servedBacklog).claimTask), route((*servedBacklog).await), route((*servedBacklog).page), route((*servedBacklog).holdToTasks),
			route((*servedBacklog).relayMail), route((*servedBacklog).heardNews), route((*servedBacklog).unheard), actors.Serve(r.readNews),
			route((*servedBacklog).reopenTask),
			actors.Handle((*backlogs).updateTask), actors.Handle((*backlogs).listBacklogs),
			actors.Serve(r.taskList), actors.Serve(r.listTasks), actors.Serve(r.awaitTask),
			actors.On((*backlogs).sessionChanged), actors.On((*backlogs).sessionEnded), actors.On((*backlogs).landingEnded),
		},
	}
}

// route hands a request to the backlog of the caller's project.
func route[Q messages.Request[R], R any](fn func(*servedBacklog, actors.Call[R], Q)) actors.Route {
	return actors.Handle(func(a *backlogs, call actors.Call[R], req Q) {
		b := a.backlog(call.Tenant, call.Project)
		fn(b, call, req)
		b.forgetIfEmpty()
	})
}

// name is something's name within a tenant.
type name struct{ tenant, name string }

type backlogs struct {
	self *actors.Self
	env  actors.Env
	all  map[name]*servedBacklog
	// live has the sessions, and holders the session of each agent that is online.
	live    map[name]bool
	holders map[name]string
}

// servedBacklog is a backlog with the calls that wait on it.
type servedBacklog struct {
	backlog
	hub    *backlogs
	tenant string
	// claimers wait for a task in order of arrival, and watchers for one to change.
	claimers []claimer
	watchers map[*task][]watcher
	// storedLast is the count that the store has.
	storedLast uint64
}

func (a *backlogs) backlog(tenant, project string) *servedBacklog {
	b := a.all[name{tenant, project}]
	if b == nil {
		b = &servedBacklog{backlog: newBacklog(project), hub: a, tenant: tenant, watchers: map[*task][]watcher{}}
		a.all[name{tenant, project}] = b
	}
	return b
}

func (b *servedBacklog) forgetIfEmpty() {
	if b.last == 0 && len(b.claimers) == 0 {
		delete(b.hub.all, name{b.tenant, b.project})
	}
}

func start(self *actors.Self, env actors.Env) (*backlogs, error) {
	a := &backlogs{self: self, env: env, all: map[name]*servedBacklog{}, live: map[name]bool{}, holders: map[name]string{}}
	loaded, uncounted := map[*servedBacklog][]*task{}, map[*servedBacklog]bool{}
	err := env.Store.View(func(snap persistence.Snapshot) error {
		return errors.Join(
			persistence.Sessions.All(snap, a.enter),
			persistence.Backlogs.AllReadable(snap, func(tenant string, r messages.BacklogRecord) {
				b := a.backlog(tenant, r.Project)
				b.last, b.storedLast = r.Last, r.Last
			}, func(u *persistence.Unreadable) { uncounted[a.backlog(u.Tenant, u.Str(0))] = true }),
			persistence.Tasks.All(snap, func(tenant string, r messages.TaskRecord) {
				if b, n := a.all[name{tenant, r.Project}], messages.TaskNumber(r.ID); b != nil && (n <= b.last || uncounted[b]) {
					b.last = max(b.last, n) // Where the count cannot be read, the tasks give it.
					loaded[b] = append(loaded[b], &task{TaskRecord: r, number: n})
				}
			}),
		)
	})
	for b, tasks := range loaded {
		b.enter(tasks)
	}
	self.Later(a.resume)
	return a, err
}

// resume makes up for the sessions and landings that ended while the actor was down.
func (a *backlogs) resume() {
	for _, b := range a.all {
		b.abandonWhere("its session ended", func(t *task) bool { return t.Session != "" && !a.live[name{b.tenant, t.Session}] })
		for _, t := range b.byState[messages.TaskLanding].Values() {
			b.follow(t)
		}
		// A lease's end was set by another machine's clock, and its owner could not renew it while there was no leader.
		for _, t := range b.underWay() {
			if a.env.Clustered && !t.ExpiresAt.IsZero() {
				t.ExpiresAt = time.Now().Add(messages.TaskLease)
			}
		}
	}
	a.self.After(sweepInterval, a.sweep)
}

func (a *backlogs) sweep() {
	now := time.Now()
	for _, b := range a.all {
		b.abandonWhere("its lease ran out", func(t *task) bool { return !t.ExpiresAt.IsZero() && now.After(t.ExpiresAt) })
		var ops []persistence.Op
		for _, t := range b.expire(now.Add(-messages.TaskRetention), expiredPerSweep) {
			ops = append(ops, persistence.Tasks.In(b.tenant).Str(b.project).Num(t.number).Delete(), bodyKey(b.tenant, t.TaskRecord).Delete())
			if t.PlanNumber != 0 && b.planUsers[t.PlanNumber] == 0 {
				ops = append(ops, planKey(b.tenant, t.TaskRecord).Delete())
			}
			for n := t.NoteCount; n > 0 && n+messages.MaxTaskNotes > t.NoteCount; n-- {
				ops = append(ops, notesKey(b.tenant, t.TaskRecord).Num(n).Delete())
			}
		}
		if ops != nil {
			a.self.Commit(ops, nil)
		}
	}
	a.self.After(sweepInterval, a.sweep)
}

func (b *servedBacklog) abandonWhere(why string, gone func(*task) bool) {
	for _, t := range b.underWay() {
		if gone(t) {
			b.abandon(t, why, time.Now())
			b.hub.self.Commit(b.store(), nil)
		}
	}
	b.dispatch()
}

func (a *backlogs) enter(tenant string, s messages.SessionRecord) {
	if a.live[name{tenant, s.ID}] = true; !s.Beside && !s.Away {
		a.holders[name{tenant, s.Agent}] = s.ID
	} else if a.holders[name{tenant, s.Agent}] == s.ID {
		delete(a.holders, name{tenant, s.Agent})
	}
}

func (a *backlogs) sessionChanged(n messages.SessionChanged) { a.enter(n.Tenant, n.Session) }

func (a *backlogs) sessionEnded(n messages.SessionEnded) {
	by := n.Caller
	if delete(a.live, name{by.Tenant, by.Session}); a.holders[name{by.Tenant, by.Agent}] == by.Session {
		delete(a.holders, name{by.Tenant, by.Agent})
	}
	for key, b := range a.all {
		if key.tenant != by.Tenant {
			continue
		}
		for _, t := range b.underWay() {
			if t.Session == by.Session && a.live[name{by.Tenant, n.Successor}] { // The conversation goes on, and keeps its claims as it does its locks.
				t.Session = n.Successor
				b.touch(t)
				a.self.Commit(b.store(), nil)
			}
		}
		b.abandonWhere("its session ended", func(t *task) bool { return t.Session == by.Session })
	}
}

func bodyKey(tenant string, t messages.TaskRecord) persistence.Key[string] {
	return persistence.TaskBodies.In(tenant).Str(t.Project).Num(messages.TaskNumber(t.ID))
}

func planKey(tenant string, t messages.TaskRecord) persistence.Key[string] {
	return persistence.TaskPlans.In(tenant).Str(t.Project).Num(t.PlanNumber)
}

func notesKey(tenant string, t messages.TaskRecord) persistence.Key[messages.TaskNote] {
	return persistence.TaskNotes.In(tenant).Str(t.Project).Num(messages.TaskNumber(t.ID))
}

// store returns the operations that store what has changed. The count comes last: new tasks do not exist without it.
func (b *servedBacklog) store() (ops []persistence.Op) {
	if slices.ContainsFunc(b.changed, func(t *task) bool { return t.State == messages.TaskBlocked }) {
		b.hub.env.RaiseAttention(b.hub.self, b.tenant)
	}
	for _, t := range b.changed {
		ops = append(ops, persistence.Tasks.In(b.tenant).Str(b.project).Num(t.number).Put(t.TaskRecord))
		if t.body != nil {
			ops = append(ops, bodyKey(b.tenant, t.TaskRecord).Put(*t.body))
		}
		if t.plan != "" {
			ops = append(ops, planKey(b.tenant, t.TaskRecord).Put(t.plan))
		}
		for i, note := range t.notes {
			n := t.NoteCount - uint64(len(t.notes)-1-i)
			if ops = append(ops, notesKey(b.tenant, t.TaskRecord).Num(n).Put(note)); n > messages.MaxTaskNotes {
				ops = append(ops, notesKey(b.tenant, t.TaskRecord).Num(n-messages.MaxTaskNotes).Delete())
			}
		}
		t.body, t.plan, t.notes = nil, "", nil
	}
	if b.changed = nil; b.last != b.storedLast {
		b.storedLast = b.last
		ops = append(ops, persistence.Backlogs.In(b.tenant).Str(b.project).Put(messages.BacklogRecord{Project: b.project, Last: b.last}))
	}
	return ops
}

// commit stores the change that a call has made and answers it, or fails it with err.
func commit[R any](b *servedBacklog, call actors.Call[R], reply R, err error) {
	if err != nil {
		call.FailSettled(err)
		return
	}
	// An import may need several commits. One that fails takes the later ones with it, and so the count.
	ops, cost, from := b.store(), 0, 0
	for i, op := range ops {
		if cost += op.Cost(); i > from && (cost > persistence.MaxCommitCost/2 || i-from == persistence.MaxCommitOps/2) {
			call.Prepare(ops[from:i:i], nil)
			cost, from = op.Cost(), i
		}
	}
	call.Commit(reply, ops[from:], nil)
	b.dispatch()
}

// follow sees a landing task's submission into its queue, and looks how that landing stands.
// It may run again after a restart, since a second request for one commit joins the first.
func (b *servedBacklog) follow(t *task) {
	submission, id := t.Submission, t.Landing
	from := actors.Origin{Caller: messages.Caller{Tenant: b.tenant, Key: t.Machine, Agent: t.SubmittedBy, Project: b.project}}
	var request messages.Message = messages.GetLanding{ID: id}
	if id == "" {
		request = messages.QueueLanding{Submission: *submission, Task: t.ID, TaskGate: t.Gate}
	}
	b.hub.self.Go(func(ctx context.Context) func() {
		reply, err := b.hub.env.Ask(ctx, from, request)
		l, _ := reply.(messages.Landing)
		return func() {
			switch code := messages.CodeOf(err); {
			case t.Submission != submission:
			case code == messages.InvalidInput || code == messages.NotFound:
				b.settle(t, messages.Landing{Status: messages.LandingFailed, Detail: messages.AsError(err).Message})
			case err != nil:
				b.hub.self.After(queueRetry, func() {
					if t.Submission == submission {
						b.follow(t)
					}
				})
			case l.Status.Ended():
				t.Landing = l.ID
				b.settle(t, l)
			case id == "":
				t.Landing, b.moved = l.ID, append(b.moved, t)
				b.touch(t)
				b.hub.self.Commit(b.store(), nil)
				b.dispatch()
				b.recall(t)
				b.follow(t) // Its end may have been announced before this.
			}
		}
	})
}

func (b *servedBacklog) settle(t *task, l messages.Landing) {
	b.landingEnded(t, l, time.Now())
	b.hub.self.Commit(b.store(), nil)
	b.dispatch()
}

func (a *backlogs) landingEnded(n messages.LandingEnded) {
	if b := a.all[name{n.Tenant, n.Project}]; b != nil {
		b.reverted(n.Landing)
		for _, t := range b.byState[messages.TaskLanding].Values() {
			if t.Landing == n.Landing.ID {
				b.settle(t, n.Landing)
			}
		}
	}
}
