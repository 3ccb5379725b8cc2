package main

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/crewlatch/crewlatch"
	"github.com/crewlatch/crewlatch/messages"
	"github.com/crewlatch/crewlatch/transport/daemon"
)

type status struct {
	Version string    `json:"version"`
	Home    string    `json:"home"`
	Hub     hubStatus `json:"hub"`
	Agents  []string  `json:"agents"`
}

type hubStatus struct {
	Running bool `json:"running"`
	*messages.HubInfo
}

func statusCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "status", Short: "Show the hub and the agents connected to it; starts no hub", Args: cobra.NoArgs}
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		sys, err := connect(nil)
		if err != nil {
			return err
		}
		defer sys.Close()
		result := status{Version: crewlatch.Version(), Home: sys.Home(), Agents: []string{}}
		found, err := sys.Status(cmd.Context())
		if err == nil {
			result.Hub, result.Agents = hubStatus{true, &found.Hub}, found.Agents
		} else if errors.Is(err, daemon.ErrNoHub) {
			err = nil
		}
		return report(*asJSON, result, err, showStatus)
	}
	return cmd
}

func showStatus(s status) error {
	hub := "not running; a session starts it"
	if s.Hub.Running {
		hub = fmt.Sprintf("running, pid %d, version %s, up %s", s.Hub.PID, s.Hub.Version, time.Duration(s.Hub.UptimeS)*time.Second)
		if s.Hub.StorageFull {
			hub += "; the disk is too full to write"
		}
	}
	_, err := fmt.Printf("home:    %s\nhub:     %s\nagents:  %s\n", printable(s.Home), oneLine(hub), oneLine(cmp.Or(strings.Join(s.Agents, ", "), "none")))
	return err
}
