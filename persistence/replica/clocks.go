package replica

import (
	"time"

	"github.com/crewlatch/crewlatch/messages"
)

// reading is what a peer last said of its clock, and when by this machine's monotonic one.
type reading struct{ theirs, at time.Time }

// clocks has the last reading of each peer. Readings do not lapse, so a jump of this machine's own clock shows at once.
type clocks struct {
	self     uint64
	now      func() time.Time
	readings map[uint64]reading
	// written is a leader's clock as it sent the last entries.
	written time.Time
}

// heardWithin reports whether a peer has sent anything lately.
func (c clocks) heardWithin(id uint64, d time.Duration) bool {
	r, known := c.readings[id]
	return known && time.Since(r.at) < d
}

// offset returns how far a peer's clock is ahead of this one, or 0 if that is not known.
func (c clocks) offset(id uint64) time.Duration {
	r, known := c.readings[id]
	if !known {
		return 0
	}
	return r.theirs.Add(time.Since(r.at)).Sub(c.now().Round(0))
}

// agrees reports whether a member's clock is known to be near this one.
func (c clocks) agrees(id uint64) bool {
	_, known := c.readings[id]
	return id == c.self || known && c.offset(id).Abs() <= messages.MaxClockSkew
}

// skewed reports whether no majority of the voters is known to agree with this clock.
func (c clocks) skewed(m *Membership) bool {
	all, agreeing := m.voters(c.agrees)
	return agreeing <= all/2
}

// behindLog reports whether this clock has yet to pass the times in the last leader's records. Until then a new
// record would look older than they are, and a gate could take an earlier memory for news. It lasts no longer than the skew may be.
func (c clocks) behindLog() bool {
	ahead := c.written.Sub(c.now().Round(0))
	return ahead > 0 && ahead <= messages.MaxClockSkew
}

func (c clocks) noneHeardWithin(d time.Duration) bool {
	for id := range c.readings {
		if c.heardWithin(id, d) {
			return false
		}
	}
	return true
}
