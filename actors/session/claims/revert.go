package claims

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/actors/session/lander"
	"github.com/crewlatch/crewlatch/internal/policy"
	"github.com/crewlatch/crewlatch/messages"
)

func hasLanded(task messages.Task) bool {
	return task.State == messages.TaskDone && task.Evidence != nil && task.Evidence.Status == messages.LandingLanded
}

// Undone says what the target has since lost of a done task's work. It returns "" if that is nothing, or cannot be told on this machine.
func (c *Claims) Undone(ctx context.Context, task messages.Task) string {
	if !hasLanded(task) {
		return ""
	}
	target, err := c.targetOf(ctx, task)
	if err != nil {
		return ""
	}
	undoings, whole, err := target.UndoingsOf(ctx, *task.Evidence)
	if messages.CodeOf(err) == messages.NotFound {
		return messages.AsError(err).Message
	}
	var commits, files []string
	for _, u := range undoings {
		commits, files = append(commits, u.By[:12]), append(files, u.Files...)
	}
	switch {
	case commits == nil:
		return ""
	case whole:
		return fmt.Sprintf("%s has reverted its work, in %s", target.Name, strings.Join(lander.Named(commits), ", "))
	default:
		return fmt.Sprintf("%s has reverted its work on %s, in %s", target.Name, strings.Join(lander.Named(files), ", "), strings.Join(lander.Named(commits), ", "))
	}
}

// Revert lands the reversal of a done task's work, and waits while the queue can go on by itself. The task is blocked once that has landed.
func (c *Claims) Revert(ctx context.Context, id string, progress func(string)) (result messages.Revert, err error) {
	task, err := actors.AskHub(ctx, c.hub, messages.AwaitTask{ID: id})
	if err != nil {
		return result, err
	}
	if !hasLanded(task) {
		return result, messages.Errorf(messages.InvalidInput, "%s is %s and has no work on the target, so there is nothing to revert", task.ID, task.State)
	}
	if w, err := c.open(ctx, task); err == nil { // A reopened task knows its old tree no more.
		w.remove(ctx, false)
	}
	all, err := ListAll(ctx, c.hub, messages.ListTasks{})
	if err != nil {
		return result, err
	}
	result.Task, result.Dependents = task.Brief(), dependents(all.Tasks, task.ID)
	if result.Landing, err = c.landReversal(ctx, task, progress); err != nil || result.Landing != nil && result.Landing.Status != messages.LandingLanded {
		return result, err
	}
	// The hub does the same when it hears of the landing's end, which may be after this command's.
	reopen := messages.ReopenTask{ID: task.ID, Commit: task.Commit, Reason: "its work was taken off " + task.Evidence.Target + " with git"}
	if result.Landing != nil {
		reopen.Reason = result.Landing.RevertReason()
	}
	result.Task, err = actors.AskHub(ctx, c.hub, reopen)
	return result, err
}

// landReversal returns nil if the target has none of the task's work left.
func (c *Claims) landReversal(ctx context.Context, task messages.Task, progress func(string)) (*messages.Landing, error) {
	target, err := c.targetOf(ctx, task)
	if err != nil {
		return nil, err
	}
	open, err := c.Lander.Open(ctx)
	if err != nil {
		return nil, err
	}
	var landing messages.Landing
	if i := slices.IndexFunc(open, func(l messages.Landing) bool { return l.Reverts == task.ID }); i >= 0 {
		landing = open[i]
	} else {
		offer := messages.Submission{Branch: "revert-" + task.ID, Reverts: task.ID, Dispute: "It reverts " + task.ID + "."}
		title := c.Lander.Mask(strings.Join(strings.Fields(policy.Printable(task.Title)), " "))
		if offer.Head, err = target.Reversal(ctx, *task.Evidence, title); offer.Head == "" || err != nil {
			return nil, err
		}
		if err = c.Lander.Prepare(ctx, target, &offer, nil); err == nil {
			landing, err = actors.AskHub(ctx, c.hub, messages.QueueLanding{Submission: offer})
		}
	}
	if err == nil {
		landing, err = c.Lander.Follow(ctx, landing.ID, messages.MaxGateWallclock, progress)
	}
	return &landing, err
}

// dependents returns the tasks that come after one, directly or not, the nearest first. It leaves out the cancelled ones.
func dependents(all []messages.Task, id string) []messages.Task {
	after, found := map[string][]messages.Task{}, []messages.Task{}
	for _, task := range all {
		for _, before := range task.After {
			after[before] = append(after[before], task)
		}
	}
	seen := map[string]bool{}
	for next := after[id]; len(next) > 0; next = next[1:] {
		if task := next[0]; !seen[task.ID] && task.State != messages.TaskCancelled {
			seen[task.ID], found, next = true, append(found, task), append(next, after[task.ID]...)
		}
	}
	return found
}
