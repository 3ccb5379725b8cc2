package ledger

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/messages"
	"github.com/crewlatch/crewlatch/persistence"
)

// manifestPieces is the most that a stored manifest has.
const manifestPieces = 6

type pinRef struct{ tenant, key string }

// sharedKey names a gate in a work tree of the caller's machine. It leaves out the project, whose name an edit of the settings would change.
// A root that is not UTF-8 is spelled as JSON spells it, so that both links agree.
func sharedKey(by messages.Caller, root, gate string) pinRef {
	return pinRef{by.Tenant, by.Key + "\x00" + string([]rune(root)) + "\x00" + gate}
}

// isOn reports whether the key names a gate in any work tree of the caller's machine.
func (k pinRef) isOn(by messages.Caller) bool {
	return k.tenant == by.Tenant && strings.HasPrefix(k.key, by.Key+"\x00")
}

// root returns the work tree of a key that sharedKey has made.
func (k pinRef) root() string { return strings.Split(k.key, "\x00")[1] }

type heldPin struct {
	messages.PinRecord
	stopTimer func()
}

func (k pinRef) record() persistence.Key[messages.PinRecord] {
	return persistence.Pins.In(k.tenant).Str(k.key)
}

func (k pinRef) pieces() persistence.Key[[]byte] {
	return persistence.Manifests.In(k.tenant).Str(k.key)
}

func (k pinRef) deleteManifest() (ops []persistence.Op) {
	for piece := range uint64(manifestPieces) {
		ops = append(ops, k.pieces().Num(piece).Delete())
	}
	return ops
}

func (l *ledger) hold(key pinRef) *heldPin {
	if l.pins[key] == nil {
		l.pins[key] = &heldPin{PinRecord: messages.PinRecord{Key: key.key}, stopTimer: func() {}}
	}
	return l.pins[key]
}

// holdFor never shortens the time for which a pin is held.
func (p *heldPin) holdFor(d time.Duration) {
	if until := messages.Stamp(time.Now().Add(d)); until.After(p.HeldUntil) {
		p.HeldUntil = until
	}
}

func (l *ledger) settingsChanged(other pinRef, gate string) error {
	return messages.Errorf(messages.Denied,
		"crewlatch.toml has changed since the gate %q was pinned. Put it back as it was. If the change is wanted, a person runs `crewlatch gate repin %s`",
		l.pins[other].Pin.Gate.Name, gate)
}

// pin makes offer the pinned state, and keeps the time for which the key is held.
func (l *ledger) pin(key pinRef, offer messages.Pin) []persistence.Op {
	held := l.hold(key)
	held.Pin = offer
	held.Pin.PinnedAt = messages.Stamp(time.Now())
	return []persistence.Op{key.record().Put(held.PinRecord)}
}

// review deletes a pin that neither a run nor its time holds any more, and otherwise stores it.
func (l *ledger) review(key pinRef) []persistence.Op {
	held := l.pins[key]
	if held == nil {
		return nil
	}
	held.stopTimer()
	if left := time.Until(held.HeldUntil); left > 0 {
		held.stopTimer = l.self.After(min(left, timerStep), func() { l.reviewIfDue(key) })
	}
	if l.needed(key) {
		return []persistence.Op{key.record().Put(held.PinRecord)}
	}
	delete(l.pins, key)
	return append(key.deleteManifest(), key.record().Delete())
}

func (l *ledger) reviewIfDue(key pinRef) {
	if ops := l.review(key); l.pins[key] == nil && ops != nil {
		l.self.Commit(ops, nil)
	}
}

func (l *ledger) needed(key pinRef) bool {
	held := l.pins[key]
	if held == nil || time.Now().Before(held.HeldUntil) {
		return held != nil
	}
	for at, run := range l.open {
		if at.tenant == key.tenant && run.Gate != nil && run.Gate.PinKey == key.key {
			return true
		}
	}
	return false
}

// pinnedUnderOtherSettings returns the pins of a work tree that were taken under other settings.
// While there is one, a gate that was declared or rewritten since must not get pins of its own.
func (l *ledger) pinnedUnderOtherSettings(by messages.Caller, root, settings string) (keys []pinRef) {
	for key, held := range l.pins {
		if key == sharedKey(by, root, held.Pin.Gate.Name) && held.Pin.Settings != settings && l.needed(key) {
			keys = append(keys, key)
		}
	}
	return keys
}

func (l *ledger) repin(call actors.Call[messages.Repinned], req messages.Repin) {
	offer := req.Offer.Pin
	reply := messages.Repinned{Gate: offer.Gate.Name, Files: req.Files}
	key := sharedKey(call.Caller, req.Root, reply.Gate)
	ops := accept(call.Tenant, call.Project, req.Event)
	// Without a baseline the next run would go by HEAD. Pins are taken when it starts.
	if reply.Replaced = l.needed(key) || offer.Gate.HasBaseline(); reply.Replaced {
		held := l.hold(key)
		if offer.Gate.HasBaseline() {
			held.holdFor(messages.BaselineRetention)
		}
		held.Pin.Gate, held.Pin.Settings, held.Pin.Baseline = offer.Gate, offer.Settings, cmp.Or(held.Pin.Baseline, &messages.Baseline{})
		_, stored := l.step(key, req.Event)
		ops = slices.Concat(ops, key.deleteManifest(), stored)
	}
	// The other gates keep their files' pins, and only stop holding up new ones.
	for _, other := range l.pinnedUnderOtherSettings(call.Caller, req.Root, offer.Settings) {
		l.pins[other].Pin.Settings = offer.Settings
		ops = append(ops, other.record().Put(l.pins[other].PinRecord))
	}
	if len(ops) == 0 {
		call.ReplySettled(reply)
		return
	}
	call.Commit(reply, ops, nil)
}

func (r requests) getPin(_ context.Context, _ *actors.Ref, from actors.Origin, req messages.ReadPin) (pinned messages.Pinned, err error) {
	err = r.store.View(func(snap persistence.Snapshot) error {
		run, err := findRun(snap, from.Tenant, req.RunID)
		if err != nil {
			return err
		}
		key := pinRef{tenant: from.Tenant}
		if run.Gate != nil {
			key.key = run.Gate.PinKey
		}
		record, found, err := key.record().Get(snap)
		if err == nil && !found {
			err = messages.Errorf(messages.NotFound, "run %s has no pins", run.ID)
		}
		if pinned.Pin = record.Pin; err != nil || record.Pin.Baseline != nil {
			return err
		}
		return key.pieces().Scan(snap, persistence.Range[[]byte]{}, func(piece []byte) bool {
			pinned.Manifest = append(pinned.Manifest, piece...)
			return true
		})
	})
	return pinned, err
}
