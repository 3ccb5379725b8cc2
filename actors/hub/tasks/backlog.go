package tasks

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/btree"

	"github.com/crewlatch/crewlatch/messages"
)

// overlapWindow is how many ready tasks a claim looks through for one whose paths nobody is working on.
const overlapWindow = 64

// task is a record with its place among the others. Its slices and pointers are replaced, never changed: replies share them.
type task struct {
	messages.TaskRecord
	number uint64
	// unmet counts the tasks of After that are not done.
	unmet      int
	dependents []*task
	// stops counts the turns that its owner has tried to end since it last worked on it through crewlatch.
	stops int
	// recalled says that a person has written on it since its work was submitted.
	recalled bool
	// body is a new one, and plan and notes are those, that the actor has yet to store.
	body  *string
	plan  string
	notes []messages.TaskNote
}

// backlog is the rules of one project's tasks. It touches no clock, disk or process.
type backlog struct {
	project string
	last    uint64
	all     btree.Map[uint64, *task]
	// byState orders the tasks of each state by age, and ready those that can be claimed by priority and then age.
	byState  map[messages.TaskState]*btree.Map[uint64, *task]
	ready    btree.Map[uint64, *task]
	bySource map[string]*task
	// planUsers counts the tasks of each stored plan.
	planUsers map[uint64]int
	// withPaths are the claimed and landing tasks that name paths.
	withPaths map[*task]bool
	// changed has the tasks that the actor has yet to store, and moved those whose state others may be waiting for.
	changed, moved []*task
}

func newBacklog(project string) backlog {
	b := backlog{project: project, byState: map[messages.TaskState]*btree.Map[uint64, *task]{}, bySource: map[string]*task{}, withPaths: map[*task]bool{}}
	b.planUsers = map[uint64]int{}
	for _, state := range messages.TaskStates {
		b.byState[state] = &btree.Map[uint64, *task]{}
	}
	return b
}

func (t *task) rank() uint64 { return uint64(t.Priority)<<56 | t.number }

func (t *task) active() bool {
	return t.State == messages.TaskClaimed || t.State == messages.TaskLanding
}

func (b *backlog) get(id string) *task {
	t, _ := b.all.Get(messages.TaskNumber(id))
	return t
}

func (b *backlog) find(id string) (*task, error) {
	if t := b.get(id); t != nil {
		return t, nil
	}
	return nil, messages.Errorf(messages.NotFound, "this project has no task %q; task_list shows them", messages.Clip(id, 80))
}

func (b *backlog) count(state messages.TaskState) int { return b.byState[state].Len() }

func (b *backlog) idle() bool {
	return b.count(messages.TaskClaimed)+b.count(messages.TaskLanding) == 0
}

func (b *backlog) underWay() []*task {
	return append(b.byState[messages.TaskClaimed].Values(), b.byState[messages.TaskLanding].Values()...)
}

func (b *backlog) touch(t *task) {
	if n := len(b.changed); n == 0 || b.changed[n-1] != t {
		b.changed = append(b.changed, t)
	}
}

func (b *backlog) unindex(t *task) {
	b.byState[t.State].Delete(t.number)
	b.ready.Delete(t.rank())
	delete(b.withPaths, t)
}

// index files a task under its state. Whether an open task is ready or waiting follows from its dependencies.
func (b *backlog) index(t *task) {
	if t.State == messages.TaskReady || t.State == messages.TaskWaiting {
		if t.State = messages.TaskWaiting; t.unmet == 0 {
			t.State = messages.TaskReady
			b.ready.Set(t.rank(), t)
		}
	}
	if b.byState[t.State].Set(t.number, t); t.active() && len(t.Paths) > 0 {
		b.withPaths[t] = true
	}
}

func (b *backlog) move(t *task, state messages.TaskState, now time.Time) {
	b.unindex(t)
	if t.State = state; state != messages.TaskClaimed && state != messages.TaskLanding {
		t.Owner, t.Session, t.Machine, t.ExpiresAt, t.ClaimFailed = "", "", "", time.Time{}, false
	}
	if state.Ended() {
		t.EndedAt = messages.Stamp(now)
	}
	b.index(t)
	b.touch(t)
	b.moved = append(b.moved, t)
	if state != messages.TaskDone {
		return
	}
	for _, dependent := range t.dependents {
		b.unindex(dependent)
		dependent.unmet--
		b.index(dependent)
	}
}

// link ties a task to those that it comes after. One that has passed its retention was done, or had no open dependent.
func (b *backlog) link(t *task) {
	t.unmet = 0
	for _, id := range t.After {
		if before := b.get(id); before != nil {
			if before.dependents = append(before.dependents, t); before.State != messages.TaskDone {
				t.unmet++
			}
		}
	}
}

func (b *backlog) unlink(t *task) {
	for _, id := range t.After {
		if before := b.get(id); before != nil {
			before.dependents = slices.DeleteFunc(before.dependents, func(other *task) bool { return other == t })
		}
	}
}

// enter puts tasks in the backlog, which may come after each other in any order.
func (b *backlog) enter(tasks []*task) {
	for _, t := range tasks {
		b.planUsers[t.PlanNumber]++
		if b.all.Set(t.number, t); t.Source != "" {
			b.bySource[t.Source] = t
		}
	}
	for _, t := range tasks {
		b.link(t)
		b.index(t)
	}
}

