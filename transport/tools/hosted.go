package tools

import (
	"slices"

	"github.com/crewlatch/crewlatch/messages"
)

// errHosted keeps a session that lives in the hub's process from running anything there.
var errHosted = messages.Errorf(messages.Denied, "the hub runs no command, so over HTTP there is no shell and no declared gate; use gate_query, or `crewlatch serve` on your own machine")

// HostedTools returns the tools that the hub itself offers to a key: none that needs a machine's commands or files.
func HostedTools(role messages.Role) []*Tool {
	if role == messages.RoleRepresentative {
		return RepresentativeTools
	}
	var offered []*Tool
	for _, tool := range slices.Concat(memoryTools, loopTools, meshTools, cacheTools, entityTools) {
		reads := tool.ReadOnly || slices.Contains([]string{"mesh_inbox", "mesh_lock", "mesh_state"}, tool.Name)
		switch {
		case tool.Name == "loop_lap", role == messages.RoleReader && !reads:
		case tool.Name == "loop_run":
			waiting := *tool
			waiting.Description, waiting.OpenWorld, waiting.unlisted = "Wait for another agent's memory that states gate_query. Only that gives DONE.", false, "gate"
			offered = append(offered, &waiting)
		default:
			offered = append(offered, tool)
		}
	}
	return offered
}
