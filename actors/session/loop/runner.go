package loop

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/messages"
)

// abandonRetry is the time between attempts to close a run whose lap could not be recorded.
const abandonRetry = time.Second

// Turn tells a runner or gate which lap it is in.
type Turn struct {
	RunID string
	// Lap counts from 1.
	Lap int
	// Feedback is the detail of the gate's last verdict.
	Feedback string
}

// Loop is a run to be made. Runner, Gate and Rest must return soon after their
// context ends, which it does on cancellation and when the wall clock runs out.
type Loop struct {
	Name   string
	Bounds messages.Bounds
	// Task is set for a crew's attempt at that.
	Task string
	// Runner does one lap's work. Nil does nothing.
	Runner func(context.Context, Turn) (Report, error)
	// Gate alone can end the run as done.
	Gate func(context.Context, Turn) (Verdict, error)
	// Rest waits between two laps. Nil goes straight on.
	Rest func(context.Context)
	// OnLap sees each lap once it is on disk. It may be nil, and must not block.
	OnLap func(runID string, lap messages.Lap)

	// entered is the run if the ledger has it already. Of a RunByAgent, only the lap that the session holds is made.
	entered *messages.RunRecord
	// memory stands in for Gate in a run that waits for a memory, and paces the laps.
	memory *memoryGate
}

// errClosing is the error of a step that the session's end cut off. It counts as a cancellation.
var errClosing = errors.New("the session is ending")

// Session is what a run needs from its session.
type Session interface {
	actors.Hub
	Supervisor() *actors.Supervisor
	// HubNow returns the time by the hub's clock, which stored times are compared with. It may block.
	HubNow(ctx context.Context) time.Time
	// Subscribe passes the hub's events for a topic to fn, until cancel is called.
	Subscribe(topic string, fn func(messages.Event)) (cancel func())
}

// Run makes the run in an actor of its own and returns how it ended. When ctx
// ends, the run is recorded and returned as killed.
func Run(ctx context.Context, session Session, l Loop) (messages.LoopResult, error) {
	r := &runner{session: session, loop: l}
	if l.entered != nil {
		age := session.HubNow(ctx).Sub(l.entered.StartedAt)
		r.engine.Started = time.Now().Add(-age)
	}
	result, err := r.run(ctx)
	if err != nil {
		return messages.LoopResult{}, err
	}
	return *result, nil
}

// run hands r to its actor, and does not touch it again. It and its callers pass the result as a pointer: their
// frames are most of what a waiting loop costs.
func (r *runner) run(ctx context.Context) (*messages.LoopResult, error) {
	ref, err := r.session.Supervisor().Start(actors.Spec{
		Name: "loop", Temporary: true, Routes: runnerRoutes, Ended: r.ended,
		Start: func(self *actors.Self) (any, error) {
			r.self = self
			return r, nil
		},
	})
	if err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, func() { ref.Tell(cancelled{}) })()
	end, err := actors.Ask(context.WithoutCancel(ctx), ref, actors.Origin{}, drive{})
	if err != nil {
		<-ref.Done() // The actor has failed or been stopped, and closes the run as it ends.
		return nil, err
	}
	return end.result, end.err
}

// ended closes the run of an actor that failed.
func (r *runner) ended(failed bool) {
	r.stopListening()
	if failed && r.turn.RunID != "" {
		// If this fails too, the run ends with the session.
		_, _ = actors.AskHub(context.Background(), r.session, messages.AbandonRun{RunID: r.turn.RunID, Detail: "the loop failed; the log has the details"})
	}
}

type (
	drive  struct{ messages.Local[runEnd] }
	runEnd struct {
		result *messages.LoopResult
		err    error
	}
	cancelled struct{}
	// watchLost says that the hub may have lost a memory gate's watch, or its news.
	watchLost struct{}
)

var runnerRoutes = []actors.Route{
	actors.Handle((*runner).drive), actors.On((*runner).cancel), actors.On((*runner).memoryPassed), actors.On((*runner).renewWatch),
}

// runner is the actor of one run. It has no restarts: a runner or gate that
// panics is that lap's error, and the ledger holds all that must last.
type runner struct {
	self    *actors.Self
	session Session
	loop    Loop
	call    actors.Call[runEnd]

	engine      Engine
	turn        Turn
	ledger      []messages.LedgerRow
	finding     *messages.GateFinding
	interrupt   context.CancelFunc
	unsubscribe func()
	// cancelNap is set between the laps of a memory gate.
	cancelNap func()
}

