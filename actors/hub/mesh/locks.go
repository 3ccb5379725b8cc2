package mesh

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/internal/failpoint"
	"github.com/crewlatch/crewlatch/messages"
	"github.com/crewlatch/crewlatch/persistence"
)

const (
	sessionGone   = "its session ended"
	sessionCutOff = "its session was cut off"
	turnOver      = "its turn ended"
	leaseOver     = "its lease ran out"
)

// machineLocks is the locks of one machine of a team. The same path is another file on each.
type machineLocks struct {
	*tenantMesh
	// key is the messages.Caller.Key of its agents.
	key   string
	locks lockTable
	// lockWaits has the call of each claim that is in the queue of locks.
	lockWaits map[*lockRequest]lockWait
	// leases cancels the timer of each lock that has a lease.
	leases map[string]func()
	news   overlapNews
}

func (t *tenantMesh) machineLocks(key string) *machineLocks {
	m := t.machines[key]
	if m == nil {
		m = &machineLocks{tenantMesh: t, key: key, locks: newLockTable(), lockWaits: map[*lockRequest]lockWait{}, leases: map[string]func(){}, news: newOverlapNews()}
		t.machines[key] = m
	}
	return m
}

// lockRoute hands a request to the caller's machine.
func lockRoute[Q messages.Request[R], R any](fn func(*machineLocks, actors.Call[R], Q)) actors.Route {
	return route(func(t *tenantMesh, call actors.Call[R], req Q) { fn(t.machineLocks(call.Key), call, req) })
}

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
func (m *machineLocks) lockState(c *lockRequest) messages.LockState {
	l, found := m.locks.find(c)
	if !found {
		return messages.LockState{FilePath: c.path}
	}
	if l.By != c.agent {
		l.FencingToken = 0
	}
	return stateOf(c.path, l)
}

// refusal says who stands in a claim's way.
func (m *machineLocks) refusal(c *lockRequest, code messages.Code) error {
	state := m.lockState(c)
	held := cmp.Or(state.HeldPath, c.path)
	if code == messages.Deadlock {
		return messages.Errorf(code, "%s holds %s, and waiting would never end: a holder is waiting for a lock of yours. Release yours first", state.By, held).With(state)
	}
	refused := messages.Errorf(code, "%s holds %s; pass wait_s to wait for it, or work on something else", state.By, held).With(state)
	if first := m.locks.ahead(c); first != nil && (!state.Locked || !c.isOthers(state.By)) {
		refused = messages.Errorf(code, "%s is waiting for %s and comes first; pass wait_s to get in line", first.agent, first.path).
			With(messages.LockState{FilePath: c.path, By: first.agent, Since: messages.Stamp(first.since)})
	}
	refused.Retryable = true
	return refused
}

func (m *machineLocks) acquire(call actors.Call[messages.LockState], req messages.AcquireLock) {
	c, wait := &lockRequest{agent: call.Agent, path: req.Path, tree: req.Tree, since: waitingSince(call.Origin, req)}, lockWait{call, req}
	switch {
	case m.locks.grantable(c):
		m.grant(c, wait)
	case !call.MayWait():
		call.FailSettled(m.refusal(c, messages.Locked))
	case m.locks.deadlocks(c):
		call.FailSettled(m.refusal(c, messages.Deadlock))
	case len(m.locks.queue) >= messages.MaxLockWaiters:
		call.Fail(messages.Errorf(messages.Overloaded, "%d calls are waiting for locks; try again shortly", messages.MaxLockWaiters))
	default:
		m.lockWaits[c] = wait
		m.locks.enqueue(c)
		call.Park(func() {
			m.refuseWait(c, m.refusal(c, messages.Locked))
			m.serveWaiters()
		})
	}
	m.serveWaiters()
}

// waitingSince tells from what is left of a request's wait when it was first made. One that is sent again after a restart so keeps its place.
func waitingSince(from actors.Origin, req messages.AcquireLock) time.Time {
	// A request that has just been made has used up a little too, on its way here.
	const underway = 20 * time.Millisecond
	now := time.Now()
	if first := from.WaitUntil.Add(-min(req.Wait, messages.MaxMeshWait)); from.MayWait() && now.Sub(first) > underway {
		return first
	}
	return now
}

func (m *machineLocks) endWait(c *lockRequest) lockWait {
	wait := m.lockWaits[c]
	delete(m.lockWaits, c)
	m.locks.withdraw(c)
	return wait
}

func (m *machineLocks) refuseWait(c *lockRequest, why error) { m.endWait(c).call.FailSettled(why) }

