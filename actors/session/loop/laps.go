package loop

import (
	"context"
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

// Start opens a run that the agent drives, and makes its first lap. If the agent has one of that name open, it returns that.
func (g *Gates) Start(ctx context.Context, req messages.LoopRun, progress func(string)) (messages.LoopResult, error) {
	gate, wrong := g.Declared(req.Gate)
	started, err := g.enter(ctx, messages.StartGateRun{Name: req.Name, Bounds: req.Bounds(), Kind: messages.RunByAgent, Gate: req.Gate, MustPass: req.MustPass}, gate, wrong)
	if err != nil {
		return messages.LoopResult{}, err
	}
	result := resultOf(started.Run, g.session.HubNow(ctx))
	if started.Run.Last.Lap == 0 || started.Run.Session != "" {
		result, err = g.Lap(ctx, messages.LoopLap{RunID: started.Run.ID}, progress)
	} else {
		g.discardVerdict(ctx, started.Run.ID)
	}
	result.Resumed = started.Resumed
	return result, err
}

// Lap makes the run's next lap, or joins the one that is under way in any session.
// If the last call that waits for a lap goes away, the lap is given up and does not count.
func (g *Gates) Lap(ctx context.Context, req messages.LoopLap, progress func(string)) (messages.LoopResult, error) {
	lap := func() (messages.LoopResult, error) {
		return g.awaitLap(ctx, req.RunID, progress, func(ctx context.Context) (messages.LoopResult, error) { return g.makeLap(ctx, req) })
	}
	result, err := lap()
	if req.Dispute != "" && result.Status == messages.StatusRunning && !result.LapPending { // The call has joined a lap that was under way.
		result, err = lap()
	}
	if req.Dispute != "" && result.LapPending {
		result.Next = "The gate is still running, so the dispute is not filed yet. Call loop_lap with it again."
	}
	return result, err
}

// Collect waits for the lap that followed lap number after. It makes that lap only if it was given up.
func (g *Gates) Collect(ctx context.Context, runID string, after int, progress func(string)) (messages.LoopResult, error) {
	run, err := actors.AskHub(ctx, g.session, messages.GetRun{RunID: runID})
	if err != nil {
		return messages.LoopResult{}, err
	}
	if run.Last.Lap > after {
		g.discardVerdict(ctx, runID)
		return resultOf(run, g.session.HubNow(ctx)), nil
	}
	return g.Lap(ctx, messages.LoopLap{RunID: runID, After: &after}, progress)
}

// pending shows a run without its last verdict, which the lap under way is about to replace.
func (g *Gates) pending(ctx context.Context, runID string) (messages.LoopResult, error) {
	run, err := actors.AskHub(ctx, g.session, messages.GetRun{RunID: runID})
	if err != nil || run.Status != messages.StatusRunning {
		return resultOf(run, g.session.HubNow(ctx)), err
	}
	run.Gate = &messages.GateRun{Name: run.Gate.Name, Root: run.Gate.Root, Tokens: run.Gate.Tokens, Unchanged: run.Gate.Unchanged}
	result := resultOf(run, g.session.HubNow(ctx))
	result.Ledger, result.LapPending, result.Next = result.Ledger[:0], true, "The gate is still running. Change nothing, and call loop_lap for its verdict."
	return result, nil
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
			report := Report{ClaimedDone: req.ClaimedDone, AtStop: req.AtStop, Tokens: req.Tokens, Note: g.mask(req.Note), Changed: run.Last.Lap == 0}
			j := g.judgeOf(run)
			j.dispute = g.mask(req.Dispute)
			return Run(ctx, g.session, Loop{
				entered: &run, Gate: j.judge,
				Runner: func(context.Context, Turn) (Report, error) { return report, nil },
			})
		}
		hold.After, hold.Wait = new(run.Last.Lap), joinWait
	}
}

// unchanged reports whether the work tree is known to be as the run's newest lap left it.
func (g *Gates) unchanged(ctx context.Context, run messages.RunRecord) bool {
	v, err := g.viewOf(ctx, run)
	return err == nil && run.Gate.Last.Dispute == "" && v.now.Tree == run.Gate.Last.Tree
}
