package ledger

import (
	"cmp"
	"crypto/rand"
	"slices"
	"time"

	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/messages"
)

// Sessions work out how a baseline moves, since that needs git. The hub keeps it, and lets one change at a time through.

func (l *ledger) listBaselines(call actors.Call[[]messages.Pin], req messages.ListBaselines) {
	pins := []messages.Pin{}
	for key, held := range l.pins {
		if held.Pin.Baseline != nil && key == sharedKey(call.Caller, req.Root, held.Pin.Gate.Name) && l.needed(key) {
			pins = append(pins, held.Pin)
		}
	}
	slices.SortFunc(pins, func(a, b messages.Pin) int { return cmp.Compare(a.Gate.Name, b.Gate.Name) })
	call.ReplySettled(pins)
}

func (l *ledger) putBaseline(call actors.Call[bool], req messages.PutBaseline) {
	name := req.Pin.Gate.Name
	key := sharedKey(call.Caller, req.Root, name)
	var was messages.Pin
	if l.needed(key) {
		was = l.pins[key].Pin
	}
	switch others := l.pinnedUnderOtherSettings(call.Caller, req.Root, req.Pin); {
	case was.ID != "" && was.Baseline == nil:
		call.FailSettled(messages.Errorf(messages.Denied, "the gate %q is pinned without a baseline", name))
		return
	case was.ID != req.Replaces:
		call.ReplySettled(false)
		return
	case was.ID == "" && len(others) > 0:
		call.FailSettled(l.settingsChanged(others[0], name))
		return
	}
	held := l.hold(key)
	if req.Pin.Baseline == nil {
		held.HeldUntil = time.Time{}
	} else {
		held.Pin, held.Pin.PinnedAt = req.Pin, cmp.Or(req.Pin.PinnedAt, messages.Stamp(time.Now()))
		if held.holdFor(messages.PinRetention); req.Hold {
			held.holdFor(messages.BaselineRetention)
		}
	}
	call.Commit(true, l.review(key), nil)
}

// endTurnsOf drops the turns that a session leaves open. What the agent did in them is not known, and only when it was gone.
func (l *ledger) endTurnsOf(ended messages.SessionEnded) {
	theirs := func(t messages.AgentTurn) bool {
		return t.Session == ended.Caller.Session || t.ByHook() && t.Agent == ended.Caller.Agent && ended.Left && !ended.CutOff
	}
	for key, held := range l.pins {
		if b := held.Pin.Baseline; key.tenant == ended.Caller.Tenant && b != nil && slices.ContainsFunc(b.Turns, theirs) {
			b = new(*b) // Replies share it.
			b.Turns, b.Idle = slices.DeleteFunc(slices.Clone(b.Turns), theirs), ""
			if b.LeftAt = (time.Time{}); ended.Left && !ended.CutOff {
				b.LeftAt = time.Now()
			}
			held.Pin.ID, held.Pin.Baseline = rand.Text(), b
			l.self.Commit(l.review(key), nil)
		}
	}
}
