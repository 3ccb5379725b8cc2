package main

import "github.com/spf13/cobra"

func entityCommands() []*cobra.Command {
	return []*cobra.Command{group("entity", "Declare, import and export entities",
		entityListCommand(), entityDeclareCommand(), entityDropCommand(), entityImportCommand(), entityExportCommand())}
}
