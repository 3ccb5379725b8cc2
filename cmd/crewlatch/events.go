package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/crewlatch/crewlatch"
	"github.com/crewlatch/crewlatch/messages"
)

func eventsCommand() *cobra.Command {
	var req messages.ListEvents
	cmd := &cobra.Command{Use: "events", Short: "List who joined, left, sent and locked", Args: cobra.NoArgs}
	follow := cmd.Flags().Bool("follow", false, "keep printing events as they happen; with --json, one object for each batch")
	after := cmd.Flags().Uint64("after", 0, "start after this id (default the latest events)")
	cmd.Flags().IntVar(&req.Limit, "limit", messages.DefaultEventLimit, "how many to list")
	asJSON := jsonFlag(cmd)
	return asAgent(cmd, func(ctx context.Context, s *crewlatch.Session, _ []string) error {
		if cmd.Flags().Changed("after") {
			req.After = after
		}
		if *follow {
			return followEvents(ctx, s, req, *asJSON)
		}
		page, err := s.MeshEvents(ctx, req)
		return report(*asJSON, page, err, func(page messages.EventList) error {
			if page.Count == 0 {
				return say("No events.")
			}
			if err := showEvents(page); err != nil || !page.HasMore {
				return err
			}
			return say("There are more: --after %d", page.After)
		})
	})
}

// followEvents prints events until it is interrupted, which is no failure.
func followEvents(ctx context.Context, s *crewlatch.Session, req messages.ListEvents, asJSON bool) error {
	for {
		page, err := s.MeshEvents(ctx, req)
		if messages.CodeOf(err) == messages.Cancelled {
			return nil
		}
		if err != nil || page.Count > 0 {
			if err := report(asJSON, page, err, showEvents); err != nil {
				return err
			}
		}
		req = messages.ListEvents{After: &page.After, Limit: messages.MaxEventLimit, WaitS: messages.MaxMeshWait.Seconds()}
	}
}

func showEvents(page messages.EventList) error {
	for _, e := range page.Events {
		if e.Detail != "" {
			e.Detail = "(" + e.Detail + ")"
		}
		if err := say("%d %s %s %s %s %s", e.ID, localTime(e.At), e.PeerID, e.Kind, e.Target, e.Detail); err != nil {
			return err
		}
	}
	return nil
}
