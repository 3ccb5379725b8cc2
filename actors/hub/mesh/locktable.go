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
	since       time.Time
}

// lockTable is the rules of locks. Those of different agents never overlap.
//
// A claim waits for the holders of what it overlaps, and for the earlier claims
// that overlap it. It passes an earlier claim that is itself waiting for its
// agent, so the order of arrival alone never makes a deadlock.
type lockTable struct {
	held  map[string]messages.LockRecord
	queue []*lockRequest
}

func newLockTable() lockTable { return lockTable{held: map[string]messages.LockRecord{}} }

// find returns the lock that says most about path to an agent, of all that
// overlap it: another's before its own, and then the one nearest to the path.
func (lt *lockTable) find(agent, path string) (best messages.LockRecord, found bool) {
	rank := func(l messages.LockRecord) []int {
		own := 0
		if l.By == agent {
			own = 1
		}
		return []int{own, max(len(l.FilePath)-len(path), len(path)-len(l.FilePath)), int(l.FencingToken)}
	}
	for _, l := range lt.held {
		if overlap(l.FilePath, path) && (!found || slices.Compare(rank(l), rank(best)) < 0) {
			best, found = l, true
		}
	}
	return best, found
}

// lasting returns the nearest lock of c's agent that covers its path and is not for a turn.
func (lt *lockTable) lasting(c *lockRequest) (messages.LockRecord, bool) {
	for at := c.path; ; at = filepath.Dir(at) {
		if l, found := lt.held[at]; found && l.By == c.agent && l.Turn == "" {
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
		if l.By != c.agent && overlap(l.FilePath, c.path) && !slices.Contains(agents, l.By) {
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
		if other.agent != c.agent && overlap(other.path, c.path) {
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

// ahead returns the first claim whose turn comes before c's, or nil.
func (lt *lockTable) ahead(c *lockRequest) *lockRequest {
	for _, earlier := range lt.before(c) {
		if !lt.waitsFor([]string{earlier.agent}, c.agent, true) {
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
