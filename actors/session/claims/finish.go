package claims

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/actors/session/lander"
	"github.com/crewlatch/crewlatch/messages"
)

// Finish judges a task's work on its merge with the target, commits it and lands it. On a task that is landing or done, it only waits or reports.
func (c *Claims) Finish(ctx context.Context, req messages.TaskFinish, progress func(string)) (messages.Finish, error) {
	deadline := time.Now().Add(messages.WaitFor(req.WaitS))
	task, err := actors.AskHub(ctx, c.hub, messages.AwaitTask{ID: req.ID})
	switch {
	case err != nil:
	case task.State == messages.TaskDone || task.State == messages.TaskLanding:
	case task.Gate == messages.NoGate:
		return c.finishWithNote(ctx, task, req.Note)
	default:
		// Nothing is touched in a tree that may be another's by now.
		if _, err := actors.AskHub(ctx, c.hub, messages.RecordWork{ClaimFence: fenceOf(task)}); err != nil {
			return messages.Finish{}, err
		}
		offered := task
		failure, pending, err := runStep(ctx, c, stepKey{fenceOf(task), "running the gate on its merge"}, deadline, progress, func(ctx context.Context) (*messages.TaskFailure, error) {
			return c.offer(ctx, offered, req)
		})
		switch {
		case err != nil:
			return messages.Finish{}, err
		case pending:
			return messages.Finish{ID: task.ID, State: task.State, Pending: true, Next: "The gate is still running. Change nothing, and call task_finish again."}, nil
		case failure != nil:
			return failed(task, *failure), nil
		}
		task.State, task.Landing = messages.TaskLanding, ""
	}
	if err != nil {
		return messages.Finish{}, err
	}
	if task.Gate == messages.NoGate || task.Unverified && task.Commit == "" {
		return messages.Finish{ID: task.ID, State: task.State, Unverified: true}, nil
	}
	return c.follow(ctx, task, deadline, progress)
}

func failed(task messages.Task, failure messages.TaskFailure) messages.Finish {
	next := "The task is still yours. Fix this in its work tree, and call task_finish again. If a test is wrong, do not bend the code to it: correct it and pass dispute, and a person decides."
	if failure.SentBack != nil {
		next = "The task is still yours. See to this in its work tree, and call task_finish again."
	}
	if len(failure.Files) > 0 {
		next = "The task is still yours. Resolve the conflicts in its work tree by editing these files, and call task_finish again."
	}
	return messages.Finish{ID: task.ID, State: task.State, TaskFailure: failure, Next: next}
}

func (c *Claims) offer(ctx context.Context, task messages.Task, req messages.TaskFinish) (*messages.TaskFailure, error) {
	w, err := c.open(ctx, task)
	if err != nil {
		return nil, err
	}
	release, err := w.hold(ctx)
	if err != nil {
		return nil, err
	}
	defer release()
	if w.openPull() != nil {
		tip, err := w.Tip(ctx)
		if err != nil {
			return nil, err
		}
		if failure, err := w.takeInPull(ctx, tip); failure != nil || err != nil {
			return failure, err
		}
	}
	// The reason goes into the message of the merge, which a machine that lacks this one's secrets may write.
	req.NoTest, w.disputed = w.privately(ctx).Masking(c.Lander.Mask)(req.NoTest), strings.TrimSpace(req.Dispute) != ""
	return Offer(ctx, c.hub, w, task, req)
}

// owedToSurroundings marks a failure of git, the disk or a place as one that no change to the work would mend.
func (c *Claims) owedToSurroundings(ctx context.Context, err error) error {
	if _, coded := errors.AsType[*messages.Error](err); coded || err == nil || ctx.Err() != nil {
		return err
	}
	return messages.Errorf(messages.Unavailable, "%s", c.Lander.Mask(err.Error())).RetryAfter(0)
}

// follow waits for a task's landing, and then tidies up or prepares the next try.
func (c *Claims) follow(ctx context.Context, task messages.Task, deadline time.Time, progress func(string)) (_ messages.Finish, err error) {
	var target *lander.Target
	for err == nil && task.State == messages.TaskLanding {
		// The hub takes a moment to queue the commit, and to hear of the landing's end.
		wait := time.Second
		if task.Landing != "" && task.Evidence != nil {
			landing := *task.Evidence
			if target, err = c.targetOf(ctx, task); err == nil {
				landing, err = c.Lander.Await(ctx, target, landing, time.Until(deadline), progress)
			}
			if err != nil || !landing.Status.Ended() {
				return landingOn(task, landing), err
			}
		} else if time.Since(deadline) > wait {
			return landingOn(task, messages.Landing{Status: messages.LandingQueued}), nil
		}
		task, err = actors.AskHub(ctx, c.hub, messages.AwaitTask{ID: task.ID, Seen: task.State, Landing: task.Landing, Wait: wait})
	}
	if err != nil {
		return messages.Finish{}, err
	}
	result := messages.Finish{ID: task.ID, State: task.State}
	var w *work
	var elsewhere error
	if target != nil && task.State == messages.TaskDone {
		w, elsewhere = c.at(ctx, task, target)
	} else {
		w, elsewhere = c.open(ctx, task)
	}
	if task.State == messages.TaskDone {
		result.Unverified, result.Reason, result.Proof = task.Unverified, task.Reason, task.Proof
		if result.Commit, result.Target = task.Commit, task.Target; elsewhere == nil {
			result.Next = describeRemoval(w.remove(ctx, false))
		}
	} else if task.Last != nil {
		result = failed(task, *task.Last)
		if _, lost := actors.AskHub(ctx, c.hub, messages.RecordWork{ClaimFence: fenceOf(task)}); lost != nil {
			result.Next = messages.AsError(lost).Message
		} else if elsewhere == nil {
			result = w.showMerge(ctx, result)
		}
	}
	if result.Landing = task.Landing; task.Evidence != nil {
		result.LandingStatus, result.URL = task.Evidence.Status, task.Evidence.URL
	}
	return result, nil
}

func landingOn(task messages.Task, landing messages.Landing) messages.Finish {
	result := messages.Finish{ID: task.ID, State: task.State, Landing: landing.ID, LandingStatus: landing.Status, URL: landing.URL, Next: lander.Next(landing)}
	if result.Detail, result.Files = landing.Detail, landing.Files; landing.Status.Running() {
		result.Next = "It has not landed yet. Call task_finish again to wait; the outcome also comes as mail."
	}
	return result
}

// showMerge follows a failed landing. It takes the commit off the branch again, and the target into the tree. Where it cannot now, the next finish does.
func (w *work) showMerge(ctx context.Context, result messages.Finish) messages.Finish {
	release, err := w.hold(ctx)
	if err != nil {
		return result
	}
	defer release()
	tip, err := w.Tip(ctx)
	if err != nil {
		return result
	}
	conflict, err := w.TakeIn(ctx, tip)
	if conflict != nil {
		return failed(w.task, *conflict)
	}
	if err == nil {
		result.Detail += " (on the merge with " + w.target.Name + ", which the work tree now has too)"
	}
	return result
}
