package crew

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/crewlatch/crewlatch/actors/session/loop"
	"github.com/crewlatch/crewlatch/messages"
)

const (
	// Trouble that needs a person counts as lasting after lastingStrikes in a row, and any other is worth telling of after longStrikes.
	lastingStrikes, longStrikes = 3, 4
	// longPause is the shortest wait for a limit's end that is worth telling of.
	longPause = time.Minute
)

// pauses is the rules of when a crew works, and with which host. It touches no clock.
type pauses struct {
	hosts []string
	// watch says that the crew also waits for what needs a person. deadline is zero if it has none.
	watch    bool
	deadline time.Time
	// holds are by host. That of "" holds up all of them.
	holds map[string]*hold
	// met counts how often each task has met trouble that holds up all hosts. suspects are the newest that have done so
	// more than once. They may be its cause, and are left for last so that they keep no other waiting.
	met      map[string]int
	suspects []string
}

func (p *pauses) suspect(task string) {
	if p.met[task]++; p.met[task] == 2 {
		p.suspects = append(slices.Clip(p.suspects[max(len(p.suspects)+1-messages.MaxLastTasks, 0):]), task)
	}
}

// hold is trouble that has not been seen to pass. Its Until is when the next try may begin.
type hold struct {
	messages.Trouble
	strikes int
	// told says that the person has been written to, and mail is that message's id.
	told bool
	mail uint64
}

// prospect is what a worker can do now: work with host, or wait for trouble to pass, or with over give up.
type prospect struct {
	host    string
	last    []string
	trouble *messages.Trouble
	over    bool
}

// suffer takes the trouble that a try has met. Tries that began before the last pause ended are one strike together.
// It reports whether the trouble is new, and whether it is time to tell the person.
func (p *pauses) suffer(t messages.Trouble, began, now time.Time) (isNew, tell bool) {
	h := p.holds[t.Host]
	if isNew = h == nil; isNew {
		h = &hold{}
		p.holds[t.Host] = h
	}
	until := h.Until
	if !began.Before(until) {
		h.strikes++
		until = now.Add(loop.RetryPause(h.strikes))
	}
	known := min(t.Until.Sub(now), messages.MaxPause)
	if h.Trouble = t; known > until.Sub(now) {
		until = now.Add(known)
	}
	h.Until = until
	tell = !h.told && (known >= longPause || h.strikes >= longStrikes || h.lasts())
	h.told = h.told || tell
	return isNew, tell
}

// passed takes a try that has gone well, and returns the mail that is thereby out of date, or 0.
func (p *pauses) passed(host string, began time.Time) (mail uint64) {
	if h := p.holds[host]; h != nil && !began.Before(h.Until) {
		delete(p.holds, host)
		return h.mail
	}
	return 0
}

func (h *hold) lasts() bool { return h.NeedsPerson && h.strikes >= lastingStrikes }

func (p *pauses) hopeless(h *hold) bool {
	return h.lasts() && !p.watch || !p.deadline.IsZero() && h.Until.After(p.deadline)
}

func (p *pauses) next(now time.Time) prospect {
	if all := p.holds[""]; all != nil && now.Before(all.Until) {
		return prospect{trouble: new(all.Trouble), over: p.hopeless(all)}
	}
	waiting, reasons := prospect{trouble: &messages.Trouble{}, over: true}, []string{}
	for _, host := range p.hosts {
		h := p.holds[host]
		if h == nil || !now.Before(h.Until) {
			return prospect{host: host, last: p.suspects}
		}
		if waiting.trouble.Until.IsZero() || h.Until.Before(waiting.trouble.Until) {
			waiting.trouble.Until = h.Until
		}
		waiting.over, reasons = waiting.over && p.hopeless(h), append(reasons, h.Error())
	}
	waiting.trouble.Reason = strings.Join(reasons, "; ")
	return waiting
}

// describe says what the crew does about a host's trouble.
func (p *pauses) describe(host string, now time.Time) string {
	switch next, h := p.next(now), p.holds[host]; {
	case next.trouble == nil && host != "":
		return fmt.Sprintf("going on with %s until %s, since %s", next.host, clock(h.Until, now), h.Error())
	case next.trouble == nil:
		return h.Error()
	default:
		return next.describe(now)
	}
}

func (p prospect) describe(now time.Time) string {
	if p.over {
		return "it cannot go on: " + p.trouble.Error()
	}
	return fmt.Sprintf("paused until %s: %s", clock(p.trouble.Until, now), p.trouble.Error())
}

// clock writes a time in the zone of now, and with its date unless that is the same.
func clock(t, now time.Time) string {
	if t = t.In(now.Location()); t.Format(time.DateOnly) == now.Format(time.DateOnly) {
		return t.Format(time.TimeOnly)
	}
	return t.Format(time.DateTime)
}
