package crewlatch

import (
	"context"
	"time"

	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/actors/session/lander"
	"github.com/crewlatch/crewlatch/messages"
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
	return actors.AskHub(ctx, s.inner, messages.CancelLanding{ID: id})
}

// SettleLanding approves or rejects a landing that awaits approval. Offer it to people only.
func (s *Session) SettleLanding(ctx context.Context, req messages.SettleLanding) (messages.Landing, error) {
	return actors.AskHub(ctx, s.inner, req)
}

func progressOf(ctx context.Context) func(string) {
	if progress, ok := ctx.Value(progressKey{}).(func(string)); ok && progress != nil {
		return progress
	}
	return func(string) {}
}
