package tasks

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/crewlatch/crewlatch/internal/taskfile"
	"github.com/crewlatch/crewlatch/messages"
)

// addAll adds the tasks that the backlog does not have yet. After an error or in a dry run it is unchanged.
func (b *backlog) addAll(req messages.ImportTasks, by string, now time.Time) (result messages.PlanImported, err error) {
	bySource, freshByID, lines := map[string]*task{}, map[string]*task{}, map[*task]int{}
	var fresh []*task
	var known, skipped taskfile.Notices
	for _, in := range req.Tasks {
		if t := bySource[in.Source]; t != nil {
			return result, messages.Errorf(messages.InvalidInput, "lines %d and %d are both the task %q", lines[t], in.Line, in.Source)
		}
		t := b.recognise(in, lines)
		if t == nil {
			t = b.draftImported(b.last+uint64(len(fresh))+1, in, by, now)
			fresh, freshByID[t.ID] = append(fresh, t), t
		} else {
			known.Add("Line %d is already there as %s, %q, and stays %s.", in.Line, t.ID, messages.Clip(t.Title, 80), t.State)
		}
		bySource[in.Source], lines[t] = t, in.Line
	}
	lookUp := func(name string) *task { return cmp.Or(bySource[name], b.bySource[name], b.get(name)) }
	for _, in := range req.Tasks {
		t := bySource[in.Source]
		if freshByID[t.ID] != t {
			continue
		}
		after := slices.DeleteFunc(slices.Clone(in.After), func(name string) bool {
			skip := req.SkipUnknown && lookUp(name) == nil
			if skip {
				skipped.Add("Line %d does not wait for %q, which is no task.", in.Line, messages.Clip(name, 80))
			}
			return skip
		})
		if t.After, err = resolve(after, lookUp); err != nil {
			return result, messages.Errorf(messages.NotFound, "line %d: %s or of the file; --skip-unknown leaves such dependencies out",
				in.Line, messages.AsError(err).Message)
		}
	}
	cycle := findCycle(fresh, func(id string) *task { return freshByID[id] }, func(t *task) string { return strconv.Quote(t.Title) })
	if err := cmp.Or(b.room(len(fresh)), cycle); err != nil {
		return result, err
	}
	result.Added, result.Known = len(fresh), len(req.Tasks)-len(fresh)
	if result.Notices = skipped.List(); req.DryRun {
		for _, in := range req.Tasks {
			result.Tasks = append(result.Tasks, b.preview(bySource[in.Source], in, freshByID))
		}
		return result, nil
	}
	if len(fresh) > 0 { // Else the counts say it all.
		result.Notices = append(result.Notices, known.List()...)
	}
	if len(fresh) > 0 && req.Context != "" {
		for _, t := range fresh {
			t.PlanNumber = fresh[0].number
		}
		fresh[0].plan = req.Context
	}
	b.last += uint64(len(fresh))
	b.enter(fresh)
	b.changed = append(b.changed, fresh...)
	return result, nil
}

// recognise returns the task that an earlier import made of in, or nil. taken has those that other lines of the file are.
func (b *backlog) recognise(in messages.ImportedTask, taken map[*task]int) *task {
	if t := b.bySource[in.Source]; t != nil {
		return t
	}
	if id, _, _ := strings.Cut(in.Source, "."); b.get(id) != nil && b.get(id).Key() == in.Source {
		return b.get(id)
	}
	for _, source := range in.Former.Sources {
		if t := b.bySource[source]; t != nil && taken[t] == 0 && taskfile.IsFormer(in, t.Task) {
			return t
		}
	}
	return nil
}

func (b *backlog) draftImported(number uint64, in messages.ImportedTask, by string, now time.Time) *task {
	t := b.draft(number, in.TaskAdd, by, now)
	t.Source, t.State, t.Reason = in.Source, cmp.Or(in.State, t.State), messages.Clip(in.Reason, messages.MaxTaskNote)
	if t.Unverified = t.State == messages.TaskDone; t.State.Ended() {
		t.EndedAt = t.CreatedAt
	}
	return t
}

func (b *backlog) preview(t *task, in messages.ImportedTask, freshByID map[string]*task) messages.PlannedTask {
	planned := messages.PlannedTask{Task: b.view(t).Brief(), Line: in.Line, Known: freshByID[t.ID] != t}
	if planned.Known {
		return planned
	}
	unmet := func(id string) bool { return cmp.Or(freshByID[id], b.get(id)).State != messages.TaskDone }
	if planned.Body = in.Body; t.State == messages.TaskReady && slices.ContainsFunc(t.After, unmet) {
		planned.State = messages.TaskWaiting
	}
	return planned
}
