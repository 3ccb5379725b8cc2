// Package toolcache is a session's cache of generated tools: the actor, its
// rules, and the checks on what a source lists.
package toolcache

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/internal/nearest"
	"github.com/crewlatch/crewlatch/messages"
)

// Options configure Start.
type Options struct {
	// Fetch gets the listing from its source, and bounds its own time.
	Fetch func(context.Context) ([]messages.ToolSpec, error)
	// Taken reports whether a name belongs to a tool that is not generated.
	Taken func(name string) bool
	// Changed is called, in the actor, when the listed tools have changed. It must not block.
	Changed func()
}

// Cache is the address of the actor. It is safe for concurrent use.
type Cache struct{ ref *actors.Ref }

// The messages of the actor.
type (
	list struct {
		messages.Local[[]messages.ToolSpec]
	}
	find struct {
		messages.Local[messages.ToolSpec]
		name string
	}
	refresh struct {
		messages.Local[[]messages.ToolSpec]
		// ifUsed spares the fetch in a session that has never listed.
		ifUsed bool
	}
	checkWitness struct {
		messages.Local[messages.Done]
		// patient waits for the fetch that is under way.
		patient bool
	}
	outdated struct{ certainly bool }
)

// Start starts the actor. It fetches nothing until it is asked or told to.
func Start(supervisor *actors.Supervisor, opts Options) (Cache, error) {
	ref, err := supervisor.Start(actors.Spec{
		Name:     "generated-tools",
		Restarts: actors.StandardBudget,
		Start:    func(self *actors.Self) (any, error) { return &cache{Options: opts, self: self}, nil },
		Routes: []actors.Route{
			actors.Handle((*cache).list), actors.Handle((*cache).find), actors.Handle((*cache).refresh),
			actors.Handle((*cache).checkWitness), actors.On((*cache).outdated),
		},
	})
	return Cache{ref}, err
}

// List returns the tools to list. It never fails: with no listing there are none.
func (c Cache) List(ctx context.Context) []messages.ToolSpec {
	specs, _ := actors.Ask(ctx, c.ref, actors.Origin{}, list{})
	return specs
}

// Find returns a tool, listed or not. An unknown name forces one fetch.
func (c Cache) Find(ctx context.Context, name string) (messages.ToolSpec, error) {
	return actors.Ask(ctx, c.ref, actors.Origin{}, find{name: name})
}

// Fetch returns all tools, listed or not, from a fetch that begins after the call.
func (c Cache) Fetch(ctx context.Context) ([]messages.ToolSpec, error) {
	return actors.Ask(ctx, c.ref, actors.Origin{}, refresh{})
}

// CatchUp makes the next List show a change that the session has just made.
func (c Cache) CatchUp(ctx context.Context) {
	_, _ = actors.Ask(ctx, c.ref, actors.Origin{}, refresh{ifUsed: true}) // A failure is logged, and the hub's event follows.
}

// CheckWitness returns, once, a divergence that a fetch has met with no call waiting for it.
func (c Cache) CheckWitness(ctx context.Context) error {
	_, err := actors.Ask(ctx, c.ref, actors.Origin{}, checkWitness{})
	return err
}

// AwaitWitness is CheckWitness after the fetch that is under way, if there is one.
func (c Cache) AwaitWitness(ctx context.Context) error {
	_, err := actors.Ask(ctx, c.ref, actors.Origin{}, checkWitness{patient: true})
	return err
}

// SourceChanged says that the source has other tools now.
func (c Cache) SourceChanged() { c.ref.Tell(outdated{certainly: true}) }

// Reconnected says that a change may have been missed.
func (c Cache) Reconnected() { c.ref.Tell(outdated{}) }

type cache struct {
	Options
	self *actors.Self
	listing

	fetching bool
	// waiting runs after the fetch that is under way. If later is not empty, another fetch follows for it.
	waiting, later []func()
}

// share runs then, which may be nil, after the fetch that is under way, or after a new one.
func (c *cache) share(then func()) {
	if then != nil {
		c.waiting = append(c.waiting, then)
	}
	if c.fetching {
		return
	}
	c.fetching = true
	c.self.Go(func(ctx context.Context) func() {
		specs, err := c.Fetch(ctx)
		if err != nil && ctx.Err() == nil {
			c.self.Log().Warn("the generated tools could not be fetched", "error", err)
		}
		specs = vet(specs, c.Taken, c.self.Log())
		return func() { c.landed(specs, err) }
	})
}