// serveWaiters ends the waits that can end. It follows every change to the table.
func (m *machineLocks) serveWaiters() {
	for {
		switch c, granted := m.locks.next(); {
		case c == nil:
			return
		case granted:
			m.grant(c, m.endWait(c))
		default:
			m.refuseWait(c, m.refusal(c, messages.Deadlock))
		}
	}
}

func (m *machineLocks) grant(c *lockRequest, wait lockWait) {
	call := wait.call
	l, renewed := m.locks.held[lockKey(c.agent, c.path)]
	lasting, covered := m.locks.lasting(c)
	switch {
	case call.Context().Err() != nil:
		call.Fail(call.Context().Err())
		return
	case wait.req.Turn == "" && !m.sessions[call.Session]:
		call.Fail(actors.ErrNotJoined)
		return
	case wait.req.Turn != "" && covered:
		call.ReplySettled(m.granted(c, lasting))
		return
	case !renewed && len(m.locks.held) >= messages.MaxLocks:
		call.FailSettled(messages.Errorf(messages.Overloaded, "%d locks are held; release some, or lock their directory", messages.MaxLocks))
		return
	}
	var ops []persistence.Op
	var then func()
	if !renewed {
		var event messages.MeshEvent
		event, ops = m.record(messages.MeshEvent{Kind: messages.EventLocked, PeerID: c.agent, Target: c.path})
		l = messages.LockRecord{FilePath: c.path, By: c.agent, Since: event.At, FencingToken: event.ID, Machine: m.key}
		then = func() { m.published(event.ID) }
	}
	l.Session, l.Turn, l.ExpiresAt, l.Tree = m.holders[c.agent], wait.req.Turn, time.Time{}, c.tree
	switch {
	case l.Turn != "":
		l.ExpiresAt = messages.Stamp(time.Now().Add(messages.TurnLockIdle))
	case !wait.req.Beside:
		l.Session = call.Session
	case l.Session == "":
		l.ExpiresAt = messages.Stamp(time.Now().Add(messages.LockLease))
	}
	ops = append(ops, m.hold(l))
	call.Commit(m.granted(c, l), ops, then)
}

func keyOf(l messages.LockRecord) string { return lockKey(l.By, l.FilePath) }

// hold puts a lock in the table, and returns the operation that stores it.
func (m *machineLocks) hold(l messages.LockRecord) persistence.Op {
	m.locks.put(l)
	m.watchLease(l)
	return persistence.Locks.In(m.tenant).Str(m.key).Str(keyOf(l)).Put(l)
}

func (m *machineLocks) stopLease(l messages.LockRecord) {
	if cancel := m.leases[keyOf(l)]; cancel != nil {
		cancel()
		delete(m.leases, keyOf(l))
	}
}

func (m *machineLocks) watchLease(l messages.LockRecord) {
	if m.stopLease(l); !l.ExpiresAt.IsZero() {
		m.leases[keyOf(l)] = m.self.After(time.Until(l.ExpiresAt), func() {
			m.log(m.unlock(l, leaseOver))
			m.serveWaiters()
		})
	}
}

// unlock takes a lock out of the table, and returns its event and the operation that deletes it.
func (m *machineLocks) unlock(l messages.LockRecord, why string) (messages.MeshEvent, persistence.Op) {
	m.locks.drop(keyOf(l))
	m.stopLease(l)
	return messages.MeshEvent{Kind: messages.EventUnlocked, PeerID: l.By, Target: l.FilePath, Detail: why},
		persistence.Locks.In(m.tenant).Str(m.key).Str(keyOf(l)).Delete()
}

// unlockFor frees a lock as the effect of a call. reply sees the table without it.
func unlockFor[R any](m *machineLocks, call actors.Call[R], l messages.LockRecord, why string, reply func() R) {
	event, deletion := m.unlock(l, why)
	event, ops := m.record(event)
	call.Commit(reply(), append(ops, deletion), func() { m.published(event.ID) })
	m.serveWaiters()
}

func (m *machineLocks) release(call actors.Call[messages.LockState], req messages.ReleaseLock) {
	c := &lockRequest{agent: call.Agent, path: req.Path}
	after := func(released bool) messages.LockState {
		state := m.lockState(c)
		state.Released = &released
		return state
	}
	if l, found := m.locks.held[lockKey(call.Agent, req.Path)]; found && l.By == call.Agent {
		unlockFor(m, call, l, "", func() messages.LockState { return after(true) })
		return
	}
	if state := m.lockState(c); state.Locked && c.isOthers(state.By) {
		call.FailSettled(messages.Errorf(messages.Denied, "%s holds %s, and only the holder releases; a person can run `crewlatch locks break`",
			state.By, cmp.Or(state.HeldPath, req.Path)).With(state))
		return
	}
	call.ReplySettled(after(false))
}

