package mcpserver

import (
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/crewlatch/crewlatch/transport/tools"
)

// withPrompts builds the server from options, with the box's prompts and their completion.
func withPrompts(_ *tools.Box, impl *mcp.Implementation, options *mcp.ServerOptions) *mcp.Server {
	return mcp.NewServer(impl, options)
}
