package daemon

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/actors/hub"
	"github.com/crewlatch/crewlatch/internal/pause"
	"github.com/crewlatch/crewlatch/messages"
	"github.com/crewlatch/crewlatch/transport/link"
	"github.com/crewlatch/crewlatch/transport/team"
)

const (
	// takeoverWait lets a hub that has just been killed or stopped let go of the home.
	takeoverWait = flushWait + 2*time.Second
	// flushWait is how long the last replies may take to leave at shutdown.
	flushWait = 2 * time.Second
	// homeCheck is the time between looks at whether the home, its socket and its store are still there.
	homeCheck = time.Second
	// headerWait is how long a connection may take over a request's header.
	headerWait = 30 * time.Second
)

// ErrRunning says that another hub holds the home.
var ErrRunning = errors.New("a hub is already running")

// Options configure Serve.
type Options struct {
	Home    Home
	Log     *slog.Logger
	Version string
	// IdleExit ends the hub when it has had no session and no request for this long. 0 is never.
	IdleExit time.Duration
	// Ready is called once the socket answers. It may be nil.
	Ready func()
	Team  team.Options
}

// Serve runs the hub of a home until ctx ends, a client stops it, it falls idle, or the home is removed.
func Serve(ctx context.Context, opts Options) error {
	if err := opts.Team.Validate(); err != nil {
		return err
	}
	endTurn := func() {}
	if opts.Team.Listen != "" {
		var err error
		if endTurn, err = opts.Home.displace(ctx); err != nil {
			return err
		}
		defer endTurn()
	}
	lock, err := opts.Home.claim(ctx)
	if err != nil {
		return err
	}
	defer lock.Close()
	ready := opts.Ready
	opts.Ready = sync.OnceFunc(func() {
		if endTurn(); ready != nil {
			ready()
		}
	})
	p := &process{Options: opts, lock: lock, system: actors.NewSystem(opts.Log)}
	for {
		tcp, err := p.serve(ctx)
		if err != nil || !p.founding.Swap(false) || ctx.Err() != nil {
			return err
		}
		p.Team = tcp.Again()
		if err := opts.Home.found(tcp, opts.Log); err != nil {
			opts.Log.Error("no cluster was founded", "error", err)
			p.notFounded.Store(&err)
		}
	}
}

// process is a hub's process. It serves once, or as a single hub and then as the first member of a cluster.
type process struct {
	Options
	lock   *os.File
	system *actor.ActorSystem
	// founding is set when the operator has asked for a cluster, and notFounded to why the last attempt failed.
	founding   atomic.Bool
	notFounded atomic.Pointer[error]
}

func (p *process) serve(ctx context.Context) (*team.Server, error) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	f := &front{servers: map[*http.Server]net.Listener{}}
	member, err := p.Home.isMember()
	if err == nil && p.Team.Listen != "" {
		if f.tcp, err = team.Listen(ctx, p.Team, p.Log); err == nil {
			defer f.tcp.Close()
		}
	}
	if err != nil {
		return nil, err
	}
	settings := hub.Options{Dir: p.Home.Path(storeDir), System: p.system, Log: p.Log, Version: p.Version, Stop: stop, OnDemand: p.IdleExit > 0}
	var local http.Handler
	if member && f.tcp != nil { // Without a port, opening the store says what is missing.
		local, err = f.openMember(settings)
	} else {
		local, err = f.openSingle(ctx, settings, func() error {
			if failure := p.notFounded.Swap(nil); failure != nil {
				return *failure
			}
			p.founding.Store(true)
			stop()
			return nil
		})
	}
	if err != nil {
		return nil, err
	}
	if err := f.listen(ctx, p.Options, local); err != nil {
		return nil, errors.Join(err, f.close())
	}
	return f.tcp, f.run(ctx, p.Options, p.lock)
}

