// Package crew runs several agents on a project's tasks until nothing more can be done.
// Each worker is a session that claims a task and drives a loop whose gate is finishing it.
package crew

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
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
	Agent  loop.Agent
	Bounds messages.CrewBounds
	// OnStatus sees each change in a worker's status, one at a time. It may be nil, and must not block.
	OnStatus func(messages.WorkerStatus)
}

// The messages of the crew's actor.
type (
	// admit asks whether another attempt may begin, and is answered with what the task has used so far.
	admit struct {
		messages.Local[*usage]
		task string
	}
	spent struct {
		task string
		usage
		costUSD float64
	}
	finished struct{ task string }
	total    struct {
		messages.Local[tally]
	}
)

type usage struct {
	tokens int64
	time   time.Duration
}

// tally is the crew's actor: what all workers have spent and finished.
type tally struct {
	Options
	stop     context.CancelCauseFunc
	summary  messages.CrewSummary
	byTask   map[string]usage
	finished []string
}

var tallyRoutes = []actors.Route{
	actors.Handle((*tally).admit), actors.On((*tally).spent), actors.On((*tally).status),
	actors.On(func(t *tally, n finished) { t.finished = append(t.finished, n.task) }),
	actors.Handle(func(t *tally, call actors.Call[tally], _ total) { call.Reply(*t) }),
}

func (t *tally) admit(call actors.Call[*usage], req admit) {
	if t.Bounds.Attempts > 0 && t.summary.Attempts >= t.Bounds.Attempts {
		t.summary.Stopped = fmt.Sprintf("the crew's %d attempts are spent", t.Bounds.Attempts)
		call.Reply(nil)
		return
	}
	t.summary.Attempts++
	call.Reply(new(t.byTask[req.task]))
}

func (t *tally) spent(n spent) {
	used := t.byTask[n.task]
	t.byTask[n.task] = usage{used.tokens + n.tokens, used.time + n.time}
	t.summary.Tokens, t.summary.CostUSD = t.summary.Tokens+n.tokens, t.summary.CostUSD+n.costUSD
	if t.Bounds.Tokens > 0 && t.summary.Tokens >= t.Bounds.Tokens {
		t.stop(fmt.Errorf("the crew's %d tokens are spent", t.Bounds.Tokens))
	}
}

func (t *tally) status(n messages.WorkerStatus) {
	if t.OnStatus != nil {
		t.OnStatus(n)
	}
}

// Run returns when no task can go on without a person, a bound is spent, or ctx ends. Tasks that are under way
// are then released with their work, and the next run carries on with them. It fails only if it cannot say how things stand.
func Run(ctx context.Context, members []Member, opts Options) (messages.CrewSummary, error) {
	bounds, began, first := &opts.Bounds, time.Now(), members[0]
	bounds.TaskLaps, bounds.TaskTime = cmp.Or(bounds.TaskLaps, messages.DefaultTaskLaps), cmp.Or(bounds.TaskTime, messages.DefaultTaskTime)
	bounds.Time = cmp.Or(bounds.Time, messages.DefaultCrewTime)
	timed, cancel := context.WithTimeoutCause(ctx, bounds.Time, fmt.Errorf("the crew's time of %s has run out", bounds.Time))
	defer cancel()
	running, stop := context.WithCancelCause(timed)
	defer stop(nil)
	// An agent can cancel its task, so one that is cancelled from here on counts as not done.
	cancelled, err := claims.ListAll(ctx, first.Session, messages.ListTasks{TaskList: messages.TaskList{State: messages.TaskCancelled}})
	if err != nil {
		return messages.CrewSummary{}, err
	}
	ref, err := first.Session.Supervisor().Start(actors.Spec{Name: "crew", Temporary: true, Routes: tallyRoutes, Start: func(*actors.Self) (any, error) {
		return &tally{Options: opts, stop: stop, byTask: map[string]usage{}}, nil
	}})
	if err != nil {
		return messages.CrewSummary{}, err
	}
	defer ref.Stop()
	var workers sync.WaitGroup
	for _, member := range members {
		workers.Go(func() {
			if err := (&worker{Member: member, Options: opts, crew: ref}).run(running); err != nil {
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
	return summary, describe(after, first.Session, &summary, counted.finished, cancelled.Tasks)
}

// describe fills in how the tasks stand.
func describe(ctx context.Context, hub actors.Hub, summary *messages.CrewSummary, finished []string, cancelledBefore []messages.Task) error {
	leftOut := map[string]bool{}
	for _, task := range cancelledBefore {
		leftOut[task.ID] = true
	}
	all, err := claims.ListAll(ctx, hub, messages.ListTasks{})
	summary.Done, summary.Open, summary.States = []messages.Task{}, []messages.Task{}, all.States
	for _, task := range all.Tasks {
		if task.State == messages.TaskLanding {
			landing, _ := actors.AskHub(ctx, hub, messages.GetLanding{ID: task.Landing})
			task.Reason = describeLanding(task.Landing, landing.Status, landing.Detail, landing.Files)
		}
		if task.State != messages.TaskDone && !leftOut[task.ID] {
			summary.Open = append(summary.Open, task)
		} else if task.State == messages.TaskDone && slices.Contains(finished, task.ID) {
			summary.Done = append(summary.Done, task)
		}
	}
	return err
}
