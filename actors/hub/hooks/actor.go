// Package hooks is the hub's actor for the hosts' hooks. It tells which agent a
// hook belongs to, asks the other actors on its behalf, and keeps what ties runs
// and wakes to one conversation.
package hooks

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/messages"
	"github.com/crewlatch/crewlatch/persistence"
)

// forgetAfter is how long a wake is remembered: as long as the mail that caused it.
const forgetAfter = messages.MailRetention

// maxRemembered bounds the stops and the watches of one machine.
const maxRemembered = 4096

// The requests that reach the mailbox.
type (
	// commit stores what ties a run or a work tree to a conversation.
	commit struct {
		messages.Local[messages.Done]
		ops []persistence.Op
	}
	// noteStop is answered with the number of laps that the run had when this event first fired.
	noteStop struct {
		messages.Local[int]
		runID, event string
		laps         int
	}
	// takeWatch ends the conversation's earlier wait for mail, and is answered with the newest message that has woken it.
	takeWatch struct {
		messages.Local[uint64]
		conversation string
		replace      context.CancelFunc
	}
	// woke records the newest message that has woken a conversation.
	woke struct {
		scopedID scopedID
		newest   uint64
	}
)

// scopedID names a run or a conversation, on one machine.
type scopedID struct {
	machine
	id string
}

type machine struct{ tenant, key string }

// recent keeps values by id, up to maxRemembered for each machine, so that none crowds out another's.
type recent[V interface{ touched() time.Time }] map[machine]map[string]V

func (r recent[V]) get(k scopedID) V { return r[k.machine][k.id] }

// put makes room by dropping the older half of the machine's values.
func (r recent[V]) put(k scopedID, value V) {
	if r[k.machine] == nil {
		r[k.machine] = map[string]V{}
	}
	own := r[k.machine]
	if own[k.id] = value; len(own) > maxRemembered {
		ids := slices.SortedFunc(maps.Keys(own), func(a, b string) int { return own[a].touched().Compare(own[b].touched()) })
		for _, id := range ids[:maxRemembered/2] {
			delete(own, id)
		}
	}
}

func (r recent[V]) forget(olderThan time.Duration) {
	for m, own := range r {
		if maps.DeleteFunc(own, func(_ string, value V) bool { return time.Since(value.touched()) > olderThan }); len(own) == 0 {
			delete(r, m)
		}
	}
}

func (s stop) touched() time.Time  { return s.at }
func (w watch) touched() time.Time { return w.at }

type stop struct {
	event string
	laps  int
	at    time.Time
}

type watch struct {
	replace context.CancelFunc
	woken   uint64
	at      time.Time
}

// hooks loses its stops and watches in a restart, which costs at most a lap or a repeated wake.
type hooks struct {
	self    *actors.Self
	env     actors.Env
	stops   recent[stop]
	watches recent[watch]
	// opening has the conversation that each parked awaitSession waits for.
	opening map[actors.Call[messages.Done]]string
}

// Spec declares the actor.
func Spec(env actors.Env) actors.Spec {
	return actors.Spec{
		Name: "hooks", Restarts: actors.StandardBudget,
		Start: func(self *actors.Self) (any, error) {
			h := &hooks{self: self, env: env, opening: map[actors.Call[messages.Done]]string{}, stops: recent[stop]{}, watches: recent[watch]{}}
			self.Later(h.sweep)
			return h, nil
		},
		Routes: []actors.Route{
			actors.Serve(func(ctx context.Context, ref *actors.Ref, from actors.Origin, req messages.Hook) (messages.HookAnswer, error) {
				return (&hookCall{Hook: req, env: env, ref: ref, from: from}).serve(ctx)
			}),
			actors.Handle((*hooks).commit), actors.Handle((*hooks).noteStop), actors.Handle((*hooks).takeWatch), actors.On((*hooks).woke),
			actors.Handle((*hooks).awaitSession), actors.On((*hooks).sessionChanged),
		},
	}
}

func (h *hooks) commit(call actors.Call[messages.Done], req commit) {
	call.Commit(messages.Done{}, req.ops, nil)
}

func (h *hooks) noteStop(call actors.Call[int], req noteStop) {
	k := scopedID{machine{call.Tenant, call.Key}, req.runID}
	last := h.stops.get(k)
	if last.event != req.event || time.Since(last.at) > messages.RepeatedStop {
		last = stop{req.event, req.laps, time.Now()}
		h.stops.put(k, last)
	}
	call.Reply(last.laps)
}

func (h *hooks) takeWatch(call actors.Call[uint64], req takeWatch) {
	k := scopedID{machine{call.Tenant, call.Key}, req.conversation}
	w := h.watches.get(k)
	if w.replace != nil {
		w.replace()
	}
	h.watches.put(k, watch{req.replace, w.woken, time.Now()})
	call.Reply(w.woken)
}

func (h *hooks) woke(n woke) {
	w := h.watches.get(n.scopedID)
	w.woken = max(w.woken, n.newest)
	h.watches.put(n.scopedID, w)
}

func (h *hooks) sweep() {
	h.stops.forget(messages.RepeatedStop)
	h.watches.forget(forgetAfter)
	h.self.After(time.Hour, h.sweep)
}
