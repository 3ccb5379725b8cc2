// Command crewlatch is an MCP server, its hub, and the command line to both.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/crewlatch/crewlatch"
)

// Exit codes.
const (
	exitFailure = 1
	exitUsage   = 2
)

// exitStatus ends the process with a code. The command has said all that it has to.
type exitStatus int

func (s exitStatus) Error() string { return fmt.Sprintf("exit status %d", int(s)) }

// usageError is a wrong flag or argument that a command found itself.
type usageError struct{ error }

func main() {
	crewlatch.ServeHelper()
	os.Exit(run())
}

func run() int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	context.AfterFunc(ctx, stop) // A second signal ends the process at once.

	root := &cobra.Command{
		Use:           "crewlatch",
		Short:         "Make several coding agents reliable",
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.AddCommand(commandsFor(os.Args[1:])...)
	groupHelp(root)
	// Whatever fails before a command's own code has begun is wrong usage.
	began := false
	eachCommand(root, func(cmd *cobra.Command) {
		if runE := cmd.RunE; runE != nil {
			cmd.RunE = func(cmd *cobra.Command, args []string) error {
				began = true
				return runE(cmd, args)
			}
		}
	})

	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return 0
	}
	if status, ok := errors.AsType[exitStatus](err); ok {
		return int(status)
	}
	fmt.Fprintln(os.Stderr, "crewlatch:", printable(err.Error()))
	if _, usage := errors.AsType[usageError](err); usage || !began {
		fmt.Fprintf(os.Stderr, "See `%s --help`.\n", cmd.CommandPath())
		return exitUsage
	}
	return exitFailure
}

func eachCommand(cmd *cobra.Command, visit func(*cobra.Command)) {
	visit(cmd)
	for _, sub := range cmd.Commands() {
		eachCommand(sub, visit)
	}
}

// group returns a command that only holds others.
func group(name, short string, subs ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{Use: name, Short: short, Args: cobra.NoArgs, RunE: func(*cobra.Command, []string) error {
		return usageError{fmt.Errorf("%s needs a subcommand", name)}
	}}
	cmd.AddCommand(subs...)
	return cmd
}
