package main

import (
	"cmp"
	"context"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/crewlatch/crewlatch"
	"github.com/crewlatch/crewlatch/messages"
)

func auditCommand() *cobra.Command {
	var req messages.ReadAudit
	show := &cobra.Command{Use: "show", Short: "Show the newest entries, or those after a position", Args: cobra.NoArgs}
	after := show.Flags().Uint64("after", 0, "start after this position")
	show.Flags().IntVar(&req.Limit, "limit", messages.DefaultAuditLimit, "how many entries, at most "+strconv.Itoa(messages.MaxAuditLimit))
	cmd := group("audit", "Read and check a tenant's audit log",
		systemCommand(show, func(ctx context.Context, sys *crewlatch.System, _ []string) (messages.AuditPage, error) {
			if show.Flags().Changed("after") {
				req.After = after
			}
			return sys.Audit(ctx, req)
		}, showAudit),
		systemCommand(&cobra.Command{Use: "verify", Short: "Check every link and signature", Args: cobra.NoArgs},
			func(ctx context.Context, sys *crewlatch.System, _ []string) (messages.AuditVerified, error) {
				return sys.VerifyAudit(ctx, req.Tenant)
			},
			func(v messages.AuditVerified) error {
				return say("The log of %s holds: %d entries checked, %d expired, head %s.", v.Tenant, v.Entries, v.Expired, v.Head)
			}),
	)
	cmd.PersistentFlags().StringVar(&req.Tenant, "tenant", "", "another tenant than this machine's; for the operator")
	return cmd
}

func showAudit(page messages.AuditPage) error {
	header := []string{"POSITION", "AT", "ACTION", "KEY", "AGENT", "SUBJECT", "DETAIL"}
	err := printTable(page.Entries, "No entries in the log of "+page.Tenant+".", header, func(e messages.AuditEntry) []string {
		return []string{strconv.FormatUint(e.Position, 10), localTime(e.At), e.Action, cmp.Or(e.Key, "-"), cmp.Or(e.Agent, "-"), e.Subject, e.Detail}
	})
	if err == nil && page.HasMore {
		err = say("More with --after %d.", page.Entries[len(page.Entries)-1].Position)
	}
	return err
}
