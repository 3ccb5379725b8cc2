package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/crewlatch/crewlatch"
	"github.com/crewlatch/crewlatch/messages"
)

func callCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "call TOOL [JSON]",
		Short:   "Call any tool and print its result; - reads the JSON from standard input",
		Example: `  crewlatch call --agent ci remember '{"content":"The build passed on main"}'`,
		Args:    cobra.RangeArgs(1, 2),
	}
	jsonFlag(cmd) // The result is JSON either way.
	return asAgent(cmd, func(ctx context.Context, s *crewlatch.Session, args []string) error {
		arguments, err := callArguments(args[1:])
		if err != nil {
			return usageError{err}
		}
		object, err := s.Call(ctx, args[0], arguments)
		return printResult(object, err == nil)
	})
}

func callArguments(args []string) (arguments json.RawMessage, err error) {
	if len(args) == 0 {
		return nil, nil
	}
	data := []byte(args[0])
	if args[0] == "-" {
		if data, err = readText(os.Stdin, messages.MaxLineBytes+1); err != nil {
			return nil, err
		}
		if len(data) > messages.MaxLineBytes {
			return nil, fmt.Errorf("the arguments are longer than %d bytes", messages.MaxLineBytes)
		}
	}
	if err := json.Unmarshal(data, &arguments); err != nil {
		return nil, fmt.Errorf("the arguments are not JSON: %w", err)
	}
	return arguments, nil
}
