package ledger

import (
	"cmp"
	"slices"
	"time"

	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/internal/baseline/machine"
	"github.com/crewlatch/crewlatch/messages"
	"github.com/crewlatch/crewlatch/persistence"
)

func (l *ledger) listBaselines(call actors.Call[messages.Baselines], req messages.ReadBaselines) {
	list := messages.Baselines{Pins: []messages.Pin{}}
	var turns []messages.AgentTurn
	for key, held := range l.pins {
		if held.Pin.Baseline == nil || !key.isOn(call.Caller) || !l.needed(key) {
			continue
		}
		if key == sharedKey(call.Caller, req.Root, held.Pin.Gate.Name) {
			list.Pins = append(list.Pins, held.Pin)
		}
		turns = append(turns, held.Pin.Baseline.Turns...)
		if own, found := machine.TurnOf(*held.Pin.Baseline, call.Agent); found && own.ByHook() && own.Project == call.Project {
			list.TurnRoots = append(list.TurnRoots, key.root())
		}
	}
	list.TurnRoots = slices.Compact(slices.Sorted(slices.Values(list.TurnRoots)))
	slices.SortFunc(list.Pins, func(a, b messages.Pin) int { return cmp.Compare(a.Gate.Name, b.Gate.Name) })
	turns = slices.DeleteFunc(turns, func(t messages.AgentTurn) bool { return t.Project != call.Project })
	// The newest comes first, of those that a prompt or a session has begun. An agent that has only walked into a tree began earlier.
	slices.SortFunc(turns, func(a, b messages.AgentTurn) int {
		return cmp.Or(min(len(b.Head), 1)-min(len(a.Head), 1), b.Since.Compare(a.Since))
	})
	if own := cmp.Or(messages.ParentOf(call.Agent), call.Agent); len(turns) > 0 {
		list.Turn = &turns[max(slices.IndexFunc(turns, func(t messages.AgentTurn) bool { return t.Agent == own }), 0)]
	}
	call.ReplySettled(list)
}

// keyOf finds the pin that a request means. That of a run which is not open is one that is never held.
func (l *ledger) keyOf(by messages.Caller, name messages.PinName) pinRef {
	if name.RunID == "" {
		return sharedKey(by, name.Root, name.Gate)
	}
	key := pinRef{tenant: by.Tenant}
	if run := l.open[runRef{by.Tenant, name.RunID}]; run != nil && run.Gate != nil {
		key.key = run.Gate.PinKey
	}
	return key
}

// step is the one place where a baseline changes. It returns the operations that store it.
func (l *ledger) step(key pinRef, event messages.BaselineEvent) (messages.StopDecision, []persistence.Op) {
	held := l.pins[key]
	if held == nil || held.Pin.Baseline == nil && event.Kind != messages.EventStarted {
		return messages.StopDecision{}, nil
	}
	was := cmp.Or(held.Pin.Baseline, &messages.Baseline{})
	b, decision := machine.Step(held.Pin.Gate, *was, event)
	if held.Pin.Baseline = &b; b.Tree != was.Tree || held.Pin.PinnedAt.IsZero() || event.Kind == messages.EventApproved {
		held.Pin.PinnedAt = messages.Stamp(time.Now())
	}
	return decision, l.review(key)
}

func (l *ledger) reportBaseline(call actors.Call[messages.BaselineReport], req messages.ReportBaseline) {
	key, event := l.keyOf(call.Caller, req.PinName), req.Event
	event.Project = call.Project
	var ops []persistence.Op
	switch starts := event.Kind == messages.EventStarted && req.Define != nil; {
	case l.needed(key) && l.pins[key].Pin.Baseline != nil:
	case l.needed(key) && starts && req.RunID != "":
		ops = key.deleteManifest()
	case l.needed(key):
		call.FailSettled(messages.Errorf(messages.Denied, "the gate %q is pinned without a baseline", req.Gate))
		return
	case !starts || req.RunID != "":
		call.FailSettled(messages.Errorf(messages.NotFound, "no baseline is held for the gate %q", req.Gate))
		return
	default:
		if others := l.pinnedUnderOtherSettings(call.Caller, req.Root, req.Define.Settings); len(others) > 0 {
			call.FailSettled(l.settingsChanged(others[0], req.Gate))
			return
		}
		l.hold(key).Pin = messages.Pin{Gate: req.Define.Gate, Settings: req.Define.Settings}
	}
	held := l.pins[key]
	if req.RunID == "" && held.Pin.Gate.HasBaseline() {
		held.holdFor(messages.BaselineRetention)
	}
	decision, stored := l.step(key, event)
	if ops = append(ops, stored...); event.Kind == messages.EventEnded || event.Kind == messages.EventClosed {
		ops = append(ops, l.endStopRun(key, event.Agent, event.Tree == held.Pin.Baseline.Passed)...)
	}
	call.Commit(messages.BaselineReport{Pin: held.Pin, Decision: decision}, ops, nil)
}

