package main

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"strconv"
	"sync"
	"time"

	"github.com/spf13/cobra"
	"gopkg.in/natefinch/lumberjack.v2"

	"github.com/crewlatch/crewlatch"
	"github.com/crewlatch/crewlatch/messages"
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
			if err := opts.Team.Validate(); err != nil {
				return usageError{err}
			}
			opts.Logger = slog.New(slog.NewTextHandler(os.Stderr, nil))
			return crewlatch.RunHub(cmd.Context(), opts)
		},
	}
	cmd.Flags().DurationVar(&opts.IdleExit, "idle-exit", 0, "exit after this long with no session and no request (default never)")
	cmd.Flags().StringVar(&opts.Team.Listen, "listen", "", "also serve other machines, with TLS, at HOST:PORT")
	cmd.Flags().StringVar(&opts.Team.Advertise, "advertise", "", "the HOST[:PORT] that invitations hold (default that of --listen, or this machine's name)")
	cmd.Flags().StringVar(&opts.Team.CertFile, "tls-cert", "", "a PEM chain that ends with its CA (default one of the hub's own CA)")
	cmd.Flags().StringVar(&opts.Team.KeyFile, "tls-key", "", "its private key")
	cmd.Flags().DurationVar(&opts.Team.Heartbeat, "heartbeat", 0, "ping a link that is silent for this long (default "+messages.DefaultHeartbeat.String()+")")
	cmd.Flags().DurationVar(&opts.Team.Grace, "grace", 0, "how long a session that is cut off keeps its locks (default "+messages.DefaultGrace.String()+")")
	cmd.Flags().IntVar(&opts.Team.RateLimit, "rate-limit", 0, "the requests of one key in a second (default "+strconv.Itoa(messages.DefaultRateLimit)+")")
	cmd.Flags().BoolVar(&detached, daemon.DetachedFlag, false, "")
	cmd.Flags().Lookup(daemon.DetachedFlag).Hidden = true
	cmd.AddCommand(hubStopCommand(), systemCommand(&cobra.Command{Use: "ca", Short: "Print the CA of a team hub, for clients that use HTTP", Args: cobra.NoArgs},
		func(ctx context.Context, sys *crewlatch.System, _ []string) (messages.TeamInfo, error) {
			return sys.TeamInfo(ctx)
		},
		func(info messages.TeamInfo) error {
			_, err := os.Stdout.WriteString(info.CA)
			return err
		}))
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
			case errors.Is(err, daemon.ErrNoHub) && sys.Member() != nil:
				return say("No hub is running on this machine, which uses the team hub at %s. Stop that one on its own machine, or run `crewlatch leave` to stop using it.", sys.Member().Address)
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
