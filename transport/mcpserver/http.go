package mcpserver

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"slices"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/crewlatch/crewlatch/messages"
	"github.com/crewlatch/crewlatch/transport/tools"
)

const (
	sessionHeader = "Mcp-Session-Id"
	// firstStateless is the revision from which there are no sessions.
	firstStateless = "2026-07-28"
	// maxHTTPSessions bounds the MCP sessions of one agent. Clients often leave without a word, so the oldest makes room.
	maxHTTPSessions = 256
	// idleHTTPSession ends an MCP session that has sent nothing.
	idleHTTPSession = 24 * time.Hour
)

// HTTP serves one session's tools over Streamable HTTP: statefully to a client that sends initialize, and otherwise statelessly.
type HTTP struct {
	server              *mcp.Server
	stateful, stateless http.Handler
	cancelCalls         context.CancelFunc
	release             func()
}

// NewHTTP returns the handler of a registry. admit is asked before each tool call, which may outlive its request.
func NewHTTP(registry *tools.Registry, admit func() (leave func(), err error)) *HTTP {
	calls, cancel := context.WithCancel(context.Background())
	h := &HTTP{cancelCalls: cancel}
	h.server, h.release = newServer(calls, registry, false)
	h.server.AddReceivingMiddleware(func(next mcp.MethodHandler) mcp.MethodHandler {
		return func(ctx context.Context, method string, request mcp.Request) (mcp.Result, error) {
			if method == methodCallTool {
				leave, err := admit()
				if err != nil {
					return toolResult(tools.Failure(err)), nil
				}
				defer leave()
			}
			return next(ctx, method, request)
		}
	})
	handler := func(stateless bool) http.Handler {
		return mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return h.server }, &mcp.StreamableHTTPOptions{
			Stateless: stateless, SessionTimeout: idleHTTPSession, MaxRequestBodyBytes: messages.MaxLineBytes, PropagateRequestCancellation: true,
			// That guard would refuse a hub's own name on its own machine. The key and the check on Origin do its work.
			DisableLocalhostProtection: true,
		})
	}
	h.stateful, h.stateless = handler(false), handler(true)
	return h
}

// Stateful reports whether a request belongs to an MCP session or opens one. It leaves the body to be read again.
func Stateful(r *http.Request) bool {
	if r.Header.Get("Mcp-Protocol-Version") >= firstStateless {
		return false
	}
	if r.Header.Get(sessionHeader) != "" {
		return true
	}
	body, _ := io.ReadAll(r.Body) // The gate has taken it in whole.
	r.Body = io.NopCloser(bytes.NewReader(body))
	var message struct{ Method string }
	return json.Unmarshal(body, &message) == nil && message.Method == "initialize"
}

// Serve answers a request, for which Stateful has been asked.
func (h *HTTP) Serve(w http.ResponseWriter, r *http.Request, stateful bool) {
	if !stateful {
		h.stateless.ServeHTTP(w, r)
		return
	}
	if open := h.sessions(); r.Header.Get(sessionHeader) == "" && len(open) >= maxHTTPSessions {
		_ = open[0].Close() // It may have ended by itself.
	}
	h.stateful.ServeHTTP(w, r)
}

func (h *HTTP) sessions() []*mcp.ServerSession {
	return slices.DeleteFunc(slices.Collect(h.server.Sessions()), func(s *mcp.ServerSession) bool { return s.ID() == "" })
}

// HasSessions reports whether a stateful client is still there, as far as is known.
func (h *HTTP) HasSessions() bool { return len(h.sessions()) > 0 }

// Close cancels the calls and ends the MCP sessions.
func (h *HTTP) Close() {
	h.cancelCalls()
	for s := range h.server.Sessions() {
		_ = s.Close() // As above.
	}
	h.release()
}
