package main

import (
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/crewlatch/crewlatch"
	"github.com/crewlatch/crewlatch/messages"
)

// The codes with which shells say that a program did not start.
const (
	exitCannotRun = 126
	exitNoProgram = 127
)

func runCommand() *cobra.Command {
	var program crewlatch.Program
	var timeout *float64
	cmd := &cobra.Command{
		Use:     "run [--slot NAME] [--timeout D] -- CMD…",
		Short:   "Run a program so that a timeout or Ctrl-C leaves none of its processes",
		Example: "  crewlatch run --slot build --timeout 10m -- go test ./...",
		Args:    cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := messages.CheckSlot(program.Slot); err != nil {
				return usageError{err}
			}
			if program.Args = args; timeout != nil {
				program.Timeout = time.Duration(*timeout * float64(time.Second))
			}
			return withSession(crewlatch.SessionOptions{Beside: true, Toolsets: []string{}}, nil, func(s *crewlatch.Session) error {
				return programExit(s.Exec(cmd.Context(), program))
			})
		},
	}
	cmd.Flags().SetInterspersed(false)
	cmd.Flags().StringVar(&program.Slot, "slot", "", "wait for this slot, in order of arrival across the machine")
	cmd.Flags().Var(seconds{&timeout}, "timeout", "end the program after this long, with exit code 124 (default none)")
	return cmd
}

func programExit(result messages.ShellResult, err error) error {
	if err != nil {
		fmt.Fprintln(os.Stderr, "crewlatch:", oneLine(messages.AsError(err).Message))
		if messages.CodeOf(err) == messages.NotFound {
			return exitStatus(exitNoProgram)
		}
		return exitStatus(exitCannotRun)
	}
	if result.Notice != "" {
		fmt.Fprintln(os.Stderr, "crewlatch: notice:", result.Notice)
	}
	return exitStatus(*result.ExitCode)
}
