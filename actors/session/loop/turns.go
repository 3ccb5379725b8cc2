package loop

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/crewlatch/crewlatch/internal/baseline/machine"
	"github.com/crewlatch/crewlatch/internal/project"
	"github.com/crewlatch/crewlatch/messages"
)

// endSessionWait bounds what the end of a session waits for its work tree to be recorded.
const endSessionWait = 5 * time.Second

// eachBaseline visits the gates that have a baseline, with one look at the work tree. If starting, a gate that lacks one
// first takes the work tree as it is.
func (g *Gates) eachBaseline(ctx context.Context, starting bool, visit func(*view) error) error {
	held, err := g.baselines(ctx)
	if err != nil {
		return err
	}
	pins := slices.DeleteFunc(slices.Clone(held.Pins), func(p messages.Pin) bool { return !p.Gate.HasBaseline() })
	if declared, err := g.settings(); err == nil && starting {
		pins = append(pins, withBaseline(declared, held.Pins)...)
	}
	now := g.lookOfStop(pins...)
	for _, pin := range pins {
		v, failure := g.look(ctx, pin, now)
		if now = v.now; failure == nil {
			failure = v.loadOrStart(ctx)
		}
		if failure == nil {
			failure = visit(v)
		}
		// Other pins stand in its way, or the settings have dropped it. A run or a stop meets that, and says so.
		if code := messages.CodeOf(failure); code != messages.Denied && code != messages.NotFound {
			err = cmp.Or(err, failure)
		}
	}
	return err
}

func (v *view) loadOrStart(ctx context.Context) error {
	if v.pin.Baseline != nil {
		return v.load(ctx)
	}
	started, err := v.work.Fresh(ctx, v.now)
	if err != nil {
		return err
	}
	return v.start(ctx, started)
}

// before reports a moment before an agent acts.
func (g *Gates) before(ctx context.Context, starting bool, kind messages.EventKind, agent, session string) error {
	return g.eachBaseline(ctx, starting, func(v *view) error {
		e, err := v.work.LookAtStart(ctx, *v.pin.Baseline, v.base, v.now)
		if e.Kind, e.Agent, e.Session = kind, agent, session; err == nil {
			_, err = v.report(ctx, e)
		}
		return err
	})
}

// after reports a moment at which an agent has stopped acting.
func (g *Gates) after(ctx context.Context, kind messages.EventKind, agent, session string) error {
	return g.eachBaseline(ctx, false, func(v *view) error { return v.reportEnd(ctx, kind, agent, session) })
}

func (v *view) reportEnd(ctx context.Context, kind messages.EventKind, agent, session string) error {
	e, err := v.work.LookAtEnd(ctx, *v.pin.Baseline, v.base, v.now)
	if e.Kind, e.Agent, e.Session = kind, agent, session; err == nil {
		_, err = v.report(ctx, e)
	}
	return err
}

// TakeBaseline is for a moment before an agent acts. A gate without a baseline takes the work tree as it is. One that
// has a baseline takes up what a person has changed, unless an agent is at work here.
func (g *Gates) TakeBaseline(ctx context.Context) error {
	return g.before(ctx, true, messages.EventLooked, "", "")
}

// BeginConversation is TakeBaseline for an agent whose hooks will tell of its turns.
func (g *Gates) BeginConversation(ctx context.Context, agent string) error {
	return g.before(ctx, true, messages.EventOpened, agent, "")
}

// BeginSession is TakeBaseline for an agent of whose turns no hook may tell. Until one does, the session is one turn.
func (g *Gates) BeginSession(ctx context.Context, agent string) error {
	return g.before(ctx, true, messages.EventConnected, agent, g.session.ID())
}

// EndSession ends the turn of BeginSession, even if ctx has ended. If it fails, later changes are not known to be a person's.
func (g *Gates) EndSession(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), endSessionWait)
	defer cancel()
	_ = g.after(ctx, messages.EventDisconnected, "", g.session.ID())
}

// BeginTurn is for a person's prompt, and for the start of a subagent, which is no moment at which to take a tree as it is.
// Nor is the prompt after an interrupted turn, in a worktree that this may have made.
func (g *Gates) BeginTurn(ctx context.Context, agent string) error {
	acted := messages.ParentOf(agent) != ""
	if acted || project.IsLinkedWorkTree(project.WorkTreeOf(g.root).Dir) {
		held, err := g.baselines(ctx)
		if err != nil {
			return err
		}
		if acted = acted || len(held.Pins) == 0 && len(held.TurnRoots) > 0; acted {
			_, _ = g.recoverBaselines(ctx, held) // Its stop tries again, and says what fails.
		}
	}
	return g.before(ctx, !acted, messages.EventPrompted, agent, "")
}

// LeaveTurn ends a turn whose agent has stopped in another work tree. It reports whether a stop here would have had work to check.
func (g *Gates) LeaveTurn(ctx context.Context, agent string) (unchecked bool, err error) {
	err = g.eachBaseline(ctx, false, func(v *view) error {
		b := *v.pin.Baseline
		if turn, found := machine.TurnOf(b, agent); found && v.pin.Gate.OnStop && v.now.Tree != b.Passed {
			changed, _ := v.work.Cares(ctx, cmp.Or(turn.Tree, v.base), v.now.Tree, nil) // Both then hold.
			differs, _ := v.work.Cares(ctx, v.base, v.now.Tree, nil)
			unchecked = unchecked || changed && differs
		}
		return v.reportEnd(ctx, messages.EventClosed, agent, "")
	})
	return unchecked, err
}

// EndTurn is for an agent that has stopped. If closing, its conversation has ended.
func (g *Gates) EndTurn(ctx context.Context, agent string, closing bool) error {
	if closing {
		return g.after(ctx, messages.EventClosed, agent, "")
	}
	return g.after(ctx, messages.EventEnded, agent, "")
}