// run serves until the hub should end, and ends it.
func (f *front) run(ctx context.Context, opts Options, lock *os.File) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	served := make(chan error, 1)
	fail := func(err error) {
		select {
		case served <- err:
		default:
		}
	}
	serve := func(server *http.Server, listener net.Listener) {
		if err := server.Serve(listener); !errors.Is(err, net.ErrClosed) {
			fail(err)
		}
	}
	for server, listener := range f.servers {
		dropUnusedAtShutdown(server)
		go serve(server, listener)
	}
	opts.Log.Info("the hub is running", "home", opts.Home, "pid", os.Getpid(), "version", opts.Version)
	opts.Ready()

	var watching sync.WaitGroup
	watching.Go(func() {
		for pause.For(ctx, homeCheck) == nil && opts.Home.heldBy(lock) {
			if f.store != nil && !opts.Home.still(storeDir, f.store) {
				fail(fmt.Errorf("%s was removed while the hub ran; the next hub starts with an empty store", opts.Home.Path(storeDir)))
				return
			}
			if !opts.Home.still(socketFile, f.socket) {
				old := f.servers[f.local]
				if err := f.bind(ctx, opts.Home); err != nil {
					fail(err)
					return
				}
				_ = old.Close()
				go serve(f.local, f.servers[f.local])
				opts.Log.Warn("the socket was removed, and has been made again")
			}
		}
		stop()
	})
	err := f.await(ctx, opts.IdleExit, f.failed, served)
	stop()
	watching.Wait()
	if opts.Home.heldBy(lock) { // Otherwise these are another hub's files.
		if err != nil { // Before the socket goes, since a session looks here as soon as it has.
			_ = os.WriteFile(opts.Home.Path(crashFile), []byte(err.Error()), 0o600)
		}
		_ = os.Remove(opts.Home.Path(socketFile))
		if err == nil {
			_ = os.Remove(opts.Home.Path(startsFile)) // An orderly end counts for no back-off.
		}
	}
	// The actors stop while the connections are still open: every caller is
	// answered, and no session is taken for dead.
	err = errors.Join(err, f.close())
	flush, cancel := context.WithTimeout(context.WithoutCancel(ctx), flushWait)
	defer cancel()
	for server := range f.servers {
		if server.Shutdown(flush) != nil {
			_ = server.Close()
		}
	}
	opts.Log.Info("the hub has stopped", "error", err)
	return err
}

// displace stops a hub that a session has started, which would otherwise keep a team hub
// from starting for as long as it is used. No session starts another before endTurn.
func (h Home) displace(ctx context.Context) (endTurn func(), err error) {
	if err := h.Prepare(); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, startWait)
	defer cancel()
	turn, err := h.lock(ctx, startLock)
	if err != nil {
		return nil, fmt.Errorf("waiting for a session that is starting a hub: %w", err)
	}
	client := link.NewClient(h.Dial)
	defer client.Close()
	reply, _ := client.Ask(ctx, messages.Envelope{}, messages.DescribeHub{})
	// If this fails, the claim that follows says why.
	if info, _ := messages.As[messages.HubInfo](reply); info.OnDemand && info.Team == nil {
		_, _ = client.Ask(ctx, messages.Envelope{}, messages.StopHub{})
		_ = h.AwaitExit(ctx)
	}
	return func() { _ = turn.Close() }, nil
}

// claim takes the hub's lock.
func (h Home) claim(ctx context.Context) (*os.File, error) {
	if err := h.Prepare(); err != nil {
		return nil, err
	}
	// A hub that holds the lock and does not answer is stopping, or is about to make its socket again.
	for began := time.Now(); time.Since(began) < takeoverWait && !h.answers(ctx); {
		brief, cancel := context.WithTimeout(ctx, successorCheck)
		lock, err := h.lock(brief, hubLock)
		if cancel(); !errors.Is(err, context.DeadlineExceeded) || ctx.Err() != nil {
			return lock, err
		}
	}
	return nil, fmt.Errorf("%w in %s; `crewlatch hub stop` ends it", ErrRunning, h)
}

// heldBy reports whether the locked file is still this home's, which it is not once the home has been removed.
func (h Home) heldBy(lock *os.File) bool {
	locked, err := lock.Stat()
	return err == nil && h.still(hubLock, locked)
}

// still reports whether an entry is the file that it was.
func (h Home) still(name string, was os.FileInfo) bool {
	now, err := os.Stat(h.Path(name))
	return err == nil && os.SameFile(was, now)
}

// AwaitSocket reports whether a hub holds the home and answers. It gives one whose socket was removed the time to make it again.
func (h Home) AwaitSocket(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, 2*homeCheck)
	defer cancel()
	answers := false
	_ = h.AwaitHandover(ctx, func(ctx context.Context) bool {
		answers = h.answers(ctx)
		return answers
	})
	return answers
}

// answers reports whether something listens on the socket.
func (h Home) answers(ctx context.Context) bool {
	conn, err := h.Dial(ctx)
	if err == nil {
		_ = conn.Close()
	}
	return err == nil
}
