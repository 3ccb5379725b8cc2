package load

import (
	"fmt"
	"time"

	"github.com/crewlatch/crewlatch/messages"
)

const (
	// Agents contend for so many locks, and so many keys, at a time.
	contended = 3
	// They move on to new ones every era. That leaves few calls of unknown outcome
	// on each, and the cost of checking its history doubles with every such call.
	era = 4 * time.Second
	// steadyEras is when the names come round again under Options.Retention.
	steadyEras = 4
)

func (l worker) contendedName() string {
	n := l.crew.Now() / era
	if l.crew.opts.Retention != 0 {
		n %= steadyEras
	}
	return fmt.Sprintf("era%d-%d", n, l.IntN(contended))
}

// lock holds one lock at a time. It also releases one that it may hold, and at times one that it does not.
func (l worker) lock() {
	args := messages.Lock{FilePath: l.crew.scratch(l.contendedName()), Action: messages.LockAcquire}
	switch {
	case l.oneIn(4):
		args.Action = messages.LockQuery
	case l.heldLock != "":
		if args.FilePath = l.heldLock; !l.oneIn(5) {
			args.Action = messages.LockRelease
		}
	case l.oneIn(8):
		args.Action = messages.LockRelease
	case l.oneIn(3):
		args.WaitS = 0.2
	}
	state, made := ask[messages.LockState](l.Seat, "mesh_lock", args)
	switch {
	case args.Action == messages.LockAcquire && made.Outcome != Refused:
		l.heldLock = args.FilePath
	case args.Action == messages.LockRelease && made.Outcome != Unknown:
		l.heldLock = ""
	}
	l.crew.record(func(h *History) { h.Locks = append(h.Locks, LockCall{made, args.FilePath, args.Action, state}) })
}

func (l worker) state() {
	args := messages.State{Action: messages.StateGet, Key: l.contendedName()}
	if !l.oneIn(3) {
		if args.Action = messages.StateDelete; !l.oneIn(6) {
			args.Action, args.Value = messages.StateSet, messages.MustJSON(l.crew.token())
		}
		if l.oneIn(2) {
			args.ExpectedRevision = new(l.revisions[args.Key])
		}
	}
	result, made := ask[messages.StateResult](l.Seat, "mesh_state", args)
	if made.Outcome != Unknown {
		l.revisions[args.Key] = result.Revision
	}
	l.crew.record(func(h *History) { h.States = append(h.States, StateCall{made, args, result}) })
}
