package claims

import (
	"cmp"
	"context"

	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/messages"
)

// openPull returns the pull request that the task's next landing will update, or nil.
func (w *work) openPull() *messages.PullRequest {
	if l := w.task.Evidence; l != nil && l.Pull.IsOpen() && l.Target == w.target.Name && w.target.Remote != "" {
		return l.Pull
	}
	return nil
}

// takeInPull brings into the work tree what people have pushed to the task's pull request, so that the agent mends what they see.
func (w *work) takeInPull(ctx context.Context, tip string) (*messages.TaskFailure, error) {
	pull := w.openPull()
	if pull == nil {
		return nil, nil
	}
	head, err := w.target.BranchHead(ctx, pull)
	taken := w.takenOf(ctx, pull)
	if head == "" || head == taken || err != nil {
		return nil, err
	}
	d, err := w.Draft(ctx, tip)
	if d.Refusal != nil || err != nil {
		return d.Refusal, err
	}
	var theirs string
	if d.Commit, theirs, err = w.target.Since(ctx, cmp.Or(taken, pull.Work), d.Commit, head); err != nil {
		return nil, err
	}
	failure, err := w.takeIn(ctx, d, head, theirs, "its pull request's branch")
	if err != nil || failure != nil && failure.Files == nil { // Nothing has changed.
		return failure, err
	}
	w.noted.Pull = head
	return failure, w.note()
}

// takenOf returns the newest commit of the pull request's branch of which the work tree lacks nothing, or "".
func (w *work) takenOf(ctx context.Context, pull *messages.PullRequest) string {
	if older, _ := w.repo.Contains(ctx, pull.Pushed, w.noted.Pull); w.noted.Pull == "" || older && w.noted.Pull != pull.Pushed {
		return pull.Taken
	}
	return w.noted.Pull
}

// catchUp readies the tree of a task whose pull request has come back, and adds the conflicts that result to the handover.
func (w *work) catchUp(ctx context.Context, handover *messages.Handover, tip string) error {
	if w.task.Landing == "" || w.target.Remote == "" {
		return nil
	}
	whole, err := actors.AskHub(ctx, w.hub, messages.AwaitTask{ID: w.task.ID}) // A claim has no evidence.
	if w.task.Evidence = whole.Evidence; err != nil || w.openPull() == nil {
		return err
	}
	failure, err := w.takeInPull(ctx, tip)
	if failure == nil && err == nil {
		failure, err = w.TakeIn(ctx, tip)
	}
	if failure != nil {
		handover.Missing = "As for the work tree: " + failure.Detail + "."
	} else if handover.Missing == movedOn {
		handover.Missing = ""
	}
	return err
}
