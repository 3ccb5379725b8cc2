package apitest

import (
	"context"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/asynkron/protoactor-go/actor"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/crewlatch/crewlatch"
	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/messages"
	"github.com/crewlatch/crewlatch/persistence"
)

// busySession has every kind of session actor alive: it serves MCP, with a loop and a command under way.
type busySession struct {
	system        *actor.ActorSystem
	session, peer *crewlatch.Session
	client        *mcp.ClientSession
	loop, command chan *mcp.CallToolResult
}

func (b *busySession) call(t *testing.T, tool, args string) *mcp.CallToolResult {
	result, err := b.client.CallTool(t.Context(), &mcp.CallToolParams{Name: tool, Arguments: messages.RawJSON(args)})
	assert.NoError(t, err, tool)
	return result
}

// useAll makes a call through each long-lived actor.
func (b *busySession) useAll(t *testing.T) {
	for tool, args := range map[string]string{
		"mesh_send": `{"to":"peer","message":"hello"}`, "shell_run": `{"command":"true","idempotency_key":"k"}`, "cr_filter_note_by_n": `{"n":1}`,
	} {
		result := b.call(t, tool, args)
		require.False(t, result.IsError, "%s: %v", tool, result.StructuredContent)
	}
}

// actors returns the session's actors by name. A path is the supervisor's name and the actor's, each with a suffix.
func (b *busySession) actors() map[string][]*actor.PID {
	found := map[string][]*actor.PID{}
	for _, bucket := range b.system.ProcessRegistry.LocalPIDs.LocalPIDs {
		for _, path := range bucket.Keys() {
			if parent, child, ok := strings.Cut(path, "/"); ok && !strings.HasPrefix(parent, "crewlatch-hub") {
				name, _, _ := strings.Cut(child, "$")
				found[name] = append(found[name], b.system.NewLocalPID(path))
			}
		}
	}
	return found
}

func startBusySession(t *testing.T) (b *busySession, finishCommand func()) {
	b = &busySession{
		system: actors.NewSystem(slog.New(slog.DiscardHandler)),
		loop:   make(chan *mcp.CallToolResult, 1), command: make(chan *mcp.CallToolResult, 1),
	}
	ctx, dir := t.Context(), t.TempDir()
	sys := openSystem(t, crewlatch.Options{ActorSystem: b.system})
	b.session, b.peer = agentIn(t, sys, "busy", dir), agentIn(t, sys, "peer", dir)
	orPanic(b.peer.EntityDeclare(ctx, messages.EntityDeclare{Name: "note", Fields: []messages.EntityField{{Name: "n", Type: messages.FieldInteger, Filterable: true}}}))
	ours, theirs := mcp.NewInMemoryTransports()
	go func() { _ = b.session.ServeMCP(context.WithoutCancel(ctx), theirs) }()
	b.client = orPanic(mcp.NewClient(&mcp.Implementation{Name: "test"}, nil).Connect(ctx, ours, nil))
	t.Cleanup(func() { _ = b.client.Close() })
	b.useAll(t)

	orPanic(b.peer.ShellRun(ctx, messages.ShellRun{Command: "mkfifo started finish"}))
	go func() { b.command <- b.call(t, "shell_run", `{"command":"echo >started; cat finish"}`) }()
	go func() {
		b.loop <- b.call(t, "loop_run", `{"name":"wait","gate_query":"the work is finished","poll_interval_s":60}`)
	}()
	orPanic(b.peer.ShellRun(ctx, messages.ShellRun{Command: "cat started"}))
	require.Eventually(t, func() bool { return b.runStatus(t) == messages.StatusRunning }, time.Minute, time.Millisecond)
	return b, func() { orPanic(b.peer.ShellRun(ctx, messages.ShellRun{Command: "echo >finish"})) }
}

func (b *busySession) runStatus(t *testing.T) messages.Status {
	for _, run := range orPanic(b.peer.LoopHistory(t.Context(), messages.LoopHistory{Name: "wait"})).Runs {
		return run.Status
	}
	return ""
}

func TestAPanicInAnyActorOfASessionFailsAtMostItsOwnCall(t *testing.T) {
	names := []string{"transport", "loop", "replay-store", "generated-tools", "breaker", "jobs", "shell-session"}
	for _, name := range names {
		t.Run(name, func(t *testing.T) {
			b, finishCommand := startBusySession(t)
			alive := b.actors()
			for other := range alive {
				require.Contains(t, names, other, "add the new actor to this test")
			}
			require.NotEmpty(t, alive[name])
			for _, pid := range alive[name] {
				// The end of a commit that it never made has any actor panic.
				b.system.Root.Send(pid, persistence.Committed{})
			}
			b.useAll(t)

			if name != "shell-session" {
				finishCommand()
			}
			command := <-b.command
			ended := orPanic(messages.As[messages.ShellResult](messages.RawJSON(messages.MustJSON(command.StructuredContent))))
			assert.Equal(t, name == "shell-session", ended.State == messages.ShellLost, ended)
			assert.Equal(t, name == "shell-session", *ended.ExitCode != 0, ended)
			if name != "loop" {
				orPanic(b.peer.Remember(t.Context(), messages.Remember{Content: "the work is finished"}))
			}
			loop := <-b.loop
			assert.Equal(t, name == "loop", loop.IsError, loop.StructuredContent)
			assert.Eventually(t, func() bool { return b.runStatus(t) != messages.StatusRunning }, 20*time.Second, time.Millisecond, "no run is left open")
		})
	}
}
