package loop

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/crewlatch/crewlatch/internal/headless"
	"github.com/crewlatch/crewlatch/messages"
)

// CommandLoop is a run in which a command does each lap's work.
type CommandLoop struct {
	Name string
	// Bounds are taken as they are. The wall clock is required, and at most messages.MaxGateWallclock.
	Bounds messages.Bounds
	// Gate names a declared gate. Without one, GateCommand and Protect make a gate for this run alone.
	Gate        string
	GateCommand string
	Protect     []string
	// Runner is a shell command. It gets Task and the gate's last output on its standard input. Empty only runs the gate.
	Runner string
	Task   string
	// Host and HostArgs run a host's agent in place of Runner, and RunnerRetries is Retries. See Agent.
	Host          string
	HostArgs      []string
	RunnerRetries int
	IdleTime      time.Duration
	// OnOutput sees each line that the runner prints, and OnLap each lap once it is on disk. Either may be nil.
	OnOutput func(line string)
	OnLap    func(runID string, lap messages.Lap)
	// OnStart sees the run's id before the first lap. It may be nil.
	OnStart func(runID string)
}

func (c CommandLoop) work() *Work {
	work := &Work{
		Agent:        Agent{Host: c.Host, HostArgs: c.HostArgs, Runner: c.Runner, Retries: c.RunnerRetries, IdleTime: c.IdleTime},
		Conversation: headless.Start(c.Host), Task: func(context.Context) string { return c.Task }, MaxTokens: c.Bounds.MaxTokens,
	}
	if c.OnOutput != nil {
		work.OnOutput = func(_ messages.LineKind, line string) { c.OnOutput(line) }
	}
	return work
}

// Drive makes a CommandLoop's laps until it ends. When ctx ends, the run is recorded and returned as killed.
func (g *Gates) Drive(ctx context.Context, c CommandLoop) (messages.LoopResult, error) {
	gate := messages.Gate{Command: unixLines(c.GateCommand), Protect: c.Protect, Strict: true}
	var wrong, err error
	switch {
	case c.Gate == "":
		err = checkGate(gate)
	case c.GateCommand != "" || len(c.Protect) > 0:
		err = messages.Errorf(messages.InvalidInput, "a declared gate brings its own command and protected files")
	default:
		gate, wrong = g.Declared(c.Gate)
	}
	work := c.work()
	hasAgent := c.Runner != "" || c.Host != ""
	if hasAgent {
		err = cmp.Or(err, work.Validate())
	}
	if err == nil && c.Host != "" && work.Conversation == nil {
		err = messages.Errorf(messages.InvalidInput, "a loop runs one host; only a crew goes on with another")
	}
	if err != nil {
		return messages.LoopResult{}, err
	}
	if gate.HasBaseline() { // Whoever starts the runner has had their say on the work tree.
		if err := g.BeginSession(ctx, ""); err != nil {
			return messages.LoopResult{}, err
		}
		defer g.EndSession(ctx)
	}
	started, err := g.enter(ctx, messages.StartGateRun{Name: c.Name, Bounds: c.Bounds, Kind: messages.RunByCommand, Gate: c.Gate}, gate, wrong)
	if err != nil {
		return messages.LoopResult{}, err
	}
	if c.OnStart != nil {
		c.OnStart(started.Run.ID)
	}
	j := g.judgeOf(started.Run)
	l := Loop{entered: &started.Run, Gate: j.judge, OnLap: c.OnLap}
	if hasAgent {
		g.Meanwhile(g.LearnBaselines)
		l.Runner = func(ctx context.Context, turn Turn) (Report, error) {
			feedback := ""
			if j.last.Output != "" {
				feedback = fmt.Sprintf("After lap %d the check still fails (%s). Its output:\n\n%s\n", turn.Lap-1, turn.Feedback, Explain(j.last.Output, j.last.Tests))
			}
			return g.RunAgent(ctx, work, turn, feedback)
		}
	}
	return Run(ctx, g.session, l)
}
