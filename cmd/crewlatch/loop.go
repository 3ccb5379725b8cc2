package main

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/crewlatch/crewlatch"
	"github.com/crewlatch/crewlatch/messages"
)

func loopCommand() *cobra.Command {
	return group("loop", "Run and inspect gated loops",
		loopRunCommand(), loopListCommand(), loopOpenCommand(), loopLapCommand(), loopHistoryCommand(), loopShowCommand(),
		loopCancelCommand(), loopReviewCommand(), loopApproveCommand(), loopRejectCommand())
}

func pageFlags(cmd *cobra.Command, limit, offset *int, defaultLimit int) {
	cmd.Flags().IntVar(limit, "limit", defaultLimit, "how many to list")
	cmd.Flags().IntVar(offset, "offset", 0, "how many to skip")
}

func sayMore(more bool, next int) error {
	if !more {
		return nil
	}
	return say("There are more: --offset %d", next)
}

func loopListCommand() *cobra.Command {
	var req messages.ListRuns
	cmd := &cobra.Command{Use: "list [WORD...]", Short: "List this project's runs, the open ones first; words keep those with that name, agent, gate or status"}
	cmd.Flags().BoolVar(&req.AllProjects, "all", false, "list the runs of every project")
	pageFlags(cmd, &req.Limit, &req.Offset, messages.DefaultPageLimit)
	return dataCommand(cmd, func(ctx context.Context, s *crewlatch.Session, args []string) (messages.RunList, error) {
		req.Filter = strings.Join(args, " ")
		return s.Runs(ctx, req)
	}, func(list messages.RunList) error {
		err := printTable(list.Runs, "No such runs.", []string{"RUN", "NAME", "STATUS", "REASON", "LAPS", "AGENT", "TIME"}, func(r messages.RunOverview) []string {
			return []string{r.ID, r.Name, string(r.Status), string(r.Reason), strconv.Itoa(r.Last.Lap), r.Agent, localTime(cmp.Or(r.Last.TS, r.StartedAt))}
		})
		return cmp.Or(err, sayMore(list.HasMore, req.Offset+list.Count))
	})
}

// describeLap returns whole lines on why a lap failed, or nothing.
func describeLap(lap messages.Lap) string {
	text := listLine("Failed", lap.Failed)
	for _, part := range [][2]string{{"Note: ", lap.Note}, {"Dispute: ", lap.Dispute}, {"", lap.Excerpt}} {
		if part[1] != "" {
			text += part[0] + part[1] + "\n"
		}
	}
	if text == "" {
		return ""
	}
	return fmt.Sprintf("\nLap %d\n%s", lap.Lap, indented(text))
}

func loopHistoryCommand() *cobra.Command {
	var req messages.LoopHistory
	cmd := &cobra.Command{Use: "history NAME", Short: "List a loop's runs in this project, newest first", Args: cobra.ExactArgs(1)}
	pageFlags(cmd, &req.Limit, &req.Offset, messages.DefaultHistoryLimit)
	return dataCommand(cmd, func(ctx context.Context, s *crewlatch.Session, args []string) (messages.History, error) {
		req.Name = args[0]
		return s.LoopHistory(ctx, req)
	}, func(h messages.History) error {
		err := printTable(h.Runs, "No runs of "+req.Name+" in this project.", []string{"RUN", "STATUS", "REASON", "LAPS", "AGENT", "TIME"},
			func(r messages.RunSummary) []string {
				return []string{r.RunID, string(r.Status), string(r.Reason), strconv.Itoa(r.Laps), r.Agent, localTime(r.TS)}
			})
		if err != nil {
			return err
		}
		return sayMore(h.HasMore, req.Offset+h.Count)
	})
}

func loopShowCommand() *cobra.Command {
	var req messages.LoopShow
	cmd := &cobra.Command{Use: "show RUN_ID", Short: "List a run's laps", Args: cobra.ExactArgs(1)}
	pageFlags(cmd, &req.Limit, &req.Offset, messages.DefaultShowLimit)
	return dataCommand(cmd, func(ctx context.Context, s *crewlatch.Session, args []string) (messages.Laps, error) {
		req.RunID = args[0]
		return s.LoopShow(ctx, req)
	}, func(l messages.Laps) error {
		if err := say("%s: %s %s", l.Name, l.Status, l.Reason); err != nil {
			return err
		}
		showFindings(messages.LoopResult{Pass: l.Pass})
		err := printTable(l.Laps, "No laps yet.", []string{"LAP", "TIME", "DECISION", "CLAIMED DONE", "TOKENS", "DETAIL"},
			func(lap messages.Lap) []string {
				return []string{
					strconv.Itoa(lap.Lap), localTime(lap.TS), string(lap.Decision),
					strconv.FormatBool(lap.AgentClaimedDone), strconv.FormatInt(lap.Tokens, 10), lap.Detail,
				}
			})
		if err != nil {
			return err
		}
		for _, lap := range l.Laps {
			fmt.Print(describeLap(lap))
		}
		return sayMore(l.HasMore, req.Offset+l.Count)
	})
}

func loopCancelCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "cancel RUN_ID", Short: "Stop a run at once", Args: cobra.ExactArgs(1)}
	return dataCommand(cmd, func(ctx context.Context, s *crewlatch.Session, args []string) (messages.Cancellation, error) {
		return s.LoopCancel(ctx, messages.LoopCancel{RunID: args[0]})
	}, func(c messages.Cancellation) error {
		if c.Cancelled {
			return say("%s is cancelled.", c.RunID)
		}
		return say("%s had already ended: %s %s", c.RunID, c.Status, c.Reason)
	})
}
