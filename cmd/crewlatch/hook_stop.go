package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/crewlatch/crewlatch"
	"github.com/crewlatch/crewlatch/messages"
)

// maxGateText keeps the reason within what hosts pass on.
const maxGateText = 6000

// runLaps runs a lap of each run that holds the conversation, up to the first that sends the agent back to work.
func (h hookRun) runLaps(ctx context.Context, a messages.HookAnswer) []byte {
	var endings []string
	for _, open := range a.Runs {
		result, err := h.lap(ctx, a.Agent, open)
		switch {
		case err != nil:
			endings = append(endings, fmt.Sprintf("the gate of loop %s could not be run: %v", quoted(open.Run.Name), err))
		case result.Status == messages.StatusRunning:
			return h.event.Refuse(backToWork(open.Run, result))
		default:
			endings = append(endings, fmt.Sprintf("loop %s is %s (%s) at lap %d", quoted(open.Run.Name), result.Status, result.Reason, result.Laps))
		}
	}
	quick, cancel := context.WithTimeout(ctx, hookPatience)
	defer cancel()
	h.request.Kind = messages.HookTurnEnd
	_, _ = h.sys.Hook(quick, h.request) // Otherwise the turn's locks end when they have been idle.
	return h.event.Notice("crewlatch: " + strings.Join(endings, "; "))
}

func (h hookRun) lap(ctx context.Context, agent string, open messages.HookRun) (result messages.LoopResult, err error) {
	s, err := h.sys.NewSession(crewlatch.SessionOptions{Agent: agent, Beside: true, AgentType: h.event.Host, Dir: open.Run.Gate.Root})
	if err != nil {
		return result, err
	}
	defer s.Close()
	// Ending its turn is the agent's claim to be done.
	lap := messages.LoopLap{RunID: open.Run.ID, ClaimedDone: true, After: &open.After}
	for result.LapPending = true; result.LapPending && err == nil; {
		result, err = s.LoopLap(ctx, lap)
	}
	return result, err
}

func backToWork(run messages.RunRecord, result messages.LoopResult) string {
	text := fmt.Sprintf("crewlatch: loop %s is not done: its gate failed on lap %d of %d.", quoted(run.Name), result.Laps, run.Bounds.MaxIterations)
	if len(result.Tampered) > 0 {
		text += "\nRestore these protected files: " + listed(result.Tampered)
	}
	return fmt.Sprintf("%s\n%s\nFix the cause, then end your turn again or call loop_lap(run_id=%q).", text, messages.Clip(result.GateOutput, maxGateText), run.ID)
}
