package crewlatch

import (
	"context"
	"time"

	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/actors/session/claims"
	"github.com/crewlatch/crewlatch/actors/session/lander"
	"github.com/crewlatch/crewlatch/messages"
	"github.com/crewlatch/crewlatch/transport/person"
	"github.com/crewlatch/crewlatch/transport/session"
	"github.com/crewlatch/crewlatch/transport/tools"
)

// withPart runs use on one of a session's capabilities, and gives a failure its code.
func withPart[P, R any](s *Session, of func(*session.Session) (P, error), use func(P) (R, error)) (result R, err error) {
	part, err := of(s.inner)
	if err == nil {
		result, err = use(part)
	}
	if err != nil {
		return result, messages.AsError(err)
	}
	return result, nil
}

// Land queues a branch's commit in the project's merge queue, and waits for req.WaitS while the
// queue can go on by itself. The session works on the queue from then on, whenever that has work.
func (s *Session) Land(ctx context.Context, req messages.Land) (messages.Landing, error) {
	return call[messages.Landing](ctx, s, "land", req)
}

// AwaitLanding is the waiting part of Land, for a landing that is known by its id.
func (s *Session) AwaitLanding(ctx context.Context, id string, wait time.Duration) (messages.Landing, error) {
	return withPart(s, tools.LanderOf, func(l *lander.Lander) (messages.Landing, error) { return l.Follow(ctx, id, wait, progressOf(ctx)) })
}

// FollowLanding is AwaitLanding that also waits while the landing is blocked or awaits approval.
func (s *Session) FollowLanding(ctx context.Context, id string, wait time.Duration) (messages.Landing, error) {
	return withPart(s, tools.LanderOf, func(l *lander.Lander) (messages.Landing, error) { return l.FollowToEnd(ctx, id, wait, progressOf(ctx)) })
}

// Landings lists the project's landings, newest first.
func (s *Session) Landings(ctx context.Context, req messages.ListLandings) (messages.LandingList, error) {
	return actors.AskHub(ctx, s.inner, req)
}

// Landing returns a landing with its evidence, by its id, or by a revision that names its branch's commit or the one that it added.
func (s *Session) Landing(ctx context.Context, idOrCommit string) (messages.Landing, error) {
	return withPart(s, tools.LanderOf, func(l *lander.Lander) (messages.Landing, error) { return l.Find(ctx, idOrCommit) })
}

// LandingDiff returns what a landing changes, as a diff that has the files which need approval first. Secrets in it are masked.
func (s *Session) LandingDiff(ctx context.Context, landing messages.Landing) (string, error) {
	return withPart(s, tools.LanderOf, func(l *lander.Lander) (string, error) { return l.Diff(ctx, landing) })
}

// CancelLanding takes a landing out of its queue.
func (s *Session) CancelLanding(ctx context.Context, id string) (messages.Landing, error) {
	defer person.Sweep(ctx, s.inner, "")
	return actors.AskHub(ctx, s.inner, messages.CancelLanding{ID: id})
}

// SettleLanding approves or rejects a landing that awaits approval. Offer it to people only.
func (s *Session) SettleLanding(ctx context.Context, req messages.SettleLanding) (messages.Landing, error) {
	if !req.Approve {
		defer person.Sweep(ctx, s.inner, req.Project)
	}
	return actors.AskHub(ctx, s.inner, req)
}

// WorkOffLandings serves a project's queues until no landing can go on by itself, and returns how those that were open
// stand then. Blocked ones try again. An empty project is the session's.
func (s *Session) WorkOffLandings(ctx context.Context, project string) ([]messages.Landing, error) {
	landings, err := person.WorkOff(ctx, s.inner, project, progressOf(ctx))
	if err != nil {
		return landings, messages.AsError(err)
	}
	return landings, nil
}

// RevertTask lands the reversal of a done task's work through the queue, and then reopens the task as blocked.
func (s *Session) RevertTask(ctx context.Context, id string) (messages.Revert, error) {
	return withPart(s, tools.ClaimsOf, func(c *claims.Claims) (messages.Revert, error) { return c.Revert(ctx, id, progressOf(ctx)) })
}

// TaskUndone says what the target has since lost of a done task's work, as by git revert. It is empty if that is nothing,
// or if this machine cannot tell. task is whole, as TaskList returns one by its id.
func (s *Session) TaskUndone(ctx context.Context, task messages.Task) (string, error) {
	return withPart(s, tools.ClaimsOf, func(c *claims.Claims) (string, error) { return c.Undone(ctx, task), nil })
}

func progressOf(ctx context.Context) func(string) {
	if progress, ok := ctx.Value(progressKey{}).(func(string)); ok && progress != nil {
		return progress
	}
	return func(string) {}
}
