package main

import (
	"context"
	"fmt"
	"os"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/crewlatch/crewlatch"
	"github.com/crewlatch/crewlatch/messages"
)

func loopRunCommand() *cobra.Command {
	req := messages.LoopRun{MaxIterations: new(int)}
	cmd := &cobra.Command{
		Use:     "run NAME --gate-query WORDS",
		Short:   "Wait until a memory states the query; exits 0 only on DONE",
		Example: `  crewlatch loop run ship --gate-query "build passed" --max-wallclock 2m`,
		Args:    cobra.ExactArgs(1),
	}
	flags := cmd.Flags()
	flags.StringVar(&req.GateQuery, "gate-query", "", "words that must stand in one clause of a memory, not negated")
	flags.Float64Var(&req.GateMinScore, "gate-min-score", 0, "the least recall score that passes, 0 to 1")
	flags.StringVar(&req.GateTag, "gate-tag", "", "count only memories with this tag")
	flags.StringVar((*string)(&req.GateSince), "gate-since", "", "count only memories since an ISO time, an age like 2h, or now")
	flags.BoolVar(&req.GateAllowSelf, "gate-allow-self", false, "count this agent's own memories")
	flags.IntVar(req.MaxIterations, "max-iterations", messages.DefaultIterations, "the most laps, 1 to 200")
	flags.Var(seconds{&req.MaxWallclockS}, "max-wallclock", "the longest wait, at most 2m (default 15s)")
	flags.Var(seconds{&req.PollIntervalS}, "poll-interval", "the time between laps, at least 250ms (default 1s)")
	flags.Int64Var(&req.MaxTokens, "max-tokens", 0, "the token budget; 0 is none")
	flags.IntVar(&req.NoProgressWindow, "no-progress-window", 0, "halt after this many laps in a row without change; 0 is never")
	cobra.CheckErr(cmd.MarkFlagRequired("gate-query"))
	return dataCommand(cmd, func(ctx context.Context, s *crewlatch.Session, args []string) (messages.LoopResult, error) {
		req.Name = args[0]
		return s.LoopRun(crewlatch.WithProgress(ctx, func(text string) { fmt.Fprintln(os.Stderr, oneLine(text)) }), req)
	}, func(r messages.LoopResult) error {
		return say("%s (%s) at lap %d of %s", r.Status, r.Reason, r.Laps, r.RunID)
	})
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
