// Package mcpserver serves a session's tools over MCP: the line framing, the
// transport actor, and the glue to the SDK.
package mcpserver

import (
	"context"
	"errors"
	"io"
	"strings"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/crewlatch/crewlatch/messages"
	"github.com/crewlatch/crewlatch/transport/session"
	"github.com/crewlatch/crewlatch/transport/tools"
)

const (
	methodCallTool = "tools/call"
	// joinWait is how long the first request after the handshake waits for the hub. With a hub that is
	// well, an agent is online by the time its host sees that reply.
	joinWait = 500 * time.Millisecond
)

// instructions begin with what matters most, since Codex keeps only about 250 characters.
const instructions = "Work is done only when loop_run or loop_lap says DONE. " +
	"Other agents share this project: mesh_lock a file before you edit it, call mesh_inbox when a result has unread_mail, " +
	"and use remember and recall for facts that others need. " +
	"If you work in another git worktree than the one you started in, pass it as cwd. " +
	"Give a call with effects an idempotency_key, and retry with the same one: it runs once. " +
	"Every result has ok; a failure has code and error, and retryable where trying again can help."

// dispatch is the only tool that the SDK is told about. Every call is renamed
// to it, so the Registry decides which tools exist, and no schema is compiled at start.
var dispatch = &mcp.Tool{Name: "dispatch", InputSchema: messages.RawJSON(`{"type":"object"}`)}

type calledNameKey struct{}

// Serve speaks MCP on a transport until the client's input or ctx ends.
func Serve(ctx context.Context, registry *tools.Registry, transport mcp.Transport) error {
	session := registry.Session()
	ref, err := session.Supervisor().Start(transportSpec)
	if err != nil {
		return err
	}
	defer ref.Stop()
	inner, err := transport.Connect(ctx)
	if err != nil {
		return err
	}
	serving, stopServing := context.WithCancel(ctx)
	defer stopServing()
	calls, cancelCalls := context.WithCancel(context.WithoutCancel(ctx))
	defer cancelCalls()
	conn := &connection{
		Connection: inner, actor: ref, serving: serving, cancelCalls: cancelCalls,
		atEOF: func() { session.ReleaseName(calls) },
	}
	_, channel := transport.(ClaudeChannel)
	if channel {
		defer announceMail(calls, session, inner)()
	}
	server, release := newServer(calls, registry, channel)
	defer release()
	defer registry.AnswerInspections()()
	connected, err := server.Connect(context.WithoutCancel(ctx), conn, nil)
	if err != nil {
		return errors.Join(err, inner.Close())
	}
	ended := make(chan error, 1)
	go func() { ended <- connected.Wait() }()
	select {
	case err = <-ended:
	case <-ref.Done(): // The session was closed.
		stopServing()
		cancelCalls()
		err = <-ended
	}
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrClosedPipe) {
		return nil
	}
	return err
}

// newServer returns an SDK server for the registry. Its tool calls are cancelled when calls ends.
func newServer(calls context.Context, registry *tools.Registry, channel bool) (server *mcp.Server, release func()) {
	options := &mcp.ServerOptions{Capabilities: &mcp.ServerCapabilities{Tools: &mcp.ToolCapabilities{ListChanged: true}}}
	if !registry.Session().Restricted {
		options.Instructions = instructions
	}
	if channel {
		options.Capabilities.Experimental = map[string]any{channelCapability: struct{}{}}
	}
	origins := &origins{registry: registry, callers: tools.NewCallers(registry)}
	origins.watchRoots(options)
	server = withPrompts(registry, &mcp.Implementation{Name: "crewlatch", Version: registry.Session().Version}, options)
	handler := func(ctx context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		// The cause tells a call that the connection's end cut off from one that its client cancelled.
		ctx, cancel := context.WithCancelCause(ctx)
		defer cancel(nil)
		defer context.AfterFunc(calls, func() { cancel(session.ErrClosed) })()
		return callTool(ctx, origins, req), nil
	}
	// The gates' baselines are taken before the handshake is answered, since the agent can act as soon as it is.
	var begin, join sync.Once
	endSession := func() {}
	server.AddTool(dispatch, handler)
	server.AddReceivingMiddleware(func(next mcp.MethodHandler) mcp.MethodHandler {
		return func(ctx context.Context, method string, request mcp.Request) (mcp.Result, error) {
			growStack(0)
			if introduce(registry, request); registry.Session().Introduced() {
				begin.Do(func() { endSession = tools.BeginSession(calls, registry.Session()) })
				if method != "initialize" && !strings.HasPrefix(method, "notifications/") && method != "tools/list" { // A listing waits for the hub by itself.
					join.Do(func() { awaitHub(ctx, registry.Session()) })
				}
			}
			switch req := request.(type) {
			case *mcp.ListToolsRequest:
				return listTools(ctx, registry), nil
			case *mcp.CallToolRequest:
				ctx = context.WithValue(ctx, calledNameKey{}, req.Params.Name)
				req.Params.Name = dispatch.Name
			}
			return next(ctx, method, request)
		}
	})
	// Adding a tool again makes the SDK announce a changed list, as each protocol revision wants it.
	stopAnnouncing := registry.OnListChanged(func() { server.AddTool(dispatch, handler) })
	return server, func() {
		stopAnnouncing()
		begin.Do(func() {})
		endSession()
	}
}