func (m *machineLocks) breakLock(call actors.Call[messages.LockRecord], req messages.BreakLock) {
	switch l, found := m.locks.find(&lockRequest{path: req.Path}); {
	case l.FilePath == req.Path:
		unlockFor(m, call, l, "broken by "+call.Agent, func() messages.LockRecord { return l })
		m.tellBroken(l, call.Agent)
	case found:
		call.FailSettled(messages.Errorf(messages.NotFound, "there is no lock on %s itself; %s holds %s", req.Path, l.By, l.FilePath))
	default:
		call.FailSettled(messages.Errorf(messages.NotFound, "there is no lock on %s", req.Path))
	}
}

func (m *machineLocks) queryLock(call actors.Call[messages.LockState], req messages.QueryLock) {
	call.ReplySettled(m.lockState(&lockRequest{agent: call.Agent, path: req.Path, tree: req.Tree}))
}

func (m *machineLocks) listLocks(call actors.Call[messages.LockList], _ messages.ListLocks) {
	locks := slices.AppendSeq([]messages.LockRecord{}, maps.Values(m.locks.held))
	slices.SortFunc(locks, func(a, b messages.LockRecord) int { return cmp.Compare(a.FilePath, b.FilePath) })
	list := messages.LockList{Locks: locks, Count: len(locks)}
	for _, c := range m.locks.queue {
		list.Waiting = append(list.Waiting, messages.LockWaiter{FilePath: c.path, By: c.agent, Since: messages.Stamp(c.since)})
	}
	call.ReplySettled(list)
}

func (m *machineLocks) freeLocksOf(ended messages.SessionEnded) {
	session := ended.Caller.Session
	for c, wait := range m.lockWaits {
		if wait.call.Session == session {
			m.refuseWait(c, actors.ErrNotJoined)
		}
	}
	for _, l := range m.locks.records(m.locks.bySession[session]) {
		switch {
		case failpoint.On(failpoint.KeepDeadLocks):
		case m.sessions[ended.Successor]:
			l.Session = ended.Successor
			m.self.Commit([]persistence.Op{m.hold(l)}, nil)
		default:
			m.orphan(l, ended.CutOff)
		}
	}
	m.serveWaiters()
}

// orphan frees a lock whose session is gone. One that was cut off is told when it comes back.
func (m *machineLocks) orphan(l messages.LockRecord, cutOff bool) {
	if !cutOff {
		m.log(m.unlock(l, sessionGone))
		return
	}
	event, deletion := m.unlock(l, sessionCutOff)
	lost := persistence.LostLocks.In(m.tenant).Str(l.Session).Num(l.FencingToken).Put(messages.LostLock{FilePath: l.FilePath, FencingToken: l.FencingToken})
	m.log(event, deletion, lost.Until(time.Now().Add(messages.LostLockRetention)))
}

func (r reader) lostLocks(ctx context.Context, ref *actors.Ref, from actors.Origin, _ messages.ListLostLocks) (lost []messages.LostLock, err error) {
	// With no time to wait, this is answered when the actor's commits are on disk.
	if _, err := actors.Ask(ctx, ref, actors.Origin{Caller: from.Caller}, awaitEvent{}); err != nil {
		return nil, err
	}
	err = r.store.View(func(snap persistence.Snapshot) (err error) {
		lost, _, err = persistence.LostLocks.In(from.Tenant).Str(from.Session).Page(snap, persistence.Range[messages.LostLock]{Reverse: true}, 0, messages.MaxLostLocks)
		return err
	})
	return lost, err
}

func (m *machineLocks) endTurn(call actors.Call[messages.Done], req messages.EndTurn) {
	for _, l := range m.locks.records(m.locks.byAgent[call.Agent]) {
		if l.Turn == req.Turn {
			m.log(m.unlock(l, turnOver))
		}
	}
	call.ReplySettled(messages.Done{})
	m.serveWaiters()
}

// resumeLocks starts the leases again, and makes up for sessions that ended while the actor was down.
func (m *machineLocks) resumeLocks() {
	for _, l := range m.locks.held {
		if l.Session != "" && !m.sessions[l.Session] {
			m.orphan(l, m.key != "")
			continue
		}
		// Its end was set by another machine's clock, and its holder could not renew it while there was no leader.
		if m.env.Clustered && !l.ExpiresAt.IsZero() {
			if l.ExpiresAt = messages.Stamp(time.Now().Add(messages.LockLease)); l.Turn != "" {
				l.ExpiresAt = messages.Stamp(time.Now().Add(messages.TurnLockIdle))
			}
			m.locks.put(l)
		}
		m.watchLease(l)
	}
}
