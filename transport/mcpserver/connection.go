package mcpserver

import (
	"context"
	"encoding/json"
	"io"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/messages"
	"github.com/crewlatch/crewlatch/transport/tools"
)

const (
	// cancelWait is how long calls that were cut off at the end may take to say so.
	cancelWait = time.Second
	// codeOverloaded is in the range that JSON-RPC leaves to servers.
	codeOverloaded = -32000
	// methodListen stays open for as long as the connection, so it is not waited for.
	methodListen = "subscriptions/listen"
)

// withholder is a connection that must hear of a response that will not be sent.
type withholder interface {
	withhold(jsonrpc.ID) error
}

// connection puts the transport actor between any MCP connection and the SDK.
// The SDK alone admits calls without limit, and drops their replies at EOF.
type connection struct {
	mcp.Connection
	actor *actors.Ref
	// serving ends when the server is told to stop.
	serving context.Context //nolint:containedctx // the SDK reads with a context that never ends
	// atEOF runs when the input has ended, and cancelCalls when the calls in flight have had their time.
	atEOF, cancelCalls func()
}

// Connect implements mcp.Transport.
func (c *connection) Connect(context.Context) (mcp.Connection, error) { return c, nil }

// Read implements mcp.Connection.
func (c *connection) Read(ctx context.Context) (jsonrpc.Message, error) {
	for {
		msg, err := c.Connection.Read(c.serving) //nolint:contextcheck // see serving
		if err != nil {
			c.finish(ctx)
			if c.serving.Err() != nil {
				err = io.EOF
			}
			return nil, err
		}
		req, ok := msg.(*jsonrpc.Request)
		if !ok || req.Method == methodListen {
			return msg, nil
		}
		if !req.IsCall() {
			c.noteCancellation(req)
			return msg, nil
		}
		from := actors.Origin{WaitUntil: time.Now().Add(admissionWait)}
		if _, err = actors.Ask(ctx, c.actor, from, admit{id: req.ID, bytes: len(req.Params)}); err == nil {
			return msg, nil
		}
		if err := c.Connection.Write(ctx, refuse(req, messages.AsError(err))); err != nil {
			return nil, err
		}
	}
}

func (c *connection) noteCancellation(req *jsonrpc.Request) {
	var params mcp.CancelledParams
	if req.Method == "notifications/cancelled" && json.Unmarshal(req.Params, &params) == nil {
		if id, err := jsonrpc.MakeID(params.RequestID); err == nil {
			c.actor.Tell(abandoned{id})
		}
	}
}

// refuse answers a request that was not admitted: a tool call as a tool's failure, so that the model sees it.
func refuse(req *jsonrpc.Request, failure *messages.Error) *jsonrpc.Response {
	switch {
	case failure.Code == messages.InvalidInput:
		return &jsonrpc.Response{ID: req.ID, Error: &jsonrpc.Error{Code: jsonrpc.CodeInvalidRequest, Message: failure.Message}}
	case req.Method == methodCallTool:
		return &jsonrpc.Response{ID: req.ID, Result: messages.MustJSON(toolResult(tools.Failure(failure)))}
	default:
		return &jsonrpc.Response{ID: req.ID, Error: &jsonrpc.Error{Code: codeOverloaded, Message: failure.Error()}}
	}
}

// finish lets the calls in flight answer, and then cancels those that have not.
func (c *connection) finish(ctx context.Context) {
	drained := func(ctx context.Context, wait time.Duration) bool {
		empty, _ := actors.Ask(ctx, c.actor, actors.Origin{WaitUntil: time.Now().Add(wait)}, drain{})
		return empty
	}
	if drained(ctx, 0) {
		return // The session's end frees the name.
	}
	deadline := time.Now().Add(messages.DrainTimeout)
	c.atEOF()
	if !drained(c.serving, time.Until(deadline)) { //nolint:contextcheck // see serving
		c.cancelCalls()
		if !drained(ctx, cancelWait) {
			_ = c.Close() // Frees the writes that a client which has stopped reading holds up.
		}
	}
}

// Write implements mcp.Connection. The response to a cancelled request is withheld, as MCP asks.
func (c *connection) Write(ctx context.Context, msg jsonrpc.Message) error {
	response, ok := msg.(*jsonrpc.Response)
	if !ok {
		return c.Connection.Write(ctx, msg)
	}
	wanted, err := actors.Ask(context.WithoutCancel(ctx), c.actor, actors.Origin{}, answer{id: response.ID})
	defer c.actor.Tell(answered{})
	if wanted || err != nil {
		return c.Connection.Write(ctx, msg)
	}
	if w, ok := c.Connection.(withholder); ok {
		return w.withhold(response.ID)
	}
	return nil
}
