package main

import "github.com/spf13/cobra"

func meshCommands() []*cobra.Command {
	return []*cobra.Command{peersCommand(), sendCommand(), inboxCommand(), locksCommand(), eventsCommand(), representativeCommand()}
}
