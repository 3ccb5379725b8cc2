// Package ledger is the hub's actor for the record of loops: every run, every
// lap, the pins of gates, and the ending of runs that nobody drives any more.
package ledger

import (
	"cmp"
	"crypto/rand"
	"strings"
	"time"

	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/messages"
	"github.com/crewlatch/crewlatch/persistence"
)

// The requests that reach the mailbox from requests.go. Their reply is nil if the run is not open.
type (
	appendLap struct {
		messages.Local[*messages.RunRecord]
		lap messages.RecordLap
	}
	// cancel is answered with the run as it was.
	cancel struct {
		messages.Local[*messages.RunRecord]
		runID string
	}
)

const (
	startCounter = "run"
	sessionGone  = "the session that drove this run has ended"
)

// Spec declares the actor.
func Spec(env actors.Env) actors.Spec {
	r := requests{env.Store, env.Ask}
	return actors.Spec{
		Name:     "ledger",
		Restarts: actors.StandardBudget,
		Start:    func(self *actors.Self) (any, error) { return start(self, env) },
		Routes: []actors.Route{
			actors.Serve(r.recordLap), actors.Serve(r.cancel), actors.Serve(r.history), actors.Serve(r.show),
			actors.Handle((*ledger).startRun), actors.Handle((*ledger).appendLap),
			actors.Handle((*ledger).cancel), actors.Handle((*ledger).abandon),
			actors.On((*ledger).sessionEnded),
			actors.Serve(r.getRun), actors.Serve(r.getPin), actors.Serve(r.holdLap), actors.Serve(r.dropLap), actors.Serve(r.settle),
			actors.Serve(r.listAccepted), actors.Handle((*ledger).listBaselines), actors.Handle((*ledger).reportBaseline),
			actors.Handle((*ledger).defineGate), actors.Handle((*ledger).reportUnchecked),
			actors.Handle((*ledger).startGateRun), actors.Handle((*ledger).repin), actors.Handle((*ledger).listOpen),
			actors.Handle((*ledger).holdLap), actors.Handle((*ledger).dropLap), actors.Handle((*ledger).settle),
		},
	}
}

type ledger struct {
	self *actors.Self
	env  actors.Env
	// open holds the runs that are running or paused. A run's Gate is replaced, never changed: replies share it.
	open map[runRef]*messages.RunRecord
	// timers cancels the timer of each open run that can be left without a driver.
	timers map[runRef]func()
	// joiners wait for the lap that another session holds.
	joiners map[runRef][]attachedSession
	pins    map[pinRef]*heldPin
	// started counts the runs of all tenants, to order them.
	started uint64
}

type runRef struct{ tenant, id string }

func start(self *actors.Self, env actors.Env) (*ledger, error) {
	l := &ledger{
		self: self, env: env, open: map[runRef]*messages.RunRecord{},
		timers: map[runRef]func(){}, joiners: map[runRef][]attachedSession{}, pins: map[pinRef]*heldPin{},
	}
	return l, env.Store.View(func(snap persistence.Snapshot) (err error) {
		var keys []runRef
		if err := persistence.OpenRuns.All(snap, func(tenant, id string) { keys = append(keys, runRef{tenant, id}) }); err != nil {
			return err
		}
		for _, key := range keys {
			run, found, err := persistence.Runs.In(key.tenant).Str(key.id).Get(snap)
			if err != nil && persistence.AsUnreadable(err) == nil { // The calls about such a run read its record, and fail.
				return err
			}
			if found {
				l.open[key] = &run
				l.checkSession(snap, key.tenant, run.Session)
			}
		}
		if l.started, _, err = startedKey().Get(snap); persistence.AsUnreadable(err) != nil {
			l.started = persistence.AboveAnyCount()
		} else if err != nil {
			return err
		}
		return l.loadGates(snap)
	})
}

// checkSession makes up for a SessionEnded that was announced while the actor was down.
func (l *ledger) checkSession(snap persistence.Snapshot, tenant, session string) {
	if _, live, err := persistence.Sessions.In(tenant).Str(session).Get(snap); err == nil && !live && session != "" {
		l.self.Ref().Tell(messages.SessionEnded{Caller: messages.Caller{Tenant: tenant, Session: session}})
	}
}

func startedKey() persistence.Key[uint64] {
	return persistence.Counters.In(persistence.HubTenant).Str(startCounter)
}

