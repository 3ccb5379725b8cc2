package tasks

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/internal/failpoint"
	"github.com/crewlatch/crewlatch/messages"
	"github.com/crewlatch/crewlatch/persistence"
)

// wholePageBytes ends a page of whole tasks.
const wholePageBytes = 4 << 20

// The requests that reach the mailbox from a reader.
type (
	// await is answered with a task once over holds for it, or the caller's time is up.
	await struct {
		messages.Local[messages.TaskRecord]
		id   string
		over func(messages.Task) bool
	}
	pageOf struct {
		messages.Local[page]
		req messages.ListTasks
	}
	page struct {
		records []messages.TaskRecord
		more    bool
		states  map[messages.TaskState]int
	}
)

type claimer struct {
	call actors.Call[messages.Claim]
	req  messages.ClaimTask
}

type watcher struct {
	call actors.Call[messages.TaskRecord]
	over func(messages.Task) bool
}

func (b *servedBacklog) addTask(call actors.Call[messages.TaskAdded], req messages.TaskAdd) {
	if t, err := b.add(req, call.Agent, time.Now()); err != nil {
		call.FailSettled(err)
	} else {
		commit(b, call, messages.TaskAdded{ID: t.ID, State: t.State}, nil)
	}
}

func (b *servedBacklog) importTasks(call actors.Call[messages.PlanImported], req messages.ImportTasks) {
	if result, err := b.addAll(req, call.Agent, time.Now()); req.DryRun && err == nil {
		call.ReplySettled(result)
	} else {
		commit(b, call, result, err)
	}
}

func (a *backlogs) updateTask(call actors.Call[messages.Task], req messages.UpdateTask) {
	b := a.backlog(call.Tenant, cmp.Or(req.Project, call.Project))
	defer b.forgetIfEmpty()
	if t, err := b.find(req.ID); err != nil {
		call.FailSettled(err)
	} else {
		owner := t.Owner
		err = b.update(t, req, call.Caller, time.Now())
		commit(b, call, b.view(t).Brief(), err)
		b.followUpdate(t, owner, call.Agent)
	}
}

func (b *servedBacklog) recordTaskWork(call actors.Call[messages.Done], req messages.RecordWork) {
	t, err := b.fenced(req.ClaimFence, call.Caller, time.Now())
	if err == nil {
		b.recordWork(t, req, time.Now())
	}
	commit(b, call, messages.Done{}, err)
}

func (b *servedBacklog) holdToTasks(call actors.Call[[]messages.Task], _ messages.HoldToTasks) {
	if held := b.hold(call.Caller, time.Now()); len(b.changed) > 0 {
		commit(b, call, held, nil)
	} else {
		call.ReplySettled(held)
	}
}

func (b *servedBacklog) submitTask(call actors.Call[messages.Task], req messages.SubmitTask) {
	t, err := b.fenced(req.ClaimFence, call.Caller, time.Now())
	if err != nil {
		call.FailSettled(err)
		return
	}
	before := t.State
	err = b.submit(t, req, time.Now())
	if commit(b, call, t.Brief(), err); before != t.State && t.State == messages.TaskLanding {
		b.hub.self.Settled(func() { b.follow(t) })
	}
}

func (b *servedBacklog) claimTask(call actors.Call[messages.Claim], req messages.ClaimTask) {
	c := claimer{call, req}
	if b.tryClaim(c, !call.MayWait()) {
		b.dispatch()
		return
	}
	b.claimers = append(b.claimers, c)
	call.Park(func() {
		b.claimers = slices.DeleteFunc(b.claimers, func(other claimer) bool { return other.call == call })
		b.tryClaim(c, true)
		b.forgetIfEmpty()
	})
}

