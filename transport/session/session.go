// Package session is one agent's side of the link: its identity, its presence,
// its retries, and the supervisor of its actors. It stores nothing.
package session

import (
	"cmp"
	"context"
	"crypto/rand"
	"log/slog"
	"reflect"
	"slices"
	"sync"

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
}

// Session is safe for concurrent use.
type Session struct {
	Options
	id         string
	supervisor *actors.Supervisor
	presence   presence
	events     events
	unread     unreadMail
	lost       lostLocks

	partsMu sync.Mutex
	parts   map[reflect.Type]func() (any, error)
	closers []func()
	close   func()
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
	s := &Session{
		Options: opts, id: rand.Text(), parts: map[reflect.Type]func() (any, error){},
		supervisor: actors.NewSupervisor(opts.System, "session", opts.Log, ErrClosed).Revive(),
	}
	s.presence.init(s)
	s.watchUnread()
	s.watchLostLocks()
	s.close = sync.OnceFunc(func() {
		s.partsMu.Lock()
		closers := s.closers
		s.partsMu.Unlock()
		for _, fn := range slices.Backward(closers) {
			fn()
		}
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
	s.presence.start(func() messages.Join {
		// Without an id for the conversation, a host gets the same name again in the same place.
		name := cmp.Or(s.Options.Agent, defaultName(client, cmp.Or(s.Conversation, s.Project.Root)))
		return messages.Join{
			Caller: messages.Caller{Agent: name, Session: s.id, Project: s.Project.ID},
			Beside: s.Beside, Restricted: s.Restricted, Conversation: cmp.Or(s.Conversation, s.Host), Host: s.Host,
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

// Part returns the session's one T, built on first use. Capabilities keep their actors' addresses in it.
func Part[T any](s *Session, build func(*Session) (T, error)) (T, error) {
	s.partsMu.Lock()
	get := s.parts[reflect.TypeFor[T]()]
	if get == nil {
		get = sync.OnceValues(func() (any, error) { return build(s) })
		s.parts[reflect.TypeFor[T]()] = get
	}
	s.partsMu.Unlock()
	part, err := get()
	typed, _ := part.(T)
	return typed, err
}

// OnClose has Close run fn, newest first, while the session's actors and link still work.
func (s *Session) OnClose(fn func()) {
	s.partsMu.Lock()
	defer s.partsMu.Unlock()
	s.closers = append(s.closers, fn)
}

// Close stops the session's actors and leaves the hub.
func (s *Session) Close() { s.close() }
