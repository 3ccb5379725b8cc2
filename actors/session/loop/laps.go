package loop

import (
	"context"
	"fmt"
	"time"

	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/messages"
)

const (
	// joinWait is how long one request waits for the lap that another session holds.
	joinWait = time.Minute
	// lapProgressEvery is the time between reports of a call that waits for a lap.
	lapProgressEvery = 5 * time.Second
	// dropWait bounds giving back a lap that may have been granted to a request that failed.
	dropWait = time.Second
)

// pendingLap is a lap of a RunByAgent, which can outlast the call that began it.
type pendingLap struct {
	cancel context.CancelFunc
	// callers counts the calls that wait for it. It belongs to Gates.mu.
	callers int
	// result and err are set when done is closed.
	done   chan struct{}
	result messages.LoopResult
	err    error
}

// Start opens a run that the agent drives, and makes its first lap. If the agent has one of that name open, it returns that.
func (g *Gates) Start(ctx context.Context, req messages.LoopRun, progress func(string)) (messages.LoopResult, error) {
	gate, wrong := g.Declared(req.Gate)
	started, err := g.enter(ctx, messages.StartGateRun{Name: req.Name, Bounds: req.Bounds(), Kind: messages.RunByAgent, Gate: req.Gate}, gate, wrong)
	if err != nil {
		return messages.LoopResult{}, err
	}
	result := resultOf(started.Run, g.session.HubNow(ctx))
	if started.Run.Last.Lap == 0 || started.Run.Session != "" {
		result, err = g.Lap(ctx, messages.LoopLap{RunID: started.Run.ID}, progress)
	} else if lap := g.uncollected(started.Run.ID); lap != nil {
		g.forget(started.Run.ID, lap) // This reply has its verdict.
	}
	result.Resumed = started.Resumed
	return result, err
}

// Lap makes the run's next lap, or joins the one that is under way in any session.
// If the last call that waits for a lap goes away, the lap is given up and does not count.
func (g *Gates) Lap(ctx context.Context, req messages.LoopLap, progress func(string)) (messages.LoopResult, error) {
	lap, err := g.join(req)
	if err != nil {
		return messages.LoopResult{}, err
	}
	patience, tick := time.NewTimer(g.patience), time.NewTicker(lapProgressEvery)
	defer patience.Stop()
	defer tick.Stop()
	for {
		select {
		case <-tick.C:
			progress(fmt.Sprintf("the gate of %s is running", req.RunID))
		case <-lap.done:
			g.forget(req.RunID, lap)
			return lap.result, lap.err
		case <-patience.C:
			g.leave(lap)
			return g.pending(ctx, req.RunID)
		case <-ctx.Done():
			if g.leave(lap) == 0 {
				lap.cancel()
				<-lap.done
				g.forget(req.RunID, lap)
			}
			return messages.LoopResult{}, messages.Errorf(messages.Cancelled, "the lap was given up; run %s is still open", req.RunID)
		}
	}
}

// pending shows a run without its last verdict, which the lap under way is about to replace.
func (g *Gates) pending(ctx context.Context, runID string) (messages.LoopResult, error) {
	run, err := actors.AskHub(ctx, g.session, messages.GetRun{RunID: runID})
	if err != nil || run.Status != messages.StatusRunning {
		return resultOf(run, g.session.HubNow(ctx)), err
	}
	run.Gate = &messages.GateRun{Name: run.Gate.Name, Tokens: run.Gate.Tokens, Unchanged: run.Gate.Unchanged}
	result := resultOf(run, g.session.HubNow(ctx))
	result.Ledger, result.LapPending, result.Next = result.Ledger[:0], true, "The gate is still running. Change nothing, and call loop_lap for its verdict."
	return result, nil
}

func (g *Gates) join(req messages.LoopLap) (*pendingLap, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.laps == nil {
		return nil, messages.Errorf(messages.Cancelled, "the session has ended")
	}
	lap := g.laps[req.RunID]
	if lap == nil {
		ctx, cancel := context.WithCancel(context.Background())
		lap = &pendingLap{cancel: cancel, done: make(chan struct{})}
		g.laps[req.RunID] = lap
		go func() { // Lap or Close waits for it.
			defer close(lap.done)
			defer cancel()
			if lap.result, lap.err = g.makeLap(ctx, req); lap.err == nil && ctx.Err() != nil && lap.result.Status == messages.StatusRunning {
				lap.err = messages.AsError(ctx.Err())
			}
		}()
	}
	lap.callers++
	return lap, nil
}

func (g *Gates) leave(lap *pendingLap) (callers int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	lap.callers--
	return lap.callers
}

func (g *Gates) uncollected(runID string) *pendingLap {
	g.mu.Lock()
	defer g.mu.Unlock()
	if lap := g.laps[runID]; lap != nil && lap.callers == 0 {
		return lap
	}
	return nil
}

func (g *Gates) forget(runID string, lap *pendingLap) {
	<-lap.done
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.laps[runID] == lap {
		delete(g.laps, runID)
	}
}

// makeLap runs the lap if the hub gives it to this session, and otherwise waits for the verdict of the one that has it.
func (g *Gates) makeLap(ctx context.Context, req messages.LoopLap) (messages.LoopResult, error) {
	for hold := (messages.HoldLap{RunID: req.RunID, After: req.After}); ; {
		run, err := actors.AskHub(ctx, g.session, hold)
		switch {
		case err != nil && ctx.Err() != nil:
			ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), dropWait)
			defer cancel()
			_, _ = actors.AskHub(ctx, g.session, messages.DropLap{RunID: req.RunID}) // The session's end frees it too.
			return messages.LoopResult{}, err
		case err != nil:
			return messages.LoopResult{}, err
		case run.Status != messages.StatusRunning:
			return resultOf(run, g.session.HubNow(ctx)), nil
		case hold.After != nil && run.Last.Lap > *hold.After:
			if joined := hold.Wait > 0; joined || g.unchanged(ctx, run) {
				return resultOf(run, g.session.HubNow(ctx)), nil
			}
			hold.After = nil
			continue
		case run.Session == g.session.ID():
			// The agent has had no turn before the first lap, so that one is not idle.
			report := Report{ClaimedDone: req.ClaimedDone, Tokens: req.Tokens, Note: req.Note, Changed: run.Last.Lap == 0}
			return Run(ctx, g.session, Loop{
				entered: &run, Gate: g.judgeOf(run).judge,
				Runner: func(context.Context, Turn) (Report, error) { return report, nil },
			})
		}
		hold.After, hold.Wait = new(run.Last.Lap), joinWait
	}
}

// unchanged reports whether the work tree is known to be as the run's newest lap left it.
func (g *Gates) unchanged(ctx context.Context, run messages.RunRecord) bool {
	tree, err := g.take(ctx, run)
	if err != nil {
		return false
	}
	defer g.spare.Store(tree)
	now, err := tree.Fingerprint(ctx)
	return err == nil && now.Sum == run.Gate.Last.Tree
}

// Close gives up the laps under way. Their runs stay open.
func (g *Gates) Close() {
	g.mu.Lock()
	laps := g.laps
	g.laps = nil
	g.mu.Unlock()
	for _, lap := range laps {
		lap.cancel()
	}
	for _, lap := range laps {
		<-lap.done
	}
}
