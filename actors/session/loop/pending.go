package loop

import (
	"context"
	"time"

	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/messages"
)

// The messages of pendingLaps.
type (
	// awaitLap joins a run's lap, or begins one with begin. It is answered with nil when the wait is over first.
	// With no begin, it only discards a verdict that no call waits for.
	awaitLap struct {
		messages.Local[*lapEnd]
		runID string
		begin func(context.Context) (messages.LoopResult, error)
	}
	lapEnd struct {
		result messages.LoopResult
		err    error
	}
	// giveUpLap cancels a lap that no call waits for, and is answered once that has ended.
	giveUpLap struct {
		messages.Local[*lapEnd]
		runID string
	}
)

// pendingLaps is the actor for a session's laps of runs that agents drive. A lap can outlast the call that began it.
type pendingLaps struct {
	self *actors.Self
	// laps holds, by run, the lap whose verdict no call has collected.
	laps map[string]*pendingLap
	// learning says that work of Meanwhile's is under way.
	learning bool
}

type pendingLap struct {
	cancel context.CancelFunc
	// callers wait for the verdict, and leavers only for the end of a lap that they gave up.
	callers map[actors.Call[*lapEnd]]struct{}
	leavers []actors.Call[*lapEnd]
	// queued came after the lap was given up, and begin the next.
	queued []func()
	end    *lapEnd
}

func startPendingLaps(supervisor *actors.Supervisor) (*actors.Ref, error) {
	return supervisor.Start(actors.Spec{
		Name: "laps", Restarts: actors.StandardBudget, Inline: true,
		Routes: []actors.Route{actors.Handle((*pendingLaps).await), actors.Handle((*pendingLaps).giveUp), actors.On((*pendingLaps).meanwhile)},
		Start: func(self *actors.Self) (any, error) {
			return &pendingLaps{self: self, laps: map[string]*pendingLap{}}, nil
		},
	})
}

func (p *pendingLaps) await(call actors.Call[*lapEnd], req awaitLap) {
	lap := p.laps[req.runID]
	switch {
	case lap != nil && lap.end != nil:
		delete(p.laps, req.runID)
		call.Reply(lap.end)
		return
	case req.begin == nil:
		call.Reply(nil)
		return
	case lap == nil:
		lap = p.begin(req)
	case len(lap.leavers) > 0:
		lap.queued = append(lap.queued, func() { p.await(call, req) })
		return
	}
	lap.callers[call] = struct{}{}
	call.Park(func() {
		delete(lap.callers, call)
		call.Reply(nil)
	})
}

func (p *pendingLaps) begin(req awaitLap) *pendingLap {
	ctx, cancel := context.WithCancel(context.Background())
	lap := &pendingLap{cancel: cancel, callers: map[actors.Call[*lapEnd]]struct{}{}}
	p.laps[req.runID] = lap
	p.self.Go(func(alive context.Context) func() {
		defer cancel()
		defer context.AfterFunc(alive, cancel)()
		result, err := req.begin(ctx)
		if err == nil && ctx.Err() != nil && result.Status == messages.StatusRunning {
			err = messages.AsError(ctx.Err())
		}
		return func() { p.ended(req.runID, lap, &lapEnd{result, err}) }
	})
	return lap
}

func (p *pendingLaps) ended(runID string, lap *pendingLap, end *lapEnd) {
	lap.end = end
	delivered := len(lap.leavers) > 0
	for call := range lap.callers {
		delivered = delivered || call.Context().Err() == nil
		call.Reply(end)
	}
	for _, call := range lap.leavers {
		call.Reply(end)
	}
	if delivered {
		delete(p.laps, runID)
	}
	for _, retry := range lap.queued {
		retry()
	}
}

func (p *pendingLaps) giveUp(call actors.Call[*lapEnd], req giveUpLap) {
	lap := p.laps[req.runID]
	if lap == nil || lap.end != nil {
		delete(p.laps, req.runID)
		call.Reply(nil)
		return
	}
	for other := range lap.callers {
		if other.Context().Err() == nil {
			call.Reply(nil)
			return
		}
	}
	lap.leavers = append(lap.leavers, call)
	lap.cancel()
}

// awaitLap waits for a run's lap, begun with begin if there is none, until the session's patience is over.
// If the last call that waits for a lap goes away, the lap is given up and does not count.
func (g *Gates) awaitLap(ctx context.Context, runID string, progress func(string), begin func(context.Context) (messages.LoopResult, error)) (messages.LoopResult, error) {
	laps, err := g.laps()
	if err != nil {
		return messages.LoopResult{}, err
	}
	for deadline := time.Now().Add(g.patience); ; progress("the gate of " + runID + " is running") {
		until := time.Now().Add(min(time.Until(deadline), lapProgressEvery))
		end, err := actors.Ask(ctx, laps, actors.Origin{WaitUntil: until}, awaitLap{runID: runID, begin: begin})
		switch {
		case end != nil:
			return end.result, end.err
		case ctx.Err() != nil:
			_, _ = actors.Ask(context.WithoutCancel(ctx), laps, actors.Origin{}, giveUpLap{runID: runID}) // An actor that has ended has given it up.
			return messages.LoopResult{}, messages.Errorf(messages.Cancelled, "the lap was given up; run %s is still open", runID)
		case err != nil:
			return messages.LoopResult{}, err
		case !time.Now().Before(deadline):
			return g.pending(ctx, runID)
		}
	}
}

// discardVerdict forgets a lap that has ended, because the caller has its verdict from the hub.
func (g *Gates) discardVerdict(ctx context.Context, runID string) {
	if laps, err := g.laps(); err == nil {
		_, _ = actors.Ask(ctx, laps, actors.Origin{}, awaitLap{runID: runID})
	}
}

// Close gives up the laps under way. Their runs stay open.
func (g *Gates) Close() {
	defer g.setUps.endAll()
	if laps, err := g.laps(); err == nil {
		laps.Stop()
	}
}
