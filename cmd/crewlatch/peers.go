package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/crewlatch/crewlatch"
	"github.com/crewlatch/crewlatch/messages"
)

func peersCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "peers", Short: "List the agents and what they work on", Args: cobra.NoArgs}
	remove := &cobra.Command{Use: "remove NAME", Short: "Forget an agent that is offline, with its unread mail", Args: cobra.ExactArgs(1)}
	cmd.AddCommand(dataCommand(remove, func(ctx context.Context, s *crewlatch.Session, args []string) (messages.PeerRemoved, error) {
		return s.RemovePeer(ctx, args[0])
	}, func(removed messages.PeerRemoved) error { return say("Removed %s.", removed.Agent) }))
	return dataCommand(cmd, func(ctx context.Context, s *crewlatch.Session, _ []string) (messages.PeerList, error) {
		all, err := s.MeshPeers(ctx, messages.ListPeers{})
		for err == nil && all.HasMore {
			var page messages.PeerList
			page, err = s.MeshPeers(ctx, messages.ListPeers{Offset: all.Count})
			all.Peers, all.Count, all.HasMore = append(all.Peers, page.Peers...), all.Count+page.Count, page.HasMore
		}
		return all, err
	}, func(list messages.PeerList) error {
		return printTable(list.Peers, "No peers.", []string{"PEER", "STATUS", "TYPE", "LAST SEEN", "PROJECT", "SUMMARY"}, func(p messages.Peer) []string {
			return []string{p.PeerID, p.Status, p.AgentType, localTime(p.LastSeen), p.ProjectPath, p.Summary}
		})
	})
}
