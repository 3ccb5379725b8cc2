package main

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/crewlatch/crewlatch"
)

func shellFlags(cmd *cobra.Command, opts *crewlatch.SessionOptions) {
	cmd.Flags().Func("on-exit", "what an orderly exit does with running commands: `cancel` (default) or leave", func(value string) error {
		if value != "cancel" && value != "leave" {
			return errors.New("it must be cancel or leave")
		}
		opts.Shell.LeaveRunning = value == "leave"
		return nil
	})
}
