package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/crewlatch/crewlatch"
	"github.com/crewlatch/crewlatch/actors/session/loop"
	"github.com/crewlatch/crewlatch/internal/settings"
	"github.com/crewlatch/crewlatch/messages"
	"github.com/crewlatch/crewlatch/transport/daemon"
)

// statusItems bounds the items that status prints.
const statusItems = 20

type status struct {
	Version string    `json:"version"`
	Home    string    `json:"home"`
	Hub     hubStatus `json:"hub"`
	Agents  []string  `json:"agents"`
	// NeedsYou is nil unless a hub runs and lists it.
	NeedsYou *messages.Attention `json:"needs_you,omitempty"`
	// Pause is set while stops are not checked in this work tree.
	Pause *messages.Pause `json:"pause,omitempty"`
	// Workers are those of the crews that are running.
	Workers []messages.WorkerStatus `json:"workers,omitempty"`
	// Member is nil unless the hub is a team's.
	Member *messages.Member `json:"member,omitempty"`
}

type hubStatus struct {
	Running bool `json:"running"`
	*messages.HubInfo
}

func statusCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "status", Short: "Show what needs you, what each crew is doing, the hub and its agents; starts no hub", Args: cobra.NoArgs}
	return systemCommand(cmd, func(ctx context.Context, sys *crewlatch.System, _ []string) (status, error) {
		result := status{Version: crewlatch.Version(), Home: sys.Home(), Member: sys.Member(), Agents: []string{}}
		if _, err := settings.ReadMachine(sys.Home()); err != nil {
			fmt.Fprintln(os.Stderr, "crewlatch: no notify command runs and no slot works:", oneLine(err.Error()))
		}
		found, err := sys.Status(ctx)
		if err == nil {
			result.Hub, result.Agents = hubStatus{true, &found.Hub}, found.Agents
			result.Pause = pauseHere(ctx, sys)
			result.Workers, _ = sys.Workers(ctx)             // Some keys may not read them.
			if list, err := sys.Attention(ctx); err == nil { // Some keys may not read it.
				result.NeedsYou = &list
			}
		} else if errors.Is(err, daemon.ErrNoHub) {
			err = nil
		}
		return result, err
	}, showStatus)
}

func showStatus(s status) error {
	if s.NeedsYou != nil && s.NeedsYou.Count > 0 {
		if err := showAttention(*s.NeedsYou, statusItems); err != nil {
			return err
		}
		fmt.Println()
	}
	if len(s.Workers) > 0 {
		if err := showWorkers(s.Workers); err != nil {
			return err
		}
		fmt.Println()
	}
	hub := "not running; a session starts a local one, and `crewlatch hub --listen` a team's"
	if s.Hub.Running {
		hub = fmt.Sprintf("running, pid %d, version %s, up %s", s.Hub.PID, s.Hub.Version, time.Duration(s.Hub.UptimeS)*time.Second)
		if m := s.Member; m != nil {
			hub += fmt.Sprintf("; at %s, joined to %s as %s with the key %s", m.Address, m.Tenant, m.Role, m.KeyID)
		} else if team := s.Hub.Team; team != nil {
			hub += fmt.Sprintf("; serves a team at %s, with the pin %s", team.Address, team.Pin)
		}
		if s.Hub.StorageFull {
			hub += "; the disk is too full to write"
		}
	}
	_, err := fmt.Printf("home:    %s\nhub:     %s\nagents:  %s\n", printable(s.Home), oneLine(hub), oneLine(cmp.Or(strings.Join(s.Agents, ", "), "none")))
	if s.Pause != nil && err == nil {
		_, err = fmt.Println("stops:  ", loop.DescribePause(*s.Pause))
	}
	return err
}