func (b *backlog) draft(number uint64, add messages.TaskAdd, by string, now time.Time) *task {
	t := &task{number: number, TaskRecord: messages.TaskRecord{Project: b.project, HasBody: add.Body != "", Task: messages.Task{
		ID: messages.TaskID(number), Title: strings.TrimSpace(add.Title), State: messages.TaskReady, Priority: messages.DefaultPriority,
		Paths: add.Paths, Gate: add.Gate, CreatedBy: by, CreatedAt: messages.Stamp(now),
	}}}
	if add.Priority != nil {
		t.Priority = *add.Priority
	}
	if t.HasBody {
		t.body = &add.Body
	}
	return t
}

// resolve returns the ids of the tasks that names stand for, each once.
func resolve(names []string, lookUp func(string) *task) ([]string, error) {
	ids := []string{}
	for _, name := range names {
		t := lookUp(name)
		if t == nil {
			return nil, messages.Errorf(messages.NotFound, "after names %q, which is no task of this project", messages.Clip(name, 80))
		}
		if !slices.Contains(ids, t.ID) {
			ids = append(ids, t.ID)
		}
	}
	return ids, nil
}

func (b *backlog) room(more int) error {
	if b.all.Len()+more > messages.MaxTasks {
		return messages.Errorf(messages.TooLarge, "the project has %d tasks; the limit is %d", b.all.Len(), messages.MaxTasks)
	}
	return nil
}

func (b *backlog) add(req messages.TaskAdd, by string, now time.Time) (t *task, err error) {
	t = b.draft(b.last+1, req, by, now)
	if t.After, err = resolve(req.After, b.get); cmp.Or(err, b.room(1)) != nil {
		return nil, cmp.Or(err, b.room(1))
	}
	b.last++
	b.enter([]*task{t})
	b.touch(t)
	return t, nil
}

// findCycle fails, naming it, if a chain of dependencies from one of the tasks comes back on itself.
func findCycle(from []*task, lookUp func(string) *task, name func(*task) string) error {
	finished := map[*task]bool{}
	var chain []*task
	var visit func(t *task) error
	visit = func(t *task) error {
		if done, seen := finished[t]; t == nil || done {
			return nil
		} else if seen {
			var names []string
			for _, link := range append(chain[slices.Index(chain, t):], t) {
				names = append(names, name(link))
			}
			return messages.Errorf(messages.InvalidInput, "the tasks would wait for each other: %s", messages.Clip(strings.Join(names, " after "), 1000))
		}
		finished[t], chain = false, append(chain, t)
		for _, id := range t.After {
			if err := visit(lookUp(id)); err != nil {
				return err
			}
		}
		finished[t], chain = true, chain[:len(chain)-1]
		return nil
	}
	for _, t := range from {
		if err := visit(t); err != nil {
			return err
		}
	}
	return nil
}

// best returns the ready task that a claim should take, or nil. One of last is taken only for want of any other.
func (b *backlog) best(last ...string) (best *task) {
	var fallback *task
	looked := 0
	b.ready.Scan(func(_ uint64, t *task) bool {
		if slices.Contains(last[:min(len(last), messages.MaxLastTasks)], t.ID) {
			fallback = cmp.Or(fallback, t)
			return true
		}
		free := !b.overlapsWork(t)
		if best == nil || free {
			best = t
		}
		looked++
		return !free && looked < overlapWindow
	})
	return cmp.Or(best, fallback)
}

func (b *backlog) overlapsWork(t *task) bool {
	for _, mine := range t.Paths {
		for other := range b.withPaths {
			if slices.ContainsFunc(other.Paths, func(theirs string) bool { return within(mine, theirs) || within(theirs, mine) }) {
				return true
			}
		}
	}
	return false
}

// within reports whether inner is outer or lies under it. A glob stands for the directory before its first wildcard.
func within(inner, outer string) bool {
	plain := func(p string) string {
		if i := strings.IndexAny(p, "*?[{"); i >= 0 {
			p = p[:strings.LastIndex(p[:i], "/")+1]
		}
		return strings.TrimSuffix(path.Clean("/"+p), "/") + "/"
	}
	return strings.HasPrefix(plain(inner), plain(outer))
}

// view returns a task as callers see it.
func (b *backlog) view(t *task) messages.Task {
	view := t.Task
	if t.State == messages.TaskWaiting {
		if i := slices.IndexFunc(t.After, func(id string) bool { return b.get(id) != nil && b.get(id).State == messages.TaskCancelled }); i >= 0 {
			view.Reason = fmt.Sprintf("%s was cancelled; edit after, or cancel this task too", t.After[i])
		}
	}
	return view
}

func (b *backlog) states() map[messages.TaskState]int {
	states := map[messages.TaskState]int{}
	for state, tasks := range b.byState {
		if tasks.Len() > 0 {
			states[state] = tasks.Len()
		}
	}
	return states
}

// expire takes out, and returns, up to most tasks that ended before a time and that no open task comes after.
func (b *backlog) expire(before time.Time, most int) (expired []*task) {
	b.all.Scan(func(_ uint64, t *task) bool {
		if t.State.Ended() && t.EndedAt.Before(before) && !slices.ContainsFunc(t.dependents, func(d *task) bool { return !d.State.Ended() }) {
			expired = append(expired, t)
		}
		return len(expired) < most && t.CreatedAt.Before(before)
	})
	for _, t := range expired {
		b.unindex(t)
		b.unlink(t)
		b.all.Delete(t.number)
		delete(b.bySource, t.Source)
		if b.planUsers[t.PlanNumber]--; b.planUsers[t.PlanNumber] == 0 {
			delete(b.planUsers, t.PlanNumber)
		}
	}
	return expired
}
