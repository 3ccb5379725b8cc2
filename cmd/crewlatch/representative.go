package main

import (
	"context"
	"fmt"
	"log/slog"
	"os"

	"github.com/spf13/cobra"

	"github.com/crewlatch/crewlatch"
	"github.com/crewlatch/crewlatch/messages"
	"github.com/crewlatch/crewlatch/transport/tools"
)

func representativeCommand() *cobra.Command {
	cmd := group("representative", "Let a person's assistant talk to one coordinator and do nothing else")
	name := cmd.PersistentFlags().String("name", messages.DefaultRepresentative, "the representative's name")
	cmd.AddCommand(bindCommand(name), unbindCommand(name), resetCheckpointCommand(name), representativeServeCommand(name), listenCommand(name))
	return cmd
}

func showBinding(b messages.RepresentativeBound) error {
	return say("%s: %s to %s, generation %d, fingerprint %s", b.Outcome, b.Representative, b.Coordinator, b.Generation, b.BindingFingerprint)
}

func bindCommand(name *string) *cobra.Command {
	var req messages.BindRepresentative
	cmd := &cobra.Command{Use: "bind --coordinator NAME", Short: "Tie the representative to its coordinator", Args: cobra.NoArgs}
	cmd.Flags().StringVar(&req.Coordinator, "coordinator", "", "the peer that it talks to")
	cmd.Flags().BoolVar(&req.Rebind, "rebind", false, "replace an existing binding; processes that serve it must be restarted")
	cmd.Flags().DurationVar(&req.TakeoverAfter, "takeover-after", 0, "how long a hung process keeps the binding (default 70s)")
	_ = cmd.MarkFlagRequired("coordinator") // It fails only for an unknown flag.
	return dataCommand(cmd, func(ctx context.Context, s *crewlatch.Session, _ []string) (messages.RepresentativeBound, error) {
		req.Name = *name
		return s.BindRepresentative(ctx, req)
	}, showBinding)
}

func unbindCommand(name *string) *cobra.Command {
	cmd := &cobra.Command{Use: "unbind", Short: "Revoke the binding", Args: cobra.NoArgs}
	return dataCommand(cmd, func(ctx context.Context, s *crewlatch.Session, _ []string) (messages.RepresentativeBound, error) {
		return s.UnbindRepresentative(ctx, *name)
	}, showBinding)
}

func resetCheckpointCommand(name *string) *cobra.Command {
	cmd := &cobra.Command{Use: "reset-checkpoint", Short: "Make every reply that the hub still has undelivered again", Args: cobra.NoArgs}
	return dataCommand(cmd, func(ctx context.Context, s *crewlatch.Session, _ []string) (messages.CheckpointReset, error) {
		return s.ResetRepresentativeCheckpoint(ctx, *name)
	}, func(r messages.CheckpointReset) error {
		return say("The checkpoint is reset. Replies to read, some perhaps for the second time: %d", r.Replies)
	})
}

func withRepresentative(ctx context.Context, name string, use func(*crewlatch.Representative) error) error {
	sys, err := connect(slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn})))
	if err != nil {
		return err
	}
	defer sys.Close()
	r, err := sys.NewRepresentative(ctx, name)
	if messages.CodeOf(err) == messages.InvalidInput {
		return usageError{err}
	}
	if err != nil {
		return err
	}
	return use(r)
}

func representativeServeCommand(name *string) *cobra.Command {
	return &cobra.Command{
		Use: "serve", Short: "Serve the representative's five tools over MCP on standard input and output", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			transport, release := stdioTransport()
			defer release()
			return withRepresentative(cmd.Context(), *name, func(r *crewlatch.Representative) error {
				return r.ServeMCP(cmd.Context(), transport)
			})
		},
	}
}

func listenCommand(name *string) *cobra.Command {
	cmd := &cobra.Command{Use: "listen", Short: "Print a JSON line for each undelivered reply, without its text", Args: cobra.NoArgs}
	jsonFlag(cmd) // The lines are JSON either way.
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return withRepresentative(cmd.Context(), *name, func(r *crewlatch.Representative) error {
			err := r.Listen(cmd.Context(), func(reply messages.Reply) error { return printResult(tools.Result{Value: reply}.JSON()) })
			if messages.CodeOf(err) == messages.Cancelled {
				return nil
			}
			fmt.Fprintln(os.Stderr, "crewlatch:", printable(err.Error()))
			return printResult(tools.Failure(err).JSON())
		})
	}
	return cmd
}
