package main

import (
	"context"
	"fmt"
	"math"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/crewlatch/crewlatch"
	"github.com/crewlatch/crewlatch/messages"
)

func tenantCommand() *cobra.Command {
	create := &cobra.Command{Use: "create NAME", Short: "Make a tenant", Args: cobra.ExactArgs(1)}
	quota := create.Flags().String("quota", "10GiB", "what it may store")
	return group("tenant", "Manage the tenants of a team hub",
		systemCommand(create, func(ctx context.Context, sys *crewlatch.System, args []string) (messages.Tenant, error) {
			bytes, err := parseQuota(*quota)
			if err != nil {
				return messages.Tenant{}, err
			}
			return sys.CreateTenant(ctx, messages.CreateTenant{Name: args[0], QuotaBytes: bytes})
		}, func(t messages.Tenant) error {
			return say("Created the tenant %s. `crewlatch invite --tenant %[1]s` lets a machine join it.", t.Name)
		}),
		systemCommand(&cobra.Command{Use: "quota NAME SIZE", Short: "Change what a tenant may store, as in 50GiB", Args: cobra.ExactArgs(2)},
			func(ctx context.Context, sys *crewlatch.System, args []string) (messages.Tenant, error) {
				bytes, err := parseQuota(args[1])
				if err != nil {
					return messages.Tenant{}, err
				}
				return sys.SetQuota(ctx, messages.SetQuota{Tenant: args[0], QuotaBytes: bytes})
			}, func(t messages.Tenant) error {
				return say("%s may store %s.", t.Name, humanize.IBytes(uint64(t.QuotaBytes)))
			}),
		systemCommand(&cobra.Command{Use: "list", Short: "List the tenants and what they store", Args: cobra.NoArgs},
			func(ctx context.Context, sys *crewlatch.System, _ []string) (messages.TenantList, error) {
				return sys.Tenants(ctx)
			},
			func(list messages.TenantList) error {
				return printTable(list.Tenants, "No tenants.", []string{"NAME", "STORES", "QUOTA", "CREATED"}, func(t messages.TenantUse) []string {
					return []string{t.Name, humanize.IBytes(uint64(t.UsedBytes)), humanize.IBytes(uint64(t.QuotaBytes)), localTime(t.CreatedAt)}
				})
			}),
	)
}

func parseQuota(text string) (int64, error) {
	bytes, err := humanize.ParseBytes(text)
	// The parser drops commas, and would read 1,5GB as 15GB.
	if err != nil || bytes == 0 || bytes > math.MaxInt64 || strings.Contains(text, ",") {
		return 0, usageError{fmt.Errorf("the quota must be a size such as 500MB or 1.5GiB, not %q", text)}
	}
	return int64(bytes), nil
}
