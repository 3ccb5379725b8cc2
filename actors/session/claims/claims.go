// Package claims is a session's part in tasks. It gives a claimed task its work
// tree, and takes the finished work through the gate and into the merge queue.
package claims

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/actors/session/lander"
	"github.com/crewlatch/crewlatch/internal/pause"
	"github.com/crewlatch/crewlatch/messages"
)

// progressEvery is the time between reports of a call that waits for a step.
const progressEvery = 10 * time.Second

// Options configure New.
type Options struct {
	// Lander also brings the session's hub, supervisor, root and gates.
	Lander *lander.Lander
	// Beside is as in the session's options.
	Beside bool
	// TakeBaseline takes the baselines of the gates of a project's root.
	TakeBaseline func(ctx context.Context, root string) error
}

// Claims is safe for concurrent use.
type Claims struct {
	Options
	// Target is the branch that the tasks land on, unless it is the one that the settings name. It is set before the first claim.
	Target string
	hub    actors.Hub
	ref    *actors.Ref
}

// New starts the actor. Close must be called before the lander closes.
func New(opts Options) (*Claims, error) {
	ref, err := opts.Lander.Supervisor.Start(actors.Spec{
		Name: "claims", Restarts: actors.StandardBudget, Routes: []actors.Route{actors.Handle((*steps).join)},
		Start: func(self *actors.Self) (any, error) { return &steps{self: self, all: map[stepKey]*step{}}, nil },
	})
	return &Claims{Options: opts, hub: opts.Lander.Hub, ref: ref}, err
}

// Close gives up the steps that are under way.
func (c *Claims) Close() { c.ref.Stop() }

// steps is the actor. It runs the steps that may outlast the call that began them: preparing a work tree, and judging it.
type steps struct {
	self *actors.Self
	all  map[stepKey]*step
}

type stepKey struct {
	messages.ClaimFence
	what string
}

// step is kept until a call has collected its outcome.
type step struct {
	outcome *outcome
	waiting []actors.Call[*outcome]
}

type outcome struct {
	value any
	err   error
}

// join begins a step unless it is under way. The reply is nil if the caller's time is up first.
type join struct {
	messages.Local[*outcome]
	key  stepKey
	work func(context.Context) (any, error)
}

func (a *steps) join(call actors.Call[*outcome], req join) {
	s := a.all[req.key]
	if s == nil {
		s = &step{}
		a.all[req.key] = s
		a.self.Go(func(ctx context.Context) func() {
			value, err := req.work(ctx)
			return func() {
				s.outcome = &outcome{value, err}
				a.deliver(req.key, s)
			}
		})
	}
	s.waiting = append(s.waiting, call)
	call.Park(func() {
		s.waiting = slices.DeleteFunc(s.waiting, func(other actors.Call[*outcome]) bool { return other == call })
		call.Reply(nil)
	})
	a.deliver(req.key, s)
}

func (a *steps) deliver(key stepKey, s *step) {
	if s.outcome == nil || len(s.waiting) == 0 {
		return
	}
	delete(a.all, key)
	for _, call := range s.waiting {
		call.Reply(s.outcome)
	}
}

// runStep returns a step's result, or that it is still pending at the deadline.
func runStep[R any](ctx context.Context, c *Claims, key stepKey, deadline time.Time, progress func(string), work func(context.Context) (R, error)) (result R, pending bool, err error) {
	req := join{key: key, work: func(ctx context.Context) (any, error) {
		ctx, lose := context.WithCancelCause(ctx)
		var watcher sync.WaitGroup
		defer watcher.Wait()
		defer lose(nil)
		watcher.Go(func() { lose(c.awaitLoss(ctx, key.ClaimFence)) })
		result, err := work(ctx)
		if err != nil && ctx.Err() != nil {
			err = context.Cause(ctx)
		}
		return result, c.owedToSurroundings(ctx, err)
	}}
	for {
		progress(key.ID + ": " + key.what)
		until := time.Now().Add(min(time.Until(deadline), progressEvery))
		ended, err := actors.Ask(ctx, c.ref, actors.Origin{WaitUntil: until}, req)
		if ended != nil {
			return ended.value.(R), false, ended.err
		}
		if err != nil || !time.Now().Before(deadline) {
			return result, err == nil, err
		}
	}
}

