package tools

import (
	"context"
	"fmt"
	"time"

	"github.com/crewlatch/crewlatch/actors/session/loop"
	"github.com/crewlatch/crewlatch/internal/policy"
	"github.com/crewlatch/crewlatch/messages"
	"github.com/crewlatch/crewlatch/transport/session"
)

// gateOutput are the keys of a loop's results that can hold what a command printed.
var gateOutput = []string{"gate_output", "detail", "message", "note", "excerpt", "dispute"}

var loopTools = []*Tool{
	New(Info{
		Name: "loop_run", OpenWorld: true,
		Description: "With gate: run that check; while RUNNING, fix the code, then call loop_lap. With gate_query: wait for another agent's memory. Only the gate gives DONE.",
	}, loopRun).with(traits{
		maskOnly: gateOutput, resume: resumeLap, overHTTP: toAgents,
		sourceFree: func(args any) bool { return args.(messages.LoopRun).Gate == "" },
		cwd:        func(args any) string { return args.(messages.LoopRun).Cwd },
		hosted: func(t *Tool) {
			t.Description, t.OpenWorld, t.unlisted = "Wait for another agent's memory that states gate_query. Only that gives DONE.", false, []string{"gate", "cwd"}
		},
	}),
	New(Info{Name: "loop_lap", OpenWorld: true, Description: "Run your open run's gate again. You may add tests; the old ones must still pass."}, loopLap).with(traits{maskOnly: gateOutput, resume: resumeLap}),
	forward[messages.LoopHistory](Info{Name: "loop_history", ReadOnly: true, Description: "List a loop's runs, newest first."}).with(readsHub),
	forward[messages.LoopShow](Info{Name: "loop_show", ReadOnly: true, Description: "List a run's laps."}).with(traits{
		effect: noEffect, sourceFree: always, maskOnly: gateOutput, overHTTP: toAgentsAndReaders,
	}),
	forward[messages.LoopCancel](Info{Name: "loop_cancel", Destructive: true, Idempotent: true, Description: "Stop a run at once."}).with(writesHubAtOnce),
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

// resumeLap gives a repeated call the verdict of the lap that the first call left pending.
func resumeLap(ctx context.Context, call *Call, stored messages.RawJSON) (any, error) {
	first, err := messages.As[messages.LoopResult](stored)
	if err != nil || !first.LapPending {
		return nil, err
	}
	gates, err := GatesOf(call.Session)
	if err != nil {
		return nil, err
	}
	return gates.Collect(ctx, first.RunID, first.Laps, call.Progress)
}

// GatesOf returns an agent's way to the gates of the session's work tree.
func GatesOf(s *session.Session) (*loop.Gates, error) {
	first, err := session.Part(s, func(s *session.Session) (*loop.Gates, error) {
		sh, err := ShellOf(s)
		if err != nil {
			return nil, err
		}
		gates := loop.NewGates(s, sh, s.Project.Root, s.Project.Settings, maskOf(s))
		s.OnClose(gates.Close)
		return gates, nil
	})
	if err != nil {
		return nil, err
	}
	return session.TreePart(s, func(s *session.Session) (*loop.Gates, error) {
		return first.In(s.Project.Root, s.Project.Settings, maskOf(s)), nil
	})
}

func maskOf(s *session.Session) func(string) string {
	return func(text string) string {
		rules, err := PolicyOf(s)
		if err != nil { // The known formats are masked even under settings that cannot be read.
			rules = policy.New(nil, s.Policy)
		}
		return rules.Mask(text)
	}
}

// baselineWait keeps a handshake within what hosts allow it.
const baselineWait = 8 * time.Second

// BeginSession takes the baselines of the project's gates before the session's agent can act. The returned function ends the
// agent's time in the work tree. In a project whose gates need no baseline, both do nothing.
func BeginSession(ctx context.Context, s *session.Session) (end func()) {
	if s.Hosted() || s.Restricted {
		return func() {}
	}
	learnAtEdits(s)
	if declared, err := s.Project.Settings(); err != nil || !declared.NeedBaselines() {
		return func() {}
	}
	ctx, cancel := context.WithTimeout(ctx, baselineWait)
	defer cancel()
	gates, err := GatesOf(s)
	if err == nil {
		err = gates.BeginSession(ctx, s.Agent())
	}
	if err != nil {
		s.Log.Warn("the gates' baselines could not be taken, so they will go by the last commit", "error", err)
		return func() {}
	}
	return func() { gates.EndSession(ctx) }
}

// learnAtEdits has the session learn the baseline's tests once its agent changes a file. A talk that changes nothing runs no test.
func learnAtEdits(s *session.Session) {
	session.On(s, func(edit messages.EditBegun) {
		gates, err := GatesOf(s)
		if err != nil || s.Hosted() || s.Restricted {
			return
		}
		gates.Meanwhile(func(ctx context.Context) error {
			there, err := s.In(edit.Root)
			if err != nil {
				return err
			}
			gates, err := GatesOf(there)
			if err != nil {
				return err
			}
			return gates.LearnBaselines(ctx)
		})
	})
}
