// Package overview is the hub's actor for dashboards. It reads snapshots, asks
// the sessions what only they know, lists what needs a person, and is idle while nobody looks.
package overview

import (
	"time"

	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/messages"
)

const (
	// reportWait is how long an overview waits for the sessions.
	reportWait = 250 * time.Millisecond
	// reportLife is how long a report is shown.
	reportLife = 5 * time.Second
	// askAgain is the time between questions to a session that does not answer.
	// It is long, so that they never fill the stream of one that is suspended.
	askAgain = 10 * time.Minute
)

// The messages of the actor.
type (
	// gather asks sessions for their reports.
	gather struct {
		messages.Local[gathered]
		sessions []string
		// patience is how long after a question its answer is still waited for.
		patience time.Duration
	}
	gathered struct {
		reports map[string]*messages.SessionReport
		runs    recentRuns
	}
	shortlisted struct {
		tenant string
		runs   recentRuns
	}
)

// Spec declares the actor.
func Spec(env actors.Env) actors.Spec {
	r := reader{env}
	return actors.Spec{
		Name:     "overview",
		Restarts: actors.StandardBudget,
		Start: func(*actors.Self) (any, error) {
			return &inspector{
				env: env, inquiries: map[sessionKey]*inquiry{}, rounds: map[actors.Call[gathered]]round{}, runs: map[string]recentRuns{},
				questions: map[uint64]*jobQuestion{}, versions: map[string]uint64{}, watchers: map[actors.Call[uint64]]bool{}, last: uint64(time.Now().UnixMicro()),
			}, nil
		},
		Routes: []actors.Route{
			actors.Serve(r.overview), actors.Serve(r.recall), actors.Handle((*inspector).gather), actors.Handle((*inspector).report),
			actors.Serve(r.listRuns), actors.Serve(r.listMail), actors.Serve(r.listActivity), actors.Serve(r.listProjects),
			actors.Serve(r.listJobs), actors.Serve(r.tailJob), actors.Serve(r.cancelJob), actors.Handle((*inspector).askJob), actors.Handle((*inspector).reportJob),
			actors.Serve(r.listAttention), actors.Serve(r.dismiss), actors.Handle((*inspector).awaitItem), actors.On((*inspector).raised),
			actors.Handle(func(_ *inspector, call actors.Call[messages.Done], req remove) {
				call.Commit(messages.Done{}, req.ops, nil)
			}),
			actors.On(func(i *inspector, n shortlisted) { i.runs[n.tenant] = n.runs }),
			// A question to a session that joins again was lost with its stream.
			actors.On(func(i *inspector, n messages.SessionChanged) { delete(i.inquiries, sessionKey{n.Tenant, n.Session.ID}) }),
			actors.On(func(i *inspector, n messages.SessionEnded) {
				delete(i.inquiries, sessionKey{n.Caller.Tenant, n.Caller.Session})
			}),
		},
	}
}

type inspector struct {
	env       actors.Env
	inquiries map[sessionKey]*inquiry
	rounds    map[actors.Call[gathered]]round
	// runs has each tenant's last shortlist.
	runs      map[string]recentRuns
	questions map[uint64]*jobQuestion
	// versions has the version of each tenant's list of what needs a person, and watchers wait for a new one.
	versions map[string]uint64
	watchers map[actors.Call[uint64]]bool
	// last numbers questions and versions. It starts at the clock, so that no number comes again after a restart.
	last uint64
}

type sessionKey struct{ tenant, id string }

// inquiry is the exchange with one session. asked is zero while no question is open.
type inquiry struct {
	asked, answered time.Time
	report          *messages.SessionReport
}

// round is a gather that waits for the sessions in due.
type round struct {
	sessions []string
	due      map[sessionKey]bool
}

func (i *inspector) gather(call actors.Call[gathered], req gather) {
	now, r := time.Now(), round{req.sessions, map[sessionKey]bool{}}
	for _, id := range req.sessions {
		key := sessionKey{call.Tenant, id}
		if i.inquiries[key] == nil {
			i.inquiries[key] = &inquiry{}
		}
		q := i.inquiries[key]
		if now.Sub(q.asked) > askAgain {
			q.asked = now
			i.env.Announce(messages.Notify{Tenant: call.Tenant, Session: id, Event: messages.NewEvent(messages.InspectSession{})})
		}
		if now.Sub(q.asked) < req.patience {
			r.due[key] = true
		}
	}
	if i.rounds[call] = r; len(r.due) == 0 {
		i.finish(call)
		return
	}
	call.Park(func() { i.finish(call) })
}

func (i *inspector) finish(call actors.Call[gathered]) {
	reply := gathered{reports: map[string]*messages.SessionReport{}, runs: i.runs[call.Tenant]}
	for _, id := range i.rounds[call].sessions {
		if q := i.inquiries[sessionKey{call.Tenant, id}]; q != nil && time.Since(q.answered) < reportLife {
			reply.reports[id] = q.report
		}
	}
	delete(i.rounds, call)
	call.Reply(reply)
}

func (i *inspector) report(call actors.Call[messages.Done], req messages.ReportSession) {
	call.Reply(messages.Done{})
	key := sessionKey{call.Tenant, call.Session}
	q := i.inquiries[key]
	if q == nil {
		return
	}
	req.Jobs = req.Jobs[:min(len(req.Jobs), messages.OverviewJobs)]
	*q = inquiry{answered: time.Now(), report: &req.SessionReport}
	for waiting, r := range i.rounds {
		if delete(r.due, key); len(r.due) == 0 {
			i.finish(waiting)
		}
	}
}