// force runs then after a fetch that has not begun yet: one under way may be too early to see a change.
func (c *cache) force(then func()) {
	if c.fetching {
		c.later = append(c.later, then)
		return
	}
	c.share(then)
}

func (c *cache) landed(specs []messages.ToolSpec, err error) {
	if c.fetched(time.Now(), specs, err) {
		c.Changed()
	}
	waiting := c.waiting
	c.fetching, c.waiting, c.later = false, c.later, nil
	for _, then := range waiting {
		then()
	}
	if len(c.waiting) > 0 {
		c.share(nil)
	}
}

func (c *cache) refreshBehind() {
	if !c.fresh(time.Now()) {
		c.share(nil)
	}
}

func (c *cache) list(call actors.Call[[]messages.ToolSpec], _ list) {
	reply := func() {
		c.shown = true
		call.Reply(c.listed())
	}
	if !c.ready(time.Now()) {
		c.share(reply)
		return
	}
	reply()
	c.refreshBehind()
}

func (c *cache) find(call actors.Call[messages.ToolSpec], req find) {
	answer := func() (answered bool) {
		if call.Context().Err() == nil && c.divergence != nil {
			call.Fail(c.takeDivergence())
			return true
		}
		at := slices.IndexFunc(c.specs, func(spec messages.ToolSpec) bool { return spec.Name == req.name })
		if at >= 0 {
			call.Reply(c.specs[at])
		}
		return at >= 0
	}
	if answer() {
		c.refreshBehind()
		return
	}
	c.force(func() {
		if !answer() {
			call.Fail(c.unknown(req.name))
		}
	})
}

func (c *cache) unknown(name string) error {
	if c.failure != nil {
		return c.unavailable()
	}
	hint := "no entity has tools yet"
	if len(c.specs) > 0 {
		names := make([]string, len(c.specs))
		for i, spec := range c.specs {
			names[i] = spec.Name
		}
		hint = "the nearest are " + strings.Join(nearest.Names(name, names, 3), ", ")
	}
	return messages.Errorf(messages.NotFound, "there is no generated tool %q; %s", messages.Clip(name, 80), hint).
		With(messages.RetrieveFailure{Status: http.StatusNotFound})
}

// unavailable is the last fetch's failure as a call sees it.
func (c *cache) unavailable() error {
	cause := messages.AsError(c.failure)
	if cause.Code == messages.WitnessDivergence {
		return cause
	}
	failure := messages.Errorf(messages.Unavailable, "the generated tools could not be fetched: %s", cause.Message)
	failure.Retryable, failure.RetryAfterS = true, cause.RetryAfterS
	return failure.With(messages.RetrieveFailure{Status: http.StatusServiceUnavailable})
}

func (c *cache) refresh(call actors.Call[[]messages.ToolSpec], req refresh) {
	if req.ifUsed && !c.used() {
		call.Reply(nil)
		return
	}
	c.force(func() {
		switch {
		case c.divergence != nil && call.Context().Err() == nil:
			call.Fail(c.takeDivergence())
		case c.failure != nil:
			call.Fail(c.unavailable())
		default:
			call.Reply(c.specs)
		}
	})
}

func (c *cache) used() bool { return c.shown || c.known || c.fetching }

func (c *cache) checkWitness(call actors.Call[messages.Done], req checkWitness) {
	if req.patient && c.fetching {
		c.share(func() { c.checkWitness(call, checkWitness{}) })
		return
	}
	if err := call.Context().Err(); err != nil { // The divergence stays for a caller that can be told.
		call.Fail(messages.AsError(err))
		return
	}
	if err := c.takeDivergence(); err != nil {
		call.Fail(err)
		return
	}
	call.Reply(messages.Done{})
}

func (c *cache) outdated(notice outdated) {
	if c.shown = c.shown || notice.certainly; c.used() && len(c.later) == 0 {
		c.force(func() {})
	}
}
