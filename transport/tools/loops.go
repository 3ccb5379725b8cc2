package tools

import (
	"context"
	"fmt"

	"github.com/crewlatch/crewlatch/actors/loop"
	"github.com/crewlatch/crewlatch/messages"
)

var loopTools = []*Tool{
	New(Info{
		Name:        "loop_run",
		Description: "Wait until another agent remembers a fact that states gate_query. Only the gate gives DONE; a spent bound gives HALT.",
	}, loopRun),
	forward[messages.LoopHistory](Info{Name: "loop_history", ReadOnly: true, Description: "List a loop's runs, newest first."}),
	forward[messages.LoopShow](Info{Name: "loop_show", ReadOnly: true, Description: "List a run's laps."}),
	forward[messages.LoopCancel](Info{Name: "loop_cancel", Destructive: true, Idempotent: true, Description: "Stop a run at once."}),
}

func loopRun(ctx context.Context, call *Call, req messages.LoopRun) (messages.LoopResult, error) {
	l, err := loop.OnMemory(call.Session, req)
	if err != nil {
		return messages.LoopResult{}, err
	}
	l.OnLap = func(runID string, lap messages.Lap) {
		call.Progress(fmt.Sprintf("%s lap %d: %s: %s", runID, lap.Lap, lap.Decision, lap.Detail))
	}
	return loop.Run(ctx, call.Session, l)
}
