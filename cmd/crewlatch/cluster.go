package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/crewlatch/crewlatch"
	"github.com/crewlatch/crewlatch/messages"
)

func clusterCommand() *cobra.Command {
	return group("cluster", "Run a team hub as three or five, so that it survives the loss of a machine",
		systemCommand(&cobra.Command{Use: "invite", Short: "Print an invitation for one more hub; the first founds the cluster", Args: cobra.NoArgs},
			func(ctx context.Context, sys *crewlatch.System, _ []string) (messages.ClusterInvitation, error) {
				return sys.InviteHub(ctx)
			},
			func(i messages.ClusterInvitation) error {
				if i.Backup != "" {
					fmt.Fprintf(os.Stderr, "This hub is now the first member of a cluster, and serves only agents that have joined a tenant. Its store as it was is in %s.\n", printable(i.Backup))
				}
				return say("%s", i.Text)
			}),
		clusterJoinCommand(),
		systemCommand(&cobra.Command{Use: "status", Short: "Show the cluster's leader and members", Args: cobra.NoArgs},
			func(ctx context.Context, sys *crewlatch.System, _ []string) (messages.ClusterStatus, error) {
				return sys.ClusterStatus(ctx)
			}, showCluster),
		systemCommand(&cobra.Command{Use: "remove ID", Short: "Take a member out of the cluster for good", Args: cobra.ExactArgs(1)},
			func(ctx context.Context, sys *crewlatch.System, args []string) (messages.ClusterStatus, error) {
				id, err := strconv.ParseUint(args[0], 10, 64)
				if err != nil {
					return messages.ClusterStatus{}, usageError{fmt.Errorf("the id must be a number from `crewlatch cluster status`, not %q", args[0])}
				}
				return sys.RemoveHub(ctx, id)
			}, showCluster),
		systemCommand(&cobra.Command{Use: "adopt TENANT", Short: "Copy the records of the founding machine's own agents into a new tenant", Args: cobra.ExactArgs(1)},
			func(ctx context.Context, sys *crewlatch.System, args []string) (messages.Adopted, error) {
				return sys.AdoptLocal(ctx, args[0])
			},
			func(a messages.Adopted) error {
				return say("%s has %d records of the tenant local.", a.Tenant, a.Records)
			}),
		clusterRecoverCommand(),
	)
}

func showCluster(status messages.ClusterStatus) error {
	err := printTable(status.Members, "This hub has not heard from its cluster yet.", []string{"ID", "ADDRESS", "ROLE", "STATE", "LAG", "CLOCK"}, func(m messages.ClusterMember) []string {
		state := "down"
		if m.Up {
			state = "up"
		}
		return []string{fmt.Sprint(m.ID), m.Address, string(m.Role), state, fmt.Sprint(m.Lag), fmt.Sprintf("%+.0fs", m.ClockOffsetS)}
	})
	if err != nil || status.Leader != "" {
		return err
	}
	return say("There is no leader. Calls fail until a majority of the voting members is up.")
}

func clusterJoinCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "join", Short: "Make this data directory a member of the cluster whose invitation is on standard input", Args: noInvitationArgument}
	asJSON := jsonFlag(cmd)
	address := cmd.Flags().String("advertise", "", "the HOST:PORT at which the other hubs and the machines will reach this one")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if *address == "" {
			return usageError{errors.New("--advertise HOST:PORT is required")}
		}
		member, err := crewlatch.JoinCluster(cmd.Context(), "", askForInvitation(), *address)
		return report(*asJSON, member, err, func(m messages.ClusterMember) error {
			return say("Joined as member %d at %s. Start it with `crewlatch hub --listen HOST:PORT`; it votes once it has caught up.", m.ID, m.Address)
		})
	}
	return cmd
}

func clusterRecoverCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "recover", Short: "Make the stopped survivor of a lost cluster a single hub", Args: cobra.NoArgs}
	asJSON := jsonFlag(cmd)
	force := cmd.Flags().Bool("force", false, "confirm that the other members are gone for good")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if !*force {
			return usageError{errors.New("this loses what the other members acknowledged without this one, and they must never start again; confirm with --force")}
		}
		recovered, err := crewlatch.RecoverCluster(cmd.Context(), "")
		return report(*asJSON, recovered, err, func(r messages.Recovered) error {
			return say("This is a single hub again, with %d records, which are also in %s. Start it, and invite new hubs.", r.Records, r.Backup)
		})
	}
	return cmd
}