func (r *runner) drive(call actors.Call[runEnd], _ drive) {
	r.call = call
	if r.loop.memory != nil {
		r.loop.memory.listen(r.self.Ref())
	}
	if run := r.loop.entered; run != nil {
		r.engine.Bounds = run.Bounds
		r.engine.Laps, r.engine.Tokens, r.engine.Unchanged = run.Last.Lap, run.Gate.Tokens, run.Gate.Unchanged
		r.turn.RunID = run.ID
		r.watchForEnd()
		r.beginLap()
		return
	}
	r.engine.Bounds, r.engine.Started = r.loop.Bounds, time.Now()
	r.self.Go(func(ctx context.Context) func() {
		run, err := actors.AskHub(ctx, r.session, messages.StartRun{Name: r.loop.Name, Bounds: r.loop.Bounds, Task: r.loop.Task})
		return func() {
			if err != nil {
				call.Reply(runEnd{err: err})
				r.self.Stop()
				return
			}
			r.turn.RunID = run.ID
			r.watchForEnd()
			r.beginLap()
		}
	})
}

// watchForEnd cancels the run when it is ended from elsewhere. The event is lost
// while the link is down, so each new stream is followed by a look at the ledger.
func (r *runner) watchForEnd() {
	id := r.turn.RunID
	look := func(ctx context.Context) func() {
		if run, err := actors.AskHub(ctx, r.session, messages.LoopShow{RunID: id, Limit: 1}); err == nil && run.Status != messages.StatusRunning {
			return func() { r.cancel(cancelled{}) }
		}
		return nil
	}
	ended := r.session.Subscribe(messages.RunEnded{RunID: id}.Topic(), func(messages.Event) { r.self.Ref().Tell(cancelled{}) })
	rejoined := r.session.Subscribe(messages.Name(messages.Welcome{}), func(messages.Event) { r.self.Later(func() { r.self.Go(look) }) })
	r.unsubscribe = func() {
		ended()
		rejoined()
	}
}

func (r *runner) cancel(cancelled) {
	r.engine.Cancelled = true
	if r.interrupt != nil {
		r.interrupt()
	}
	r.rouse()
}

func (r *runner) stopListening() {
	if r.unsubscribe != nil {
		r.unsubscribe()
		r.unsubscribe = nil
	}
	if r.loop.memory != nil {
		r.loop.memory.stopListening()
	}
}

// nap waits for a memory gate's next lap, without a goroutine.
func (r *runner) nap() {
	gate := r.loop.memory
	if gate.passed != nil {
		r.beginLap()
		return
	}
	r.interrupt = nil
	r.cancelNap = r.self.After(min(gate.poll, time.Until(r.engine.Deadline())), r.rouse)
}

func (r *runner) rouse() {
	if r.cancelNap != nil {
		r.cancelNap()
		r.cancelNap = nil
		r.beginLap()
	}
}

func (r *runner) beginLap() {
	outcome := r.engine.Begin(time.Now())
	r.turn.Lap, r.finding = r.engine.Laps, nil
	switch {
	case outcome != nil:
		r.record(outcome)
	case r.loop.Runner == nil:
		r.ran(Report{}, nil)
	default:
		step(r, r.loop.Runner, r.ran)
	}
}

func (r *runner) ran(report Report, err error) {
	if outcome := r.engine.Ran(time.Now(), report, err); outcome != nil {
		r.record(outcome)
		return
	}
	if r.loop.memory != nil {
		r.checkMemory()
		return
	}
	step(r, r.loop.Gate, r.judged)
}

func (r *runner) judged(verdict Verdict, err error) {
	r.turn.Feedback, r.finding = verdict.Detail, verdict.finding
	r.record(r.engine.Judged(time.Now(), verdict, err))
}

// step runs a part of the loop outside the mailbox, where cancellation and the wall clock can cut it off.
func step[T any](r *runner, part func(context.Context, Turn) (T, error), then func(T, error)) {
	ctx, interrupt := context.WithCancel(context.Background())
	r.interrupt = interrupt
	turn, deadline := r.turn, r.engine.Deadline()
	r.self.Go(func(alive context.Context) (next func()) {
		defer interrupt()
		defer context.AfterFunc(alive, interrupt)()
		if !deadline.IsZero() {
			var stop context.CancelFunc
			ctx, stop = context.WithDeadline(ctx, deadline)
			defer stop()
		}
		var value T
		var err error
		defer func() {
			if p := recover(); p != nil {
				err = fmt.Errorf("panic: %v", p)
			}
			next = func() {
				r.engine.Cancelled = r.engine.Cancelled || errors.Is(err, errClosing)
				then(value, err)
			}
		}()
		value, err = part(ctx, turn)
		return nil
	})
}

