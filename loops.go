package crewlatch

import (
	"context"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/crewlatch/crewlatch/actors/session/loop"
	"github.com/crewlatch/crewlatch/internal/project"
	"github.com/crewlatch/crewlatch/messages"
	"github.com/crewlatch/crewlatch/transport/mcpserver"
	"github.com/crewlatch/crewlatch/transport/tools"
)

// LoopRun runs the first lap on the declared req.Gate, after which LoopLap runs the others.
// Without one it waits until a memory states req.GateQuery, and returns the run as killed when ctx ends.
func (s *Session) LoopRun(ctx context.Context, req messages.LoopRun) (messages.LoopResult, error) {
	result, err := call[*messages.LoopResult](ctx, s, "loop_run", req) // A pointer keeps a waiting caller's stack small.
	if err != nil {
		return messages.LoopResult{}, err
	}
	return *result, nil
}

// LoopHistory lists the runs of a name, newest first.
func (s *Session) LoopHistory(ctx context.Context, req messages.LoopHistory) (messages.History, error) {
	return call[messages.History](ctx, s, "loop_history", req)
}

// LoopShow lists a run's laps.
func (s *Session) LoopShow(ctx context.Context, req messages.LoopShow) (messages.Laps, error) {
	return call[messages.Laps](ctx, s, "loop_show", req)
}

// LoopCancel ends a run at once, whichever session drives it.
func (s *Session) LoopCancel(ctx context.Context, req messages.LoopCancel) (messages.Cancellation, error) {
	return call[messages.Cancellation](ctx, s, "loop_cancel", req)
}

func withGates[R any](s *Session, use func(*loop.Gates) (R, error)) (result R, err error) {
	return withPart(s, tools.GatesOf, use)
}

// Checks returns the session's gates, for the command line's hooks. It is no part of the promised API.
func (s *Session) Checks() (*loop.Gates, error) { return tools.GatesOf(s.inner) }

// LoopLap runs the gate of one of the agent's open runs again, or joins the lap that is under way.
// After messages.ShellPatience it returns with LapPending, and the next call joins that lap.
func (s *Session) LoopLap(ctx context.Context, req messages.LoopLap) (messages.LoopResult, error) {
	return call[messages.LoopResult](ctx, s, "loop_lap", req)
}

// OpenLoops lists the runs in this project that the agent drives with LoopLap, oldest first.
func (s *Session) OpenLoops(ctx context.Context) (messages.OpenLoops, error) {
	return withGates(s, func(g *loop.Gates) (messages.OpenLoops, error) { return g.Open(ctx) })
}

// Gates lists the gates that the project declares.
func (s *Session) Gates() (messages.GateList, error) { return withGates(s, (*loop.Gates).List) }

// CheckGate tries a declared gate once, under the pins that are held for it. It leaves none of its own.
func (s *Session) CheckGate(ctx context.Context, name string) (messages.LoopResult, error) {
	return withGates(s, func(g *loop.Gates) (messages.LoopResult, error) { return g.Check(ctx, name) })
}

// Repin accepts a gate and its protected files as they are now. Offer it to people only.
func (s *Session) Repin(ctx context.Context, name string) (messages.Repinned, error) {
	return withGates(s, func(g *loop.Gates) (messages.Repinned, error) { return g.Repin(ctx, name) })
}

// Review returns a run's newest verdict with the diff of its work, and what its held-out tests printed. Offer it to people only.
func (s *Session) Review(ctx context.Context, runID string) (messages.Review, error) {
	return withGates(s, func(g *loop.Gates) (messages.Review, error) { return g.Review(ctx, runID) })
}

// ReviewRepin returns the changes that Repin would accept.
func (s *Session) ReviewRepin(ctx context.Context, name string) (messages.Review, error) {
	return withGates(s, func(g *loop.Gates) (messages.Review, error) { return g.ReviewRepin(ctx, name) })
}

// Settle answers a paused run, and tells its agent by mail. A pass ends as done or halted. A disputed run goes on, with
// the disputed tests accepted or not. Approval is refused if the content has changed since the pause. Offer it to people only.
func (s *Session) Settle(ctx context.Context, runID string, approve bool, reason string) (messages.LoopResult, error) {
	return withGates(s, func(g *loop.Gates) (messages.LoopResult, error) { return g.Settle(ctx, runID, approve, reason) })
}

func withGatesDo(s *Session, use func(*loop.Gates) error) error {
	_, err := withGates(s, func(g *loop.Gates) (messages.Done, error) { return messages.Done{}, use(g) })
	return err
}

// TakeBaseline records the work tree for the gates that have a baseline. Call it before the agent can act, unless ServeMCP serves
// the session, which does. A gate that has a baseline already keeps it, and takes up what a person has changed since the last turn.
func (s *Session) TakeBaseline(ctx context.Context) error {
	return withGatesDo(s, func(g *loop.Gates) error { return g.TakeBaseline(ctx) })
}

// BeginTurn is TakeBaseline for the moment at which the agent gets a prompt. Until EndTurn, every change in the work tree is an agent's.
func (s *Session) BeginTurn(ctx context.Context) error {
	return withGatesDo(s, func(g *loop.Gates) error { return g.BeginTurn(ctx, s.Agent()) })
}

// OpenStopRuns opens a run on each on_stop gate that has to check the agent's turn before it ends, but for those in judged. LoopLap drives them.
func (s *Session) OpenStopRuns(ctx context.Context, judged ...string) (messages.StopRuns, error) {
	return withGates(s, func(g *loop.Gates) (messages.StopRuns, error) {
		return g.OpenStopRuns(ctx, loop.Stop{Agent: s.Agent(), Judged: judged})
	})
}

// EndTurn says that the agent has stopped, so that what changes next is a person's doing. With closing, it says only that the conversation is over.
func (s *Session) EndTurn(ctx context.Context, closing bool) error {
	return withGatesDo(s, func(g *loop.Gates) error { return g.EndTurn(ctx, s.Agent(), closing) })
}

// ClaudeChannel has Session.ServeMCP also announce new mail on the transport, as a Claude Code channel.
func ClaudeChannel(transport mcp.Transport) mcp.Transport {
	return mcpserver.ClaudeChannel{Transport: transport}
}

// Hook answers one run of a host's hook, as `crewlatch hook` asks it. It makes
// one attempt, starts no hub, and waits for as long as ctx allows.
func (sys *System) Hook(ctx context.Context, hook messages.Hook) (messages.HookAnswer, error) {
	hook.Origin.Project = project.HubID(hook.Origin.Project, sys.Home(), sys.member != nil)
	reply, err := sys.link.Ask(ctx, messages.Envelope{}, hook)
	if err != nil {
		return messages.HookAnswer{}, err
	}
	return messages.As[messages.HookAnswer](reply)
}
