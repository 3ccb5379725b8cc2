// Package session is one agent's side of the link: its identity, its presence,
// its retries, and the supervisor of its actors. It stores nothing.
package session

import (
	"cmp"
	"context"
	"crypto/rand"
	"log/slog"
	"sync"
	"sync/atomic"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/internal/project"
	"github.com/crewlatch/crewlatch/messages"
	"github.com/crewlatch/crewlatch/transport/link"
)

// maxAgentType is in bytes.
const maxAgentType = 128

// Starter starts the hub's process. See daemon.Starter.
type Starter interface {
	Start(ctx context.Context) error
	Replace(ctx context.Context, retire func(context.Context) bool) error
}

// Options configure New.
type Options struct {
	Link link.Link
	// Starter may be nil, and then the session starts no hub.
	Starter Starter
	System  *actor.ActorSystem
	Log     *slog.Logger
	Version string

	// Agent is the name to ask for. Empty makes one from the client's name.
	Agent string
	// AgentType is the client's name unless set.
	AgentType string
	Beside    bool
	// Conversation is the host's id for the conversation, and Host tells one
	// host process from another. Either may be empty.
	Conversation, Host string
	// Dir is the absolute directory in which the session started.
	Dir     string
	Project *project.Project
	// Home is the machine's data directory. It is empty with an embedded hub.
	Home string
	// Restricted marks a session that has only the tools that it was given.
	Restricted bool

	Shell     messages.ShellOptions
	Policy    messages.PolicyOptions
	Generated messages.GeneratedOptions
	// OnLostLock may be nil, and must not block.
	OnLostLock func(messages.LostLock)

	// defaultName replaces the one that would be made for an empty Agent.
	defaultName string
}

// Session is one agent in one work tree. It is safe for concurrent use.
type Session struct {
	Options
	*agent
	treeParts parts
}

// agent is what a session is the same in, whichever work tree it is in.
type agent struct {
	start *Session
	// client is the MCP client's name, once the session has been introduced.
	client     string
	shared     atomic.Bool
	id         string
	supervisor *actors.Supervisor
	presence   presence
	events     events
	unread     unreadMail
	lost       lostLocks

	parts parts
	trees trees
	close func()
}

// ErrClosed answers what a session's end cuts off.
var ErrClosed = messages.Errorf(messages.Cancelled, "the session has ended")

// New returns a session that has not yet joined the hub.
func New(opts Options) (*Session, error) {
	if opts.Agent != "" {
		if err := messages.CheckAgentName(opts.Agent); err != nil {
			return nil, err
		}
	}
	s := &Session{Options: opts, agent: &agent{
		id:         rand.Text(),
		supervisor: actors.NewSupervisor(opts.System, "session", opts.Log, ErrClosed).Revive(),
	}}
	s.start, s.trees.last, s.trees.byRoot = s, s, map[string]*Session{}
	s.presence.init(s)
	s.watchUnread()
	s.watchLostLocks()
	s.close = sync.OnceFunc(func() {
		s.trees.close()
		s.parts.close()
		s.supervisor.Stop()
		joined := s.Joined()
		if s.presence.leave(); joined {
			s.sayGoodbye()
		}
	})
	return s, nil
}

// Introduce starts joining the hub as the named client. Only the first call
// counts; a session that needs the hub before any is introduced without a name.
func (s *Session) Introduce(client string) {
	s = s.start
	s.presence.start(func() messages.Join {
		s.client = client
		// Without an id for the conversation, a host gets the same name again in the same place.
		name := cmp.Or(s.Options.Agent, s.defaultName, defaultName(client, cmp.Or(s.Conversation, s.Project.Root)))
		return messages.Join{
			Caller: messages.Caller{Agent: name, Session: s.id, Project: s.Project.ID},
			Beside: s.Beside, Restricted: s.Restricted, Conversation: cmp.Or(s.Conversation, s.Host), Host: s.Host,
			DefaultName: s.Options.Agent == "", Shared: s.shared.Load(),
			AgentType: messages.Clip(cmp.Or(s.AgentType, client), maxAgentType), ProjectPath: s.Project.Root,
		}
	})
}

// Introduced reports whether the session has begun to join.
func (s *Session) Introduced() bool { return s.presence.current().introduced }

// Agent returns the agent's name: the one that it has asked for, until the hub has answered.
func (s *Session) Agent() string { return s.presence.current().agent }

// ID returns the session's id, which no other session has.
func (s *Session) ID() string { return s.id }

// Supervisor returns the supervisor of the session's actors.
func (s *Session) Supervisor() *actors.Supervisor { return s.supervisor }

// Close stops the session's actors and leaves the hub.
func (s *Session) Close() { s.close() }
