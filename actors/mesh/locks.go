package mesh

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/messages"
	"github.com/crewlatch/crewlatch/persistence"
)

const (
	sessionGone = "its session ended"
	turnOver    = "its turn ended"
	leaseOver   = "its lease ran out"
)

var errSessionGone = messages.Errorf(messages.Cancelled, "the session has ended")

// lockWait is the call behind a claim.
type lockWait struct {
	call actors.Call[messages.LockState]
	req  messages.AcquireLock
}

func stateOf(path string, l messages.LockRecord) messages.LockState {
	state := messages.LockState{FilePath: path, Locked: true, By: l.By, Since: l.Since, FencingToken: l.FencingToken, ExpiresAt: l.ExpiresAt}
	if l.FilePath != path {
		state.HeldPath = l.FilePath
	}
	return state
}

// lockState describes a path to an agent. Only a holder sees its fencing token.
func (t *team) lockState(agent, path string) messages.LockState {
	l, found := t.locks.find(agent, path)
	if !found {
		return messages.LockState{FilePath: path}
	}
	if l.By != agent {
		l.FencingToken = 0
	}
	return stateOf(path, l)
}

// refusal says who stands in a claim's way.
func (t *team) refusal(c *claim, code messages.Code) error {
	state := t.lockState(c.agent, c.path)
	held := cmp.Or(state.HeldPath, c.path)
	if code == messages.Deadlock {
		return messages.Errorf(code, "%s holds %s, and waiting would never end: a holder is waiting for a lock of yours. Release yours first", state.By, held).With(state)
	}
	refused := messages.Errorf(code, "%s holds %s; pass wait_s to wait for it, or work on something else", state.By, held).With(state)
	if first := t.locks.ahead(c); first != nil && (!state.Locked || state.By == c.agent) {
		refused = messages.Errorf(code, "%s is waiting for %s and comes first; pass wait_s to get in line", first.agent, first.path).
			With(messages.LockState{FilePath: c.path, By: first.agent, Since: first.since})
	}
	refused.Retryable = true
	return refused
}

func (t *team) acquire(call actors.Call[messages.LockState], req messages.AcquireLock) {
	c, wait := &claim{agent: call.Agent, path: req.Path, since: messages.Stamp(time.Now())}, lockWait{call, req}
	switch {
	case t.locks.grantable(c):
		t.grant(c, wait)
	case !call.MayWait():
		call.FailSettled(t.refusal(c, messages.Locked))
	case t.locks.deadlocks(c):
		call.FailSettled(t.refusal(c, messages.Deadlock))
	case len(t.locks.queue) >= messages.MaxLockWaiters:
		call.Fail(messages.Errorf(messages.Overloaded, "%d calls are waiting for locks; try again shortly", messages.MaxLockWaiters))
	default:
		t.locks.queue, t.lockWaits[c] = append(t.locks.queue, c), wait
		call.Park(func() {
			t.refuseWait(c, t.refusal(c, messages.Locked))
			t.serveWaiters()
		})
	}
	t.serveWaiters()
}

func (t *team) endWait(c *claim) lockWait {
	wait := t.lockWaits[c]
	delete(t.lockWaits, c)
	t.locks.withdraw(c)
	return wait
}

func (t *team) refuseWait(c *claim, why error) { t.endWait(c).call.FailSettled(why) }

// serveWaiters ends the waits that can end. It follows every change to the table.
func (t *team) serveWaiters() {
	for {
		switch c, granted := t.locks.next(); {
		case c == nil:
			return
		case granted:
			t.grant(c, t.endWait(c))
		default:
			t.refuseWait(c, t.refusal(c, messages.Deadlock))
		}
	}
}

func (t *team) grant(c *claim, wait lockWait) {
	call := wait.call
	l, renewed := t.locks.held[c.path]
	lasting, covered := t.locks.lasting(c)
	switch {
	case call.Context().Err() != nil || wait.req.Turn == "" && !t.sessions[call.Session]:
		call.Fail(errSessionGone)
		return
	case wait.req.Turn != "" && covered:
		call.ReplySettled(stateOf(c.path, lasting))
		return
	case !renewed && len(t.locks.held) >= messages.MaxLocks:
		call.FailSettled(messages.Errorf(messages.Overloaded, "%d locks are held; release some, or lock their directory", messages.MaxLocks))
		return
	}
	var ops []persistence.Op
	var then func()
	if !renewed {
		var event messages.MeshEvent
		event, ops = t.record(messages.MeshEvent{Kind: messages.EventLocked, PeerID: c.agent, Target: c.path})
		l = messages.LockRecord{FilePath: c.path, By: c.agent, Since: event.At, FencingToken: event.ID}
		then = func() { t.published(event.ID) }
	}
	l.Session, l.Turn, l.ExpiresAt = t.holders[c.agent], wait.req.Turn, time.Time{}
	switch {
	case l.Turn != "":
		l.ExpiresAt = messages.Stamp(time.Now().Add(messages.TurnLockIdle))
	case !wait.req.Beside:
		l.Session = call.Session
	case l.Session == "":
		l.ExpiresAt = messages.Stamp(time.Now().Add(messages.LockLease))
	}
	t.locks.held[c.path] = l
	t.watchLease(l)
	call.Commit(stateOf(c.path, l), append(ops, persistence.Locks.In(t.tenant).Str(c.path).Put(l)), then)
}