// tryClaim reports whether it has answered the claimer, which with last it always does.
func (b *servedBacklog) tryClaim(c claimer, last bool) bool {
	call, t := c.call, (*task)(nil)
	if call.Context().Err() != nil {
		call.Fail(messages.Errorf(messages.Cancelled, "the session has ended"))
		return true
	}
	if !b.hub.live[name{b.tenant, call.Session}] {
		call.Fail(actors.ErrNotJoined)
		return true
	}
	var err error
	if c.req.ID == "" {
		t = b.best(c.req.Last...)
	} else if t, err = b.find(c.req.ID); err != nil {
		call.FailSettled(err)
		return true
	}
	switch {
	case t == nil && (last || c.req.UntilIdle && b.idle()):
		call.ReplySettled(b.nothingToClaim())
	case t == nil:
		return false
	case t.State == messages.TaskReady || failpoint.On(failpoint.StealClaim) && t.State == messages.TaskClaimed:
		session := call.Session
		if c.req.Beside {
			session = b.hub.holders[name{b.tenant, call.Agent}]
		}
		b.claim(t, call.Caller, session, time.Now())
		call.Commit(claimOf(t), b.store(), nil)
	case t.State == messages.TaskClaimed && t.ownedBy(call.Caller):
		call.ReplySettled(claimOf(t))
	case last || t.State.Ended():
		call.FailSettled(b.notReady(t))
	default:
		return false
	}
	return true
}

func claimOf(t *task) messages.Claim {
	return messages.Claim{Claimed: true, Task: new(t.Task), Partial: t.HasBody || t.PlanNumber != 0 || t.NoteCount > 0}
}

// dispatch ends the waits that can end. It follows every change.
func (b *servedBacklog) dispatch() {
	b.claimers = slices.DeleteFunc(b.claimers, func(c claimer) bool { return b.tryClaim(c, false) })
	for _, t := range b.moved {
		b.dropWatchers(t, func(w watcher) bool {
			over := w.over(t.Task)
			if over {
				w.call.ReplySettled(b.record(t))
			}
			return over
		})
	}
	b.moved = nil
}

func (b *servedBacklog) dropWatchers(t *task, drop func(watcher) bool) {
	if left := slices.DeleteFunc(b.watchers[t], drop); len(left) > 0 {
		b.watchers[t] = left
	} else {
		delete(b.watchers, t)
	}
}

func (b *servedBacklog) record(t *task) messages.TaskRecord {
	record := t.TaskRecord
	record.Task = b.view(t)
	return record
}

func (b *servedBacklog) await(call actors.Call[messages.TaskRecord], req await) {
	switch t, err := b.find(req.id); {
	case err != nil:
		call.FailSettled(err)
	case req.over(t.Task) || !call.MayWait():
		call.ReplySettled(b.record(t))
	default:
		b.watchers[t] = append(b.watchers[t], watcher{call, req.over})
		call.Park(func() {
			b.dropWatchers(t, func(w watcher) bool { return w.call == call })
			call.ReplySettled(b.record(t))
		})
	}
}

func (b *servedBacklog) page(call actors.Call[page], of pageOf) {
	req, result := of.req, page{states: b.states()}
	tasks := cmp.Or(b.byState[req.State], &b.all)
	limit, at := messages.Limit(req.Limit, messages.DefaultTaskLimit, messages.MaxTaskLimit), tasks.GetAt
	if req.Owner != "" {
		owned := slices.DeleteFunc(b.underWay(), func(t *task) bool {
			return t.Owner != req.Owner || req.State != "" && t.State != req.State
		})
		at = func(i int) (uint64, *task, bool) {
			if i < len(owned) {
				return 0, owned[i], true
			}
			return 0, nil, false
		}
	}
	for i := req.Offset; !result.more; i++ {
		_, t, found := at(i)
		if !found {
			break
		}
		if result.more = len(result.records) == limit; !result.more {
			result.records = append(result.records, b.record(t))
		}
	}
	call.ReplySettled(result)
}

