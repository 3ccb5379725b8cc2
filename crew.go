package crewlatch

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/actors/session/crew"
	"github.com/crewlatch/crewlatch/actors/session/loop"
	"github.com/crewlatch/crewlatch/internal/headless"
	"github.com/crewlatch/crewlatch/messages"
	"github.com/crewlatch/crewlatch/transport/tools"
)

// Agent is what does the work: a host's agent, or any command.
type Agent struct {
	// Host is claude, codex, gemini or opencode, which is run without a terminal and keeps its conversation from lap to lap.
	// A crew takes several, separated by commas, and uses the first that can work.
	Host string
	// HostArgs are added to its command line. With several hosts, each starts with its host's name and a colon.
	HostArgs []string
	// Runner is a shell command to run in place of a Host. It gets the task on standard input.
	Runner string
	// Retries is how often a run that fails is tried again within one lap.
	Retries int
	// IdleTime ends a run that has printed nothing for so long. 0 is messages.DefaultIdleTime for a host, and no bound for a runner.
	IdleTime time.Duration
}

// Hosts returns the names in Host, or one empty name for a Runner.
func (a Agent) Hosts() []string { return loop.Agent(a).Hosts() }

// Validate says what keeps the agent from being run.
func (a Agent) Validate() error { return loop.Agent(a).Validate() }

// CrewOptions configure System.RunCrew.
type CrewOptions struct {
	// Dir decides the project. Empty is the current directory.
	Dir string
	// Target is the branch to land on. Empty is the one that the settings name.
	Target string
	// Agents is how many workers there are. 0 is messages.DefaultCrewAgents.
	Agents int
	Agent  Agent
	Bounds messages.CrewBounds
	// Watch keeps the crew waiting for new tasks and for a person's answers, until ctx ends or a bound is spent.
	Watch bool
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
	case min(int64(b.TaskLaps), b.TaskTokens, int64(b.TaskTime), b.Tokens, int64(b.Time), int64(b.Attempts)) < 0 || b.TaskLaps > messages.MaxIterations || !(b.CostUSD >= 0):
		return messages.CrewSummary{}, messages.Errorf(messages.InvalidInput, "no bound may be negative, and a task has at most %d laps", messages.MaxIterations)
	}
	if err := opts.Agent.Validate(); err != nil {
		return messages.CrewSummary{}, err
	}
	hosts := opts.Agent.Hosts()
	for _, host := range hosts {
		if host != "" && b.CostUSD > 0 && b.Tokens == 0 && !headless.ReportsCost(host) {
			return messages.CrewSummary{}, messages.Errorf(messages.InvalidInput, "%s reports no cost, so a bound on that would not hold it; bound the tokens too", host)
		}
	}
	var project string
	members := make([]crew.Member, agents)
	for i := range members {
		s, err := sys.NewSession(SessionOptions{Agent: fmt.Sprintf("crew-%d", i+1), AgentType: cmp.Or(hosts[0], "runner"), Dir: opts.Dir})
		if err != nil {
			return messages.CrewSummary{}, err
		}
		defer s.Close()
		if members[i].Session = s.inner; i == 0 {
			project = s.inner.Project.ID
			defer s.RunNotify()()
		}
		if err = s.Join(ctx); err == nil {
			members[i].Claims, err = tools.ClaimsOf(s.inner)
		}
		if err != nil {
			return messages.CrewSummary{}, messages.AsError(err)
		}
		members[i].Claims.Target = opts.Target
	}
	if err := members[0].Claims.Resume(ctx); err != nil {
		return messages.CrewSummary{}, messages.AsError(err)
	}
	return crew.Run(ctx, members, crew.Options{Project: project, Agent: loop.Agent(opts.Agent), Bounds: b, Watch: opts.Watch, OnStatus: opts.OnStatus})
}

// recallWait is how long TellTask waits for a landing to be taken back.
const recallWait = 10 * time.Second

// TellTask writes a note on a task, which its agent is given before its work can land. The word of a person, who acts
// as messages.CommandAgent, also takes back a landing that is under way. It fails if the task has ended first.
func (s *Session) TellTask(ctx context.Context, id, text string) (messages.Task, error) {
	task, err := s.TaskUpdate(ctx, messages.TaskUpdate{ID: id, Action: messages.TaskNoteAction, Note: text})
	for until := time.Now().Add(recallWait); err == nil && task.State == messages.TaskLanding && messages.IsPerson(s.Agent()) && time.Now().Before(until); {
		task, err = actors.AskHub(ctx, s.inner, messages.AwaitTask{ID: id, Seen: task.State, Landing: task.Landing, Wait: time.Until(until)})
	}
	if err == nil && task.State.Ended() {
		err = messages.Errorf(messages.NotReady, "%s is %s, so no agent will read this. It is kept as a note", task.ID, task.State)
	}
	return task.Brief(), err
}

// PlanTasks has a host's agent read the repository and write a plan for a goal, which ImportPlan can read. It changes nothing.
// onOutput sees what the agent says and does, and may be nil.
func (s *Session) PlanTasks(ctx context.Context, goal string, agent Agent, onOutput func(messages.LineKind, string)) (messages.DraftPlan, error) {
	if len(agent.Hosts()) > 1 || agent.Host == "" {
		return messages.DraftPlan{}, messages.Errorf(messages.InvalidInput, "a plan is written by one host; name it")
	}
	if err := cmp.Or(messages.CheckText("the goal", goal, messages.MaxTaskBody), agent.Validate()); err != nil {
		return messages.DraftPlan{}, err
	}
	return withPart(s, tools.GatesOf, func(gates *loop.Gates) (messages.DraftPlan, error) {
		check := func(ctx context.Context, plan string) (messages.PlanImported, error) {
			return s.ImportPlan(ctx, []byte(plan), messages.PlanOptions{DryRun: true})
		}
		return crew.Planner{Gates: gates, Root: s.inner.Project.Root, Agent: loop.Agent(agent), Check: check, OnOutput: onOutput}.Plan(ctx, goal)
	})
}
