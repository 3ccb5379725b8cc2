package loop

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/internal/baseline"
	"github.com/crewlatch/crewlatch/internal/snapshot"
	"github.com/crewlatch/crewlatch/messages"
)

const (
	// stopRunPrefix starts the name of a run that an agent's stop has started.
	stopRunPrefix = "stop:"
	// maxStopRuns bounds those runs for one gate in one turn, since an agent can cancel each.
	maxStopRuns = 3
	// endSessionWait bounds what the end of a session waits for its work tree to be recorded.
	endSessionWait = 5 * time.Second
)

// moment is one baseline at the start or the end of an agent's turn.
type moment struct {
	*messages.Baseline
	work baseline.Work
	now  snapshot.State
	// at is by the hub's clock, which is hubBehind this machine's.
	at        time.Time
	hubBehind time.Duration
}

func (g *Gates) momentOf(ctx context.Context, b *messages.Baseline) moment {
	at := g.session.HubNow(ctx)
	return moment{Baseline: b, at: messages.Stamp(at), hubBehind: time.Since(at)}
}

// takeUpPerson moves the baseline by what has changed since the last turn ended, if that is known.
func (m moment) takeUpPerson(ctx context.Context) (err error) {
	if m.Idle != "" && m.work.Store.Has(ctx, m.Idle) {
		*m.Baseline, err = m.work.TakeUpPerson(ctx, *m.Baseline, m.now)
	} else if !m.LeftAt.IsZero() {
		*m.Baseline, err = m.work.TakeUpPersonSince(ctx, *m.Baseline, m.now, m.LeftAt.Add(m.hubBehind))
	}
	m.rest()
	return err
}

// rest records that whatever changes from now on is a person's doing, until a turn begins.
func (m moment) rest() { m.Idle, m.IdleHead, m.LeftAt = m.now.Tree, m.now.Head, time.Time{} }

// busy records that what changes from now on is not known to be a person's doing.
func (m moment) busy() { m.Idle, m.LeftAt = "", time.Time{} }

func (m moment) begin(agent, session string) {
	m.Begin(messages.AgentTurn{Agent: agent, Session: session, Since: m.at, Tree: m.now.Tree})
}

// end reports whether there was such a turn.
func (m moment) end(which func(messages.AgentTurn) bool) bool {
	before := len(m.Turns)
	m.Turns = slices.DeleteFunc(m.Turns, which)
	return len(m.Turns) < before
}

// mark applies a rule to the baseline of each gate that has one. If starting, a gate that lacks one first takes the work tree as it is.
func (g *Gates) mark(ctx context.Context, starting bool, rule func(moment) error) error {
	held, err := g.baselines(ctx, g.root)
	if err != nil {
		return err
	}
	var gates []messages.Gate
	for _, pin := range held {
		gates = append(gates, pin.Gate)
	}
	if declared, err := g.settings(); err == nil && starting {
		gates = append(gates, withBaseline(declared, held)...)
	}
	for _, gate := range gates {
		failure := g.updatePin(ctx, g.root, gate.Name, func(pin *messages.Pin) (bool, error) { return g.markPin(ctx, gate, pin, starting, rule) })
		if messages.CodeOf(failure) != messages.Denied { // Other pins stand in its way. A run meets them, or says so.
			err = errors.Join(err, failure)
		}
	}
	return err
}

func (g *Gates) markPin(ctx context.Context, gate messages.Gate, pin *messages.Pin, starting bool, rule func(moment) error) (changed bool, err error) {
	m := g.momentOf(ctx, nil)
	if m.work, err = g.workOf(ctx, g.root, gate); err != nil {
		return false, err
	}
	switch {
	case pin.Baseline != nil && m.work.Store.Has(ctx, pin.Baseline.Tree):
		m.now, err = m.work.Take(ctx)
	case starting:
		*pin, m.now, err = g.freshPin(ctx, gate)
	default:
		return false, nil
	}
	if err != nil {
		return false, err
	}
	m.Baseline = pin.Baseline
	was := m.Tree
	if m.end(func(t messages.AgentTurn) bool { return t.ByHook() && m.at.Sub(t.Since) > messages.MaxTurnAge }) {
		m.busy()
	}
	if err := rule(m); err != nil {
		return false, err
	}
	if m.Tree != was {
		pin.PinnedAt = time.Time{}
		define(ctx, m.work.Store, g.root, pin)
	}
	return true, nil
}

