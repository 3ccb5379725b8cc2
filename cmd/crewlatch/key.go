package main

import (
	"context"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/crewlatch/crewlatch"
	"github.com/crewlatch/crewlatch/messages"
)

func grantFlags(cmd *cobra.Command, roles string) *messages.Grant {
	var grant messages.Grant
	cmd.Flags().StringVar(&grant.Tenant, "tenant", "", "the tenant")
	cmd.Flags().StringVar((*string)(&grant.Role), "role", string(messages.RoleAgent), roles)
	cmd.Flags().StringVar(&grant.Label, "label", "", "whose key it is")
	_ = cmd.MarkFlagRequired("tenant") // It fails only for a flag that does not exist.
	return &grant
}

// printSecret keeps standard output to the secret alone, so that it can be piped.
func printSecret(secret, format string, args ...any) error {
	fmt.Fprintln(os.Stderr, oneLine(fmt.Sprintf(format, args...)))
	_, err := fmt.Println(secret)
	return err
}

func inviteCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "invite --tenant NAME", Short: "Print an invitation with which one machine can join", Args: cobra.NoArgs}
	grant := grantFlags(cmd, "agent, reader or representative")
	return systemCommand(cmd, func(ctx context.Context, sys *crewlatch.System, _ []string) (crewlatch.Invitation, error) {
		return sys.Invite(ctx, *grant)
	}, func(i crewlatch.Invitation) error {
		return printSecret(i.Text, "Give this to `crewlatch join` on one machine, before %s. It joins %s as %s.", localTime(i.ExpiresAt), i.Tenant, i.Role)
	})
}

func keyCommand() *cobra.Command {
	create := &cobra.Command{Use: "create --tenant NAME", Short: "Print a new key, for a client that uses HTTP", Args: cobra.NoArgs}
	grant := grantFlags(create, "agent, reader, representative or metrics")
	list := &cobra.Command{Use: "list", Short: "List the keys", Args: cobra.NoArgs}
	tenant := list.Flags().String("tenant", "", "only those of this tenant")
	return group("key", "Manage the keys of a team hub",
		systemCommand(create, func(ctx context.Context, sys *crewlatch.System, _ []string) (crewlatch.NewKey, error) {
			return sys.CreateKey(ctx, *grant)
		}, func(k crewlatch.NewKey) error {
			return printSecret(k.Secret, "This is the key %s, for %s as %s. It cannot be shown again.", k.ID, k.Tenant, k.Role)
		}),
		systemCommand(list, func(ctx context.Context, sys *crewlatch.System, _ []string) (messages.KeyList, error) {
			return sys.Keys(ctx, *tenant)
		}, func(list messages.KeyList) error {
			return printTable(list.Keys, "No keys.", []string{"ID", "TENANT", "ROLE", "LABEL", "CREATED", "REVOKED"}, func(k messages.KeyInfo) []string {
				revoked := "no"
				if !k.RevokedAt.IsZero() {
					revoked = localTime(k.RevokedAt)
				}
				return []string{k.ID, k.Tenant, string(k.Role), k.Label, localTime(k.CreatedAt), revoked}
			})
		}),
		systemCommand(&cobra.Command{Use: "revoke ID", Short: "End a key and cut its sessions", Args: cobra.ExactArgs(1)},
			func(ctx context.Context, sys *crewlatch.System, args []string) (messages.KeyInfo, error) {
				return sys.RevokeKey(ctx, args[0])
			},
			func(k messages.KeyInfo) error { return say("The key %s of %s is revoked.", k.ID, k.Tenant) }),
	)
}
