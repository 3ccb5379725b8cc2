package loop

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/crewlatch/crewlatch/actors/session/shell"
	"github.com/crewlatch/crewlatch/internal/baseline"
	"github.com/crewlatch/crewlatch/internal/compress"
	"github.com/crewlatch/crewlatch/internal/failpoint"
	"github.com/crewlatch/crewlatch/internal/policy"
	"github.com/crewlatch/crewlatch/internal/settings"
	"github.com/crewlatch/crewlatch/internal/shellscript"
	"github.com/crewlatch/crewlatch/messages"
)

// check fills in what a baseline.Check needs from the session, and makes it.
func (g *Gates) check(ctx context.Context, root string, c baseline.Check) (baseline.Verdict, error) {
	if err := g.equip(root, g.land(), &c); err != nil {
		return baseline.Verdict{}, err
	}
	verdict, err := c.Judge(ctx)
	return verdict, g.masked(err)
}

// land is nil if the settings have none, or cannot be read.
func (g *Gates) land() *settings.Land {
	if declared, err := g.settings(); err == nil {
		return declared.Land
	}
	return nil
}

func (g *Gates) equip(root string, land *settings.Land, c *baseline.Check) (err error) {
	gate, setUp := c.Gate, &shell.Leftovers{}
	if c.Places, err = g.placesOf(root, !c.IsCommit, land, []messages.Gate{gate}, setUp); err != nil {
		return err
	}
	if !c.Store.InRepository() {
		c.Places.Checkouts, c.Places.Prefix, c.Places.Gates[0].Dir = []string{c.Store.Top}, "", gate.Dir
	}
	c.Stop, c.Run = setUp.End, func(ctx context.Context, command baseline.Command) (baseline.Result, error) {
		return g.runGate(ctx, gate, command)
	}
	c.Prove = (c.Prove || !c.IsCommit) && (land == nil || land.Proof != settings.ProofOff)
	if gate.Holdout != "" {
		c.Holdout, err = baseline.HoldoutDir(root, gate.Holdout)
	}
	return err
}

// Try runs a gate that need not be declared. What keeps it from running is part of the result.
func (g *Gates) Try(ctx context.Context, trial messages.GateTrial) (tried messages.TriedGate, err error) {
	c := baseline.Check{IsCommit: trial.Fresh}
	trial.Gate.TimeoutS = messages.TrialTimeout.Seconds()
	if c.Work, err = g.workOf(ctx, g.root, trial.Gate); err == nil {
		err = g.equip(g.root, nil, &c)
	}
	if c.Places.Include = trial.Include; err == nil && trial.Fresh {
		c.Now, err = c.Store.Take(ctx, nil)
	}
	if err != nil {
		return tried, err
	}
	if tried, err = c.Try(ctx); err != nil {
		tried.Trouble = messages.AsError(g.masked(err)).Message
	}
	const maxOutput = 1500
	tried.Output = compress.Log(g.mask(tried.Output), maxOutput)
	return tried, ctx.Err()
}

// exitNotFound is the shell's code for a program that does not exist.
const exitNotFound = 127

// runGate runs a gate's command once. It is an error if the machine lacks something that no edit of the work tree can give it.
func (g *Gates) runGate(ctx context.Context, gate messages.Gate, c baseline.Command) (_ baseline.Result, err error) {
	for _, name := range gate.Env {
		if _, set := os.LookupEnv(name); !set {
			return baseline.Result{}, fmt.Errorf("it needs the variable %s, which this process does not have. "+
				"A person sets it where the agent's host starts, and runs `crewlatch init` so that the host passes it on", name)
		}
	}
	command, timeout := cmp.Or(c.Script, gate.Command), messages.Seconds(gate.TimeoutS, 0, messages.MaxGateWallclock)
	if gate.Strict {
		if command, err = shellscript.Strict(command); err != nil {
			return baseline.Result{}, err
		}
	}
	if c.Timeout > 0 && (timeout == 0 || c.Timeout < timeout) {
		timeout = c.Timeout
	}
	var output explainer
	run := shell.Command{Script: command, Dir: c.Dir, Env: c.Env, Slot: gate.Slot, Tee: &output, Timeout: timeout}
	if c.Slow && gate.Slot == "" { // A slot says by itself how many run at once.
		env, done := g.shell.AwaitCores(ctx)
		defer done()
		maps.Copy(run.Env, env)
	}
	if !gate.KeepProcesses && !failpoint.On(failpoint.KeepLeftovers) {
		run.Leftovers, run.Lock = &shell.Leftovers{}, c.Lock
		defer run.Leftovers.End()
	}
	result, err := g.runCommand(ctx, run)
	if err != nil {
		return baseline.Result{}, err
	}
	if *result.ExitCode == exitNotFound {
		if missing := shellscript.MissingPrograms(gate.Command); len(missing) > 0 {
			return baseline.Result{}, fmt.Errorf("%s is not installed, or not on this process's PATH", strings.Join(missing, ", "))
		}
	}
	return baseline.Result{
		ExitCode: *result.ExitCode, TimedOut: result.State == messages.ShellTimedOut, Output: output.String(),
		Took: time.Duration(result.DurationMS) * time.Millisecond,
	}, nil
}

// WithoutTokens empties the variables that hold the token for pull requests, but for those that a gate asks for.
func (g *Gates) WithoutTokens(env map[string]string) map[string]string {
	declared, err := g.settings()
	if err != nil || declared.Land == nil || declared.Land.Via != settings.ViaPullRequest {
		return env
	}
	hidden := map[string]string{}
	for _, name := range policy.TokenVariables() {
		if _, set := os.LookupEnv(name); set {
			hidden[name] = ""
		}
	}
	for _, gate := range declared.Gates {
		maps.DeleteFunc(hidden, func(name, _ string) bool { return slices.Contains(gate.Env, name) })
	}
	maps.Copy(hidden, env)
	return hidden
}

// runCommand returns a command that completed or timed out. Any other end is an error.
func (g *Gates) runCommand(ctx context.Context, c shell.Command) (messages.ShellResult, error) {
	c.Private, c.Nice, c.Env = true, baseline.IsLearning(ctx), g.WithoutTokens(c.Env)
	result, err := g.shell.Run(ctx, c)
	switch {
	case ctx.Err() != nil && result.State != messages.ShellCompleted:
		return result, ctx.Err()
	case result.State == messages.ShellCancelled || messages.CodeOf(err) == messages.Cancelled:
		return result, errClosing
	case err == nil && result.State == messages.ShellLost:
		return result, messages.Errorf(messages.Unavailable, "the command was lost (%s); try again", result.Notice).RetryAfter(0)
	default:
		return result, err
	}
}