func expiry(run *messages.RunRecord) time.Time { return run.StartedAt.Add(messages.LedgerRetention) }

func putRun(tenant string, run *messages.RunRecord) persistence.Op {
	return persistence.Runs.In(tenant).Str(run.ID).Put(*run).Until(expiry(run))
}

func newRun(by messages.Caller, name string, bounds messages.Bounds) *messages.RunRecord {
	return &messages.RunRecord{
		ID: "run-" + strings.ToLower(rand.Text()[:12]), Name: name, Bounds: bounds,
		Project: by.Project, Agent: by.Agent, Session: by.Session,
		StartedAt: messages.Stamp(time.Now()), Status: messages.StatusRunning,
	}
}

// enter opens a run and returns the operations that store it.
func (l *ledger) enter(tenant string, run *messages.RunRecord) []persistence.Op {
	l.open[runRef{tenant, run.ID}] = run
	l.started++
	return []persistence.Op{
		putRun(tenant, run),
		persistence.OpenRuns.In(tenant).Str(run.ID).Put(run.ID).Until(expiry(run)),
		persistence.RunsByName.In(tenant).Str(run.Project).Str(run.Name).Num(l.started).Put(run.ID).Until(expiry(run)),
		startedKey().Put(l.started),
	}
}

func (l *ledger) startRun(call actors.Call[messages.RunRecord], req messages.StartRun) {
	run := newRun(call.Caller, req.Name, req.Bounds)
	run.Task = req.Task
	call.Commit(*run, l.enter(call.Tenant, run), nil)
}

// advance adds a lap to an open run and returns the operations that store it.
func (l *ledger) advance(tenant string, run *messages.RunRecord, lap messages.Lap, status messages.Status, reason messages.Reason) []persistence.Op {
	lap.Lap = run.Last.Lap + 1
	return l.record(tenant, run, lap, status, reason)
}

// amend is advance for a decision that a person or the clock makes between laps. It goes into the newest
// lap, so that the count stays. A run that has none was in its first, which is cut short.
func (l *ledger) amend(tenant string, run *messages.RunRecord, detail string, status messages.Status, reason messages.Reason) []persistence.Op {
	lap := run.Last
	if lap.Lap == 0 {
		return l.advance(tenant, run, messages.Lap{Detail: detail}, status, reason)
	}
	detail = messages.Clip(detail, messages.MaxLapDetail/2)
	lap.Was = cmp.Or(lap.Was, lap.Decision)
	lap.Detail = strings.TrimPrefix(messages.Clip(lap.Detail, messages.MaxLapDetail-len(detail)-len("…; "))+"; "+detail, "; ")
	return l.record(tenant, run, lap, status, reason)
}

func (l *ledger) record(tenant string, run *messages.RunRecord, lap messages.Lap, status messages.Status, reason messages.Reason) []persistence.Op {
	lap.TS, lap.Decision = messages.Stamp(time.Now()), status.Decision()
	lap.Detail, lap.Note = messages.Clip(lap.Detail, messages.MaxLapDetail), messages.Clip(lap.Note, messages.MaxLapDetail)
	run.Last, run.Status, run.Reason = lap, status, reason
	if run.ByAgent() || status == messages.StatusPause {
		l.free(tenant, run)
	}
	ops := []persistence.Op{
		persistence.Laps.In(tenant).Str(run.ID).Num(uint64(lap.Lap)).Put(lap).Until(expiry(run)),
		putRun(tenant, run),
	}
	if status != messages.StatusRunning && status != messages.StatusPause {
		delete(l.open, runRef{tenant, run.ID})
		ops = append(ops, persistence.OpenRuns.In(tenant).Str(run.ID).Delete())
		ops = append(ops, l.gateRunEnded(tenant, run)...)
	}
	l.setTimer(tenant, run)
	return append(ops, l.callPerson(tenant, run)...)
}

