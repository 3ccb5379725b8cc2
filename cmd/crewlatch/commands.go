package main

import (
	"slices"

	"github.com/spf13/cobra"
)

func commands() []*cobra.Command {
	return slices.Concat(
		[]*cobra.Command{serveCommand(), hubCommand(), statusCommand(), callCommand(), versionCommand(), demoCommand(), loopCommand()},
		[]*cobra.Command{initCommand(), uninstallCommand(), hookCommand(), doctorCommand(), backupCommand(), restoreCommand(), exportCommand()},
		meshCommands(), shellCommands(), entityCommands(), dashboardCommands(),
	)
}