func (t *team) stopLease(path string) {
	if cancel := t.leases[path]; cancel != nil {
		cancel()
		delete(t.leases, path)
	}
}

func (t *team) watchLease(l messages.LockRecord) {
	if t.stopLease(l.FilePath); !l.ExpiresAt.IsZero() {
		t.leases[l.FilePath] = t.self.After(time.Until(l.ExpiresAt), func() {
			t.log(t.unlock(l, leaseOver))
			t.serveWaiters()
		})
	}
}

// unlock takes a lock out of the table, and returns its event and the operation that deletes it.
func (t *team) unlock(l messages.LockRecord, why string) (messages.MeshEvent, persistence.Op) {
	delete(t.locks.held, l.FilePath)
	t.stopLease(l.FilePath)
	return messages.MeshEvent{Kind: messages.EventUnlocked, PeerID: l.By, Target: l.FilePath, Detail: why},
		persistence.Locks.In(t.tenant).Str(l.FilePath).Delete()
}

// unlockFor frees a lock as the effect of a call. reply sees the table without it.
func unlockFor[R any](t *team, call actors.Call[R], l messages.LockRecord, why string, reply func() R) {
	event, deletion := t.unlock(l, why)
	event, ops := t.record(event)
	call.Commit(reply(), append(ops, deletion), func() { t.published(event.ID) })
	t.serveWaiters()
}

func (t *team) release(call actors.Call[messages.LockState], req messages.ReleaseLock) {
	after := func(released bool) messages.LockState {
		state := t.lockState(call.Agent, req.Path)
		state.Released = &released
		return state
	}
	if l, found := t.locks.held[req.Path]; found && l.By == call.Agent {
		unlockFor(t, call, l, "", func() messages.LockState { return after(true) })
		return
	}
	if state := t.lockState(call.Agent, req.Path); state.Locked && state.By != call.Agent {
		call.FailSettled(messages.Errorf(messages.Denied, "%s holds %s, and only the holder releases; a person can run `crewlatch locks break`",
			state.By, cmp.Or(state.HeldPath, req.Path)).With(state))
		return
	}
	call.ReplySettled(after(false))
}

func (t *team) breakLock(call actors.Call[messages.LockRecord], req messages.BreakLock) {
	if l, found := t.locks.held[req.Path]; found {
		unlockFor(t, call, l, "broken by "+call.Agent, func() messages.LockRecord { return l })
	} else if near, found := t.locks.find("", req.Path); found {
		call.FailSettled(messages.Errorf(messages.NotFound, "there is no lock on %s itself; %s holds %s", req.Path, near.By, near.FilePath))
	} else {
		call.FailSettled(messages.Errorf(messages.NotFound, "there is no lock on %s", req.Path))
	}
}

func (t *team) queryLock(call actors.Call[messages.LockState], req messages.QueryLock) {
	call.ReplySettled(t.lockState(call.Agent, req.Path))
}

func (t *team) listLocks(call actors.Call[messages.LockList], _ messages.ListLocks) {
	locks := slices.AppendSeq([]messages.LockRecord{}, maps.Values(t.locks.held))
	slices.SortFunc(locks, func(a, b messages.LockRecord) int { return cmp.Compare(a.FilePath, b.FilePath) })
	list := messages.LockList{Locks: locks, Count: len(locks)}
	for _, c := range t.locks.queue {
		list.Waiting = append(list.Waiting, messages.LockWaiter{FilePath: c.path, By: c.agent, Since: c.since})
	}
	call.ReplySettled(list)
}

func (t *team) freeLocksOf(session string) {
	for c, wait := range t.lockWaits {
		if wait.call.Session == session {
			t.refuseWait(c, errSessionGone)
		}
	}
	for _, l := range t.locks.held {
		if l.Session == session {
			t.log(t.unlock(l, sessionGone))
		}
	}
	t.serveWaiters()
}

func (t *team) endTurn(call actors.Call[messages.Done], req messages.EndTurn) {
	for _, l := range t.locks.held {
		if l.By == call.Agent && l.Turn == req.Turn {
			t.log(t.unlock(l, turnOver))
		}
	}
	call.ReplySettled(messages.Done{})
	t.serveWaiters()
}

// resumeLocks starts the leases again, and makes up for sessions that ended while the actor was down.
func (t *team) resumeLocks() {
	for _, l := range t.locks.held {
		if l.Session != "" && !t.sessions[l.Session] {
			t.log(t.unlock(l, sessionGone))
		} else {
			t.watchLease(l)
		}
	}
}
