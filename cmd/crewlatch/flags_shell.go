package main

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/crewlatch/crewlatch"
)

func shellFlags(cmd *cobra.Command, opts *crewlatch.SessionOptions) {
	cmd.Flags().Func("on-exit", "the `action` on running commands at an orderly exit: cancel (default) or leave", func(value string) error {
		if value != "cancel" && value != "leave" {
			return errors.New("it must be cancel or leave")
		}
		opts.Shell.LeaveRunning = value == "leave"
		return nil
	})
}