// introduce joins the hub under the client's name, which comes with initialize or, without a handshake, with every request.
func introduce(registry *tools.Registry, request mcp.Request) {
	session := registry.Session()
	if session.Introduced() {
		return
	}
	var client *mcp.Implementation
	if params, ok := request.GetParams().(*mcp.InitializeParams); ok && params != nil {
		client = params.ClientInfo
	} else if req, ok := request.(interface{ ClientInfo() *mcp.Implementation }); ok {
		if client = req.ClientInfo(); client == nil {
			return // A ping may come before the handshake.
		}
	}
	if client == nil {
		client = &mcp.Implementation{}
	}
	session.Introduce(client.Name)
}

func awaitHub(ctx context.Context, session *session.Session) {
	ctx, cancel := context.WithTimeout(ctx, joinWait)
	defer cancel()
	if err := session.Join(ctx); err != nil {
		session.Log.Warn("the hub cannot be reached yet", "error", err)
	}
}

func listTools(ctx context.Context, registry *tools.Registry) *mcp.ListToolsResult {
	list := &mcp.ListToolsResult{Cacheable: mcp.Cacheable{CacheScope: "private"}, Tools: []*mcp.Tool{}}
	for _, tool := range registry.List(ctx) {
		hints := &mcp.ToolAnnotations{ReadOnlyHint: tool.ReadOnly, IdempotentHint: tool.Idempotent || tool.ReadOnly}
		// Both hints default to true, and the first means nothing on a read-only tool.
		if !tool.ReadOnly && !tool.Destructive {
			hints.DestructiveHint = new(false)
		}
		if !tool.OpenWorld {
			hints.OpenWorldHint = new(false)
		}
		list.Tools = append(list.Tools, &mcp.Tool{Name: tool.Name, Description: tool.Description, InputSchema: registry.Schema(tool), Annotations: hints})
	}
	return list
}

func callTool(ctx context.Context, origins *origins, req *mcp.CallToolRequest) *mcp.CallToolResult {
	name, _ := ctx.Value(calledNameKey{}).(string)
	from, args, known, err := origins.of(ctx, req, name)
	if !known {
		return askForRoots()
	}
	var registry *tools.Registry
	if err == nil {
		registry, err = origins.callers.For(ctx, from)
	}
	if err != nil {
		return toolResult(tools.Failure(err))
	}
	if answered := answeredDispute(ctx, req, registry); answered != nil {
		return answered
	}
	progress, stop := reportProgress(ctx, req)
	defer stop()
	given := req.Params.Meta["idempotencyKey"]
	key, _ := given.(string)
	if given != nil && key == "" {
		return toolResult(tools.Failure(messages.Errorf(messages.InvalidInput, "_meta.idempotencyKey must be a string that is not empty")))
	}
	result := toolResult(registry.Call(ctx, tools.Request{Tool: name, Args: args, Key: key, Dir: from.Dir, Progress: progress}))
	if name == "loop_lap" {
		return putToPerson(ctx, req, registry, result)
	}
	return result
}

// toolResult gives the same object as text and as structured content: hosts show the model one or the other.
func toolResult(result tools.Result) *mcp.CallToolResult {
	object, ok := result.JSON()
	return &mcp.CallToolResult{
		Content: []mcp.Content{&mcp.TextContent{Text: string(object)}}, StructuredContent: messages.RawJSON(object), IsError: !ok,
	}
}

// growStack makes room for a whole call. The SDK gives each request a new goroutine, whose
// stack would otherwise be copied several times over, each time with more frames to adjust.
//
//go:noinline
func growStack(i int) byte {
	var room [12 << 10]byte
	return room[i]
}