// record makes a lap durable. Only then does the next begin.
func (r *runner) record(o *Outcome) {
	o.Lap.Detail = messages.Clip(o.Lap.Detail, messages.MaxLapDetail)
	if r.loop.memory != nil && r.loop.memory.recorded(o) {
		r.recorded(messages.RunRecord{ID: r.turn.RunID, Status: o.Status, Reason: o.Reason, Last: o.Lap, Evidence: o.Evidence})
		return
	}
	var lap messages.Request[messages.RunRecord] = messages.RecordLap{
		RunID: r.turn.RunID, Lap: o.Lap, Status: o.Status, Reason: o.Reason, Evidence: o.Evidence, Finding: r.finding, Unchanged: r.engine.Unchanged,
	}
	if o.Status == messages.StatusKilled && r.loop.entered != nil && r.loop.entered.ByAgent() {
		lap = messages.DropLap{RunID: r.turn.RunID} // Such a run outlives the call and the session.
	}
	r.self.Go(func(ctx context.Context) func() {
		run, err := actors.AskHub(ctx, r.session, lap)
		if err != nil {
			return func() {
				r.stopListening()
				r.call.Reply(runEnd{err: unrecorded(err)})
				r.abandon("a lap could not be recorded: " + err.Error())
			}
		}
		if r.loop.OnLap != nil {
			r.loop.OnLap(run.ID, run.Last)
		}
		return func() { r.recorded(run) }
	})
}

// unrecorded keeps the failure to record a lap from reading as a refusal, after which a call's idempotency key would be free again.
func unrecorded(err error) error {
	switch failure := messages.AsError(err); failure.Code {
	case messages.HubUnreachable, messages.StorageFull, messages.Cancelled, messages.LapLost:
		return err
	default:
		return messages.Errorf(messages.Internal, "the lap has run, and could not be recorded: %v", err)
	}
}

func (r *runner) recorded(run messages.RunRecord) {
	result := resultOf(run, run.StartedAt.Add(time.Since(r.engine.Started)))
	if n := len(r.ledger); n > 0 && r.ledger[n-1].Lap == run.Last.Lap { // The run was ended from elsewhere, which amends its newest lap.
		r.ledger = r.ledger[:n-1]
	}
	r.ledger = append(r.ledger, result.Ledger...)
	switch {
	case run.Status != messages.StatusRunning || run.ByAgent():
		r.stopListening()
		if len(r.ledger) > 0 {
			result.Ledger = r.ledger
		}
		r.finish(&result)
	case r.loop.memory != nil && !r.engine.Cancelled:
		r.nap()
	case r.loop.Rest == nil || r.engine.Cancelled:
		r.beginLap()
	default:
		rest := func(ctx context.Context, _ Turn) (messages.Done, error) {
			r.loop.Rest(ctx)
			return messages.Done{}, nil
		}
		step(r, rest, func(messages.Done, error) { r.beginLap() })
	}
}

// finish replies, once a watch that the run no longer needs has given up its place in the hub.
func (r *runner) finish(result *messages.LoopResult) {
	reply := func() {
		r.call.Reply(runEnd{result: result})
		r.self.Stop()
	}
	if r.loop.memory == nil || result.Passed {
		reply()
		return
	}
	end := r.loop.memory.endOfWatch()
	r.self.Go(func(ctx context.Context) func() {
		ctx, cancel := context.WithTimeout(ctx, dropWait)
		defer cancel()
		_, _ = actors.AskHub(ctx, r.session, end) // Otherwise it ends when its time is up.
		return reply
	})
}

// abandon keeps trying to close the run, so that it is not shown as running for as long as the session lives.
func (r *runner) abandon(detail string) {
	r.self.Go(func(ctx context.Context) func() {
		_, err := actors.AskHub(ctx, r.session, messages.AbandonRun{RunID: r.turn.RunID, Detail: detail})
		if err == nil || !messages.AsError(err).Retryable {
			return r.self.Stop
		}
		return func() { r.self.After(abandonRetry, func() { r.abandon(detail) }) }
	})
}
