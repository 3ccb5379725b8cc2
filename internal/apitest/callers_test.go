package apitest

import (
	"fmt"
	"sync"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/crewlatch/crewlatch"
	"github.com/crewlatch/crewlatch/bench/rig"
	"github.com/crewlatch/crewlatch/messages"
)

func TestAServerKeepsABoundedNumberOfCallersAndEndsThemWithItself(t *testing.T) {
	sys, err := crewlatch.Open(crewlatch.Options{})
	require.NoError(t, err)
	defer sys.Close()
	s, err := sys.NewSession(crewlatch.SessionOptions{Dir: t.TempDir(), Host: "one process"})
	require.NoError(t, err)
	serverEnd, clientEnd := mcp.NewInMemoryTransports()
	var calls, serving sync.WaitGroup
	serving.Go(func() { _ = s.ServeMCP(t.Context(), serverEnd) })
	client, err := mcp.NewClient(&mcp.Implementation{Name: "codex"}, nil).Connect(t.Context(), clientEnd, nil)
	require.NoError(t, err)
	for range 4 { // Each thread's first calls come at once.
		calls.Go(func() {
			for thread := range messages.MaxCallers + 10 {
				_, err := client.CallTool(t.Context(), &mcp.CallToolParams{Name: "mesh_status", Meta: mcp.Meta{"threadId": fmt.Sprint(thread)}})
				assert.NoError(t, err)
			}
		})
	}
	calls.Wait()
	online := func(want int) func() bool {
		return func() bool {
			state, err := sys.Status(t.Context())
			return err == nil && len(state.Agents) == want
		}
	}
	require.NoError(t, rig.Eventually(online(messages.MaxCallers)))
	require.NoError(t, client.Close())
	serving.Wait()
	s.Close()
	require.NoError(t, rig.Eventually(online(0)))
}
