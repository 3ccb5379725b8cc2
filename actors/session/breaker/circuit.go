package breaker

import (
	"time"

	"github.com/crewlatch/crewlatch/messages"
)

// outcome is what a send says about the link.
type outcome int

const (
	// abandoned: the caller went away, which says nothing.
	abandoned outcome = iota
	answered
	unreachable
)

// circuit is the breaker's rules. The zero value is closed.
type circuit struct {
	failures int
	open     bool
	// probeAt is when an open circuit lets a probe pass.
	probeAt time.Time
	// probeEnds is when the probe that is under way will have ended, or zero.
	probeEnds time.Time
	// era changes with each opening and closing. It is a send's ticket, so that
	// one which began before the change cannot undo it.
	era uint64
}

// admit returns a ticket for report, or how long to wait.
func (c *circuit) admit(now time.Time) (ticket uint64, retryAfter time.Duration) {
	switch {
	case !c.open:
	case !c.probeEnds.IsZero():
		return 0, max(c.probeEnds.Sub(now), time.Millisecond)
	case now.Before(c.probeAt):
		return 0, c.probeAt.Sub(now)
	default:
		c.probeEnds = now.Add(messages.SendTimeout)
	}
	return c.era, 0
}

// report takes the end of an admitted send, and says whether it opened the circuit.
func (c *circuit) report(now time.Time, ticket uint64, result outcome) (opened bool) {
	if ticket != c.era {
		return false
	}
	c.probeEnds = time.Time{}
	switch result {
	case abandoned:
	case answered:
		if c.failures = 0; c.open {
			*c = circuit{era: c.era + 1}
		}
	case unreachable:
		if c.failures++; c.open || c.failures >= messages.BreakerFailures {
			*c = circuit{open: true, probeAt: now.Add(messages.BreakerPause), era: c.era + 1}
			return true
		}
	}
	return false
}

// linkBack ends the pause.
func (c *circuit) linkBack() { c.probeAt = time.Time{} }

func (c *circuit) state(now time.Time) string {
	switch {
	case !c.open:
		return messages.BreakerClosed
	case now.Before(c.probeAt):
		return messages.BreakerOpen
	default:
		return messages.BreakerHalfOpen
	}
}
