package mesh

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/messages"
)

// overlapRetention is how long an overlap that has stopped coming up is remembered.
const overlapRetention = 12 * time.Hour

// overlapNews is what agents are to be told about each other's locks in other work trees. A
// restart forgets it, and the next edit of the file then tells them again.
type overlapNews struct {
	// seen has when each overlap last came up for an agent.
	seen map[agentOverlap]time.Time
	// untold has those that no hook has passed on yet, by agent.
	untold map[string][]messages.Overlap
}

type agentOverlap struct {
	agent string
	messages.Overlap
}

func newOverlapNews() overlapNews {
	return overlapNews{map[agentOverlap]time.Time{}, map[string][]messages.Overlap{}}
}

func (n overlapNews) note(agent string, other messages.LockRecord, now time.Time) {
	k := agentOverlap{agent, overlapWith(other)}
	if _, known := n.seen[k]; !known {
		if len(n.untold[agent]) >= messages.MaxOverlaps || len(n.seen) >= 2*messages.MaxLocks {
			return
		}
		n.untold[agent] = append(n.untold[agent], k.Overlap)
	}
	n.seen[k] = now
}

func (n overlapNews) sweep(now time.Time) {
	maps.DeleteFunc(n.seen, func(_ agentOverlap, at time.Time) bool { return now.Sub(at) > overlapRetention })
	maps.DeleteFunc(n.untold, func(agent string, untold []messages.Overlap) bool {
		_, current := n.seen[agentOverlap{agent, untold[len(untold)-1]}]
		return !current
	})
}

func overlapWith(l messages.LockRecord) messages.Overlap {
	return messages.Overlap{PeerID: l.By, Path: l.Tree.Relative(l.FilePath), Dir: l.Tree.Dir}
}

// granted describes a lock to the agent that has just got it, and notes its overlaps for both sides.
func (m *machineLocks) granted(c *lockRequest, l messages.LockRecord) messages.LockState {
	state, now := stateOf(c.path, l), time.Now()
	var overlaps []messages.Overlap
	for entry := range m.locks.elsewhere(c) {
		if c.isOthers(entry.agent) {
			other := m.locks.held[entry.key]
			overlaps = append(overlaps, overlapWith(other))
			m.news.note(c.agent, other, now)
			m.news.note(other.By, messages.LockRecord{FilePath: c.path, By: c.agent, Tree: c.tree}, now)
		}
	}
	slices.SortFunc(overlaps, func(a, b messages.Overlap) int { return cmp.Or(cmp.Compare(a.Dir, b.Dir), cmp.Compare(a.Path, b.Path)) })
	state.Overlaps = overlaps[:min(len(overlaps), messages.MaxOverlaps)]
	return state
}

func (m *machineLocks) takeOverlaps(call actors.Call[[]messages.Overlap], _ messages.TakeOverlaps) {
	untold := m.news.untold[call.Agent]
	delete(m.news.untold, call.Agent)
	call.Reply(untold)
}
