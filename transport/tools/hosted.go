package tools

import "github.com/crewlatch/crewlatch/messages"

// errHosted keeps a session that lives in the hub's process from running anything there.
var errHosted = messages.Errorf(messages.Denied, "the hub runs no command, so over HTTP there is no shell and no declared gate; use gate_query, or `crewlatch serve` on your own machine")

// HostedTools returns the tools that the hub itself offers to a key: none that needs a machine's commands or files.
func HostedTools(role messages.Role) []*Tool {
	if role == messages.RoleRepresentative {
		return RepresentativeTools
	}
	var offered []*Tool
	for _, set := range Toolsets {
		for _, tool := range set.Tools {
			if tool.overHTTP == toNobody || role == messages.RoleReader && tool.overHTTP != toAgentsAndReaders {
				continue
			}
			if tool.hosted != nil {
				tool = new(*tool)
				tool.hosted(tool)
			}
			offered = append(offered, tool)
		}
	}
	return offered
}