func (a *backlogs) listBacklogs(call actors.Call[[]messages.Backlog], _ messages.ListBacklogs) {
	list := []messages.Backlog{}
	for _, key := range slices.SortedFunc(maps.Keys(a.all), func(x, y name) int { return cmp.Compare(x.name, y.name) }) {
		if b := a.all[key]; key.tenant == call.Tenant && b.all.Len() > 0 {
			backlog := messages.Backlog{Project: b.project, States: b.states()}
			b.byState[messages.TaskBlocked].Scan(func(_ uint64, t *task) bool {
				backlog.Blocked = append(backlog.Blocked, t.Brief())
				return len(backlog.Blocked) < messages.DefaultTaskLimit
			})
			list = append(list, backlog)
		}
	}
	call.ReplySettled(list)
}

// reader serves, beside the mailbox, the part of a request that reads the store.
type reader struct{ store *persistence.Store }

// whole adds to a task its body and, with history, its plan, notes and evidence.
func (r reader) whole(tenant string, record messages.TaskRecord, history bool) (messages.Task, error) {
	t := record.Task
	err := r.store.View(func(snap persistence.Snapshot) (err error) {
		if record.HasBody {
			t.Body, _, err = bodyKey(tenant, record).Get(snap)
		}
		if history && record.PlanNumber != 0 && err == nil {
			t.Plan, _, err = planKey(tenant, record).Get(snap)
		}
		if !history || err != nil {
			return err
		}
		t.Notes, _, err = notesKey(tenant, record).Page(snap, persistence.Range[messages.TaskNote]{}, 0, messages.MaxTaskNotes)
		l, found, failure := persistence.Landings.In(tenant).Str(record.Project).Num(messages.LandingNumber(t.Landing)).Get(snap)
		if found {
			t.Evidence = &l.Landing
		}
		return errors.Join(err, failure)
	})
	return t, err
}

func (r reader) await(ctx context.Context, ref *actors.Ref, from actors.Origin, id string, over func(messages.Task) bool) (messages.Task, error) {
	record, err := actors.Ask(ctx, ref, from, await{id: id, over: over})
	if err != nil {
		return messages.Task{}, err
	}
	return r.whole(from.Tenant, record, true)
}

func (r reader) awaitTask(ctx context.Context, ref *actors.Ref, from actors.Origin, req messages.AwaitTask) (messages.Task, error) {
	return r.await(ctx, ref, from, req.ID, func(t messages.Task) bool {
		return t.State != req.Seen || t.Landing != req.Landing || req.Claim != 0 && t.Claim != req.Claim
	})
}

func (r reader) taskList(ctx context.Context, ref *actors.Ref, from actors.Origin, req messages.TaskList) (messages.Tasks, error) {
	return r.listTasks(ctx, ref, from, messages.ListTasks{TaskList: req})
}

func (r reader) listTasks(ctx context.Context, ref *actors.Ref, from actors.Origin, req messages.ListTasks) (messages.Tasks, error) {
	if from.Project = cmp.Or(req.Project, from.Project); req.ID != "" {
		t, err := r.await(ctx, ref, from, req.ID, func(t messages.Task) bool { return t.State.Ended() || t.State == messages.TaskBlocked })
		return messages.Tasks{Tasks: []messages.Task{t}, Count: 1}, err
	}
	found, err := actors.Ask(ctx, ref, from, pageOf{req: req})
	list, size, most := messages.Tasks{Tasks: []messages.Task{}, HasMore: found.more, States: found.states}, 0, wholePageBytes
	if req.Limit == 0 && !req.Whole {
		most = messages.PageBytes
	}
	for _, record := range found.records {
		t := record.Brief()
		if req.Whole && err == nil {
			t, err = r.whole(from.Tenant, record, false)
		}
		if size += len(messages.MustJSON(t)); size > most && len(list.Tasks) > 0 {
			list.HasMore = true
			break
		}
		list.Tasks = append(list.Tasks, t)
	}
	list.Count = len(list.Tasks)
	return list, err
}
