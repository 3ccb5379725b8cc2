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
type lockTable struct {
	held  map[string]messages.LockRecord
	queue []*lockRequest
}

func newLockTable() lockTable { return lockTable{held: map[string]messages.LockRecord{}} }

// find returns the lock that says most about c's path to its agent, of all that
// meet it: another's before its own, its own before its parent's, and then the one nearest to the path.
func (lt *lockTable) find(c *lockRequest) (best messages.LockRecord, found bool) {
	rank := func(l messages.LockRecord) []int {
		own := 0
		if l.By == c.agent {
			own = 1
		} else if !c.isOthers(l.By) {
			own = 2
		}
		return []int{own, max(len(l.FilePath)-len(c.path), len(c.path)-len(l.FilePath)), int(l.FencingToken)}
	}
	for _, l := range lt.held {
		if c.meets(l.FilePath, l.Tree) && (!found || slices.Compare(rank(l), rank(best)) < 0) {
			best, found = l, true
		}
	}
	return best, found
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
func (lt *lockTable) holdersOf(c *lockRequest) (agents []string) {
	for _, l := range lt.held {
		if c.meets(l.FilePath, l.Tree) && c.isOthers(l.By) && !slices.Contains(agents, l.By) {
			agents = append(agents, l.By)
		}
	}
	return agents
}

// before returns the claims of other agents that overlap c and came before it. c need not be in the queue.
func (lt *lockTable) before(c *lockRequest) (claims []*lockRequest) {
	for _, other := range lt.queue {
		if other == c {
			break
		}
		if c.meets(other.path, other.tree) && c.isOthers(other.agent) {
			claims = append(claims, other)
		}
	}
	return claims
}

// waitsFor reports whether any of the agents waits for target, directly or
// through others: for its locks, and with inLine also for its place in the queue.
func (lt *lockTable) waitsFor(agents []string, target string, inLine bool) bool {
	agents, seen := slices.Clone(agents), map[string]bool{}
	for len(agents) > 0 {
		agent := agents[len(agents)-1]
		if agents = agents[:len(agents)-1]; agent == target {
			return true
		}
		if seen[agent] {
			continue
		}
		seen[agent] = true
		for _, c := range lt.queue {
			if c.agent != agent {
				continue
			}
			agents = append(agents, lt.holdersOf(c)...)
			if inLine {
				for _, earlier := range lt.before(c) {
					agents = append(agents, earlier.agent)
				}
			}
		}
	}
	return false
}

// ahead returns the first claim whose turn comes before c's, or nil. One that waits for c's parent would keep the parent waiting for c.
func (lt *lockTable) ahead(c *lockRequest) *lockRequest {
	parent := messages.ParentOf(c.agent)
	for _, earlier := range lt.before(c) {
		if waiter := []string{earlier.agent}; !lt.waitsFor(waiter, c.agent, true) && (parent == "" || !lt.waitsFor(waiter, parent, true)) {
			return earlier
		}
	}
	return nil
}

func (lt *lockTable) grantable(c *lockRequest) bool {
	return lt.holdersOf(c) == nil && lt.ahead(c) == nil
}

// deadlocks reports whether an agent that c would wait for is waiting for a lock of c's agent.
func (lt *lockTable) deadlocks(c *lockRequest) bool {
	return lt.waitsFor(lt.holdersOf(c), c.agent, false)
}

// next returns a claim whose wait is over, or nil: the first that can be granted,
// else the last that is in a deadlock, which a grant to an agent that waits twice can make.
func (lt *lockTable) next() (c *lockRequest, granted bool) {
	if i := slices.IndexFunc(lt.queue, lt.grantable); i >= 0 {
		return lt.queue[i], true
	}
	for _, c := range slices.Backward(lt.queue) {
		if lt.deadlocks(c) {
			return c, false
		}
	}
	return nil, false
}

func (lt *lockTable) withdraw(c *lockRequest) {
	lt.queue = slices.DeleteFunc(lt.queue, func(other *lockRequest) bool { return other == c })
}
