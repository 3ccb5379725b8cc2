package actors

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/crewlatch/crewlatch/messages"
	"github.com/crewlatch/crewlatch/persistence"
)

// After failed commits in a row, rebuilds are spaced out from the first of these to the second.
const (
	minRebuildDelay = 10 * time.Millisecond
	maxRebuildDelay = time.Second
)

// retryPause is how long an actor that cannot run refuses calls before one of them has it start again.
const retryPause = time.Second

// The messages of a container, beside *call and persistence.Committed.
type (
	// quiet keeps a message, and the users' data in it, out of protoactor's dead-letter log.
	quiet struct{}

	begin         struct{ quiet }
	stop          struct{ quiet }
	noticeMessage struct {
		quiet
		route  *Route
		notice any
		// again is set on its second delivery, which is the last.
		again bool
	}
	continuation struct {
		quiet
		self *Self
		fn   func()
	}
	built struct {
		quiet
		self  *Self
		state any
		err   error
	}
)

func (quiet) IgnoreDeadLetterLogging() {}

// logged is the value of a panic that has been reported already.
type logged struct{ error }

type pendingCommit struct {
	owner *call
	then  []func()
	// notices go to the next incarnation if the commit fails: the one that
	// caused it, and those that followed, so that they keep their order.
	notices []*noticeMessage
}

type phase int

const (
	// waiting: spawned, and its siblings may not be yet.
	waiting phase = iota
	// settling: no incarnation; the last one's commits are still out.
	settling
	// building: Spec.Start is running.
	building
	running
	// refusing: no incarnation, and calls fail with the reason until retryPause has passed.
	refusing
	// stopping: like settling, with no incarnation to follow.
	stopping
	stopped
)

// container is the protoactor actor behind a Ref. It runs one incarnation of the
// Spec at a time, and holds what must outlive one: unanswered calls and commits
// that are under way.
type container struct {
	ref   *Ref
	phase phase
	self  *Self
	state any

	calls    map[*call]struct{}
	arrivals uint64
	// current is the call that a panic would be blamed on.
	current *call
	// backlog holds notices and continuations that came while there was no running incarnation.
	backlog []any
	// undone holds the notices of failed commits. They go before the backlog.
	undone  []any
	commits []*pendingCommit
	timers  map[*time.Timer]bool
	workers sync.WaitGroup

	rebuildDelay time.Duration
	// refusal is the answer to calls in the phase refusing, which began at refusedAt.
	refusal   error
	refusedAt time.Time
}

func newContainer(ref *Ref) *container {
	h := &container{ref: ref, calls: map[*call]struct{}{}, timers: map[*time.Timer]bool{}}
	h.newSelf()
	return h
}

// Receive implements actor.Actor.
func (h *container) Receive(ctx actor.Context) {
	defer h.blame()
	switch msg := ctx.Message().(type) {
	case begin:
		if h.phase == waiting {
			h.phase = settling
		}
	case *call:
		h.arrivals++
		msg.arrival, msg.self = h.arrivals, h.self
		h.calls[msg] = struct{}{}
		switch {
		case h.phase == running:
			h.handle(msg)
		case h.phase != refusing:
		case time.Since(h.refusedAt) < retryPause:
			msg.Fail(h.refusal)
		default:
			h.phase = settling
		}
	case *noticeMessage, *continuation:
		h.deliver(msg)
	case *built:
		h.run(msg)
	case persistence.Committed:
		h.committed(msg.Err)
	case stop:
		if h.phase < stopping {
			h.retire()
			h.phase = stopping
		}
	case *actor.Stopping:
		// Reached before stopped only when the restart budget is spent.
		h.end(cmp.Or(h.ref.spent.Load(), messages.Errorf(messages.Internal, "%s has failed and was not restarted; the log has the details", h.ref.spec.Name)))
	}
	h.advance(ctx)
}

// blame fails the call that caused a panic and lets the panic go on to the supervisor.
func (h *container) blame() {
	current := h.current
	h.current = nil
	p := recover()
	if p == nil {
		return
	}
	failure, ok := p.(logged)
	if !ok {
		failure = logged{h.ref.panicked(p)}
	}
	if current != nil {
		current.Fail(failure.error)
	}
	h.retire()
	panic(failure)
}

func (h *container) handle(c *call) {
	c.self = h.self
	if err := c.ctx.Err(); err != nil {
		c.Fail(messages.AsError(err))
		return
	}
	for _, r := range h.self.refusals {
		if r.matches(c.Origin, c.body) {
			c.Fail(r.err)
			return
		}
	}
	h.current = c
	c.route.handle(h.state, c)
	h.current = nil
}

func (h *container) deliver(msg any) {
	if h.phase != running {
		if h.phase < refusing {
			h.backlog = append(h.backlog, msg)
		}
		return
	}
	switch msg := msg.(type) {
	case *noticeMessage:
		earlier := len(h.commits)
		msg.route.notice(h.state, msg.notice)
		if len(h.commits) > 0 && !msg.again {
			commit := h.commits[min(earlier, len(h.commits)-1)]
			commit.notices = append(commit.notices, msg)
		}
	case *continuation:
		if msg.self == h.self {
			msg.fn()
		}
	}
	h.current = nil
}

