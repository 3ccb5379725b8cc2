package main

import (
	"math"
	"slices"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/crewlatch/crewlatch/bench/load"
	"github.com/crewlatch/crewlatch/messages"
)

// searchLimit bounds the search for an order of one lock's or key's calls. Running out is a failure.
const searchLimit = time.Minute

// operation leaves a call of unknown outcome open for ever. The search can then put it last, where it changes nothing.
func operation(c load.Call, input any) porcupine.Operation {
	op := porcupine.Operation{Input: input, Call: int64(c.Begin), Return: int64(c.End)}
	if c.Outcome == load.Unknown {
		op.Return = math.MaxInt64
	}
	return op
}

func linearize[S comparable](f *finding, name string, ops []porcupine.Operation, step func(S, any) (bool, S)) {
	model := porcupine.Model{
		Init: func() any { return *new(S) },
		Step: func(state, input, _ any) (bool, any) { return step(state.(S), input) },
	}
	switch porcupine.CheckOperationsTimeout(model, ops, searchLimit) {
	case porcupine.Illegal:
		f.violated("no order explains the %d operations on %s", len(ops), name)
	case porcupine.Unknown:
		f.violated("no order of the %d operations on %s was found in %s", len(ops), name, searchLimit)
	default:
	}
}

// checkLocks counts a session's death as one more operation, which frees its lock.
// It comes again at the death's end, so that no acquire of that session can be put after it.
func checkLocks(e evidence, f *finding) {
	deaths := map[load.Life]load.Death{}
	for _, death := range e.Deaths {
		deaths[death.Life] = death
	}
	for path, calls := range groupBy(e.Locks, func(c load.LockCall) string { return c.Path }) {
		var ops []porcupine.Operation
		var mourned []load.Life
		for _, c := range calls {
			if c.Outcome == load.Unknown && c.Action == messages.LockQuery {
				continue
			}
			f.Examined++
			op := operation(c.Call, c)
			if death, died := deaths[c.Life]; died && c.Action == messages.LockAcquire && c.Outcome != load.Refused {
				// Nothing is granted to a session that the hub knows to be dead.
				op.Return = max(min(op.Return, int64(death.End)-1), op.Call)
				if !slices.Contains(mourned, c.Life) {
					mourned = append(mourned, c.Life)
					ops = append(ops, operation(load.Call{Begin: death.Begin, End: death.End}, death),
						operation(load.Call{Begin: death.End, End: death.End}, death))
				}
			}
			ops = append(ops, op)
		}
		linearize(f, path, ops, lock.step)
	}
}

// lock is the model of one path.
type lock struct {
	holder string
	// token is the highest that a reply has shown, and shown says that it is this holder's.
	token uint64
	shown bool
}

func (l lock) step(input any) (bool, lock) {
	free := lock{token: l.token}
	if death, ok := input.(load.Death); ok {
		if l.holder == death.Agent {
			return true, free
		}
		return true, l
	}
	c := input.(load.LockCall)
	mine, acquires := l.holder == c.Agent, c.Action == messages.LockAcquire
	switch token := c.State.FencingToken; {
	case c.Outcome == load.Unknown && acquires && l.holder == "":
		return true, lock{holder: c.Agent, token: l.token}
	case c.Outcome == load.Unknown && !acquires && mine:
		return true, free
	case c.Outcome == load.Unknown:
		return true, l
	case c.Outcome == load.Refused: // One that names no holder gave way to a waiter.
		return !c.State.Locked || !mine && l.holder == c.State.By, l
	case acquires && l.shown:
		return mine && token == l.token, l
	case acquires:
		return (mine || l.holder == "") && token > l.token, lock{c.Agent, token, true}
	case c.State.Released != nil && *c.State.Released:
		return mine, free
	default:
		return l.holder == c.State.By, l
	}
}

func checkState(e evidence, f *finding) {
	for key, calls := range groupBy(e.States, func(c load.StateCall) string { return c.Args.Key }) {
		var ops []porcupine.Operation
		for _, c := range calls {
			if c.Outcome != load.Unknown || c.Args.Action != messages.StateGet {
				ops = append(ops, operation(c.Call, c))
			}
		}
		f.Examined += len(ops)
		linearize(f, key, ops, register.step)
	}
}

// register is the model of one key.
type register struct {
	// value is empty while the key does not exist.
	value string
	// revision is the highest that a reply has shown, and shown says that it is this value's.
	revision uint64
	shown    bool
}

// at reports whether the key can be at a revision that a reply shows, and returns it knowing that.
func (r register) at(revision uint64) (bool, register) {
	switch {
	case r.value == "":
		return revision == 0, r
	case r.shown:
		return revision == r.revision, r
	default:
		return revision > r.revision, register{r.value, revision, true}
	}
}

// meets relies on an expected revision being one that an earlier reply has shown.
func (r register) meets(expected *uint64) bool {
	return expected == nil || *expected == 0 && r.value == "" || r.shown && *expected == r.revision
}

func (r register) step(input any) (bool, register) {
	c := input.(load.StateCall)
	met, written := r.meets(c.Args.ExpectedRevision), register{value: string(c.Args.Value), revision: r.revision}
	switch {
	case c.Outcome == load.Unknown && met:
		return true, written
	case c.Code == messages.StateConflict:
		ok, next := r.at(c.Result.Revision)
		return ok && !met, next
	case c.Code == messages.NotFound:
		return r.value == "", r
	case c.Outcome != load.OK:
		return true, r
	case c.Args.Action == messages.StateGet:
		ok, next := r.at(c.Result.Revision)
		return ok && string(c.Result.Value) == r.value, next
	case c.Args.Action == messages.StateDelete:
		return met && c.Result.Deleted != nil && *c.Result.Deleted == (r.value != ""), written
	default:
		ok, next := written.at(c.Result.Revision)
		return ok && met, next
	}
}