// callPerson keeps the list of halted runs, on which a later pass of the same loop replaces one, and announces a run that needs a person.
func (l *ledger) callPerson(tenant string, run *messages.RunRecord) (ops []persistence.Op) {
	switch {
	case run.Gate == nil:
		return nil
	case run.Status == messages.StatusDone: // It also answers what stops have left on the list, with this gate or none.
		for _, name := range []string{run.Name, messages.StopRunPrefix + run.Gate.Name, messages.StopRunPrefix} {
			ops = append(ops, HaltKey(tenant, messages.RunRecord{Project: run.Project, Gate: run.Gate, Name: name}).Delete())
		}
		return ops
	case run.Gate.Kind == messages.RunOnce:
		return nil
	case run.Status == messages.StatusError, run.Status == messages.StatusHalt && run.Reason != messages.ReasonRejected && run.Reason != messages.ReasonOldFailures:
		ops = append(ops, HaltKey(tenant, *run).Put(run.ID).Until(expiry(run)))
	case run.Status != messages.StatusPause:
		return nil
	}
	l.env.RaiseAttention(l.self, tenant)
	return ops
}

// HaltKey is the place of a run that has a gate in the list of halted runs.
func HaltKey(tenant string, run messages.RunRecord) persistence.Key[string] {
	return persistence.HaltedRuns.In(tenant).Str(run.Project).Str(run.Gate.Root).Str(run.Name)
}

func (l *ledger) appendLap(call actors.Call[*messages.RunRecord], req appendLap) {
	run, lap := l.open[runRef{call.Tenant, req.lap.RunID}], req.lap
	switch {
	case run == nil:
		call.ReplySettled(nil)
	case run.Session != call.Session && run.ByAgent():
		call.Fail(messages.Errorf(messages.LapLost, "this lap of run %s does not count, because its session was away for too long; call loop_lap again", run.ID).RetryAfter(0))
	case run.Session != call.Session:
		call.Fail(messages.Errorf(messages.Denied, "run %s is driven by another session", run.ID))
	case lap.Lap.Lap != run.Last.Lap+1 || lap.Status == messages.StatusDone && !lap.Lap.Passed:
		call.Fail(messages.Errorf(messages.InvalidInput, "lap %d with status %s cannot follow lap %d of run %s", lap.Lap.Lap, lap.Status, run.Last.Lap, run.ID))
	default:
		run.Evidence = lap.Evidence
		lap.Status = cmp.Or(lap.Status, messages.StatusRunning)
		var ops []persistence.Op
		if run.Gate != nil {
			lap, ops = l.stepByLap(call.Tenant, run, lap)
			run.Gate = afterLap(*run.Gate, lap)
		}
		ops = append(ops, l.advance(call.Tenant, run, lap.Lap, lap.Status, lap.Reason)...)
		call.Commit(new(*run), ops, nil)
	}
}

func (l *ledger) cancel(call actors.Call[*messages.RunRecord], req cancel) {
	run := l.open[runRef{call.Tenant, req.runID}]
	if run == nil {
		call.ReplySettled(nil)
		return
	}
	was := *run
	ops := l.amend(call.Tenant, run, "cancelled by "+call.Agent, messages.StatusKilled, messages.ReasonKilled)
	call.Commit(&was, ops, func() { l.tellEnded(call.Tenant, was.Session, run.ID) })
}

func (l *ledger) tellEnded(tenant, session, runID string) {
	if session != "" {
		l.env.Announce(messages.Notify{Tenant: tenant, Session: session, Event: messages.NewEvent(messages.RunEnded{RunID: runID})})
	}
}

func (l *ledger) abandon(call actors.Call[messages.Done], req messages.AbandonRun) {
	run := l.open[runRef{call.Tenant, req.RunID}]
	if run == nil || run.Session != call.Session {
		call.ReplySettled(messages.Done{})
		return
	}
	if run.ByAgent() {
		call.Commit(messages.Done{}, l.drop(call.Tenant, run), nil)
		return
	}
	call.Commit(messages.Done{}, l.advance(call.Tenant, run, messages.Lap{Detail: req.Detail}, messages.StatusError, messages.ReasonLedgerError), nil)
}

func (l *ledger) sessionEnded(ended messages.SessionEnded) {
	l.loseTurnsOf(ended)
	for key, run := range l.open {
		switch {
		case key.tenant != ended.Caller.Tenant || run.Session != ended.Caller.Session:
		case run.ByAgent():
			l.self.Commit(l.drop(key.tenant, run), nil)
		default:
			l.self.Commit(l.advance(key.tenant, run, messages.Lap{Detail: sessionGone}, messages.StatusKilled, messages.ReasonKilled), nil)
		}
	}
}
