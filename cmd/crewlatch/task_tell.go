package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/crewlatch/crewlatch"
	"github.com/crewlatch/crewlatch/messages"
)

func taskTellCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "tell ID TEXT...", Short: "Tell a task's agent something before its work can land; - reads the text from standard input",
		Example: `  crewlatch task tell task-3 "Keep the old flag working."`, Args: cobra.MinimumNArgs(2),
	}
	return dataCommand(cmd, func(ctx context.Context, s *crewlatch.Session, args []string) (messages.Task, error) {
		text, err := textArgument(args[1:])
		if err != nil {
			return messages.Task{}, err
		}
		return s.TellTask(ctx, args[0], text)
	}, func(t messages.Task) error {
		switch t.State {
		case messages.TaskClaimed:
			return say("%s, who has %s, is given this before its work can land.", t.Owner, t.ID)
		case messages.TaskLanding:
			return say("%s is landing, so its agent is given this only if that fails.", t.ID)
		default:
			return say("%s is %s. The next agent that claims it is given this.", t.ID, t.State)
		}
	})
}
