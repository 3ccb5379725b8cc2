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
		mentionAttention(ctx, cmd, s)
		return s.OpenLoops(ctx)
	}, func(open messages.OpenLoops) error {
		return printTable(open.Runs, "This agent has no open run here. --agent names another, and `crewlatch loop list` has all.", []string{"RUN", "NAME", "GATE", "STATUS", "LAPS"},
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
	cmd.Flags().StringVar(&req.Dispute, "dispute", "", "why a test is wrong; pauses the run for a person")
	return dataCommand(cmd, func(ctx context.Context, s *crewlatch.Session, args []string) (messages.LoopResult, error) {
		for req.RunID = args[0]; ; {
			if result, err := s.LoopLap(ctx, req); err != nil || !result.LapPending {
				return result, err
			}
		}
	}, showLoopResult)
}

func loopReviewCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "review RUN_ID", Short: "Show a run's newest verdict with the diff of its work", Args: cobra.ExactArgs(1)}
	return dataCommand(cmd, func(ctx context.Context, s *crewlatch.Session, args []string) (messages.Review, error) {
		review, err := s.Review(ctx, args[0])
		if review.HoldoutOutput = ""; err == nil {
			showHoldout(ctx, s, *review.Run)
		}
		return review, err
	}, func(r messages.Review) error {
		fmt.Print(printable(describeChanges(r)))
		if r.Dispute != "" {
			fmt.Println(printable("The agent disputes a test: " + r.Dispute))
		}
		return showLoopResult(*r.Run)
	})
}

// answered is a run that a person has decided on, so the command has succeeded whatever the run's status.
type answered struct{ messages.LoopResult }

func (answered) Succeeded() bool { return true }

func loopApproveCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "approve RUN_ID", Short: "Approve a paused run's pass or dispute; shows the diff and asks on the terminal", Args: cobra.ExactArgs(1)}
	reason := cmd.Flags().String("reason", "", "a word for the agent")
	return dataCommand(cmd, func(ctx context.Context, s *crewlatch.Session, args []string) (answered, error) {
		review, err := s.Review(ctx, args[0])
		switch {
		case err != nil:
		case review.Run.Status != messages.StatusPause:
			err = messages.Errorf(messages.InvalidInput, "run %s is %s, and not awaiting approval", review.Run.RunID, review.Run.Status)
		case review.Dispute != "":
			err = confirmOnTerminal(ctx, fmt.Sprintf("%sAccept the test and protected files as they are, and let the run %q go on?", describeReview(review), review.Run.Name))
		default:
			err = confirmOnTerminal(ctx, fmt.Sprintf("%sApprove the run %q?", describeReview(review), review.Run.Name))
		}
		if err != nil {
			return answered{}, err
		}
		result, err := s.Settle(ctx, args[0], true, *reason)
		return answered{result}, err
	}, func(r answered) error {
		if r.Answer != nil && r.Answer.AcceptsNothing {
			return say("%s is approved: %s. No test had changed, so nothing was accepted; the agent is told to correct it first.", r.RunID, r.Status)
		}
		return say("%s is approved: %s", r.RunID, r.Status)
	})
}

func loopRejectCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "reject RUN_ID", Short: "Reject a paused run's pass, which halts it, or its dispute", Args: cobra.ExactArgs(1)}
	reason := cmd.Flags().String("reason", "", "why; the agent gets it as mail")
	return dataCommand(cmd, func(ctx context.Context, s *crewlatch.Session, args []string) (answered, error) {
		result, err := s.Settle(ctx, args[0], false, *reason)
		return answered{result}, err
	}, func(r answered) error { return say("%s is rejected: %s", r.RunID, r.Status) })
}
