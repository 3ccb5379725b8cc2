package main

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"sync"
	"time"

	"github.com/spf13/cobra"
	"gopkg.in/natefinch/lumberjack.v2"

	"github.com/crewlatch/crewlatch"
	"github.com/crewlatch/crewlatch/transport/daemon"
)

const (
	detachedIdleExit = 10 * time.Minute
	// maxLogMB caps the log of a detached hub. One older file is kept.
	maxLogMB = 2
)

func hubCommand() *cobra.Command {
	var opts crewlatch.HubOptions
	var detached bool
	cmd := &cobra.Command{
		Use:   "hub",
		Short: "Run the hub in the foreground",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if detached {
				return runDetached(cmd.Context(), opts)
			}
			opts.Logger = slog.New(slog.NewTextHandler(os.Stderr, nil))
			return crewlatch.RunHub(cmd.Context(), opts)
		},
	}
	cmd.Flags().DurationVar(&opts.IdleExit, "idle-exit", 0, "exit after this long with no session and no request (default never)")
	cmd.Flags().BoolVar(&detached, daemon.DetachedFlag, false, "")
	cmd.Flags().Lookup(daemon.DetachedFlag).Hidden = true
	cmd.AddCommand(hubStopCommand())
	return cmd
}

// runDetached is the hub that a session starts.
func runDetached(ctx context.Context, opts crewlatch.HubOptions) error {
	home, err := daemon.FindHome("")
	if err != nil {
		daemon.Report(err)
		return err
	}
	log := &lumberjack.Logger{Filename: home.Path(daemon.LogFile), MaxSize: maxLogMB, MaxBackups: 1}
	defer log.Close()
	var reported sync.Once
	opts.Logger, opts.IdleExit = slog.New(slog.NewTextHandler(log, nil)), detachedIdleExit
	opts.Ready = func() { reported.Do(func() { daemon.Report(nil) }) }
	if err = crewlatch.RunHub(ctx, opts); err != nil {
		opts.Logger.Error("the hub has failed", "error", err)
		reported.Do(func() { daemon.Report(err) })
	}
	return err
}

func hubStopCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "stop",
		Short: "Stop the hub; a session starts another when a call needs it",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			sys, err := connect(nil)
			if err != nil {
				return err
			}
			defer sys.Close()
			info, err := sys.StopHub(cmd.Context())
			switch {
			case errors.Is(err, daemon.ErrNoHub):
				return say("No hub is running.")
			case err != nil:
				return err
			default:
				return say("The hub (pid %d) has stopped.", info.PID)
			}
		},
	}
}