// endStopRun ends the run that was sending back an agent whose turn is now over.
func (l *ledger) endStopRun(key pinRef, agent string, passed bool) (ops []persistence.Op) {
	detail, status, reason := "the agent ended its turn", messages.StatusHalt, messages.ReasonNotDone
	if passed {
		detail, status, reason = "the agent ended its turn on a tree that another run has passed", messages.StatusKilled, messages.ReasonKilled
	}
	for at, run := range l.open {
		if at.tenant == key.tenant && run.AtStop() && run.Gate.PinKey == key.key && run.Agent == agent && run.Status == messages.StatusRunning && run.Session == "" {
			ops = append(ops, l.amend(at.tenant, run, detail, status, reason)...)
		}
	}
	return ops
}

// stepByLap applies what a lap means for the baseline, and returns the lap as that leaves it.
func (l *ledger) stepByLap(tenant string, run *messages.RunRecord, lap messages.RecordLap) (messages.RecordLap, []persistence.Op) {
	if lap.Finding == nil || lap.Finding.Event == nil {
		return lap, nil
	}
	event := *lap.Finding.Event
	lap.Finding = new(*lap.Finding)
	if lap.Finding.Event = nil; lap.Status == messages.StatusKilled || (event.Kind == messages.EventPassed) != lap.Lap.Passed {
		return lap, nil
	}
	if event.Agent = ""; run.AtStop() {
		event.Agent = run.Agent
	}
	decision, ops := l.step(pinRef{tenant, run.Gate.PinKey}, event)
	if decision.Action == messages.StopNotDone && lap.Status == messages.StatusRunning {
		lap.Status, lap.Reason = messages.StatusHalt, messages.ReasonOldFailures
	}
	return lap, ops
}

func (l *ledger) defineGate(call actors.Call[messages.Done], req messages.DefineGate) {
	key := l.keyOf(call.Caller, req.PinName)
	held := l.pins[key]
	if held == nil || held.Pin.Baseline == nil || held.Pin.Baseline.Moved > req.Seen {
		call.ReplySettled(messages.Done{})
		return
	}
	if held.Pin.Gate, held.Pin.Settings = req.Define.Gate, req.Define.Settings; req.Define.Dropped {
		held.HeldUntil = time.Time{}
	}
	call.Commit(messages.Done{}, l.review(key), nil)
}

// reportUnchecked records a run that could not be made, which the gate's next pass takes off the person's list.
func (l *ledger) reportUnchecked(call actors.Call[messages.Done], req messages.ReportUnchecked) {
	run := newRun(call.Caller, messages.StopRunPrefix+req.Gate, messages.Bounds{MaxIterations: 1})
	run.Gate = &messages.GateRun{Kind: messages.RunByAgent, Name: req.Gate, Root: req.Root}
	ops := l.enter(call.Tenant, run)
	lap := messages.Lap{Detail: "the work was not checked: " + req.Detail}
	call.Commit(messages.Done{}, append(ops, l.advance(call.Tenant, run, lap, messages.StatusError, messages.ReasonGateError)...), nil)
}

// loseTurnsOf drops the turns that a session leaves open.
func (l *ledger) loseTurnsOf(ended messages.SessionEnded) {
	event := messages.BaselineEvent{Kind: messages.EventLost, Session: ended.Caller.Session}
	if ended.Left && !ended.CutOff {
		event.Agent = ended.Caller.Agent
	}
	for key, held := range l.pins {
		b := held.Pin.Baseline
		if b == nil || key.tenant != ended.Caller.Tenant {
			continue
		}
		if slices.ContainsFunc(b.Turns, func(t messages.AgentTurn) bool { return machine.Loses(event, t) }) ||
			slices.ContainsFunc(b.Conversations, func(c messages.Conversation) bool { return c.Agent == event.Agent }) {
			_, ops := l.step(key, event)
			l.self.Commit(ops, nil)
		}
	}
}
