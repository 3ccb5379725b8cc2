package crewlatch

import (
	"context"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/crewlatch/crewlatch/internal/project"
	"github.com/crewlatch/crewlatch/messages"
	"github.com/crewlatch/crewlatch/transport/mcpserver"
)

// ClaudeChannel has Session.ServeMCP also announce new mail on the transport, as a Claude Code channel.
func ClaudeChannel(transport mcp.Transport) mcp.Transport {
	return mcpserver.ClaudeChannel{Transport: transport}
}

// Hook answers one run of a host's hook, as `crewlatch hook` asks it. It makes
// one attempt, starts no hub, and waits for as long as ctx allows.
func (sys *System) Hook(ctx context.Context, hook messages.Hook) (messages.HookAnswer, error) {
	hook.Origin.Project = project.HubID(hook.Origin.Project, sys.Home(), sys.member != nil)
	reply, err := sys.link.Ask(ctx, messages.Envelope{}, hook)
	if err != nil {
		return messages.HookAnswer{}, err
	}
	return messages.As[messages.HookAnswer](reply)
}
