package tools

import (
	"context"
	"fmt"

	"github.com/crewlatch/crewlatch/actors/session/loop"
	"github.com/crewlatch/crewlatch/internal/policy"
	"github.com/crewlatch/crewlatch/messages"
	"github.com/crewlatch/crewlatch/transport/session"
)

var loopTools = []*Tool{
	New(Info{
		Name: "loop_run", OpenWorld: true,
		Description: "With gate: run that check; while RUNNING, fix the code, then call loop_lap. With gate_query: wait for another agent's memory. Only the gate gives DONE.",
	}, loopRun),
	New(Info{Name: "loop_lap", OpenWorld: true, Description: "Run your open run's gate again. Editing its protected files fails the lap."}, loopLap),
	forward[messages.LoopHistory](Info{Name: "loop_history", ReadOnly: true, Description: "List a loop's runs, newest first."}),
	forward[messages.LoopShow](Info{Name: "loop_show", ReadOnly: true, Description: "List a run's laps."}),
	forward[messages.LoopCancel](Info{Name: "loop_cancel", Destructive: true, Idempotent: true, Description: "Stop a run at once."}),
}

// loopRun keeps its frame small, since thousands may wait in it.
func loopRun(ctx context.Context, call *Call, req messages.LoopRun) (*messages.LoopResult, error) {
	if req.Gate != "" {
		return startGateRun(ctx, call, &req)
	}
	watcher, _ := session.Part(call.Session, func(s *session.Session) (*loop.Watcher, error) { return loop.NewWatcher(s), nil })
	return watcher.Run(ctx, &req, func(runID string, lap messages.Lap) {
		if lap.Decision == messages.DecisionContinue { // The last lap is in the result, which it would only hold up.
			call.Progress(fmt.Sprintf("%s lap %d: %s: %s", runID, lap.Lap, lap.Decision, lap.Detail))
		}
	})
}

func startGateRun(ctx context.Context, call *Call, req *messages.LoopRun) (*messages.LoopResult, error) {
	gates, err := GatesOf(call.Session)
	if err != nil {
		return nil, err
	}
	result, err := gates.Start(ctx, *req, call.Progress)
	return &result, err
}

func loopLap(ctx context.Context, call *Call, req messages.LoopLap) (messages.LoopResult, error) {
	gates, err := GatesOf(call.Session)
	if err != nil {
		return messages.LoopResult{}, err
	}
	return gates.Lap(ctx, req, call.Progress)
}

// GatesOf returns a session's way to its project's gates.
func GatesOf(s *session.Session) (*loop.Gates, error) {
	return session.Part(s, func(s *session.Session) (*loop.Gates, error) {
		sh, err := ShellOf(s)
		if err != nil {
			return nil, err
		}
		gates := loop.NewGates(s, sh, s.Project.Root, s.Project.Settings, func(text string) string {
			rules, err := PolicyOf(s)
			if err != nil { // The known formats are masked even under settings that cannot be read.
				rules = policy.New(nil, s.Policy)
			}
			return rules.Mask(text)
		})
		s.OnClose(gates.Close)
		return gates, nil
	})
}
