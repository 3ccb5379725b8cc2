package actors

import (
	"cmp"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/crewlatch/crewlatch/messages"
	"github.com/crewlatch/crewlatch/persistence"
)

// Supervisor starts actors, restarts each within its budget, and stops them in
// reverse order. It is safe for concurrent use.
type Supervisor struct {
	system *actor.ActorSystem
	log    *slog.Logger
	// closing is the answer to calls that a shutdown leaves unanswered.
	closing error
	pid     *actor.PID
	store   *actor.PID
	writers atomic.Uint64
	failed  chan error
	done    chan struct{}
	once    sync.Once

	// The rest belongs to the supervisor's own actor.
	children map[string]child
	spawned  int
	// closed refuses new actors, and leaving says that all have been told to stop.
	closed, leaving bool
	// revives is set by Revive.
	revives bool
}

type child struct {
	spec  Spec
	ref   *Ref // nil for the persistence actor
	order int
}

// supervisorTask is work for the supervisor's actor.
type supervisorTask struct {
	quiet
	run  func(actor.Context)
	done chan struct{}
}

// NewSystem returns an actor system that logs only its warnings and errors, to log.
func NewSystem(log *slog.Logger) *actor.ActorSystem {
	return actor.NewActorSystem(actor.WithLoggerFactory(func(*actor.ActorSystem) *slog.Logger {
		return slog.New(warningsOnly{log.Handler()})
	}))
}

// NewSupervisor starts a supervisor. Calls that its shutdown cuts off fail with closing.
func NewSupervisor(system *actor.ActorSystem, name string, log *slog.Logger, closing error) *Supervisor {
	s := &Supervisor{
		system: system, log: log, closing: closing,
		failed: make(chan error, 1), done: make(chan struct{}), children: map[string]child{},
	}
	s.pid = system.Root.SpawnPrefix(actor.PropsFromProducer(func() actor.Actor { return supervisorActor{s} }), "crewlatch-"+name)
	return s
}

// Revive has an actor that has spent its budget refuse calls for a second, and then start again with a new
// budget when a call needs it. It is for a session, which no other process takes over from. It comes before any Spawn.
func (s *Supervisor) Revive() *Supervisor {
	s.revives = true
	return s
}

// StartStore starts the persistence actor. It comes before any actor that commits, and stops last.
func (s *Supervisor) StartStore(store *persistence.Store) {
	s.do(func(ctx actor.Context) {
		s.store = s.spawn(ctx, child{spec: Spec{Name: "persistence", Restarts: StandardBudget, Inline: true}}, store.Actor())
	})
}

// Spawn creates an actor that holds its messages until Begin, so that a set of
// actors can learn each other's addresses first.
func (s *Supervisor) Spawn(spec Spec) (*Ref, error) {
	spec.MaxCalls = cmp.Or(spec.MaxCalls, DefaultMaxCalls)
	ref := &Ref{spec: spec, supervisor: s, done: make(chan struct{})}
	s.do(func(ctx actor.Context) {
		if !s.closed {
			ref.pid = s.spawn(ctx, child{spec: spec, ref: ref}, newContainer(ref))
		}
	})
	if ref.pid == nil {
		return nil, s.closing
	}
	return ref, nil
}

// Begin lets a spawned actor build its state and take messages.
func (r *Ref) Begin() { r.send(begin{}) }

// Start is Spawn and Begin.
func (s *Supervisor) Start(spec Spec) (*Ref, error) {
	ref, err := s.Spawn(spec)
	if err == nil {
		ref.Begin()
	}
	return ref, err
}

// Failed delivers the first failure of an actor that has spent its budget and is not temporary.
func (s *Supervisor) Failed() <-chan error { return s.failed }

// Load is how one actor fares.
type Load struct {
	Name string
	// Waiting counts its unanswered requests.
	Waiting int
	// Restarts counts its rebuilds, after panics and failed commits.
	Restarts int
}

