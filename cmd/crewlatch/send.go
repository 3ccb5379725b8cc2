package main

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/crewlatch/crewlatch"
	"github.com/crewlatch/crewlatch/messages"
)

func sendCommand() *cobra.Command {
	var req messages.Send
	cmd := &cobra.Command{
		Use:     "send TO MESSAGE...",
		Short:   "Send mail to a peer, to broadcast or to project:PATH; - reads the message from standard input",
		Example: `  crewlatch send project:. "main is frozen until the release"`,
		Args:    cobra.MinimumNArgs(2),
	}
	cmd.Flags().Uint64Var(&req.ReplyTo, "reply-to", 0, "the id of the message that this one answers")
	return dataCommand(cmd, func(ctx context.Context, s *crewlatch.Session, args []string) (messages.Sent, error) {
		text, err := textArgument(args[1:])
		if err != nil {
			return messages.Sent{}, err
		}
		req.To, req.Message = args[0], text
		return s.MeshSend(ctx, req)
	}, func(sent messages.Sent) error {
		switch {
		case sent.LeftOutCount > 0:
			return say("Sent message %d to %d of the peers. It left out the %d that have been offline longest; --json names them.", sent.ID, sent.Recipients, sent.LeftOutCount)
		case len(sent.MailboxFull) > 0:
			return say("Sent message %d to %d of the peers. These have a full mailbox: %s", sent.ID, sent.Recipients, strings.Join(sent.MailboxFull, ", "))
		case sent.TargetType != messages.TargetPeer:
			return say("Sent message %d to %d of the peers.", sent.ID, sent.Recipients)
		case sent.Online:
			return say("Sent message %d to %s.", sent.ID, req.To)
		default:
			return say("Sent message %d to %s, who is offline and gets it later.", sent.ID, req.To)
		}
	})
}
