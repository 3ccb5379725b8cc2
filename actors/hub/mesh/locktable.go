package mesh

import (
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/crewlatch/crewlatch/messages"
)

// covers reports whether path is dir or lies under it. Both are clean and absolute.
func covers(dir, path string) bool {
	return strings.HasPrefix(path, dir) && (len(path) == len(dir) || path[len(dir)] == '/' || dir == "/")
}

func overlap(a, b string) bool { return covers(a, b) || covers(b, a) }

// lockRequest is an agent's wish for a lock.
type lockRequest struct {
	agent, path string
	tree        messages.LockTree
	since       time.Time

	// Either of these, while it holds, spares judging a waiting request again: a lock in its way,
	// or the lockTable.version at which an earlier request came before it.
	blocker  *heldLock
	behindAt uint64
}

// isOthers reports whether an agent's locks can stand in c's way. A subagent works under those of its parent.
func (c *lockRequest) isOthers(agent string) bool {
	return agent != c.agent && agent != messages.ParentOf(c.agent)
}

// sameFileElsewhere reports whether a path in another work tree of c's repository overlaps what c's path is in that tree.
func (c *lockRequest) sameFileElsewhere(path string, tree messages.LockTree) bool {
	return tree.Repository == c.tree.Repository && tree.Dir != c.tree.Dir &&
		overlap(strings.TrimPrefix(path, tree.Dir), strings.TrimPrefix(c.path, c.tree.Dir))
}

// meets reports whether a lock on a path excludes c's, if it is another's.
func (c *lockRequest) meets(path string, tree messages.LockTree) bool {
	return overlap(path, c.path) || (tree.Exclusive || c.tree.Exclusive) && c.sameFileElsewhere(path, tree)
}

// lockKey is a lock's place in the table and the store. It is the path, except that a subagent's may lie over its parent's.
func lockKey(agent, path string) string {
	if messages.ParentOf(agent) != "" {
		return agent + path
	}
	return path
}

// lockTable is the rules of locks. Those of different agents never overlap,
// except for a subagent's and its parent's.
//
// A claim waits for the holders of what it overlaps, and for the earlier claims
// that overlap it. It passes an earlier claim that is itself waiting for its
// agent, so the order of arrival alone never makes a deadlock.
//
// An operation looks only at the locks that overlap its path, and spends a few nanoseconds on each other waiter.
type lockTable struct {
	// held is changed by put and drop, which keep the indexes after it in step.
	held               map[string]messages.LockRecord
	entries            map[string]*heldLock
	disk, repositories pathIndex
	byAgent, bySession keysBy

	// queue is in order of since. waiting has the same requests by agent.
	queue   []*lockRequest
	waiting map[string][]*lockRequest
	// version grows with each change that may let a request pass another.
	version uint64
	// suspects are the agents through which a cycle of waits may have closed.
	suspects map[string]bool
	// holders remembers who holds what meets a path, until the locks change.
	holders map[lockTarget][]string
}

type lockTarget struct {
	path string
	tree messages.LockTree
}

func newLockTable() lockTable {
	return lockTable{
		held: map[string]messages.LockRecord{}, entries: map[string]*heldLock{}, byAgent: keysBy{}, bySession: keysBy{},
		waiting: map[string][]*lockRequest{}, version: 1, suspects: map[string]bool{}, holders: map[lockTarget][]string{},
	}
}

// noteHolder follows the entry of a new lock.
func (lt *lockTable) noteHolder(l *heldLock) {
	clear(lt.holders)
	if slices.ContainsFunc(lt.queue, func(c *lockRequest) bool { return c.meets(l.path, l.tree) }) {
		if lt.version++; lt.waiting[l.agent] != nil {
			lt.suspects[l.agent] = true
		}
	}
}

// find returns the lock that says most about c's path to its agent, of all that
// meet it: another's before its own, its own before its parent's, and then the one nearest to the path.
func (lt *lockTable) find(c *lockRequest) (best messages.LockRecord, found bool) {
	rank := func(l *heldLock) [2]int {
		own := 0
		if l.agent == c.agent {
			own = 1
		} else if !c.isOthers(l.agent) {
			own = 2
		}
		return [2]int{own, max(len(l.path)-len(c.path), len(c.path)-len(l.path))}
	}
	var nearest *heldLock
	var least [2]int
	for l := range lt.meeting(c) {
		if own := rank(l); nearest == nil || slices.Compare(own[:], least[:]) < 0 {
			nearest, least = l, own
		}
	}
	if nearest == nil {
		return best, false
	}
	return lt.held[nearest.key], true
}

// lasting returns the nearest lock of c's agent that covers its path and is not for a turn.
func (lt *lockTable) lasting(c *lockRequest) (messages.LockRecord, bool) {
	for at := c.path; ; at = filepath.Dir(at) {
		if l, found := lt.held[lockKey(c.agent, at)]; found && l.By == c.agent && l.Turn == "" {
			return l, true
		}
		if at == "/" {
			return messages.LockRecord{}, false
		}
	}
}

