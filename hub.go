package crewlatch

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"time"

	"github.com/crewlatch/crewlatch/messages"
	"github.com/crewlatch/crewlatch/transport/cluster"
	"github.com/crewlatch/crewlatch/transport/daemon"
	"github.com/crewlatch/crewlatch/transport/link"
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
type TeamOptions struct {
	// Listen is HOST:PORT. Empty has the hub serve its own machine alone.
	Listen string
	// Advertise is the HOST or HOST:PORT that invitations hold. Empty is Listen, with the machine's name where that has no host.
	Advertise string
	// CertFile, a chain that ends with its CA, and KeyFile are PEM. Empty uses the hub's own CA.
	CertFile, KeyFile string
	// Heartbeat is how long a link may be silent before it is pinged, and Grace how long a session that is cut off keeps its locks.
	// 0 is messages.DefaultHeartbeat and messages.DefaultGrace.
	Heartbeat, Grace time.Duration
	// RateLimit is how many requests one key may make in a second. 0 is messages.DefaultRateLimit.
	RateLimit int
}

// Validate says what is wrong with the options.
func (o TeamOptions) Validate() error { return team.Options(o).Validate() }

// RunHub serves a data directory to the machine's sessions, as `crewlatch hub`
// does, until ctx ends or a client stops it.
func RunHub(ctx context.Context, opts HubOptions) error {
	home, err := daemon.FindHome(opts.Home)
	if err != nil {
		return err
	}
	return daemon.Serve(ctx, daemon.Options{
		Home: home, Log: orDiscard(opts.Logger), Version: version, IdleExit: opts.IdleExit, Ready: opts.Ready, Team: team.Options(opts.Team),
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

// Backup writes the whole store as it is at one moment, while the hub goes on.
func (sys *System) Backup(ctx context.Context, w io.Writer) error {
	return sys.dump(ctx, w, messages.DumpBackup, "")
}

// Export writes every record of this machine's own agents as one line of JSON.
func (sys *System) Export(ctx context.Context, w io.Writer) error {
	return sys.ExportTenant(ctx, w, messages.LocalTenant)
}

// ExportTenant is Export for a tenant of a team hub.
func (sys *System) ExportTenant(ctx context.Context, w io.Writer, tenant string) error {
	if tenant != messages.LocalTenant {
		if _, err := sys.Keys(ctx, tenant); err != nil { // It names the tenants if there is no such one.
			return err
		}
	}
	return sys.dump(ctx, w, messages.DumpExport, tenant)
}

// CheckStore checks the store's files against their checksums.
func (sys *System) CheckStore(ctx context.Context) error {
	return sys.dump(ctx, io.Discard, messages.DumpCheck, "")
}

func (sys *System) dump(ctx context.Context, w io.Writer, what messages.Dump, tenant string) error {
	if embedded, ok := sys.link.(link.InProcess); ok {
		return embedded.Hub.Dump(w, what, tenant)
	}
	return sys.operate(ctx, func() error { return sys.home.Dump(ctx, w, what, tenant) })
}

// Restore makes the store of a data directory that has none from a backup, and
// returns the number of records. home is as in ConnectOptions; Options.Dir can
// be its subdirectory "store". A damaged backup is refused and leaves nothing.
func Restore(ctx context.Context, home string, backup io.Reader) (records int, err error) {
	found, err := daemon.FindHome(home)
	if err != nil {
		return 0, err
	}
	return found.Restore(ctx, backup, orDiscard(nil))
}

// JoinCluster makes a data directory that has no store a new member of a cluster. home is as in ConnectOptions, and
// address is the HOST:PORT at which the other hubs and the machines will reach it. RunHub then starts it.
// After hub_unreachable it can be repeated.
func JoinCluster(ctx context.Context, home, invitation, address string) (messages.ClusterMember, error) {
	parsed, err := team.ParseInvitation(invitation)
	if err != nil {
		return messages.ClusterMember{}, err
	}
	found, err := daemon.FindHome(home)
	if err != nil {
		return messages.ClusterMember{}, err
	}
	return found.JoinCluster(ctx, parsed, address, orDiscard(nil))
}

// RecoverCluster makes the stopped survivor of a cluster that has lost its majority for good a single hub.
// What the others acknowledged without it is lost. They must never start again.
func RecoverCluster(ctx context.Context, home string) (messages.Recovered, error) {
	found, err := daemon.FindHome(home)
	if err != nil {
		return messages.Recovered{}, err
	}
	return found.RecoverCluster(ctx, orDiscard(nil))
}

// withCluster runs one of the operator's requests at the team hub of the system's own data directory.
func withCluster[R any](ctx context.Context, sys *System, run func(cluster.Operator, messages.TeamInfo) (R, error)) (reply R, err error) {
	info, err := sys.TeamInfo(ctx)
	if err != nil {
		return reply, err
	}
	return run(cluster.Operator{Hub: sys.own.(*link.Client), Running: sys.home.Running}, info) // An embedded hub has no TeamInfo.
}

// InviteHub makes an invitation for JoinCluster. The first one makes a single team hub the first member of a
// cluster, after a backup. It and the calls below are for the operator, on the machine of any member.
func (sys *System) InviteHub(ctx context.Context) (messages.ClusterInvitation, error) {
	return withCluster(ctx, sys, func(o cluster.Operator, info messages.TeamInfo) (messages.ClusterInvitation, error) {
		invitation, founded, err := o.Invite(ctx, info)
		if founded {
			invitation.Backup = sys.home.FoundingBackup()
		}
		return invitation, err
	})
}

// ClusterStatus describes the cluster. A single team hub is shown as a cluster of one.
func (sys *System) ClusterStatus(ctx context.Context) (messages.ClusterStatus, error) {
	return withCluster(ctx, sys, func(o cluster.Operator, _ messages.TeamInfo) (messages.ClusterStatus, error) { return o.Status(ctx) })
}

// RemoveHub takes another member out of the cluster for good, and returns what is left.
func (sys *System) RemoveHub(ctx context.Context, id uint64) (messages.ClusterStatus, error) {
	return withCluster(ctx, sys, func(o cluster.Operator, info messages.TeamInfo) (messages.ClusterStatus, error) {
		return o.Remove(ctx, info, id)
	})
}

// AdoptLocal copies what the founding machine's own agents stored into a tenant that has never had a key.
func (sys *System) AdoptLocal(ctx context.Context, tenant string) (messages.Adopted, error) {
	return withCluster(ctx, sys, func(o cluster.Operator, _ messages.TeamInfo) (messages.Adopted, error) { return o.Adopt(ctx, tenant) })
}
