package crewlatch

import (
	"context"

	"github.com/crewlatch/crewlatch/messages"
	"github.com/crewlatch/crewlatch/transport/cluster"
	"github.com/crewlatch/crewlatch/transport/daemon"
	"github.com/crewlatch/crewlatch/transport/link"
	"github.com/crewlatch/crewlatch/transport/team"
)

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
