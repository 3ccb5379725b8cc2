package loop

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/crewlatch/crewlatch/actors/session/shell"
	"github.com/crewlatch/crewlatch/messages"
)

// tokensLine starts the line of output with which a runner reports what it spent.
const tokensLine = "crewlatch-tokens:"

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
	// OnOutput sees each line that the runner prints, and OnLap each lap once it is on disk. Either may be nil.
	OnOutput func(line string)
	OnLap    func(runID string, lap messages.Lap)
	// OnStart sees the run's id before the first lap. It may be nil.
	OnStart func(runID string)
}

// Drive makes a CommandLoop's laps until it ends. When ctx ends, the run is recorded and returned as killed.
func (g *Gates) Drive(ctx context.Context, c CommandLoop) (messages.LoopResult, error) {
	gate := messages.Gate{Command: c.GateCommand, Protect: c.Protect}
	var wrong, err error
	switch {
	case c.Gate == "":
		err = checkGate(gate)
	case c.GateCommand != "" || len(c.Protect) > 0:
		err = messages.Errorf(messages.InvalidInput, "a declared gate brings its own command and protected files")
	default:
		gate, wrong = g.Declared(c.Gate)
	}
	if c.Runner != "" {
		err = cmp.Or(err, messages.CheckCommand("the runner", c.Runner))
	}
	if err != nil {
		return messages.LoopResult{}, err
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
	if c.Runner != "" {
		l.Runner = func(ctx context.Context, turn Turn) (Report, error) { return g.work(ctx, c, turn, j.last.Output) }
	}
	return Run(ctx, g.session, l)
}

func (g *Gates) work(ctx context.Context, c CommandLoop, turn Turn, gateOutput string) (Report, error) {
	input := c.Task
	if gateOutput != "" {
		input = fmt.Sprintf("%s\n\nAfter lap %d the check still fails (%s). Its output:\n\n%s\n", strings.TrimRight(c.Task, "\r\n"), turn.Lap-1, turn.Feedback, gateOutput)
	}
	output := runnerOutput{show: c.OnOutput}
	result, err := g.runCommand(ctx, shell.Command{
		Script: c.Runner, Stdin: input, Tee: &output,
		Env: map[string]string{"CREWLATCH_RUN_ID": turn.RunID, "CREWLATCH_LAP": strconv.Itoa(turn.Lap)},
	})
	output.flush(output.take)
	if err == nil && *result.ExitCode != 0 {
		err = fmt.Errorf("it exited with %d", *result.ExitCode)
	}
	return Report{Tokens: output.tokens}, err
}

// runnerOutput passes on a runner's lines and adds up the tokens that they report.
type runnerOutput struct {
	lines
	show   func(string)
	tokens int64
}

func (o *runnerOutput) Write(p []byte) (int, error) {
	o.split(p, o.take)
	return len(p), nil
}

func (o *runnerOutput) take(line string) {
	if text, ok := strings.CutPrefix(strings.TrimSpace(line), tokensLine); ok {
		if n, err := strconv.ParseInt(strings.TrimSpace(text), 10, 64); err == nil && n > 0 {
			o.tokens += min(n, maxTokens-o.tokens)
		}
	}
	if o.show != nil {
		o.show(line)
	}
}