// holdersOf returns the other agents whose locks stand in a claim's way.
func (lt *lockTable) holdersOf(c *lockRequest) []string {
	target := lockTarget{c.path, c.tree}
	all, known := lt.holders[target]
	if !known {
		for l := range lt.meeting(c) {
			if len(all) == 0 || all[len(all)-1] != l.agent {
				all = append(all, l.agent)
			}
		}
		if slices.Sort(all); len(lt.holders) > messages.MaxLockWaiters {
			clear(lt.holders)
		}
		all = slices.Compact(all)
		lt.holders[target] = all
	}
	return slices.DeleteFunc(slices.Clone(all), func(agent string) bool { return !c.isOthers(agent) })
}

// blocked reports whether another's lock stands in a claim's way.
func (lt *lockTable) blocked(c *lockRequest) bool {
	if c.blocker != nil && c.blocker.freed {
		// Where many wait for one file, it has most likely just passed to the first of them.
		if c.blocker = lt.entries[c.blocker.key]; c.blocker != nil && (!c.isOthers(c.blocker.agent) || !c.meets(c.blocker.path, c.blocker.tree)) {
			c.blocker = nil
		}
	}
	if c.blocker == nil {
		for l := range lt.meeting(c) {
			if c.isOthers(l.agent) {
				c.blocker = l
				break
			}
		}
	}
	return c.blocker != nil
}

// before yields the claims of other agents that overlap c and came before it. c need not be in the queue.
func (lt *lockTable) before(c *lockRequest) func(func(*lockRequest) bool) {
	return func(yield func(*lockRequest) bool) {
		for _, other := range lt.queue {
			if other == c || other.since.After(c.since) || c.meets(other.path, other.tree) && c.isOthers(other.agent) && !yield(other) {
				return
			}
		}
	}
}

// waitsFor reports whether any of the agents waits for one of the targets, directly or
// through others: for its locks, and with inLine also for its place in the queue.
func (lt *lockTable) waitsFor(agents []string, inLine bool, targets ...string) bool {
	seen := map[string]bool{}
	var waiters []string
	reaches := func(agent string) bool {
		if !seen[agent] && lt.waiting[agent] != nil {
			seen[agent], waiters = true, append(waiters, agent)
		}
		return slices.Contains(targets, agent)
	}
	if slices.ContainsFunc(agents, reaches) {
		return true
	}
	// Locks are followed first: an index finds them, and the queue must be gone through.
	for byLocks, byLine := 0, 0; byLocks < len(waiters) || inLine && byLine < len(waiters); {
		if byLocks < len(waiters) {
			if byLocks++; slices.ContainsFunc(lt.waiting[waiters[byLocks-1]], func(c *lockRequest) bool { return slices.ContainsFunc(lt.holdersOf(c), reaches) }) {
				return true
			}
			continue
		}
		byLine++
		for _, c := range lt.waiting[waiters[byLine-1]] {
			for earlier := range lt.before(c) {
				if reaches(earlier.agent) {
					return true
				}
			}
		}
	}
	return false
}

// ahead returns the first claim whose turn comes before c's, or nil. One that waits for c's parent would keep the parent waiting for c.
func (lt *lockTable) ahead(c *lockRequest) *lockRequest {
	targets := []string{c.agent}
	if parent := messages.ParentOf(c.agent); parent != "" {
		targets = append(targets, parent)
	}
	for earlier := range lt.before(c) {
		if !lt.waitsFor([]string{earlier.agent}, true, targets...) {
			return earlier
		}
	}
	return nil
}

func (lt *lockTable) grantable(c *lockRequest) bool {
	if lt.blocked(c) || c.behindAt == lt.version {
		return false
	}
	if lt.ahead(c) != nil {
		c.behindAt = lt.version
	}
	return c.behindAt != lt.version
}

// deadlocks reports whether an agent that c would wait for is waiting for a lock of c's agent.
func (lt *lockTable) deadlocks(c *lockRequest) bool {
	return lt.byAgent[c.agent] != nil && lt.waitsFor(lt.holdersOf(c), false, c.agent)
}

// next returns a claim whose wait is over, or nil: the first that can be granted,
// else the last that is in a deadlock, which a grant to an agent that waits twice can make.
func (lt *lockTable) next() (c *lockRequest, granted bool) {
	if i := slices.IndexFunc(lt.queue, lt.grantable); i >= 0 {
		return lt.queue[i], true
	}
	for agent := range lt.suspects {
		if !slices.ContainsFunc(lt.waiting[agent], lt.deadlocks) {
			delete(lt.suspects, agent)
		}
	}
	for i := len(lt.queue) - 1; i >= 0 && len(lt.suspects) > 0; i-- {
		if lt.deadlocks(lt.queue[i]) {
			return lt.queue[i], false
		}
	}
	return nil, false
}

// enqueue puts a claim in its place by the time since when it has been waiting. It must not be in a deadlock.
func (lt *lockTable) enqueue(c *lockRequest) {
	at := len(lt.queue)
	for at > 0 && lt.queue[at-1].since.After(c.since) {
		at--
	}
	lt.queue, lt.waiting[c.agent] = slices.Insert(lt.queue, at, c), append(lt.waiting[c.agent], c)
	lt.version++
}

func (lt *lockTable) withdraw(c *lockRequest) {
	same := func(other *lockRequest) bool { return other == c }
	lt.queue = slices.DeleteFunc(lt.queue, same)
	if lt.waiting[c.agent] = slices.DeleteFunc(lt.waiting[c.agent], same); len(lt.waiting[c.agent]) == 0 {
		delete(lt.waiting, c.agent)
	}
	lt.version++
}
