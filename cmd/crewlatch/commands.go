package main

import "github.com/spf13/cobra"

// commandsFor spares the two commands that hosts start all the time the building of the others.
func commandsFor(args []string) []*cobra.Command {
	switch append(args, "")[0] {
	case "serve":
		return []*cobra.Command{serveCommand()}
	case "hook":
		return []*cobra.Command{hookCommand()}
	default:
		return commands()
	}
}

func commands() []*cobra.Command {
	return []*cobra.Command{
		serveCommand(), hubCommand(), statusCommand(), reviewCommand(), jobsCommand(), callCommand(), versionCommand(), demoCommand(),
		loopCommand(), gateCommand(), pauseCommand(), resumeCommand(), runCommand(),
		landCommand(), taskCommand(), crewCommand(), reportCommand(),
		memoryCommand(),
		peersCommand(), sendCommand(), inboxCommand(), locksCommand(), eventsCommand(), representativeCommand(),
		group("entity", "Declare, import and export entities",
			entityListCommand(), entityDeclareCommand(), entityDropCommand(), entityImportCommand(), entityExportCommand()),
		initCommand(), uninstallCommand(), hookCommand(), doctorCommand(), cleanCommand(), dashboardCommand(),
		backupCommand(), restoreCommand(), exportCommand(),
		tenantCommand(), inviteCommand(), joinCommand(), leaveCommand(), keyCommand(), auditCommand(), clusterCommand(),
	}
}
