package crewlatch

import (
	"cmp"
	"context"
	"fmt"

	"github.com/crewlatch/crewlatch/actors/session/crew"
	"github.com/crewlatch/crewlatch/actors/session/loop"
	"github.com/crewlatch/crewlatch/messages"
	"github.com/crewlatch/crewlatch/transport/tools"
)

// Agent is what does the work: a host's agent, or any command.
type Agent = loop.Agent

// CrewOptions configure System.RunCrew.
type CrewOptions struct {
	// Dir decides the project. Empty is the current directory.
	Dir string
	// Agents is how many workers there are. 0 is messages.DefaultCrewAgents.
	Agents int
	Agent  Agent
	Bounds messages.CrewBounds
	// OnStatus sees each change in a worker's status, one at a time. It may be nil, and must not block.
	OnStatus func(messages.WorkerStatus)
}

// RunCrew has workers claim the project's tasks, run the agent in each one's work tree and land the result. It returns when
// no task can go on without a person, a bound is spent, or ctx ends. No work is lost then, and the next run carries on.
func (sys *System) RunCrew(ctx context.Context, opts CrewOptions) (messages.CrewSummary, error) {
	agents, b := cmp.Or(opts.Agents, messages.DefaultCrewAgents), opts.Bounds
	switch {
	case agents < 1 || agents > messages.MaxCrewAgents:
		return messages.CrewSummary{}, messages.Errorf(messages.InvalidInput, "a crew has 1 to %d agents, not %d", messages.MaxCrewAgents, agents)
	case min(int64(b.TaskLaps), b.TaskTokens, int64(b.TaskTime), b.Tokens, int64(b.Time), int64(b.Attempts)) < 0 || b.TaskLaps > messages.MaxIterations:
		return messages.CrewSummary{}, messages.Errorf(messages.InvalidInput, "no bound may be negative, and a task has at most %d laps", messages.MaxIterations)
	}
	if err := opts.Agent.Validate(); err != nil {
		return messages.CrewSummary{}, err
	}
	members := make([]crew.Member, agents)
	for i := range members {
		s, err := sys.NewSession(SessionOptions{Agent: fmt.Sprintf("crew-%d", i+1), AgentType: cmp.Or(opts.Agent.Host, "runner"), Dir: opts.Dir})
		if err != nil {
			return messages.CrewSummary{}, err
		}
		defer s.Close()
		members[i].Session = s.inner
		if err = s.Join(ctx); err == nil {
			members[i].Claims, err = tools.ClaimsOf(s.inner)
		}
		if err != nil {
			return messages.CrewSummary{}, messages.AsError(err)
		}
	}
	return crew.Run(ctx, members, crew.Options{Agent: opts.Agent, Bounds: b, OnStatus: opts.OnStatus})
}
