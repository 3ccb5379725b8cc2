package main

import (
	"bufio"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/crewlatch/crewlatch"
	"github.com/crewlatch/crewlatch/messages"
	"github.com/crewlatch/crewlatch/transport/team"
)

// maxInvitationText leaves room for a whole mail around the invitation.
const maxInvitationText = 64 << 10

func joinCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "join", Short: "Use the team hub of the invitation on standard input", Args: noInvitationArgument}
	asJSON := jsonFlag(cmd)
	host, _ := os.Hostname()
	label := cmd.Flags().String("label", host, "how the hub's operator sees this machine")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		member, err := crewlatch.Join(cmd.Context(), "", askForInvitation(), *label)
		return report(*asJSON, member, err, func(m messages.Member) error {
			return say("Joined %s at %s as %s, with the key %s. Sessions that start from now on use it.", m.Tenant, m.Address, m.Role, m.KeyID)
		})
	}
	return cmd
}

func noInvitationArgument(_ *cobra.Command, args []string) error {
	if len(args) > 0 {
		return fmt.Errorf("join reads the invitation from standard input, where other users cannot see it")
	}
	return nil
}

func askForInvitation() string {
	if info, err := os.Stdin.Stat(); err == nil && info.Mode()&os.ModeCharDevice != 0 {
		fmt.Fprint(os.Stderr, "Paste the invitation: ")
	}
	return readInvitation(os.Stdin)
}

// readInvitation stops at the line that completes one, so that a person need not end the input.
func readInvitation(r io.Reader) (text string) {
	for lines := bufio.NewScanner(asText(r, maxInvitationText)); lines.Scan(); {
		text += lines.Text()
		if _, err := team.ParseInvitation(text); err == nil {
			break
		}
	}
	return text
}

func leaveCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "leave", Short: "Stop using the team hub, and revoke this machine's key", Args: cobra.NoArgs}
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		left, err := crewlatch.Leave(cmd.Context(), "")
		return report(*asJSON, left, err, func(l messages.Left) error {
			const after = "Sessions that start from now on use this machine's own hub."
			if l.Revoked {
				return say("Left %s at %s. %s", l.Tenant, l.Address, after)
			}
			return say("Left, but the key could not be revoked: ask the operator to run `crewlatch key revoke %s`. %s", l.KeyID, after)
		})
	}
	return cmd
}
