// Package crew runs several agents on a project's tasks until nothing more can be done.
// Each worker is a session that claims a task and drives a loop whose gate is finishing it.
package crew

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/actors/session/claims"
	"github.com/crewlatch/crewlatch/actors/session/loop"
	"github.com/crewlatch/crewlatch/messages"
)

// Session is what a worker needs from its session.
type Session interface {
	loop.Session
	Agent() string
}

// Member is a worker's session, with its way to tasks.
type Member struct {
	Session Session
	Claims  *claims.Claims
}

// Options configure Run.
type Options struct {
	// Project is the id of the members' project.
	Project string
	Agent   loop.Agent
	Bounds  messages.CrewBounds
	// Watch keeps the crew waiting for new tasks and for a person's answers.
	Watch bool
	// OnStatus sees each change in a worker's status, one at a time. It may be nil, and must not block.
	OnStatus func(messages.WorkerStatus)
}

// Run returns when a bound is spent, ctx ends or, unless it watches, no task can go on without a person. Tasks that are under way
// are then released with their work, and the next run carries on with them. It fails only if it cannot say how things stand.
func Run(ctx context.Context, members []Member, opts Options) (messages.CrewSummary, error) {
	bounds, began, first := &opts.Bounds, time.Now(), members[0]
	bounds.TaskLaps, bounds.TaskTime = cmp.Or(bounds.TaskLaps, messages.DefaultTaskLaps), cmp.Or(bounds.TaskTime, messages.DefaultTaskTime)
	running, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	rules := pauses{hosts: opts.Agent.Hosts(), watch: opts.Watch, holds: map[string]*hold{}, met: map[string]int{}}
	if bounds.Time > 0 || !opts.Watch {
		bounds.Time = cmp.Or(bounds.Time, messages.DefaultCrewTime)
		rules.deadline = began.Add(bounds.Time)
		defer time.AfterFunc(bounds.Time, func() { stop(fmt.Errorf("the crew's time of %s has run out", bounds.Time)) }).Stop()
	}
	// An agent can cancel its task, so one that is cancelled from here on counts as not done.
	cancelled, err := claims.ListAll(ctx, first.Session, messages.ListTasks{TaskList: messages.TaskList{State: messages.TaskCancelled}})
	if err != nil {
		return messages.CrewSummary{}, err
	}
	ref, err := first.Session.Supervisor().Start(actors.Spec{Name: "crew", Temporary: true, Routes: tallyRoutes, Start: func(*actors.Self) (any, error) {
		return &tally{Options: opts, workers: len(members), stop: stop, pauses: rules, records: map[string]*record{}}, nil
	}})
	if err != nil {
		return messages.CrewSummary{}, err
	}
	defer ref.Stop()
	dismissOldMail(ctx, first.Session, opts.Project)
	var workers sync.WaitGroup
	for i, member := range members {
		workers.Go(func() {
			if err := (&worker{Member: member, Options: opts, crew: ref, tidies: i == 0}).run(running); err != nil {
				stop(err)
			}
		})
	}
	workers.Wait()

	after := context.WithoutCancel(ctx)
	counted, err := actors.Ask(after, ref, actors.Origin{}, total{})
	if err != nil {
		return messages.CrewSummary{}, err
	}
	for _, h := range counted.pauses.holds {
		if h.mail != 0 && !h.NeedsPerson && !counted.gaveUp { // Nobody waits for its end any more.
			_, _ = actors.AskHub(after, first.Session, messages.DismissItem{MailID: h.mail})
		}
	}
	summary := counted.summary
	if why := context.Cause(running); ctx.Err() != nil {
		summary.Stopped = "it was interrupted; the same command carries on"
	} else if failure, coded := errors.AsType[*messages.Error](why); coded {
		summary.Stopped = failure.Message
	} else if why != nil {
		summary.Stopped = why.Error()
	}
	_, _ = first.Claims.Clean(after, nil) // It removes the trees of the tasks that landed while nobody waited, and can be done later.
	summary.DurationS = time.Since(began).Round(time.Millisecond).Seconds()
	return summary, describe(after, first.Session, &summary, counted.records, cancelled.Tasks)
}

// describe fills in how the tasks stand.
func describe(ctx context.Context, hub actors.Hub, summary *messages.CrewSummary, attempted map[string]*record, cancelledBefore []messages.Task) error {
	leftOut := map[string]bool{}
	for _, task := range cancelledBefore {
		leftOut[task.ID] = true
	}
	all, err := claims.ListAll(ctx, hub, messages.ListTasks{})
	summary.Done, summary.Open, summary.States = []messages.Task{}, []messages.Task{}, all.States
	for _, task := range all.Tasks {
		if task.State == messages.TaskLanding {
			landing, _ := actors.AskHub(ctx, hub, messages.GetLanding{ID: task.Landing})
			task.Reason = describeLanding(task.Landing, landing.Status, strings.TrimSpace(landing.URL+" "+landing.Detail), landing.Files)
		}
		if task.State != messages.TaskDone && !leftOut[task.ID] {
			summary.Open = append(summary.Open, task)
		} else if task.State == messages.TaskDone && attempted[task.ID] != nil {
			summary.Done = append(summary.Done, task)
		}
	}
	return err
}
