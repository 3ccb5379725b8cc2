package ledger

import (
	"context"
	"slices"
	"time"

	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/messages"
	"github.com/crewlatch/crewlatch/persistence"
)

// A manifest is stored in pieces, since it may be larger than one value.
const (
	pieceBytes = 512 << 10
	maxPieces  = messages.MaxManifestBytes / pieceBytes
)

type pinRef struct{ tenant, key string }

// sharedKey names a gate in a work tree of the caller's machine. It leaves out the project, whose name an edit of the settings would change.
// A root that is not UTF-8 is spelled as JSON spells it, so that both links agree.
func sharedKey(by messages.Caller, root, gate string) pinRef {
	return pinRef{by.Tenant, by.Key + "\x00" + string([]rune(root)) + "\x00" + gate}
}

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

// putManifest also deletes the pieces of a longer one before it.
func (k pinRef) putManifest(manifest []byte) (ops []persistence.Op) {
	for piece := range slices.Chunk(manifest, pieceBytes) {
		ops = append(ops, k.pieces().Num(uint64(len(ops))).Put(piece))
	}
	for len(ops) < maxPieces {
		ops = append(ops, k.pieces().Num(uint64(len(ops))).Delete())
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
func (l *ledger) pin(key pinRef, offer messages.Pinned) []persistence.Op {
	held := l.hold(key)
	if was, b := held.Pin.Baseline, offer.Pin.Baseline; was != nil && b != nil { // The turns under way are no part of what a person accepts.
		b = new(*b)
		b.Turns, b.Idle, b.IdleHead, b.LeftAt = was.Turns, was.Idle, was.IdleHead, was.LeftAt
		offer.Pin.Baseline = b
	}
	held.Pin = offer.Pin
	held.Pin.PinnedAt = messages.Stamp(time.Now())
	return append(key.putManifest(offer.Manifest), key.record().Put(held.PinRecord))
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
	return append(key.putManifest(nil), key.record().Delete())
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

// pinnedUnderOtherSettings returns the pins of a work tree that were taken under other settings than offer.
// While there is one, a gate that was declared or rewritten since must not get pins of its own.
func (l *ledger) pinnedUnderOtherSettings(by messages.Caller, root string, offer messages.Pin) (keys []pinRef) {
	for key, held := range l.pins {
		if key == sharedKey(by, root, held.Pin.Gate.Name) && held.Pin.Settings != offer.Settings && l.needed(key) {
			keys = append(keys, key)
		}
	}
	return keys
}

func (l *ledger) repin(call actors.Call[messages.Repinned], req messages.Repin) {
	reply := messages.Repinned{Gate: req.Offer.Pin.Gate.Name, Files: req.Offer.Pin.Files}
	key := sharedKey(call.Caller, req.Root, reply.Gate)
	var ops []persistence.Op
	if reply.Replaced = l.needed(key); req.Offer.Pin.Baseline != nil { // Without it the next run would go by HEAD.
		l.hold(key).holdFor(messages.PinRetention)
		reply.Replaced, ops = true, append(l.pin(key, req.Offer), l.review(key)...)
	} else if reply.Replaced {
		ops = l.pin(key, req.Offer)
	}
	// The other gates keep their files' pins, and only stop holding up new ones.
	for _, other := range l.pinnedUnderOtherSettings(call.Caller, req.Root, req.Offer.Pin) {
		l.pins[other].Pin.Settings = req.Offer.Pin.Settings
		ops = append(ops, other.record().Put(l.pins[other].PinRecord))
	}
	if len(ops) == 0 {
		call.ReplySettled(reply)
		return
	}
	call.Commit(reply, ops, nil)
}

func (r requests) getPin(_ context.Context, _ *actors.Ref, from actors.Origin, req messages.GetPin) (pinned messages.Pinned, err error) {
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
		if pinned.Pin = record.Pin; err != nil || record.Pin.ID == req.Have {
			return err
		}
		return key.pieces().Scan(snap, persistence.Range[[]byte]{}, func(piece []byte) bool {
			pinned.Manifest = append(pinned.Manifest, piece...)
			return true
		})
	})
	return pinned, err
}