// awaitLoss returns when ctx ends, or when a claim has ended in another way than by its own finish. Its steps end with it.
func (c *Claims) awaitLoss(ctx context.Context, fence messages.ClaimFence) error {
	for req := (messages.AwaitTask{ID: fence.ID, Claim: fence.Claim, Seen: messages.TaskClaimed, Wait: time.Minute}); ctx.Err() == nil; {
		switch task, err := actors.AskHub(ctx, c.hub, req); {
		case err != nil:
			_ = pause.For(ctx, time.Second)
		case task.Claim == fence.Claim && (task.State == messages.TaskClaimed || task.State == messages.TaskLanding || task.Commit != ""):
			req.Seen, req.Landing = task.State, task.Landing
		default:
			return messages.Errorf(messages.Denied, "you have no claim on %s any more: it is %s", task.ID, task.State)
		}
	}
	return ctx.Err()
}

func fenceOf(t messages.Task) messages.ClaimFence {
	return messages.ClaimFence{ID: t.ID, Claim: t.Claim}
}

// Claim takes a task, and prepares its work tree for up to patience. A claim whose tree cannot be made is given back.
func (c *Claims) Claim(ctx context.Context, req messages.ClaimTask, patience time.Duration, progress func(string)) (messages.Claim, error) {
	req.Beside = c.Beside
	claim, err := actors.AskHub(ctx, c.hub, req)
	if err != nil || !claim.Claimed {
		return claim, err
	}
	task := *claim.Task
	if claim.Partial {
		whole, err := actors.AskHub(ctx, c.hub, messages.AwaitTask{ID: task.ID})
		if err != nil {
			return messages.Claim{}, c.giveBack(ctx, task, err)
		}
		task.Body, task.Plan, task.Notes = whole.Body, whole.Plan, whole.Notes
	}
	claim, pending, err := runStep(ctx, c, stepKey{fenceOf(task), "preparing its work tree"}, time.Now().Add(patience), progress, func(ctx context.Context) (messages.Claim, error) {
		return c.prepare(ctx, task)
	})
	if err != nil {
		return messages.Claim{}, c.giveBack(ctx, task, err)
	}
	if pending {
		claim = messages.Claim{Claimed: true, Pending: true, Next: "Its work tree is still being prepared. Call task_claim with its id again."}
	}
	if len(task.Notes) > 0 || task.Last != nil {
		if claim.Handover == nil {
			claim.Handover = &messages.Handover{}
		}
		claim.Handover.Notes, claim.Handover.Last = task.Notes, task.Last
	}
	shown := task.Brief()
	shown.Body, shown.Plan, shown.Claim, claim.Task = task.Body, task.Plan, task.Claim, &shown
	return claim, nil
}

// unworkable is the failure of a claim that any other claim on the task would meet too.
type unworkable struct{ error }

func (u unworkable) Unwrap() error { return u.error }

// giveBack ends a claim that came to nothing, and returns why it did.
func (c *Claims) giveBack(ctx context.Context, task messages.Task, why error) error {
	update := messages.UpdateTask{TaskUpdate: messages.TaskUpdate{ID: task.ID, Action: messages.TaskRelease}, Interrupted: true}
	if _, lasting := why.(unworkable); lasting { //nolint:errorlint // prepare returns it unwrapped
		update.Action, update.Note = messages.TaskBlock, messages.AsError(why).Message
		why = messages.Errorf(messages.NotReady, "%s is now blocked: %s", task.ID, update.Note)
	}
	_, _ = actors.AskHub(context.WithoutCancel(ctx), c.hub, update) // Otherwise it ends with the session.
	return why
}

// Update changes a task. Before its owner lets go of it, what is committed is put where other machines can fetch it.
func (c *Claims) Update(ctx context.Context, req messages.UpdateTask) (messages.Task, error) {
	if req.Action == messages.TaskRelease || req.Action == messages.TaskBlock {
		task, err := actors.AskHub(ctx, c.hub, messages.AwaitTask{ID: req.ID})
		if err == nil && task.State == messages.TaskClaimed && task.Tree != nil {
			if w, err := c.open(ctx, task); err == nil {
				w.publish(ctx)
			}
		}
	}
	task, err := actors.AskHub(ctx, c.hub, req)
	if req.Action == messages.TaskCancel || req.Action == messages.TaskClose {
		c.Sweep(ctx)
	}
	return task, err
}

// Resume has the target's blocked landings try again, and the session serve its queue. A project whose tasks land nothing needs none.
func (c *Claims) Resume(ctx context.Context) error {
	target, err := lander.FindTarget(ctx, c.Lander.Root, c.Target)
	if err == nil {
		return c.Lander.Resume(ctx, target)
	}
	if c.Target != "" {
		return err
	}
	return nil
}