// TakeBaseline is for the start of a conversation, or any other moment before an agent acts. A gate without a baseline
// takes the work tree as it is. One that has a baseline takes up what a person has changed, unless an agent is at work here.
func (g *Gates) TakeBaseline(ctx context.Context) error { return g.catchUp(ctx, true) }

func (g *Gates) catchUp(ctx context.Context, starting bool) error {
	return g.mark(ctx, starting, func(m moment) error {
		if len(m.Turns) > 0 {
			return nil
		}
		return m.takeUpPerson(ctx)
	})
}

// BeginSession is TakeBaseline for an agent of whose turns no hook may tell. Until one does, the session is one turn.
func (g *Gates) BeginSession(ctx context.Context, agent string) error {
	return g.mark(ctx, true, func(m moment) (err error) {
		if len(m.Turns) == 0 {
			err = m.takeUpPerson(ctx)
		}
		m.begin(agent, g.session.ID())
		return err
	})
}

// EndSession ends the turn of BeginSession, even if ctx has ended. If it fails, later changes are not known to be a person's.
func (g *Gates) EndSession(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), endSessionWait)
	defer cancel()
	_ = g.mark(ctx, false, func(m moment) error {
		if m.end(func(t messages.AgentTurn) bool { return t.Session == g.session.ID() }) && !slices.ContainsFunc(m.Turns, messages.AgentTurn.ByHook) {
			m.rest()
		}
		return nil
	})
}

// BeginTurn is for a person's prompt, and for the start of a subagent. What has changed since the last turn ended is the person's. A turn that was interrupted goes on.
func (g *Gates) BeginTurn(ctx context.Context, agent string) error {
	return g.mark(ctx, true, func(m moment) (err error) {
		if m.end(func(t messages.AgentTurn) bool { return !t.ByHook() && t.Agent != "" }); len(m.Turns) == 0 && messages.ParentOf(agent) == "" {
			err = m.takeUpPerson(ctx)
		}
		m.busy()
		if i := m.turnOf(agent); i >= 0 {
			m.Turns[i].Since = m.at
		} else {
			m.begin(agent, "")
		}
		return err
	})
}

func (m moment) turnOf(agent string) int {
	return slices.IndexFunc(m.Turns, func(t messages.AgentTurn) bool { return t.Agent == agent })
}

// EndTurn is for an agent that has stopped. If closing, its conversation has ended, which says nothing unless a turn was open.
func (g *Gates) EndTurn(ctx context.Context, agent string, closing bool) error {
	return g.mark(ctx, false, func(m moment) error {
		open := m.end(func(t messages.AgentTurn) bool { return t.ByHook() && t.Agent == agent })
		if (open || !closing) && !slices.ContainsFunc(m.Turns, messages.AgentTurn.ByHook) {
			m.rest()
		}
		if i := m.turnOf(agent); i >= 0 && !closing {
			m.Turns[i].Tree, m.Turns[i].StopRuns = m.now.Tree, 0
		}
		return nil
	})
}

