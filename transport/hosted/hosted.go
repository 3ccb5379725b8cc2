// Package hosted serves MCP over HTTP from the hub's own process, for hosts that
// cannot start one. A key, an agent's name and a project make one session.
package hosted

import (
	"cmp"
	"log/slog"
	"net/http"
	"sync"
	"time"

	"github.com/asynkron/protoactor-go/actor"
	"golang.org/x/sync/semaphore"

	"github.com/crewlatch/crewlatch/actors/hub"
	"github.com/crewlatch/crewlatch/internal/project"
	"github.com/crewlatch/crewlatch/messages"
	"github.com/crewlatch/crewlatch/transport/link"
	"github.com/crewlatch/crewlatch/transport/mcpserver"
	"github.com/crewlatch/crewlatch/transport/session"
	"github.com/crewlatch/crewlatch/transport/tools"
)

const (
	// Path is where the handler belongs.
	Path = "/mcp"
	// maxAgents and maxCalls are for each key.
	maxAgents = 1024
	maxCalls  = 4096
	// idleAgent ends a session that has had no request open: HTTP does not tell when a client has died.
	idleAgent = messages.LockLease
	// defaultAgent is the name of a client whose URL has none.
	defaultAgent = "http"
)

// Options configure New.
type Options struct {
	// Hub is the hub of this process. Without one, Link returns the way to the hub for the key of a request.
	Hub     *hub.Hub
	Link    func(*http.Request) link.Link
	System  *actor.ActorSystem
	Log     *slog.Logger
	Version string
	// Origin is the hub's own, the only one that a browser's request may come from.
	Origin string
}

// Handler serves the callers that link.WithPeer has given a key.
type Handler struct {
	opts    Options
	closing sync.WaitGroup

	mu sync.Mutex
	// keys is nil once the handler is closed.
	keys map[string]*keyUse
}

type keyUse struct {
	agents map[identity]*agent
	calls  *semaphore.Weighted
	link   link.Link
}

type identity struct{ name, project string }

type agent struct {
	session *session.Session
	mcp     *mcpserver.HTTP
	// The handler's mutex guards the rest. stateless says that a client may come back although no MCP session is open.
	requests  int
	stateless bool
	ended     bool
	idle      *time.Timer
}

// New returns a handler with no sessions.
func New(opts Options) *Handler { return &Handler{opts: opts, keys: map[string]*keyUse{}} }

func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	peer, _ := link.PeerOf(r.Context())
	switch origin := r.Header.Get("Origin"); {
	case origin != "" && origin != h.opts.Origin:
		link.WriteError(w, messages.Errorf(messages.Denied, "a page from %s may not use the hub", messages.Clip(origin, 200)))
		return
	case !peer.Role.Allows(messages.DescribeHub{}):
		link.WriteError(w, messages.Errorf(messages.Denied, "MCP over HTTP needs the key of an agent, a reader or a representative"))
		return
	}
	who := identity{r.URL.Query().Get("agent"), project.Named(cmp.Or(r.URL.Query().Get("project"), peer.Tenant))}
	if peer.Role == messages.RoleRepresentative {
		who.name = cmp.Or(who.name, messages.DefaultRepresentative)
	}
	who.name = cmp.Or(who.name, defaultAgent)
	stateful := mcpserver.Stateful(r)
	a, err := h.enter(r, peer, who, stateful)
	if err != nil {
		link.WriteError(w, err)
		return
	}
	defer h.leave(peer.Key, who, a)
	a.mcp.Serve(w, r, stateful)
}

func (h *Handler) enter(r *http.Request, peer link.Peer, who identity, stateful bool) (*agent, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.keys == nil {
		return nil, messages.ErrHubStopped
	}
	key := h.keys[peer.Key]
	if key == nil {
		key = &keyUse{agents: map[identity]*agent{}, calls: semaphore.NewWeighted(maxCalls), link: link.InProcess{Hub: h.opts.Hub, Peer: peer}}
		if h.opts.Hub == nil {
			key.link = h.opts.Link(r)
		}
		h.keys[peer.Key] = key
	}
	a := key.agents[who]
	if a == nil {
		if len(key.agents) >= maxAgents {
			return nil, messages.Errorf(messages.Overloaded, "this key has %d agents over HTTP", maxAgents).RetryAfter(time.Minute)
		}
		var err error
		if a, err = h.open(peer, who, key); err != nil {
			return nil, err
		}
		key.agents[who] = a
	}
	if a.idle != nil {
		a.idle.Stop()
	}
	a.requests, a.stateless, a.idle = a.requests+1, a.stateless || !stateful, nil
	return a, nil
}

func (h *Handler) open(peer link.Peer, who identity, key *keyUse) (*agent, error) {
	calls := key.calls
	opts := session.Options{
		Link: key.link, System: h.opts.System, Log: h.opts.Log, Version: h.opts.Version,
		Agent: who.name, Project: &project.Project{ID: who.project},
	}
	if peer.Role == messages.RoleRepresentative {
		opts.Beside, opts.Restricted, opts.AgentType = true, true, messages.DefaultRepresentative
	}
	s, err := session.New(opts)
	if err != nil {
		return nil, err
	}
	registry, err := tools.NewRegistry(s, []string{}, tools.HostedTools(peer.Role))
	if err != nil {
		s.Close()
		return nil, err
	}
	return &agent{session: s, mcp: mcpserver.NewHTTP(registry, func() (func(), error) {
		if !calls.TryAcquire(1) {
			return nil, messages.Errorf(messages.Overloaded, "this key has %d calls in flight", maxCalls).RetryAfter(time.Second)
		}
		return func() { calls.Release(1) }, nil
	})}, nil
}

// leave ends the agent after its last request: at once if all its clients have said goodbye, else after idleAgent.
func (h *Handler) leave(key string, who identity, a *agent) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if a.requests--; a.requests > 0 || a.ended {
		return
	}
	if !a.stateless && !a.mcp.HasSessions() {
		h.end(key, who, a)
		return
	}
	var idle *time.Timer
	idle = time.AfterFunc(idleAgent, func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		if a.idle == idle && !a.ended {
			h.end(key, who, a)
		}
	})
	a.idle = idle
}

// end needs the mutex.
func (h *Handler) end(key string, who identity, a *agent) {
	if delete(h.keys[key].agents, who); len(h.keys[key].agents) == 0 {
		delete(h.keys, key)
	}
	if a.ended = true; a.idle != nil {
		a.idle.Stop()
	}
	h.closing.Go(func() {
		a.mcp.Close()
		a.session.Close()
		if client, ok := a.session.Link.(interface{ Close() }); ok {
			client.Close() // Only its idle connections.
		}
	})
}

// Revoke ends a key's agents, and so the calls that have outlived their requests. It does not wait for them.
func (h *Handler) Revoke(key string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.endAll(key)
}

// endAll needs the mutex.
func (h *Handler) endAll(key string) {
	if use := h.keys[key]; use != nil {
		for who, a := range use.agents {
			h.end(key, who, a)
		}
	}
}

// Close ends the sessions, which needs the hub still open.
func (h *Handler) Close() {
	h.mu.Lock()
	for key := range h.keys {
		h.endAll(key)
	}
	h.keys = nil
	h.mu.Unlock()
	h.closing.Wait()
}
