package apitest

import (
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/crewlatch/crewlatch"
	"github.com/crewlatch/crewlatch/bench/rig"
	"github.com/crewlatch/crewlatch/messages"
)

func writeSettings(t *testing.T, dir, text string) {
	require.NoError(t, os.WriteFile(filepath.Join(dir, "crewlatch.toml"), []byte(text), 0o600))
}

func TestMCPOverHTTPHasTheHubsToolsAndNoneOfItsMachine(t *testing.T) {
	// The hub's own directory has a gate, a policy and a link, none of which may show.
	hubDir := t.TempDir()
	writeSettings(t, hubDir, "[policy]\ndeny_tools = [\"recall\"]\n[gates.tests]\ncommand = \"touch ran\"\n")
	require.NoError(t, os.Symlink("/elsewhere", filepath.Join(hubDir, "link")))
	t.Chdir(hubDir)
	h, ctx := startTeamHub(t, t.TempDir(), crewlatch.TeamOptions{}, "acme"), t.Context()
	sys := h.machine("acme", "")
	a := joinedAgent(t, sys, "a", cloneOf(t, "git@example.test:acme/shop.git"))
	orPanic(a.Remember(ctx, messages.Remember{Content: "the build passed"}))

	for revision, name := range map[string]string{"2025-11-25": "stateful", "2026-07-28": "stateless"} {
		key := h.key("acme", "")
		web := h.overHTTP(key.Secret, "agent="+name+"&project=https://example.test/acme/shop", revision)
		assert.Equal(t, name == "stateful", web.ID() != "")
		listed := orPanic(web.ListTools(ctx, nil)).Tools
		for _, tool := range []string{"shell_run", "shell_job", "file_read", "file_search", "loop_lap"} {
			assert.False(t, slices.ContainsFunc(listed, func(t *mcp.Tool) bool { return t.Name == tool }), tool)
			assert.Contains(t, callOver(t, web, tool, `{}`), `"not_found"`)
		}
		assert.Contains(t, callOver(t, web, "loop_run", `{"name":"x","gate":"tests"}`), "the hub runs no command")
		assert.Contains(t, callOver(t, web, "loop_run", `{"name":"x","gate_query":"build passed"}`), `"DONE"`)
		assert.Contains(t, callOver(t, web, "recall", `{"query":"build"}`), `"author":"a"`)
		assert.Contains(t, callOver(t, web, "mesh_lock", `{"file_path":"`+hubDir+`/link/x","action":"acquire"}`), hubDir+"/link/x")
		send := `{"to":"project:.","message":"once","idempotency_key":"k"}`
		assert.NotContains(t, callOver(t, web, "mesh_send", send), "replayed")
		assert.Contains(t, callOver(t, web, "mesh_send", send), `"replayed":true`)
		orPanic(a.MeshSend(ctx, messages.Send{To: name, Message: "for " + name}))
		assert.Contains(t, callOver(t, web, "mesh_inbox", `{}`), "for "+name)

		const ping = `{"jsonrpc":"2.0","id":1,"method":"ping"}`
		accept := []string{"Content-Type", "application/json", "Accept", "application/json, text/event-stream"}
		assert.Equal(t, http.StatusForbidden, h.request(key.Secret, "POST /mcp", ping, append(accept, "Origin", "https://example.test")...).status)
		if name == "stateful" {
			stolen := h.request(h.key("acme", "").Secret, "POST /mcp?agent=stateful&project=https://example.test/acme/shop", ping, append(accept, "Mcp-Session-Id", web.ID())...)
			assert.Equal(t, http.StatusNotFound, stolen.status)
			require.NoError(t, web.Close())
		} else {
			orPanic(h.operator.RevokeKey(ctx, key.ID))
		}
		require.NoError(t, rig.Eventually(func() bool { return !slices.Contains(orPanic(sys.Status(ctx)).Agents, name) }))
	}
	assert.NoFileExists(t, "ran")
}

func TestRevokingAKeyEndsTheCallsThatOutliveItsRequests(t *testing.T) {
	h := startTeamHub(t, t.TempDir(), crewlatch.TeamOptions{}, "acme")
	key, scraper := h.key("acme", ""), h.key("acme", messages.RoleMetrics).Secret
	waiting := func(calls string) func() bool {
		return func() bool {
			return strings.Contains(h.request(scraper, "GET /metrics", "").body, `crewlatch_actor_queue_depth{actor="mesh"} `+calls+"\n")
		}
	}
	web, ended := h.overHTTP(key.Secret, "agent=web", "2025-11-25"), make(chan struct{})
	callOver(t, web, "mesh_inbox", `{}`)
	go func() {
		defer close(ended)
		// How the call ends depends on whether its stream or its session goes first.
		_, _ = web.CallTool(t.Context(), &mcp.CallToolParams{Name: "mesh_inbox", Arguments: messages.RawJSON(`{"wait_s":120}`)})
	}()
	require.NoError(t, rig.Eventually(waiting("1")))
	orPanic(h.operator.RevokeKey(t.Context(), key.ID))
	require.NoError(t, rig.Eventually(waiting("0")))
	<-ended
}
