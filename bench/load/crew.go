// Package load has agents use every capability at once through real sessions, and records what they see.
package load

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/crewlatch/crewlatch/bench/rig"
	"github.com/crewlatch/crewlatch/messages"
)

// Options configure a Crew.
type Options struct {
	// Seed fixes each agent's choices, though not how they interleave.
	Seed uint64
	// Sessions is the number of agents, at least 2. A representative and the Crew's Builders come on top.
	Sessions int
	// Pause is the mean time between an agent's quick steps. Slow ones come slowFactor times less often.
	Pause time.Duration
	// Retention, if set, keeps the live data steady: agents delete what they stored, and cached values last this long.
	Retention time.Duration
	// Pulls has work land through pull requests on a remote, which the person merges, and not in the user's checkout.
	Pulls bool
}

const (
	slowFactor = 6
	// BuilderAgents is the number of agents that work on tasks and land branches.
	BuilderAgents = 3
)

// Crew is the agents of one world.
type Crew struct {
	// Seats has the agents, and last the representative.
	Seats []*Seat
	// Builders has the agents that work on the repository, then `crewlatch crew`, and last the dashboard.
	Builders []*Seat

	dashboard *Seat
	// page is the address of the dashboard's newest process.
	page atomic.Pointer[string]

	world  *rig.World
	opts   Options
	began  time.Time
	tokens atomic.Uint64
	// log takes the standard error of all the seats.
	log *os.File
	// rush is closed to end every pause.
	rush atomic.Pointer[chan struct{}]

	stopWorkers, stopKeepers context.CancelFunc
	workers, keepers         sync.WaitGroup

	// room is held for writing while the disk is full, and for reading while the load writes files of its own there.
	room sync.RWMutex

	mu      sync.Mutex
	history History
}