// OpenStopRuns opens a run on each on_stop gate that has to check the agent's turn. A gate does not if the turn
// has changed nothing, the tree has passed already, or the agent has a run open on it. judged names further gates to leave out.
func (g *Gates) OpenStopRuns(ctx context.Context, agent string, judged []string) (messages.StopRuns, error) {
	var stop messages.StopRuns
	held, err := g.recoverBaselines(ctx)
	if err != nil || !slices.ContainsFunc(held, func(p messages.Pin) bool { return p.Gate.OnStop }) {
		return stop, err
	}
	open, err := actors.AskHub(ctx, g.session, messages.ListOpenRuns{})
	for _, pin := range held {
		name := pin.Gate.Name
		var paused messages.RunRecord
		running := false
		for _, run := range open {
			if run.Gate.Name == name && run.Gate.Dir() == g.root && run.Status == messages.StatusPause {
				paused = run
			} else if run.Gate.Name == name && run.Gate.Dir() == g.root {
				running = true
			}
		}
		if err != nil || !pin.Gate.OnStop || running || slices.Contains(judged, name) {
			continue
		}
		var runs int
		if runs, err = g.countStop(ctx, agent, pin.Gate, cmp.Or(paused.Gate, &messages.GateRun{}).Last.Tree); runs > 0 && paused.ID != "" {
			stop.Paused = append(stop.Paused, paused.ID)
		} else if runs > maxStopRuns {
			stop.GivenUp = append(stop.GivenUp, name)
		} else if runs > 0 && err == nil {
			var started messages.StartedRun
			start := messages.StartGateRun{Name: stopRunPrefix + name, Bounds: messages.LoopRun{}.GateBounds(), Kind: messages.RunByAgent, Gate: name}
			if started, err = g.enter(ctx, start, pin.Gate, nil); err == nil {
				stop.Runs = append(stop.Runs, started.Run)
			}
		}
	}
	return stop, err
}

// countStop returns how many runs the turn has called for, with this stop's, or 0 if this stop calls for none.
// awaiting is the tree of a run that waits for a person, or empty.
func (g *Gates) countStop(ctx context.Context, agent string, gate messages.Gate, awaiting string) (runs int, err error) {
	work, now, err := g.snapshot(ctx, g.root, gate)
	if err != nil {
		return 0, err
	}
	err = g.updatePin(ctx, g.root, gate.Name, func(pin *messages.Pin) (bool, error) {
		if runs = 0; pin.Baseline == nil {
			return false, nil
		}
		m := g.momentOf(ctx, pin.Baseline)
		if slices.ContainsFunc(m.Turns, func(t messages.AgentTurn) bool { return t.ByHook() && messages.ParentOf(agent) == t.Agent }) {
			return false, nil // The tree is its parent's too, whose own stop checks it.
		}
		if m.turnOf(agent) < 0 { // It has come here in the middle of its turn.
			m.TakeOver(agent, "", m.at)
		}
		turn := &m.Turns[m.turnOf(agent)]
		if now.Tree == turn.Tree || now.Tree == m.Passed || now.Tree == awaiting || g.changedByOthers(ctx, work.Store, m.Turns, *turn, now) {
			return false, nil
		}
		turn.StopRuns++
		runs = turn.StopRuns
		return true, nil
	})
	return runs, err
}

// changedByOthers reports whether each file that has changed in a turn was edited meanwhile by another agent, whose own stop will check it. The locks of its edits tell.
func (g *Gates) changedByOthers(ctx context.Context, store *snapshot.Store, turns []messages.AgentTurn, own messages.AgentTurn, now snapshot.State) bool {
	others := slices.DeleteFunc(slices.Clone(turns), func(t messages.AgentTurn) bool {
		return !t.ByHook() || t.Tree == now.Tree || t.Agent == own.Agent || messages.ParentOf(t.Agent) == own.Agent
	})
	if len(others) == 0 {
		return false
	}
	changes, err := store.Diff(ctx, own.Tree, now.Tree)
	return err == nil && !slices.ContainsFunc(changes, func(c snapshot.Change) bool {
		lock, err := actors.AskHub(ctx, g.session, messages.QueryLock{LockPath: messages.LockPath{Path: store.Top + "/" + c.Path}})
		return err != nil || lock.ExpiresAt.Add(-messages.TurnLockIdle).Before(own.Since) || !slices.ContainsFunc(others, func(t messages.AgentTurn) bool { return t.Agent == lock.By })
	})
}
