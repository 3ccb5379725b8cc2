package ledger

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/messages"
	"github.com/crewlatch/crewlatch/persistence"
)

const (
	// lateLap is how long past the wall clock the holder of a lap has to record the halt itself.
	lateLap = 30 * time.Second
	// timerStep bounds a timer, since timers stand still while the machine sleeps.
	timerStep = time.Minute
)

// As in actor.go, the reply is nil if the run is not open.
type (
	holdLap struct {
		messages.Local[*messages.RunRecord]
		req messages.HoldLap
	}
	dropLap struct {
		messages.Local[*messages.RunRecord]
		runID string
	}
	settle struct {
		messages.Local[*messages.RunRecord]
		req messages.SettleRun
	}
)

type attachedSession struct {
	call actors.Call[*messages.RunRecord]
	hold holdLap
}

// loadGates runs in Start, so it leaves the timers to a continuation.
func (l *ledger) loadGates(snap persistence.Snapshot) error {
	var unannounced []runRef
	if err := persistence.UnannouncedPasses.All(snap, func(tenant, id string) { unannounced = append(unannounced, runRef{tenant, id}) }); err != nil {
		return err
	}
	l.self.Later(func() {
		for key, run := range l.open {
			l.setTimer(key.tenant, run)
		}
		for key := range l.pins {
			l.reviewIfDue(key)
		}
		l.self.Go(func(ctx context.Context) func() {
			r := requests{l.env.Store, l.env.Ask}
			for _, key := range unannounced {
				if run, err := r.stored(key.tenant, key.id); err == nil {
					r.rememberPass(ctx, key.tenant, run)
				}
			}
			return nil
		})
	})
	return persistence.Pins.AllReadable(snap, func(tenant string, record messages.PinRecord) {
		l.pins[pinRef{tenant, record.Key}] = &heldPin{record, func() {}}
	}, l.refuseWithoutPin)
}

// openOf returns the runs that the caller's agent drives in its project, oldest first.
func (l *ledger) openOf(by messages.Caller) []messages.RunRecord {
	runs := []messages.RunRecord{}
	for key, run := range l.open {
		if key.tenant == by.Tenant && run.ByAgent() && run.Agent == by.Agent && run.Project == by.Project {
			runs = append(runs, *run)
		}
	}
	slices.SortFunc(runs, func(a, b messages.RunRecord) int { return a.StartedAt.Compare(b.StartedAt) })
	return runs
}

func (l *ledger) listOpen(call actors.Call[[]messages.RunRecord], _ messages.ListOpenRuns) {
	call.ReplySettled(l.openOf(call.Caller))
}

// resume answers a start that must not open another run, and reports whether it did.
func (l *ledger) resume(call actors.Call[messages.StartedRun], req messages.StartGateRun) bool {
	open := l.openOf(call.Caller)
	i := slices.IndexFunc(open, func(run messages.RunRecord) bool { return run.Name == req.Name && run.Gate.Root == req.Root })
	switch {
	case i >= 0 && open[i].Gate.Name != req.Gate:
		call.FailSettled(messages.Errorf(messages.InvalidInput, "your run %q (%s) is open on the gate %q; go on with loop_lap, or choose another name", req.Name, open[i].ID, open[i].Gate.Name))
	case i >= 0 && slices.ContainsFunc(req.MustPass, func(name string) bool { return !slices.Contains(open[i].Gate.MustPass, name) }):
		call.FailSettled(messages.Errorf(messages.InvalidInput, "your run %q (%s) is open without those tests in must_pass; choose another name", req.Name, open[i].ID))
	case i >= 0:
		call.ReplySettled(messages.StartedRun{Run: open[i], Resumed: true})
	case len(open) >= messages.MaxOpenRuns:
		call.FailSettled(messages.Errorf(messages.Overloaded, "you have %d open runs; end some with loop_cancel, such as %s", len(open), open[0].ID))
	default:
		return false
	}
	return true
}

