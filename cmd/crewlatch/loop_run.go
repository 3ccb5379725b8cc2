package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/crewlatch/crewlatch"
	"github.com/crewlatch/crewlatch/internal/headless"
	"github.com/crewlatch/crewlatch/messages"
)

// maxTaskBytes bounds a prompt file.
const maxTaskBytes = 16 << 20

// loopRunFlags are the flags of both kinds of run.
type loopRunFlags struct {
	req        messages.LoopRun
	command    crewlatch.CommandLoop
	agent      crewlatch.Agent
	promptFile string
	window     int
}

func loopRunCommand() *cobra.Command {
	f := loopRunFlags{req: messages.LoopRun{MaxIterations: new(int)}}
	cmd := &cobra.Command{
		Use:   "run NAME",
		Short: "Run a command until a gate passes, or wait for a memory; exits 0 only on DONE",
		Example: `  crewlatch loop run fix --gate tests --host claude --prompt-file task.md --max-wallclock 3h
  crewlatch loop run fix --gate-command 'go test ./...' --protect '**/*_test.go' --runner ./agent.sh
  crewlatch loop run ship --gate-query "build passed" --max-wallclock 2m`,
		Args:    cobra.ExactArgs(1),
		PreRunE: func(cmd *cobra.Command, args []string) error { return f.check(cmd, args[0]) },
	}
	flags, req := cmd.Flags(), &f.req
	flags.StringVar(&f.command.Gate, "gate", "", "a gate of crewlatch.toml")
	flags.StringVar(&f.command.GateCommand, "gate-command", "", "a command that is the gate, for this run alone")
	flags.StringArrayVar(&f.command.Protect, "protect", nil, "a glob of files that must not change under --gate-command; may be repeated")
	flags.StringVar(&f.command.Runner, "runner", "", "the command that works each lap; it gets the task and the gate's output on standard input")
	hostFlags(flags, &f.agent, 0)
	flags.StringVar(&f.promptFile, "prompt-file", "", "the file with the runner's task; - is standard input")
	flags.StringVar(&req.GateQuery, "gate-query", "", "words that must stand in one clause of a memory, not negated")
	flags.Float64Var(&req.GateMinScore, "gate-min-score", 0, "the least recall score that passes, 0 to 1")
	flags.StringVar(&req.GateTag, "gate-tag", "", "count only memories with this tag; gate:NAME waits for a real pass")
	flags.StringVar((*string)(&req.GateSince), "gate-since", "", "count only memories since an ISO time, an age like 2h, or now")
	flags.BoolVar(&req.GateAllowSelf, "gate-allow-self", false, "count this agent's own memories")
	flags.IntVar(req.MaxIterations, "max-iterations", messages.DefaultIterations, "the most laps, 1 to 200")
	flags.Var(seconds{&req.MaxWallclockS}, "max-wallclock", "the longest run (default 1h, at most 24h; for a memory 15s, at most 2m)")
	flags.Var(seconds{&req.PollIntervalS}, "poll-interval", "the time between looks at memory, at least 250ms (default 1s)")
	flags.Int64Var(&req.MaxTokens, "max-tokens", 0, "the token budget; 0 is none")
	flags.IntVar(&f.window, "no-progress-window", 0, "halt after this many laps in a row without change; 0 is never (default 3; for a memory 0)")
	return dataCommand(cmd, f.run, showLoopResult)
}

// hostFlags declares the flags that choose a host's agent.
func hostFlags(flags *pflag.FlagSet, agent *crewlatch.Agent, defaultRetries int) {
	flags.StringVar(&agent.Host, "host", "", "run this host's agent without a terminal: "+strings.Join(headless.Names(), ", "))
	flags.StringArrayVar(&agent.HostArgs, "host-arg", nil, "an argument to add to the host's command line; may be repeated")
	flags.IntVar(&agent.Retries, "runner-retries", defaultRetries, "how often an agent that fails is tried again in one lap, after growing pauses")
	flags.DurationVar(&agent.IdleTime, "idle-time", 0, "end an agent that has printed nothing for this long (default 15m for a host, and none for a runner)")
}

