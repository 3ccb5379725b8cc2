package person

import (
	"context"
	"sync"

	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/actors/session/claims"
	"github.com/crewlatch/crewlatch/internal/project"
	"github.com/crewlatch/crewlatch/messages"
	"github.com/crewlatch/crewlatch/transport/session"
	"github.com/crewlatch/crewlatch/transport/tools"
)

// The hub runs no command, and the agent that queued a landing may be long gone when the person answers. So the person's own process does the work.

// elsewhere has the person's sessions in the other projects, by project.
type elsewhere struct {
	mu       sync.Mutex
	sessions map[string]*session.Session
}

// claimsIn returns the way to a project's tasks and queues, or nil if this machine does not have the project.
func claimsIn(ctx context.Context, s *session.Session, id string) (*claims.Claims, error) {
	if id == "" || id == s.Project.ID {
		return tools.ClaimsOf(s)
	}
	root, err := RootOf(ctx, s, id)
	if root == "" {
		return nil, err
	}
	others, _ := session.Part(s, func(*session.Session) (*elsewhere, error) {
		return &elsewhere{sessions: map[string]*session.Session{}}, nil
	})
	others.mu.Lock()
	defer others.mu.Unlock()
	there := others.sessions[id]
	if there == nil {
		found, err := project.Find(root)
		if err == nil {
			there, err = s.ForProject(found)
		}
		if err != nil {
			return nil, err
		}
		others.sessions[id] = there
		s.Start().OnClose(there.Close)
	}
	if there.Project.ID != id {
		return nil, nil
	}
	return tools.ClaimsOf(there)
}

// WorkOff does what a project's queues can do without a person, tidies up after it, and returns how their landings stand.
func WorkOff(ctx context.Context, s *session.Session, project string, progress func(string)) ([]messages.Landing, error) {
	c, err := claimsIn(ctx, s, project)
	if c == nil {
		return nil, err
	}
	landings, err := c.Lander.WorkOff(ctx, progress)
	if err == nil {
		_, _ = c.Clean(ctx, nil) // It can be done later.
	}
	return landings, err
}

// Sweep follows a person's ending of a task or a landing, and deletes what that has on the remote.
func Sweep(ctx context.Context, s *session.Session, project string) {
	if c, _ := claimsIn(ctx, s, project); c != nil { // Without the project, a machine that has it does so later.
		c.Sweep(ctx)
	}
}

// serveQueues has the session take the rounds of all queues whose repository is on this machine. It does not wait for them.
func serveQueues(ctx context.Context, s *session.Session) {
	queues, err := actors.AskHub(ctx, s, messages.ListQueues{})
	for _, q := range queues {
		var c *claims.Claims
		if c, err = claimsIn(ctx, s, q.Project); c != nil {
			c.Lander.Serve(q.QueueID)
		}
	}
	if err != nil && ctx.Err() == nil {
		s.Log.Warn("the merge queues are left to other sessions", "error", err)
	}
}

// Attend serves those queues whenever one has work and nobody to do it, until ctx ends.
func Attend(ctx context.Context, s *session.Session) {
	due := make(chan struct{}, 1)
	look := func() {
		select {
		case due <- struct{}{}:
		default:
		}
	}
	defer session.On(s, func(messages.QueueIdle) { look() })()
	defer session.On(s, func(messages.Welcome) { look() })()
	for ctx.Err() == nil {
		serveQueues(ctx, s)
		select {
		case <-due:
		case <-ctx.Done():
		}
	}
}