func (l *ledger) startGateRun(call actors.Call[messages.StartedRun], req messages.StartGateRun) {
	if req.Kind == messages.RunByAgent && l.resume(call, req) {
		return
	}
	run := newRun(call.Caller, req.Name, req.Bounds)
	key := sharedKey(call.Caller, req.Root, req.Gate)
	var ops []persistence.Op
	if !l.needed(key) {
		if req.Offer == nil {
			call.FailSettled(messages.Errorf(messages.NotFound, "no pins are held for the gate %q", req.Gate))
			return
		}
		if others := l.pinnedUnderOtherSettings(call.Caller, req.Root, req.Offer.Pin.Settings); req.Gate != "" && len(others) > 0 {
			call.FailSettled(l.settingsChanged(others[0], req.Gate))
			return
		}
		if req.Gate == "" || req.Kind == messages.RunOnce {
			key.key = run.ID
		}
		ops = l.pin(key, req.Offer.Pin)
	}
	run.Gate = &messages.GateRun{
		Kind: req.Kind, Name: req.Gate, Root: req.Root, RawRoot: req.RawRoot, MustPass: req.MustPass,
		PinKey: key.key, Last: messages.GateFinding{Tree: req.Tree},
	}
	if run.ByAgent() {
		run.Session = ""
	}
	ops = append(ops, l.enter(call.Tenant, run)...)
	l.setTimer(call.Tenant, run)
	call.Commit(messages.StartedRun{Run: *run}, ops, nil)
}

func afterLap(gate messages.GateRun, lap messages.RecordLap) *messages.GateRun {
	gate.Tokens, gate.Unchanged = gate.Tokens+lap.Lap.Tokens, lap.Unchanged
	if lap.Finding != nil {
		if gate.Last = *lap.Finding; gate.Last.HoldoutOutput != "" {
			gate.HoldoutFailures++
		}
	}
	if !lap.Lap.Passed { // A pass that a cancellation overtook is none.
		gate.Last.Pass = nil
	}
	return &gate
}

// gateRunEnded settles what becomes of the pins, and notes that a pass awaits its memory.
func (l *ledger) gateRunEnded(tenant string, run *messages.RunRecord) []persistence.Op {
	if run.Gate == nil {
		return nil
	}
	key := pinRef{tenant, run.Gate.PinKey}
	if held := l.pins[key]; held != nil && held.Pin.Baseline != nil && held.Pin.Gate.HasBaseline() && key.key != run.ID {
		held.holdFor(messages.PinRetention)
	} else if held != nil && run.Gate.Name != "" && run.Gate.Kind != messages.RunOnce {
		if held.HeldUntil = (time.Time{}); run.Status != messages.StatusDone {
			held.HeldUntil = messages.Stamp(time.Now().Add(messages.PinRetention))
		}
	}
	ops := l.review(key)
	if worthAMemory(run) {
		ops = append(ops, persistence.UnannouncedPasses.In(tenant).Str(run.ID).Put(run.ID).Until(expiry(run)))
	}
	return ops
}

// worthAMemory holds for the pass of a declared gate, with the approval that it requires.
func worthAMemory(run *messages.RunRecord) bool {
	if run.Status != messages.StatusDone || run.Gate == nil || run.Gate.Name == "" || run.Gate.Last.Pass == nil {
		return false
	}
	return !run.Gate.Last.Pass.NeedsApproval || run.Gate.Last.Pass.ApprovedBy != ""
}

// rememberPass leaves a failure to the ledger's next start, which finds the pass unannounced.
func (r requests) rememberPass(ctx context.Context, tenant string, run messages.RunRecord) {
	_, _ = r.ask(ctx, actors.Origin{Caller: messages.Caller{Tenant: tenant}}, messages.RememberPass{Run: run})
}

// deadline returns when the hub itself halts an open run, or the zero time.
func deadline(run *messages.RunRecord) time.Time {
	switch {
	case run.Status == messages.StatusPause:
		return run.Last.TS.Add(messages.ApprovalWindow)
	case run.Status != messages.StatusRunning || !run.ByAgent():
		return time.Time{}
	case run.Session != "":
		return run.StartedAt.Add(run.Bounds.MaxWallclock + lateLap)
	default:
		return run.StartedAt.Add(run.Bounds.MaxWallclock)
	}
}

