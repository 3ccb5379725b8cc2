package mesh

import (
	"context"
	"slices"
	"time"

	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/messages"
	"github.com/crewlatch/crewlatch/persistence"
)

// awaitEvent is answered when there is an event after the id, or its wait has ended.
type awaitEvent struct {
	messages.Local[messages.Done]
	after uint64
}

// record numbers an event and returns the operations that store it. The
// caller commits them before any other, and then calls published.
func (t *tenantMesh) record(event messages.MeshEvent) (messages.MeshEvent, []persistence.Op) {
	t.last++
	event.ID, event.At = t.last, messages.Stamp(time.Now())
	return event, []persistence.Op{
		persistence.MeshEvents.In(t.tenant).Num(event.ID).Put(event).Until(event.At.Add(messages.MeshEventRetention)),
		persistence.MeshSequence.In(t.tenant).Put(event.ID),
	}
}

// log stores an event that answers no call, together with ops.
func (t *tenantMesh) log(event messages.MeshEvent, ops ...persistence.Op) {
	event, logged := t.record(event)
	t.self.Commit(append(logged, ops...), func() { t.published(event.ID) })
}

func (t *tenantMesh) published(id uint64) {
	t.stored = id
	for call, after := range t.followers {
		if id > after {
			delete(t.followers, call)
			call.Reply(messages.Done{})
		}
	}
}

func (t *tenantMesh) awaitEvent(call actors.Call[messages.Done], req awaitEvent) {
	if t.last > req.after || !call.MayWait() {
		call.ReplySettled(messages.Done{})
		return
	}
	t.followers[call] = req.after
	call.Park(func() {
		delete(t.followers, call)
		call.Reply(messages.Done{})
	})
}

func (r reader) events(ctx context.Context, ref *actors.Ref, from actors.Origin, req messages.ListEvents) (page messages.EventList, err error) {
	events := persistence.MeshEvents.In(from.Tenant)
	span := persistence.Range[messages.MeshEvent]{Reverse: req.After == nil}
	if req.After != nil {
		page.After = *req.After
		span.From = events.Num(max(page.After+1, page.After))
	} else {
		from.WaitUntil = time.Time{}
	}
	if _, err := actors.Ask(ctx, ref, from, awaitEvent{after: page.After}); err != nil {
		return page, err
	}
	err = r.store.View(func(snap persistence.Snapshot) (err error) {
		page.Events, page.HasMore, err = events.Page(snap, span, 0, messages.Limit(req.Limit, messages.DefaultEventLimit, messages.MaxEventLimit))
		if err != nil || page.HasMore && !span.Reverse {
			return err
		}
		// The sequence, since events that have expired must not end the next wait.
		page.After, _, err = persistence.MeshSequence.In(from.Tenant).Get(snap)
		return err
	})
	if span.Reverse {
		slices.Reverse(page.Events)
		page.HasMore = false
	}
	if page.Count = len(page.Events); page.HasMore {
		page.After = page.Events[page.Count-1].ID
	}
	return page, err
}
