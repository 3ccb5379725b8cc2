package crewlatch

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/crewlatch/crewlatch/messages"
	"github.com/crewlatch/crewlatch/transport/daemon"
	"github.com/crewlatch/crewlatch/transport/team"
)

// HubOptions configure RunHub.
type HubOptions struct {
	// Home is the data directory. Empty is $CREWLATCH_HOME, else ~/.crewlatch.
	Home string
	// Logger gets the hub's log. Nil logs nothing.
	Logger *slog.Logger
	// IdleExit ends the hub when it has had no session and no request for this long. 0 is never.
	IdleExit time.Duration
	// Ready is called once the hub answers. It may be nil.
	Ready func()
	// Team has the hub serve other machines too. With the zero value nothing listens on TCP.
	Team TeamOptions
}

// TeamOptions are the TCP side of a hub.
type TeamOptions = team.Options

// RunHub serves a data directory to the machine's sessions, as `crewlatch hub`
// does, until ctx ends or a client stops it.
func RunHub(ctx context.Context, opts HubOptions) error {
	home, err := daemon.FindHome(opts.Home)
	if err != nil {
		return err
	}
	return daemon.Serve(ctx, daemon.Options{
		Home: home, Log: orDiscard(opts.Logger), Version: version, IdleExit: opts.IdleExit, Ready: opts.Ready, Team: opts.Team,
	})
}

// Status is the state of a hub.
type Status struct {
	Hub messages.HubInfo
	// Agents are the names of the sessions that are connected.
	Agents []string
}

// Home returns the data directory of a connected system, and "" for an embedded one.
func (sys *System) Home() string { return string(sys.home) }

// Status asks the hub about itself. It starts none, and fails with hub_unreachable if none runs.
func (sys *System) Status(ctx context.Context) (Status, error) {
	info, err := askDirect(ctx, sys.link, messages.ReachTimeout, messages.DescribeHub{})
	if err != nil || sys.member != nil && !sys.member.Role.Allows(messages.ListSessions{}) {
		return Status{Hub: info, Agents: []string{}}, err
	}
	sessions, err := askDirect(ctx, sys.link, messages.ReachTimeout, messages.ListSessions{})
	return Status{Hub: info, Agents: sessions.Agents}, err
}

// StopHub stops the hub of a connected system's data directory in order, and returns when it has let
// go of its store. Sessions start another when a call needs it.
func (sys *System) StopHub(ctx context.Context) (messages.HubInfo, error) {
	info, err := askDirect(ctx, sys.own, messages.ReachTimeout, messages.StopHub{})
	if errors.Is(err, daemon.ErrNoHub) && sys.home.AwaitSocket(ctx) {
		info, err = askDirect(ctx, sys.own, messages.ReachTimeout, messages.StopHub{})
	}
	if err != nil {
		return info, err
	}
	ctx, cancel := context.WithTimeout(ctx, messages.AskTimeout)
	defer cancel()
	succeeded := func(ctx context.Context) bool {
		now, err := askDirect(ctx, sys.own, messages.ReachTimeout, messages.DescribeHub{})
		return err == nil && !now.StartedAt.Equal(info.StartedAt)
	}
	if err := sys.home.AwaitHandover(ctx, succeeded); err != nil {
		return info, fmt.Errorf("waiting for the hub (pid %d) to stop: %w", info.PID, err)
	}
	return info, nil
}