func (h *container) committed(err error) {
	if h.phase == stopped {
		return
	}
	commit := h.commits[0]
	h.commits[0] = nil
	h.commits = h.commits[1:]
	if err != nil {
		if commit.owner != nil {
			commit.owner.Fail(err)
		}
		for _, notice := range commit.notices {
			notice.again = true
			h.undone = append(h.undone, notice)
		}
		if h.phase == running {
			h.self.Log().Warn("rebuilding after a failed commit", "actor", h.ref.spec.Name, "error", err)
			h.rebuildDelay = min(max(2*h.rebuildDelay, minRebuildDelay), maxRebuildDelay)
			h.retire()
		}
		if len(h.commits) == 0 {
			h.ref.supervisor.toStore(persistence.Retire{Writer: h.self.writer})
		}
		return
	}
	h.rebuildDelay = 0
	for _, then := range commit.then {
		then()
	}
}

// retire ends the incarnation. Its unanswered calls stay for the next.
func (h *container) retire() {
	h.self.cancel()
	for timer := range h.timers {
		timer.Stop()
	}
	clear(h.timers)
	for c := range h.calls {
		c.leavePark()
	}
	h.state = nil
	if h.phase < stopping {
		h.phase = settling
	}
}

// advance takes the step that was waiting for the commits to settle.
func (h *container) advance(ctx actor.Context) {
	if _, restarting := ctx.Message().(*actor.Restarting); restarting || len(h.commits) > 0 {
		return
	}
	switch h.phase {
	case settling:
		if spent := h.ref.spent.Swap(nil); spent != nil {
			h.refuse(spent)
		} else {
			h.build()
		}
	case stopping:
		h.end(h.ref.supervisor.closing)
		ctx.Stop(ctx.Self())
	default:
	}
}

// refuse fails the calls that wait, and those that follow. Notices are dropped: a start makes up for them.
func (h *container) refuse(err error) {
	h.retire()
	h.phase, h.refusal, h.refusedAt, h.backlog, h.undone = refusing, err, time.Now(), nil, nil
	for c := range h.calls {
		c.Fail(err)
	}
}

func (h *container) newSelf() {
	h.self = &Self{container: h, writer: h.ref.supervisor.writers.Add(1)}
	h.self.ctx, h.self.cancel = context.WithCancel(context.Background())
}

func (h *container) build() {
	if h.self.retired() {
		h.ref.rebuilds.Add(1)
		h.newSelf()
	}
	h.phase = building
	self, delay := h.self, h.rebuildDelay
	h.workers.Go(func() {
		msg := &built{self: self}
		defer h.ref.send(msg)
		defer func() {
			if p := recover(); p != nil {
				msg.err = h.ref.panicked(p)
			}
		}()
		if delay > 0 {
			select {
			case <-time.After(delay):
			case <-self.ctx.Done():
				return
			}
		}
		msg.state, msg.err = h.ref.spec.Start(self)
	})
}

// run makes a built incarnation the running one and gives it what has waited.
func (h *container) run(msg *built) {
	if h.phase != building || msg.self != h.self {
		return
	}
	if msg.err != nil {
		h.self.Log().Error("an actor could not start", "actor", h.ref.spec.Name, "error", msg.err)
		if u := persistence.AsUnreadable(msg.err); u != nil { // Starting again would not mend it, and the other actors can go on.
			h.refuse(messages.Errorf(messages.Internal, "the store is damaged: %s cannot work without a record of the table %s that cannot be read. Run `crewlatch doctor` on the hub's machine", h.ref.spec.Name, u.Table))
			return
		}
		panic(logged{fmt.Errorf("starting %s: %w", h.ref.spec.Name, msg.err)})
	}
	h.phase, h.state = running, msg.state
	h.backlog, h.undone = append(h.undone, h.backlog...), nil
	for len(h.backlog) > 0 {
		next := h.backlog[0]
		h.backlog = h.backlog[1:]
		h.deliver(next)
	}
	h.backlog = nil
	for _, c := range slices.SortedFunc(maps.Keys(h.calls), func(a, b *call) int { return cmp.Compare(a.arrival, b.arrival) }) {
		h.handle(c)
	}
}

// end answers all that is left with err, and closes done when the workers have returned.
func (h *container) end(err error) {
	if h.phase == stopped {
		return
	}
	failed := h.phase < stopping
	h.retire()
	h.phase, h.ref.endErr = stopped, err
	for c := range h.calls {
		c.Fail(err)
	}
	go func() {
		h.workers.Wait()
		if ended := h.ref.spec.Ended; ended != nil {
			ended(failed)
		}
		close(h.ref.done)
	}()
}
