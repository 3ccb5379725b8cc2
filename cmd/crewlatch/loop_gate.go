package main

import (
	"context"
	"fmt"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/crewlatch/crewlatch"
	"github.com/crewlatch/crewlatch/messages"
)

func loopOpenCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "open", Short: "List the runs that an agent has open in this project", Args: cobra.NoArgs}
	return dataCommand(cmd, func(ctx context.Context, s *crewlatch.Session, _ []string) (messages.OpenLoops, error) {
		return s.OpenLoops(ctx)
	}, func(open messages.OpenLoops) error {
		return printTable(open.Runs, "This agent has no open run here. --agent names another.", []string{"RUN", "NAME", "GATE", "STATUS", "LAPS"},
			func(r messages.LoopResult) []string {
				return []string{r.RunID, r.Name, r.Gate, string(r.Status), strconv.Itoa(r.Laps)}
			})
	})
}

func loopLapCommand() *cobra.Command {
	var req messages.LoopLap
	cmd := &cobra.Command{Use: "lap RUN_ID", Short: "Run one lap of an agent's open run, to its verdict; exits 0 only on DONE", Args: cobra.ExactArgs(1)}
	cmd.Flags().BoolVar(&req.ClaimedDone, "claimed-done", false, "record that the agent says it is done")
	cmd.Flags().Int64Var(&req.Tokens, "tokens", 0, "the tokens spent since the last lap")
	cmd.Flags().StringVar(&req.Note, "note", "", "a note for the ledger")
	return dataCommand(cmd, func(ctx context.Context, s *crewlatch.Session, args []string) (messages.LoopResult, error) {
		for req.RunID = args[0]; ; {
			if result, err := s.LoopLap(ctx, req); err != nil || !result.LapPending {
				return result, err
			}
		}
	}, showLoopResult)
}

func loopApproveCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "approve RUN_ID", Short: "End a paused run as DONE; asks on the terminal", Args: cobra.ExactArgs(1)}
	return dataCommand(cmd, func(ctx context.Context, s *crewlatch.Session, args []string) (messages.LoopResult, error) {
		run, err := s.LoopShow(ctx, messages.LoopShow{RunID: args[0], Limit: 1})
		switch {
		case err != nil:
		case run.Status != messages.StatusPause || run.Pass == nil:
			err = messages.Errorf(messages.InvalidInput, "run %s is %s, and not awaiting approval", run.RunID, run.Status)
		default:
			err = confirmOnTerminal(ctx, fmt.Sprintf("%s\nApprove the run %q?", describePass(run.Pass), run.Name))
		}
		if err != nil {
			return messages.LoopResult{}, err
		}
		return s.Approve(ctx, args[0])
	}, func(r messages.LoopResult) error { return say("%s is approved: %s", r.RunID, r.Status) })
}

// rejection is a run that was halted on purpose, so the command has succeeded.
type rejection struct{ messages.LoopResult }

func (rejection) Succeeded() bool { return true }

func loopRejectCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "reject RUN_ID", Short: "Halt a paused run", Args: cobra.ExactArgs(1)}
	return dataCommand(cmd, func(ctx context.Context, s *crewlatch.Session, args []string) (rejection, error) {
		result, err := s.Reject(ctx, args[0])
		return rejection{result}, err
	}, func(r rejection) error { return say("%s is rejected: %s", r.RunID, r.Status) })
}