func (f *loopRunFlags) gateIsCommand() bool {
	return f.command.Gate != "" || f.command.GateCommand != ""
}

func (f *loopRunFlags) check(cmd *cobra.Command, name string) (err error) {
	if f.req.Name = name; cmd.Flags().Changed("no-progress-window") {
		f.req.NoProgressWindow = &f.window
	}
	c, onMemory := &f.command, f.req.Check() != messages.CheckGate{}
	c.Host, c.HostArgs, c.RunnerRetries, c.IdleTime = f.agent.Host, f.agent.HostArgs, f.agent.Retries, f.agent.IdleTime
	switch {
	case f.gateIsCommand() == onMemory || c.Gate != "" && c.GateCommand != "":
		return errors.New("give one of --gate, --gate-command and --gate-query")
	case len(c.Protect) > 0 && c.GateCommand == "":
		return errors.New("--protect goes with --gate-command; a declared gate has its own list")
	case onMemory && c.Runner+c.Host != "":
		return errors.New("--runner needs --gate or --gate-command, and so does --host")
	case c.Host != "" && (c.Runner != "" || f.promptFile == ""):
		return errors.New("--host takes the place of --runner, and needs --prompt-file")
	case c.Runner+c.Host == "" && (f.promptFile != "" || c.RunnerRetries != 0):
		return errors.New("--prompt-file needs --runner or --host, and so does --runner-retries")
	case f.promptFile != "":
		c.Task, err = readTask(f.promptFile)
	}
	return err
}

func readTask(path string) (task string, err error) {
	file := os.Stdin
	if path != "-" {
		if file, err = os.Open(path); err != nil {
			return "", err
		}
		defer file.Close()
	}
	data, err := readText(file, maxTaskBytes+1)
	switch {
	case err != nil:
		return "", err
	case len(data) > maxTaskBytes:
		return "", fmt.Errorf("%s is larger than %d bytes", path, maxTaskBytes)
	case bytes.IndexByte(data, 0) >= 0:
		return "", fmt.Errorf("%s holds NUL bytes, as UTF-16 without a byte order mark does; save it as UTF-8", path)
	}
	return strings.ReplaceAll(string(data), "\r\n", "\n"), nil
}

func (f *loopRunFlags) run(ctx context.Context, s *crewlatch.Session, _ []string) (messages.LoopResult, error) {
	live := func(text string) { fmt.Fprintln(os.Stderr, oneLine(text)) }
	if !f.gateIsCommand() {
		return s.LoopRun(crewlatch.WithProgress(ctx, live), f.req)
	}
	c := f.command
	c.Name, c.Bounds = f.req.Name, f.req.GateBounds()
	c.OnStart = func(runID string) {
		live(fmt.Sprintf("%s has started: at most %d laps and %s", runID, c.Bounds.MaxIterations, c.Bounds.MaxWallclock))
	}
	c.OnOutput = func(line string) { fmt.Fprintln(os.Stderr, "  |", printable(line)) }
	c.OnLap = func(runID string, lap messages.Lap) {
		live(fmt.Sprintf("%s lap %d: %s: %s", runID, lap.Lap, lap.Decision, lap.Detail))
	}
	return s.DriveCommand(ctx, c)
}

func showLoopResult(r messages.LoopResult) error {
	showFindings(r)
	if r.Status == messages.StatusPause {
		fmt.Println(r.Next)
	}
	if r.Reason == "" {
		return say("%s after lap %d of %s", r.Status, r.Laps, r.RunID)
	}
	return say("%s (%s) at lap %d of %s", r.Status, r.Reason, r.Laps, r.RunID)
}

// seconds is a flag that takes a duration or a plain number of seconds, and stays nil unless given.
type seconds struct{ value **float64 }

func (seconds) String() string { return "" }
func (seconds) Type() string   { return "duration" }

func (s seconds) Set(text string) error {
	if _, err := strconv.ParseFloat(text, 64); err == nil {
		text += "s"
	}
	d, err := time.ParseDuration(text)
	if err != nil || d < 0 {
		return fmt.Errorf("%q is not a duration like 90s or 3h", text)
	}
	*s.value = new(d.Seconds())
	return nil
}