func (l *ledger) setTimer(tenant string, run *messages.RunRecord) {
	key := runRef{tenant, run.ID}
	if stop := l.timers[key]; stop != nil {
		stop()
		delete(l.timers, key)
	}
	if deadline(run).IsZero() {
		return
	}
	l.timers[key] = l.self.After(min(time.Until(deadline(run)), timerStep), func() {
		if time.Now().Before(deadline(run)) {
			l.setTimer(tenant, run)
			return
		}
		holder, detail := run.Session, fmt.Sprintf("the wall clock of %s has run out", run.Bounds.MaxWallclock)
		if run.Status == messages.StatusPause {
			detail = "no person answered in time"
		}
		l.self.Commit(l.amend(tenant, run, detail, messages.StatusHalt, messages.ReasonWallclock), func() {
			l.tellEnded(tenant, holder, run.ID)
		})
	})
}

func (l *ledger) holdLap(call actors.Call[*messages.RunRecord], hold holdLap) {
	key := runRef{call.Tenant, hold.req.RunID}
	switch run := l.open[key]; {
	case run == nil:
		call.ReplySettled(nil)
	case !run.ByAgent():
		call.Fail(messages.Errorf(messages.Denied, "run %s is driven by the process that started it; loop_show lists its laps", run.ID))
	case run.Agent != call.Agent || run.Project != call.Project:
		call.Fail(messages.Errorf(messages.Denied, "run %s belongs to the agent %s in %s; start your own with loop_run", run.ID, run.Agent, run.Project))
	case run.Status != messages.StatusRunning || hold.req.After != nil && run.Last.Lap > *hold.req.After:
		call.ReplySettled(new(*run))
	case run.Session == "" || run.Session == call.Session:
		run.Session = call.Session
		l.setTimer(call.Tenant, run)
		call.Commit(new(*run), []persistence.Op{putRun(call.Tenant, run)}, nil)
	case call.MayWait():
		l.joiners[key] = append(l.joiners[key], attachedSession{call, hold})
		call.Park(func() {
			l.joiners[key] = slices.DeleteFunc(l.joiners[key], func(j attachedSession) bool { return j.call == call })
			call.ReplySettled(new(*run))
		})
	default:
		call.ReplySettled(new(*run))
	}
}

// free takes the run from its session. Those who wait ask again once the caller has sent its commit.
func (l *ledger) free(tenant string, run *messages.RunRecord) {
	run.Session = ""
	key := runRef{tenant, run.ID}
	l.self.Later(func() {
		waiting := l.joiners[key]
		delete(l.joiners, key)
		for _, j := range waiting {
			l.holdLap(j.call, j.hold)
		}
	})
}

func (l *ledger) drop(tenant string, run *messages.RunRecord) []persistence.Op {
	l.free(tenant, run)
	l.setTimer(tenant, run)
	return []persistence.Op{putRun(tenant, run)}
}

func (l *ledger) dropLap(call actors.Call[*messages.RunRecord], req dropLap) {
	switch run := l.open[runRef{call.Tenant, req.runID}]; {
	case run == nil:
		call.ReplySettled(nil)
	case !run.ByAgent() || run.Session != call.Session:
		call.ReplySettled(new(*run))
	default:
		ops := l.drop(call.Tenant, run)
		call.Commit(new(*run), ops, nil)
	}
}

func (r requests) getRun(_ context.Context, _ *actors.Ref, from actors.Origin, req messages.GetRun) (messages.RunRecord, error) {
	return r.stored(from.Tenant, req.RunID)
}

func (r requests) holdLap(ctx context.Context, ref *actors.Ref, from actors.Origin, req messages.HoldLap) (messages.RunRecord, error) {
	return r.change(ctx, ref, from, req.RunID, holdLap{req: req})
}

func (r requests) dropLap(ctx context.Context, ref *actors.Ref, from actors.Origin, req messages.DropLap) (messages.RunRecord, error) {
	return r.change(ctx, ref, from, req.RunID, dropLap{runID: req.RunID})
}

func (r requests) settle(ctx context.Context, ref *actors.Ref, from actors.Origin, req messages.SettleRun) (messages.RunRecord, error) {
	return r.change(ctx, ref, from, req.RunID, settle{req: req})
}