// Start starts the sessions and their load.
func Start(world *rig.World, opts Options) (*Crew, error) {
	c := &Crew{world: world, opts: opts, began: time.Now()}
	if err := c.start(); err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

func (c *Crew) start() (err error) {
	world, opts := c.world, c.opts
	c.rush.Store(new(make(chan struct{})))
	var keeping, working context.Context
	keeping, c.stopKeepers = context.WithCancel(context.Background())
	working, c.stopWorkers = context.WithCancel(keeping)
	if opts.Sessions < 2 {
		return errors.New("the load needs at least 2 sessions")
	}
	if c.log, err = os.OpenFile(c.scratch("seats.log"), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600); err != nil {
		return err
	}
	for i := range opts.Sessions {
		name := fmt.Sprintf("agent%02d", i)
		c.Seats = append(c.Seats, newSeat(c, name, "serve", "--agent", name))
	}
	for i := range BuilderAgents {
		name := fmt.Sprint("builder", i)
		c.Builders = append(c.Builders, newSeat(c, name, "serve", "--agent", name))
	}
	if err := c.layProject(); err != nil {
		return err
	}
	runner := c.newRunnerSeat()
	c.dashboard = c.newDashboardSeat()
	lasting := slices.Concat(c.Seats, c.Builders, []*Seat{c.dashboard})
	c.Builders = append(c.Builders, runner, c.dashboard)
	for _, seat := range lasting {
		c.keepers.Go(func() { seat.keep(keeping) })
	}
	for _, seat := range lasting {
		if session, _ := seat.await(); session == nil {
			return fmt.Errorf("the session of %s did not start", seat.Name)
		}
	}
	for _, args := range [][]string{
		{"entity", "declare", entity, "token:string:filterable:searchable"},
		{"representative", "bind", "--coordinator", c.Seats[0].Name},
	} {
		if out := world.Run("", args...); out.Code != 0 {
			return fmt.Errorf("crewlatch %s: %s", strings.Join(args, " "), out.Stderr)
		}
	}
	speaker := newSeat(c, representative, "representative", "serve")
	c.Seats = append(c.Seats, speaker)
	c.keepers.Go(func() { speaker.keep(keeping) })

	for i, seat := range c.agents() {
		c.workers.Go(func() { c.worker(seat, 2*i).work(working, opts.Pause, quickSteps) })
		c.workers.Go(func() { c.worker(seat, 2*i+1).work(working, slowFactor*opts.Pause, slowSteps) })
	}
	c.workers.Go(func() { c.worker(speaker, 2*opts.Sessions).work(working, opts.Pause, representativeSteps) })
	c.workers.Go(func() { c.worker(c.dashboard, 2*opts.Sessions+1).work(working, 2*opts.Pause, personSteps) })
	for i, seat := range c.Builders[:BuilderAgents] {
		c.workers.Go(func() { c.worker(seat, 2*opts.Sessions+2+i).work(working, 2*opts.Pause, builderSteps) })
	}
	c.workers.Go(func() { runner.keep(working) })
	return nil
}

func (c *Crew) agents() []*Seat { return c.Seats[:c.opts.Sessions] }

// scratch returns a path outside the project and the data directory.
func (c *Crew) scratch(name string) string { return filepath.Join(c.world.Root, name) }

// Now is the time on the history's clock.
func (c *Crew) Now() time.Duration { return time.Since(c.began) }

// Rush has every agent that is pausing take its next step now, so that a fault meets calls in flight.
func (c *Crew) Rush() { close(*c.rush.Swap(new(make(chan struct{})))) }

// WithoutRoom keeps the load's own writes to the project waiting while full runs. The product's go on.
func (c *Crew) WithoutRoom(full func() error) error {
	c.room.Lock()
	defer c.room.Unlock()
	return full()
}

func (c *Crew) needRoom() (done func()) {
	c.room.RLock()
	return c.room.RUnlock
}

// Stop ends the load, with `crewlatch crew`, and leaves the sessions running.
func (c *Crew) Stop() {
	c.stopWorkers()
	c.workers.Wait()
}

// Close ends the load and the sessions, as hosts do.
func (c *Crew) Close() {
	c.Stop()
	c.stopKeepers()
	c.keepers.Wait()
	_ = c.log.Close() // Only the seats write to it.
}

// Panics returns the panics that the seats' processes have logged and outlived.
func (c *Crew) Panics() ([]string, error) {
	data, err := os.ReadFile(c.log.Name())
	return slices.DeleteFunc(slices.Collect(strings.Lines(string(data))), func(line string) bool { return !strings.Contains(line, " msg=panic ") }), err
}

// Take returns the history so far and starts a new one.
func (c *Crew) Take() (taken History) {
	c.record(func(h *History) { taken, *h = *h, History{} })
	return taken
}

func (c *Crew) record(change func(*History)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	change(&c.history)
}

// token returns a new word that search neither splits nor stems.
func (c *Crew) token() string {
	const consonants = "bcfghjkmnpqrtvwx"
	word := []byte("z000000")
	for i, n := len(word)-1, c.tokens.Add(1); i > 0; i, n = i-1, n/16 {
		word[i] = consonants[n%16]
	}
	return string(word)
}

// worker is one of an agent's threads of work.
type worker struct {
	*Seat
	*rand.Rand
}

func (c *Crew) worker(seat *Seat, n int) worker {
	return worker{seat, rand.New(rand.NewPCG(c.opts.Seed, uint64(n)))}
}

// A step that is listed twice is taken twice as often.
var (
	quickSteps = []func(worker){
		worker.remember, worker.remember, worker.cache, worker.putRecord, worker.search, worker.send, worker.send, worker.readMail, worker.readMail,
		worker.lock, worker.lock, worker.lock, worker.state, worker.state, worker.state,
	}
	slowSteps           = []func(worker){worker.command, worker.command, worker.command, worker.linger, worker.awaitMemory, worker.passGate, worker.compress, worker.hookedEdit}
	representativeSteps = []func(worker){worker.relay, worker.readMail}
	builderSteps        = []func(worker){worker.doTask, worker.doTask, worker.landBranches}
	personSteps         = []func(worker){
		worker.sendFromPage, worker.sendFromPage, worker.correctFromPage, worker.tendTasks, worker.tendQueue, worker.tendQueue, worker.editCheckout, worker.cleanTrees,
		worker.steer, worker.steer, worker.steer, worker.reviewPulls, worker.reviewPulls,
	}
)

func (l worker) work(ctx context.Context, mean time.Duration, steps []func(worker)) {
	for ctx.Err() == nil {
		select {
		case <-time.After(l.upTo(2 * mean)):
		case <-*l.crew.rush.Load():
		case <-ctx.Done():
			return
		}
		steps[l.IntN(len(steps))](l)
	}
}

func (l worker) oneIn(n int) bool { return l.IntN(n) == 0 }

func (l worker) upTo(d time.Duration) time.Duration { return time.Duration(l.Int64N(int64(d) + 1)) }

// other returns another agent.
func (l worker) other() *Seat {
	for {
		if seat := l.crew.Seats[l.IntN(l.crew.opts.Sessions)]; seat != l.Seat {
			return seat
		}
	}
}

// maxAttempts bounds the calls under one idempotency key.
const maxAttempts = 5

// attempt makes a call once, or with a key as a host that retries does: until its outcome is known, and at times again.
// A call that hangs has failed the run already, and would only hang again.
func (l worker) attempt(key string, once func(rig.Meta) Call) {
	for range maxAttempts {
		made := once(rig.Meta{IdempotencyKey: key})
		if key == "" || made.Code == messages.OutcomeUnknown || made.End-made.Begin >= rig.Patience || made.Outcome != Unknown && !l.oneIn(3) {
			return
		}
		time.Sleep(l.upTo(20 * time.Millisecond))
	}
}

// keyOrNone returns the token as a key for half the calls.
func (l worker) keyOrNone(token string) string {
	if l.oneIn(2) {
		return token
	}
	return ""
}

// must is for the load's own files, without which a run means nothing.
func must(err error) {
	if err != nil {
		panic(err)
	}
}
