package main

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/crewlatch/crewlatch"
	"github.com/crewlatch/crewlatch/messages"
)

// defaultAgent is who a command acts as when nobody is named.
const defaultAgent = messages.CommandAgent

// connect returns the way to the machine's hub. Its sessions start one unless CREWLATCH_AUTOSTART=0.
func connect(log *slog.Logger) (*crewlatch.System, error) {
	opts := crewlatch.ConnectOptions{Logger: log}
	if !slices.Contains([]string{"0", "false", "no", "off"}, strings.ToLower(strings.TrimSpace(os.Getenv("CREWLATCH_AUTOSTART")))) {
		var err error
		if opts.Binary, err = os.Executable(); err != nil {
			return nil, err
		}
	}
	return crewlatch.Connect(opts)
}

// withSession runs use in a session of the machine's hub.
func withSession(opts crewlatch.SessionOptions, log *slog.Logger, use func(*crewlatch.Session) error) error {
	sys, err := connect(log)
	if err != nil {
		return err
	}
	defer sys.Close()
	opts.Agent = cmp.Or(opts.Agent, os.Getenv("CREWLATCH_AGENT"))
	opts.AgentType = os.Getenv("CREWLATCH_AGENT_TYPE")
	switch {
	case opts.AgentType == messages.CrewAgentType && opts.Agent != "": // The crew's worker holds the name.
		opts.Beside = true
	case opts.Beside && opts.Agent == "":
		opts.Agent, opts.AgentType = defaultAgent, defaultAgent
	case opts.Beside:
		opts.AgentType = cmp.Or(opts.AgentType, defaultAgent)
	}
	s, err := sys.NewSession(opts)
	if messages.CodeOf(err) == messages.InvalidInput {
		return usageError{err}
	}
	if err != nil {
		return err
	}
	defer s.RunNotify()()
	return use(s)
}

// asAgent makes cmd run as the agent named by --agent, beside that agent's own session.
func asAgent(cmd *cobra.Command, run func(ctx context.Context, s *crewlatch.Session, args []string) error) *cobra.Command {
	agent := cmd.Flags().String("agent", "", "act as this agent (default $CREWLATCH_AGENT, else "+defaultAgent+")")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return withSession(crewlatch.SessionOptions{Agent: *agent, Beside: true}, nil, func(s *crewlatch.Session) error {
			return run(cmd.Context(), s, args)
		})
	}
	return cmd
}

// dataCommand is asAgent for a command that makes one call and prints its
// result: with show, or with --json as the tool's own result.
func dataCommand[R any](cmd *cobra.Command, get func(context.Context, *crewlatch.Session, []string) (R, error), show func(R) error) *cobra.Command {
	asJSON := jsonFlag(cmd)
	return asAgent(cmd, func(ctx context.Context, s *crewlatch.Session, args []string) error {
		result, err := get(ctx, s, args)
		return report(*asJSON, result, err, show)
	})
}

// systemCommand is dataCommand for a call that needs no session.
func systemCommand[R any](cmd *cobra.Command, get func(context.Context, *crewlatch.System, []string) (R, error), show func(R) error) *cobra.Command {
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		var result R
		sys, err := connect(nil)
		if err == nil {
			defer sys.Close()
			result, err = get(cmd.Context(), sys, args)
		}
		if _, usage := errors.AsType[usageError](err); usage {
			return err
		}
		return report(*asJSON, result, err, show)
	}
	return cmd
}
