package lander

import (
	"cmp"
	"context"
	"strings"

	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/internal/failpoint"
	"github.com/crewlatch/crewlatch/internal/settings"
	"github.com/crewlatch/crewlatch/messages"
)

// checkNotUnfinished refuses the branch of an open task if its finish asks for more than the queue does.
func (l *Lander) checkNotUnfinished(ctx context.Context, t *Target, branch, head string) error {
	name, found := strings.CutPrefix(branch, messages.TaskBranchPrefix)
	if !found || TaskOf(name) == "" {
		return nil
	}
	task, err := actors.AskHub(ctx, l.Hub, messages.AwaitTask{ID: TaskOf(name)})
	if err != nil && messages.CodeOf(err) != messages.NotFound {
		return err
	}
	// While the task is landing, its own commit only joins that landing.
	if task.Tree == nil || task.Tree.Branch != branch || task.State.Ended() || task.State == messages.TaskLanding && task.Evidence != nil && task.Evidence.Head == head {
		return nil
	}
	if task.Gate == messages.NoGate {
		return invalid("%s is the branch of %s, which lands nothing: its note is its result. Add a task for work that is to land", branch, task.ID)
	}
	tip, err := t.Tip(ctx)
	if err != nil {
		return err
	}
	project, err := t.Settings(ctx, tip)
	if err != nil {
		return err
	}
	if land := project.Land; task.Gate != "" || land.Proof == settings.ProofRequire || land.Review != "" || land.ReviewCommand != "" {
		return invalid("%s is the branch of %s, which has a gate, a proof or a review of its own to pass; task_finish lands it", branch, task.ID)
	}
	return nil
}

// Prepare completes a submission that has its branch and head, or says what keeps it from landing. For a queue that
// several machines share, it puts the commit on the remote, unless a person must see it first. task is nil for a plain branch.
func (l *Lander) Prepare(ctx context.Context, t *Target, offer *messages.Submission, task *messages.Task) error {
	// The landing is read before the target, so that one which lands in between is not taken for undone.
	earlier, err := actors.AskHub(ctx, l.Hub, messages.GetLanding{Commit: offer.Head})
	if err != nil && messages.CodeOf(err) != messages.NotFound {
		return err
	}
	tip, err := t.Tip(ctx)
	if err != nil {
		return err
	}
	fork, err := t.ForkPoint(ctx, tip, offer.Head)
	if err != nil {
		return err
	}
	pulled, err := l.pulled(ctx, t)
	if err != nil {
		return err
	}
	undoing, inBranch, err := t.undone(ctx, tip, offer.Branch, offer.Head, pulled)
	if err != nil {
		return err
	}
	toBeRefused := len(undoing.Files) > 0 && !inBranch
	offer.Queue, offer.Contained = t.Queue(), fork == offer.Head && !toBeRefused && (offer.Pull == nil || offer.Pull.Work != offer.Head)
	if earlier.Status == messages.LandingLanded && earlier.Target == t.Name {
		if kept, err := t.Repo.Contains(ctx, tip, earlier.Commit); kept && !toBeRefused || err != nil {
			return err
		}
		offer.Undone = earlier.ID
	}
	project, err := t.Settings(ctx, tip)
	if err != nil || offer.Contained {
		return err
	}
	if _, err := GatesOf(project); err != nil {
		return invalid("[land] on %s: %s", t.Name, messages.AsError(err).Message)
	}
	if err := t.Repo.CheckIdentity(ctx); err != nil {
		return invalid("%v", err)
	}
	offer.BuiltOn = cmp.Or(offer.BuiltOn, fork) // A finish knows it from before its gates, and the target may have lost it since.
	t.ViaPulls = t.Remote != "" && project.Land.Via == settings.ViaPullRequest
	landing := messages.Landing{Branch: offer.Branch, Head: offer.Head}
	if task != nil { // Its finish has screened it.
		landing.Task = task.ID
	} else if offer.Hold, err = t.Private(ctx).Screen(ctx, tip, offer.Head, earlier.Approved); err != nil {
		return err
	}
	for i := 0; inBranch && i < len(undoing.Files); i++ {
		file := strings.TrimPrefix(undoing.Files[i], t.Prefix)
		offer.Hold = offer.Hold.And(undoing.describe(t.Name)+", and this landing would not bring it back", messages.FileVersion{Path: file, Blob: undoing.By})
	}
	if t.Remote != "" && (offer.Hold == nil || failpoint.On(failpoint.PublishHeld)) {
		if err := l.Publish(ctx, t, tip, publishedRef(landing), offer.Head); err != nil {
			return messages.Errorf(messages.Unavailable, "the commit cannot be put on %s for the queue (%s); the remote must accept pushes to %s", t.Remote, l.Mask(err.Error()), ownRefs)
		}
	}
	return nil
}
