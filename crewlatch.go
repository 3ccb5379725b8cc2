// Package crewlatch makes the work of several coding agents reliable. It is the
// library behind the crewlatch binary.
//
// [Open] runs a hub inside this process, and [Connect] uses the machine's own.
// Either gives a [System], on which each agent has a [Session] with a typed
// call for every tool. The requests, replies and error codes are the plain
// structs of package [github.com/crewlatch/crewlatch/messages].
//
// The package installs no signal handler, reads no environment variable but
// CREWLATCH_HOME and HOME, and logs nothing unless it is given a logger.
package crewlatch

import (
	"cmp"
	"context"
	"crypto/rand"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/actors/hub"
	"github.com/crewlatch/crewlatch/internal/pause"
	"github.com/crewlatch/crewlatch/messages"
	"github.com/crewlatch/crewlatch/transport/daemon"
	"github.com/crewlatch/crewlatch/transport/link"
	"github.com/crewlatch/crewlatch/transport/session"
	"github.com/crewlatch/crewlatch/transport/team"
)

// version is a semantic version. A build may stamp another with -ldflags -X.
var version = "0.3.0"

// Version returns the version of this build.
func Version() string { return version }

// Options configure Open.
type Options struct {
	// Dir holds the store. Empty keeps everything in memory.
	Dir string
	// ActorSystem runs the actors. Nil makes one. Close leaves a given one running.
	ActorSystem *actor.ActorSystem
	// Logger gets warnings and failures. Nil logs nothing.
	Logger *slog.Logger
}

// ConnectOptions configure Connect.
type ConnectOptions struct {
	// Home is the data directory. Empty is $CREWLATCH_HOME, else ~/.crewlatch.
	Home string
	// Binary is the crewlatch binary with which a session starts a hub when none
	// runs, or replaces an older one. Empty starts none.
	Binary string
	// ActorSystem and Logger are as in Options.
	ActorSystem *actor.ActorSystem
	Logger      *slog.Logger
}

// System is a hub, or the way to one, with the sessions opened on it. It is safe for concurrent use.
type System struct {
	link    link.Link
	starter session.Starter
	// own is the link to the hub of home. It is not link once home has joined a team hub, as member.
	own    link.Link
	member *messages.Member
	// home is the machine's data directory; empty for an embedded hub.
	home   daemon.Home
	actors func() *actor.ActorSystem
	log    *slog.Logger
	close  func() error

	mu sync.Mutex
	// sessions is nil once the system is closed.
	sessions map[*Session]struct{}
}

func newSystem(given *actor.ActorSystem, log *slog.Logger, closeLink func() error) *System {
	sys := &System{log: orDiscard(log), sessions: map[*Session]struct{}{}}
	sys.actors = sync.OnceValue(func() *actor.ActorSystem {
		if given != nil {
			return given
		}
		return actors.NewSystem(sys.log)
	})
	sys.close = sync.OnceValue(func() error {
		sys.mu.Lock()
		open := slices.Collect(maps.Keys(sys.sessions))
		sys.sessions = nil
		sys.mu.Unlock()
		var closing sync.WaitGroup
		for _, s := range open {
			closing.Go(s.inner.Close)
		}
		closing.Wait()
		return closeLink()
	})
	return sys
}

func orDiscard(log *slog.Logger) *slog.Logger { return cmp.Or(log, slog.New(slog.DiscardHandler)) }

// Open starts a hub in this process.
func Open(opts Options) (*System, error) {
	var h *hub.Hub
	sys := newSystem(opts.ActorSystem, opts.Logger, func() error { return h.Close() })
	h, err := hub.Open(hub.Options{Dir: opts.Dir, System: sys.actors(), Log: sys.log, Version: version})
	if err != nil {
		return nil, err
	}
	sys.link = link.InProcess{Hub: h, Peer: link.Local}
	sys.own = sys.link
	return sys, nil
}

// Connect returns the way to the hub of a data directory, or to the team hub that it has joined. It dials when first used.
func Connect(opts ConnectOptions) (*System, error) {
	home, err := daemon.FindHome(opts.Home)
	if err != nil {
		return nil, err
	}
	membership, err := team.Load(string(home))
	if err != nil {
		return nil, err
	}
	client := link.NewClient(home.Dial)
	var remote *team.Client
	sys := newSystem(opts.ActorSystem, opts.Logger, func() error {
		if client.Close(); remote != nil {
			remote.Close()
		}
		return nil
	})
	sys.link, sys.own, sys.home = client, client, home
	if membership != nil {
		remote = team.NewClient(*membership, string(home), sys.log)
		sys.link, sys.member = remote, &membership.Member
	} else if opts.Binary != "" {
		sys.starter = daemon.Starter{Home: home, Binary: opts.Binary}
	}
	return sys, nil
}

// Close closes the sessions, and an embedded hub. It may be called more than once.
func (sys *System) Close() error { return sys.close() }

// Failed delivers the cause when an actor of an embedded hub has failed too often and has stopped for good.
// Close the system then, and open it again. For a connected system nothing is ever delivered.
func (sys *System) Failed() <-chan error {
	if embedded, ok := sys.link.(link.InProcess); ok {
		return embedded.Hub.Failed()
	}
	return nil
}

// askDirect puts a request that needs no session to a hub, and again only to a cluster's next leader. It starts no hub.
func askDirect[R any](ctx context.Context, hub link.Link, patience time.Duration, request messages.Request[R]) (R, error) {
	bounded, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	envelope := messages.Envelope{RequestID: rand.Text()}
	reply, err := hub.Ask(bounded, envelope, request)
	for err != nil && messages.AsError(err).Message == messages.ErrLeaderChanged.Message && pause.For(bounded, 20*time.Millisecond) == nil {
		reply, err = hub.Ask(bounded, envelope, request)
	}
	if err != nil {
		if ctx.Err() == nil && bounded.Err() != nil {
			err = messages.Errorf(messages.HubUnreachable, "the hub has not answered in %s; its process may be stopped or hung", patience)
		}
		var none R
		return none, err
	}
	return messages.As[R](reply)
}
