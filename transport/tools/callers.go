package tools

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/crewlatch/crewlatch/internal/project"
	"github.com/crewlatch/crewlatch/messages"
	"github.com/crewlatch/crewlatch/transport/session"
)

// Callers are the agents that call through one server: its own, and the conversations and subagents
// that its host sends over the same connection. Each has a session of its own. It is safe for concurrent use.
type Callers struct {
	server *Registry
	// changing is held while a session is opened, which may wait for the hub.
	changing sync.Mutex
	// background are the openings and closings that the hub has asked for.
	background sync.WaitGroup

	mu   sync.Mutex
	open map[callerID]*caller
	// usual takes the calls that name no conversation.
	usual *Registry
	// handedOver says that the server's own session has given up its name.
	handedOver, closed bool
}

// callerID is a subagent of parent, or with none a conversation.
type callerID struct {
	parent *Registry
	id     string
}

type caller struct {
	*Registry
	called time.Time
}

// NewCallers returns the callers of a server that has not joined the hub yet, or that does not need to hear of
// conversations before they call. They end with its session.
func NewCallers(server *Registry) *Callers {
	c := &Callers{server: server, usual: server, open: map[callerID]*caller{}}
	s := server.session
	if s.Hosted() || s.Restricted {
		return c
	}
	s.Share()
	session.On(s, func(started messages.CallerStarted) {
		c.inBackground(func() {
			if _, err := c.For(context.Background(), started.CallOrigin); err != nil {
				s.Log.Warn("a conversation has no session", "error", err)
			}
		})
	})
	s.OnClose(c.close)
	return c
}

// Placed reports whether the server has a project.
func (c *Callers) Placed() bool { return !c.find(callerID{}).noProject }

// For returns the tools of the agent that makes a call.
func (c *Callers) For(ctx context.Context, from messages.CallOrigin) (r *Registry, err error) {
	s := c.server.session
	if s.Hosted() || s.Restricted {
		return c.server, nil
	}
	if r = c.find(callerID{}); from.Conversation != "" && from.Conversation != s.Conversation {
		r, err = c.get(callerID{id: from.Conversation}, func() (*session.Session, error) {
			return s.ForConversation(from.Conversation, from.Agent, c.handOver(ctx))
		})
	} else if r.noProject && from.Dir != "" {
		if found, _ := project.Find(from.Dir); found != nil && !found.IsNone() {
			r, err = c.get(callerID{id: s.ID()}, func() (*session.Session, error) {
				c.handOver(ctx)
				return s.ForProject(found)
			})
		}
	}
	if err != nil || from.Subagent == "" {
		return r, err
	}
	return c.get(callerID{r, from.Subagent}, func() (*session.Session, error) {
		_ = r.session.Join(ctx) // That settles the parent's name. Without a hub, the one that it asks for serves.
		return r.session.ForSubagent(from.Subagent)
	})
}

// handOver frees the server's own name for the first agent that takes its place, and reports whether this is that one.
func (c *Callers) handOver(ctx context.Context) (first bool) {
	if first, c.handedOver = !c.handedOver, true; first {
		_ = c.server.session.Join(ctx) // As above.
		c.server.session.ReleaseName(ctx)
	}
	return first
}

// find returns an open caller, or nil. The zero id is the usual one.
func (c *Callers) find(id callerID) *Registry {
	c.mu.Lock()
	defer c.mu.Unlock()
	if id == (callerID{}) {
		return c.usual
	}
	known := c.open[id]
	if known == nil {
		return nil
	}
	known.called = time.Now()
	return known.Registry
}

func (c *Callers) get(id callerID, open func() (*session.Session, error)) (*Registry, error) {
	if r := c.find(id); r != nil {
		return r, nil
	}
	c.changing.Lock()
	defer c.changing.Unlock()
	if r := c.find(id); r != nil {
		return r, nil
	}
	s, err := open()
	if err != nil {
		return nil, err
	}
	r, err := c.server.forSession(s)
	if err == nil {
		s.OnClose(r.AnswerInspections())
		err = c.add(id, r)
	}
	if err != nil {
		s.Close()
		return nil, err
	}
	if id.id != c.server.session.ID() { // The server's stand-in in its project lasts as long as the server.
		session.On(s, func(messages.CallerEnded) { c.end(r) })
		learnAtEdits(s)
	}
	return r, nil
}

func (c *Callers) add(id callerID, r *Registry) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return session.ErrClosed
	}
	if id.parent == nil {
		c.usual = r
	}
	c.open[id] = &caller{r, time.Now()}
	if len(c.open) > messages.MaxCallers {
		others := slices.DeleteFunc(slices.Collect(maps.Values(c.open)), func(other *caller) bool { return other.Registry == c.usual })
		c.remove(slices.MinFunc(others, func(a, b *caller) int { return a.called.Compare(b.called) }).Registry)
	}
	return nil
}

func (c *Callers) end(r *Registry) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.remove(r)
}

// remove closes a caller and its subagents. It needs mu.
func (c *Callers) remove(r *Registry) {
	for id, known := range c.open {
		if known.Registry == r || id.parent == r {
			delete(c.open, id)
			c.background.Go(known.session.Close)
		}
	}
	if c.usual == r {
		c.usual = c.server
	}
}

func (c *Callers) inBackground(fn func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.closed {
		c.background.Go(fn)
	}
}

func (c *Callers) close() {
	c.mu.Lock()
	c.closed = true
	for _, known := range c.open {
		c.remove(known.Registry)
	}
	c.mu.Unlock()
	c.background.Wait()
}
