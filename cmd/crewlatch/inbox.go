package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/crewlatch/crewlatch"
	"github.com/crewlatch/crewlatch/messages"
)

func inboxCommand() *cobra.Command {
	var req messages.ReadInbox
	cmd := &cobra.Command{Use: "inbox", Short: "Read mail; it stays until it is acknowledged", Args: cobra.NoArgs}
	wait := cmd.Flags().Bool("wait", false, "wait until there is mail")
	ack := cmd.Flags().Bool("ack", false, "acknowledge the mail once it is printed")
	cmd.Flags().StringVar(&req.AckThrough, "ack-through", "", "first acknowledge the mail of an earlier call, by its ack_through")
	cmd.Flags().IntVar(&req.Limit, "limit", messages.DefaultInboxLimit, "how many to print")
	asJSON := jsonFlag(cmd)
	return asAgent(cmd, func(ctx context.Context, s *crewlatch.Session, _ []string) error {
		if *wait {
			req.WaitS = messages.MaxMeshWait.Seconds()
		}
		inbox, err := s.MeshInbox(ctx, req)
		for err == nil && *wait && inbox.Count == 0 {
			inbox, err = s.MeshInbox(ctx, req)
		}
		if err := report(*asJSON, inbox, err, func(inbox messages.Inbox) error { return showInbox(inbox, *ack) }); err != nil {
			return err
		}
		if *ack {
			_, err = s.MeshInbox(ctx, messages.ReadInbox{AckThrough: inbox.AckThrough, Limit: 1})
		}
		mentionAttention(ctx, cmd, s)
		return err
	})
}

func showInbox(inbox messages.Inbox, acknowledging bool) error {
	if inbox.Count == 0 {
		return say("No mail.")
	}
	var out strings.Builder
	for _, m := range inbox.Messages {
		fmt.Fprintf(&out, "#%d from %s, %s", m.ID, m.FromPeer, localTime(m.CreatedAt))
		if m.TargetType != messages.TargetPeer {
			fmt.Fprintf(&out, ", %s", m.TargetType)
		}
		if m.ReplyTo != nil {
			fmt.Fprintf(&out, ", in reply to #%d", *m.ReplyTo)
		}
		if m.Relay != nil && m.Relay.Authorization != "" {
			fmt.Fprintf(&out, ", a relayed %s that claims to be %s", m.Relay.Kind, m.Relay.Authorization)
		}
		// Indented, so that a text cannot pass for another message's heading.
		fmt.Fprintf(&out, "\n    %s\n", strings.ReplaceAll(m.Content, "\n", "\n    "))
	}
	if inbox.HasMore {
		out.WriteString("There is more.\n")
	}
	if !acknowledging {
		fmt.Fprintf(&out, "This mail comes again until you pass --ack, or --ack-through %s\n", inbox.AckThrough)
	}
	_, err := fmt.Print(printable(out.String()))
	return err
}
