package claims

import (
	"context"
	"os"
	"path/filepath"

	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/actors/session/lander"
	"github.com/crewlatch/crewlatch/messages"
)

// This file is about the tasks that land nothing. Their agents run unattended too, so they get a place like any other.

const noteAdvice = "This task lands nothing. Work in dir, and nowhere else. Call task_finish with your result as the note."

// targetOf returns the target that a task's work starts from. One that lands nothing needs no merge queue.
func (c *Claims) targetOf(ctx context.Context, task messages.Task) (*lander.Target, error) {
	name := c.Target
	if task.Evidence != nil && (task.State == messages.TaskLanding || task.State == messages.TaskDone) {
		name = task.Evidence.Target
	}
	target, err := lander.FindTarget(ctx, c.Lander.Root, name)
	if err != nil && task.Gate == messages.NoGate {
		target, _, err = lander.FindRepository(ctx, c.Lander.Root)
	}
	return target, err
}

// plainDir is the place of a task that lands nothing, in a project that has no commit to make a work tree of.
func (c *Claims) plainDir(task messages.Task) string {
	return filepath.Join(c.Lander.Root, ".crewlatch", "trees", task.ID)
}

func (c *Claims) preparePlain(task messages.Task) (messages.Claim, error) {
	next := noteAdvice + " The project's files are in " + c.Lander.Root + ", to be read and not changed."
	return messages.Claim{Claimed: true, Dir: c.plainDir(task), Next: next}, os.MkdirAll(c.plainDir(task), 0o777)
}

func (c *Claims) finishWithNote(ctx context.Context, task messages.Task, note string) (messages.Finish, error) {
	done, err := actors.AskHub(ctx, c.hub, messages.SubmitTask{ClaimFence: fenceOf(task), Note: note})
	if err != nil {
		return messages.Finish{}, err
	}
	result := messages.Finish{ID: task.ID, State: done.State, Unverified: true}
	if task.State = done.State; task.Tree == nil {
		if os.Remove(c.plainDir(task)) != nil && exists(c.plainDir(task)) {
			result.Next = "The files that it made are in " + c.plainDir(task) + "."
		}
	} else if w, err := c.open(ctx, task); err == nil {
		result.Next = describeRemoval(w.remove(ctx, false))
	}
	return result, nil
}
