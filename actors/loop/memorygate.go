package loop

import (
	"context"
	"fmt"
	"time"

	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/actors/text"
	"github.com/crewlatch/crewlatch/messages"
)

// OnMemory returns the loop that a loop_run call describes: no runner, and a gate that waits for a memory.
func OnMemory(hub actors.Hub, req messages.LoopRun) (Loop, error) {
	if len(text.NewPhrase(req.Check().Query).Groups()) == 0 {
		return Loop{}, text.ErrNoWords
	}
	g := &memoryGate{hub: hub, check: req.Check(), poll: req.Poll()}
	if since, _ := req.GateSince.Time(time.Now()); !since.IsZero() {
		// An age counts from the run's start, not from each lap.
		g.check.Since = messages.Since(since.UTC().Format(time.RFC3339Nano))
	}
	return Loop{Name: req.Name, Bounds: req.Bounds(), Gate: g.judge, Rest: g.rest}, nil
}

// memoryGate rests inside the hub: the hub holds its question until a memory
// passes or the poll interval ends, and that answer is the next lap's verdict.
type memoryGate struct {
	hub   actors.Hub
	check messages.CheckGate
	poll  time.Duration

	// answer is the hub's answer during the last rest, if there was one.
	answer   *messages.GateVerdict
	nearMiss string
}

func (g *memoryGate) rest(ctx context.Context) {
	check := g.check
	check.Wait = g.poll
	// After a failure the next lap asks again, and reports it if it lasts.
	if answer, err := actors.AskHub(ctx, g.hub, check); err == nil {
		g.answer = &answer
	}
}

func (g *memoryGate) judge(ctx context.Context, turn Turn) (Verdict, error) {
	if g.answer == nil {
		answer, err := actors.AskHub(ctx, g.hub, g.check)
		if err != nil {
			return Verdict{}, err
		}
		g.answer = &answer
	}
	answer := *g.answer
	g.answer, g.check.After = nil, answer.Checked
	if e := answer.Evidence; e != nil {
		return Verdict{Passed: true, Evidence: e, Detail: fmt.Sprintf("memory %d by %s: %s", e.MemoryID, e.Author, e.Excerpt)}, nil
	}
	verdict := Verdict{Detail: "no memory states it yet", Changed: answer.NearMiss != "" && turn.Lap > 1}
	if answer.NearMiss != "" {
		g.nearMiss = answer.NearMiss
	}
	if g.nearMiss != "" {
		verdict.Detail = g.nearMiss
	}
	return verdict, nil
}