// Loads returns the load of each actor but the persistence actor, in start order.
func (s *Supervisor) Loads() (loads []Load) {
	s.do(func(actor.Context) {
		for _, c := range s.inStartOrder() {
			if c.ref != nil {
				loads = append(loads, Load{Name: c.spec.Name, Waiting: c.ref.admitted.count(), Restarts: int(c.ref.rebuilds.Load())})
			}
		}
	})
	return loads
}

func (s *Supervisor) inStartOrder() []child {
	return slices.SortedFunc(maps.Values(s.children), func(a, b child) int { return a.order - b.order })
}

// Stop stops the actors, newest first, and waits for them.
func (s *Supervisor) Stop() {
	s.once.Do(func() {
		var children []child
		s.do(func(actor.Context) {
			s.closed = true
			children = s.inStartOrder()
		})
		for _, c := range slices.Backward(children) {
			if c.ref != nil {
				c.ref.Stop()
			}
		}
		s.do(func(ctx actor.Context) {
			s.leaving = true
			s.leaveIfAlone(ctx)
		})
		<-s.done
	})
}

// leaveIfAlone stops the supervisor once it has heard of every actor's end.
// Sooner, protoactor would stop one again and log that from a goroutine of its own.
func (s *Supervisor) leaveIfAlone(ctx actor.Context) {
	for _, c := range s.children {
		if c.ref != nil {
			return
		}
	}
	s.leaving = false
	ctx.Stop(ctx.Self())
}

func (s *Supervisor) do(run func(actor.Context)) {
	e := &supervisorTask{run: run, done: make(chan struct{})}
	s.system.Root.Send(s.pid, e)
	select {
	case <-e.done:
	case <-s.done:
	}
}

// inline has the throughput of protoactor's default dispatcher.
var inline = actor.NewSynchronizedDispatcher(300)

func (s *Supervisor) spawn(ctx actor.Context, c child, a actor.Actor) *actor.PID {
	props := actor.PropsFromProducer(func() actor.Actor { return a })
	if c.spec.Inline {
		props.Configure(actor.WithDispatcher(inline))
	}
	pid := ctx.SpawnPrefix(props, c.spec.Name)
	s.spawned++
	c.order = s.spawned
	s.children[pid.Id] = c
	return pid
}

func (s *Supervisor) toStore(msg any) {
	if s.store == nil {
		panic("an actor committed under a supervisor that has no store")
	}
	s.system.Root.Send(s.store, msg)
}

type supervisorActor struct{ *Supervisor }

// Receive implements actor.Actor.
func (s supervisorActor) Receive(ctx actor.Context) {
	switch msg := ctx.Message().(type) {
	case *supervisorTask:
		defer close(msg.done)
		msg.run(ctx)
	case *actor.Terminated:
		if delete(s.children, msg.Who.Id); s.leaving {
			s.leaveIfAlone(ctx)
		}
	case *actor.Stopped:
		close(s.done)
	}
}

// HandleFailure implements actor.SupervisorStrategy.
func (s supervisorActor) HandleFailure(_ *actor.ActorSystem, parent actor.Supervisor, pid *actor.PID, stats *actor.RestartStatistics, reason, _ any) {
	c := s.children[pid.Id]
	spec := c.spec
	stats.Fail()
	if spec.Restarts.Restarts > 0 && stats.NumberOfFailures(spec.Restarts.Within) <= spec.Restarts.Restarts {
		parent.RestartChildren(pid)
		return
	}
	if spec.Temporary {
		parent.StopChildren(pid)
		return
	}
	err := fmt.Errorf("%s failed more than %d times in %s: %v", spec.Name, spec.Restarts.Restarts, spec.Restarts.Within, reason)
	s.log.Error("an actor has spent its restart budget", "error", err)
	if s.revives {
		stats.Reset()
		c.ref.spent.Store(messages.Errorf(messages.Internal, "%v. A later call starts it again", err).RetryAfter(retryPause))
		parent.RestartChildren(pid)
	} else {
		if c.ref != nil {
			c.ref.spent.Store(messages.Errorf(messages.Internal, "%v. It was not restarted", err))
		}
		parent.StopChildren(pid)
	}
	select {
	case s.failed <- err:
	default:
	}
}
