package main

import (
	"context"
	"os"

	"github.com/spf13/cobra"

	"github.com/crewlatch/crewlatch"
	"github.com/crewlatch/crewlatch/internal/reporting"
	"github.com/crewlatch/crewlatch/messages"
)

func taskRevertCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "revert ID", Short: "Land the reversal of a done task's work, and reopen the task as blocked", Args: cobra.ExactArgs(1)}
	return dataCommand(cmd, func(ctx context.Context, s *crewlatch.Session, args []string) (messages.Revert, error) {
		ctx = crewlatch.WithProgress(ctx, showChanges())
		result, err := s.RevertTask(ctx, args[0])
		if err != nil || result.Landing == nil || result.Landing.Status != messages.LandingAwaitingApproval {
			return result, err
		}
		// The reversal deletes the task's tests, which only a person may allow.
		tty, noTerminal := os.OpenFile("/dev/tty", os.O_RDWR, 0)
		if noTerminal != nil {
			return result, nil //nolint:nilerr // the landing waits for one
		}
		tty.Close()
		landing, err := approveLanding(ctx, s, *result.Landing)
		if result.Landing = &landing; err != nil || landing.Status != messages.LandingLanded {
			return result, err
		}
		list, err := s.TaskList(ctx, messages.TaskList{ID: result.Task.ID})
		if err == nil {
			result.Task = list.Tasks[0].Brief()
		}
		return result, err
	}, showRevert)
}

func showRevert(r messages.Revert) error {
	if r.Landing != nil {
		_ = showOutcome(*r.Landing)
	}
	for _, t := range r.Dependents {
		_ = say("It comes before %s, which is %s: %s", t.ID, reporting.State(t), t.Title)
	}
	if !r.Succeeded() {
		return say("%s stays done until its reversal has landed.", r.Task.ID)
	}
	return say("%s is %s: %s. `crewlatch task unblock %[1]s` has it done again.", r.Task.ID, r.Task.State, r.Task.Reason)
}
