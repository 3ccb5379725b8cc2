package actors

import (
	"context"
	"time"

	"github.com/crewlatch/crewlatch/internal/failpoint"
	"github.com/crewlatch/crewlatch/messages"
	"github.com/crewlatch/crewlatch/persistence"
)

// Call is a request that awaits its reply. Its methods are for the actor alone.
// Only the first answer counts. Calls are comparable, so they can be map keys.
//
// A call that is unanswered when its actor restarts is handed to the next
// incarnation, in order of arrival, unless it caused the panic.
type Call[R any] struct{ *call }

type call struct {
	Origin
	quiet
	ctx    context.Context //nolint:containedctx // the call is the request
	body   messages.Message
	route  *Route
	result chan result

	self     *Self
	arrival  uint64
	answered bool
	unpark   func()
}

type result struct {
	value any
	err   error
}

// Receipt names the record that makes a write happen once.
type Receipt struct {
	// Key, Record and Expires are zero for a write that cannot be sent again.
	Key     persistence.Key[messages.Receipt]
	Record  messages.Receipt
	Expires time.Time
	// Essential is set for a request of KindRelease.
	Essential bool
	// Keyed returns the record of the write's idempotency key. It is nil without one.
	Keyed func(reply messages.RawJSON) persistence.Op
	// Audited returns the write's event for the audit log. It is nil for a write that has none.
	Audited func(reply any) persistence.Op
	// Committed is set, before the reply, once the write is stored.
	Committed bool
}

// appendTo adds what must commit with the effect: the receipt, the record of an idempotency key, and the audit event.
func (r *Receipt) appendTo(ops []persistence.Op, reply any) []persistence.Op {
	if r.Audited != nil {
		ops = append(ops, r.Audited(reply))
	}
	if r.Record.Operation == "" && r.Keyed == nil {
		return ops
	}
	record := r.Record
	if record.Reply = messages.MustJSON(reply); record.Operation != "" {
		ops = append(ops, r.Key.Put(record).Until(r.Expires))
	}
	if r.Keyed != nil {
		ops = append(ops, r.Keyed(record.Reply))
	}
	return ops
}

// Context ends when the caller goes away.
func (c *call) Context() context.Context { return c.ctx }

// Reply answers at once. Where the reply shows state that is not yet on disk, use ReplySettled.
func (c Call[R]) Reply(reply R) { c.answer(reply, nil) }

// Fail answers with an error at once.
func (c *call) Fail(err error) { c.answer(nil, err) }

// ReplySettled answers once the actor's earlier commits are on disk.
func (c Call[R]) ReplySettled(reply R) {
	c.leavePark()
	c.self.Settled(func() { c.Reply(reply) })
}

// FailSettled answers with an error once the actor's earlier commits are on disk.
func (c *call) FailSettled(err error) {
	c.leavePark()
	c.self.Settled(func() { c.Fail(err) })
}

// Commit stores ops together with the call's receipt. When they are on disk it
// runs then, which may be nil, and answers with reply. If they cannot be
// stored the call fails, and the actor is rebuilt from the store.
func (c Call[R]) Commit(reply R, ops []persistence.Op, then func()) {
	c.leavePark()
	if c.Receipt != nil {
		if failpoint.On(failpoint.EarlyReply) {
			c.Reply(reply)
		}
		ops = c.Receipt.appendTo(ops, reply)
	}
	c.Prepare(ops, func() {
		defer c.Reply(reply)
		if c.Receipt != nil {
			c.Receipt.Committed = true
		}
		if then != nil {
			then()
		}
	})
}

// Prepare stores ops on the call's behalf without answering it, and runs then
// when they are on disk. If they cannot be stored the call fails, as with Commit.
func (c *call) Prepare(ops []persistence.Op, then func()) {
	c.self.commit(ops, c.Receipt == nil || c.Receipt.Essential, c, then)
}

// Park holds the call until the actor answers it. If WaitUntil passes first,
// or the caller goes away, expired runs: it must drop the call from the actor's
// state and may answer it. A call that it leaves unanswered fails as cancelled.
// With no WaitUntil only the caller's going away ends the wait.
func (c *call) Park(expired func()) {
	c.leavePark()
	self, parked := c.self, true
	fire := func() {
		self.Later(func() {
			if !parked {
				return
			}
			c.leavePark()
			self.container.current = c
			expired()
			self.Settled(func() { c.Fail(messages.AsError(context.Canceled)) })
		})
	}
	stopWatching := context.AfterFunc(c.ctx, fire)
	var timer *time.Timer
	if !c.WaitUntil.IsZero() {
		timer = time.AfterFunc(time.Until(c.WaitUntil), fire)
	}
	c.unpark = func() {
		parked = false
		stopWatching()
		if timer != nil {
			timer.Stop()
		}
	}
}

// MayWait reports whether the caller asked to wait and has time left.
func (o Origin) MayWait() bool { return time.Now().Before(o.WaitUntil) }

func (c *call) leavePark() {
	if c.unpark != nil {
		c.unpark()
		c.unpark = nil
	}
}

func (c *call) answer(value any, err error) {
	if c.answered {
		return
	}
	c.answered = true
	c.leavePark()
	delete(c.self.container.calls, c)
	c.self.container.ref.admitted.leave(c.Caller)
	c.result <- result{value, err}
}

// ErrNotJoined refuses what would belong to a session that the hub does not know, or has ended while it waited. One that
// lives has not yet noticed that its hub was replaced or its stream lost, and the error's code has it join and ask again.
var ErrNotJoined = messages.Errorf(messages.HubUnreachable, "the session has not joined this hub")
