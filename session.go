package crewlatch

import (
	"context"
	"io"
	"path/filepath"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/crewlatch/crewlatch/internal/project"
	"github.com/crewlatch/crewlatch/messages"
	"github.com/crewlatch/crewlatch/transport/mcpserver"
	"github.com/crewlatch/crewlatch/transport/session"
	"github.com/crewlatch/crewlatch/transport/tools"
)

// SessionOptions configure System.NewSession.
type SessionOptions struct {
	// Agent is the name to ask for; one that a live session holds gets a suffix.
	// Empty makes one from the MCP client's name.
	Agent string
	// Beside acts under Agent without holding the name, as a command-line call does.
	Beside bool
	// AgentType is how the agent's host is shown. Empty is the MCP client's name.
	AgentType string
	// Conversation is the host's id for its conversation, which then gets the
	// same name again after a restart. Where there is none, Host can tell one
	// host process from another. Both may be empty.
	Conversation, Host string
	// Dir is where the agent works, and decides its project. Empty is the current directory.
	Dir string
	// Toolsets are the built-in toolsets to offer. Nil is all of them.
	Toolsets []string
	// Tools are offered beside them.
	Tools []Tool

	Shell     messages.ShellOptions
	Policy    messages.PolicyOptions
	Generated messages.GeneratedOptions

	// OnLostLock is told of each lock that passed on while the session was cut off
	// from a team hub. It may be nil, and must not block.
	OnLostLock func(messages.LostLock)

	// restricted is set for a Representative.
	restricted bool
}

// Session is one agent. It is safe for concurrent use. A call that fails returns a *messages.Error.
type Session struct {
	system   *System
	inner    *session.Session
	registry *tools.Registry
}

// NewSession opens a session. It joins the hub at its first call, at an MCP handshake, or with Join.
func (sys *System) NewSession(opts SessionOptions) (*Session, error) {
	dir, err := filepath.Abs(opts.Dir)
	if err != nil {
		return nil, err
	}
	found, err := project.Find(dir)
	if err != nil {
		return nil, err
	}
	found.ID = project.HubID(found.ID, sys.Home(), sys.member != nil)
	inner, err := session.New(session.Options{
		Link: sys.link, Starter: sys.starter, System: sys.actors(), Log: sys.log, Version: version,
		Agent: opts.Agent, Beside: opts.Beside, AgentType: opts.AgentType, Conversation: opts.Conversation, Host: opts.Host,
		Dir: dir, Project: found, Home: sys.Home(), Shell: opts.Shell, Policy: opts.Policy, Generated: opts.Generated,
		Restricted: opts.restricted, OnLostLock: opts.OnLostLock,
	})
	if err != nil {
		return nil, err
	}
	extra := make([]*tools.Tool, len(opts.Tools))
	for i, tool := range opts.Tools {
		extra[i] = tool.inner
	}
	s := &Session{system: sys, inner: inner}
	if s.registry, err = tools.NewRegistry(inner, opts.Toolsets, extra); err == nil {
		err = sys.adopt(s)
	}
	if err != nil {
		inner.Close()
		return nil, err
	}
	return s, nil
}

func (sys *System) adopt(s *Session) error {
	sys.mu.Lock()
	defer sys.mu.Unlock()
	if sys.sessions == nil {
		return messages.Errorf(messages.Cancelled, "the system is closed")
	}
	sys.sessions[s] = struct{}{}
	return nil
}

// Join returns once the session holds its name in the hub.
func (s *Session) Join(ctx context.Context) error { return s.inner.Join(ctx) }

// Agent returns the agent's name: until it has joined, the one that it asks for.
func (s *Session) Agent() string { return s.inner.Agent() }

// Failed delivers the cause when one of the session's actors has failed too often to be restarted at once.
// Its calls fail for a second, and the next one after that starts it again. One failure is kept until it is received.
func (s *Session) Failed() <-chan error { return s.inner.Supervisor().Failed() }

// ServeMCP serves the session's tools on any transport of the SDK, until the client leaves or ctx ends.
func (s *Session) ServeMCP(ctx context.Context, transport mcp.Transport) error {
	return mcpserver.Serve(ctx, s.registry, transport)
}

// LineTransport is the transport of `crewlatch serve`: one message per line,
// where a bad line is answered and skipped. It closes in and out at the end if it can.
func LineTransport(in io.Reader, out io.Writer) mcp.Transport {
	return mcpserver.Lines{In: in, Out: out}
}

// Close ends the session's runs and frees what it holds. It may be called more than once.
func (s *Session) Close() {
	s.inner.Close()
	s.system.mu.Lock()
	defer s.system.mu.Unlock()
	delete(s.system.sessions, s)
}
