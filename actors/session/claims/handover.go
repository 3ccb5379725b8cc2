package claims

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/actors/session/lander"
	"github.com/crewlatch/crewlatch/internal/failpoint"
	"github.com/crewlatch/crewlatch/messages"
)

const movedOn = "The target has moved on since this work began."

// fetchWork returns the commit that a claim in another repository has pushed, if any, and says what is still there.
func (c *Claims) fetchWork(ctx context.Context, target *lander.Target, earlier *messages.TaskTree) (pushed, missing string) {
	where := fmt.Sprintf("in %s on %s", earlier.Dir, earlier.Machine)
	var err error
	if target.Remote != "" {
		pushed, err = target.Repo.Fetch(ctx, target.Remote, lander.TaskRef(earlier.Branch))
	}
	switch {
	case err != nil:
		return "", fmt.Sprintf("The earlier work could not be fetched (%s). It is %s.", c.Lander.Mask(err.Error()), where)
	case pushed == "":
		return "", "Nothing of the earlier work was pushed. It is " + where + "."
	case len(earlier.Unpushed) > 0 && pushed == earlier.Pushed:
		return pushed, fmt.Sprintf("You have the commit %.12s. These files were not committed, and are with any later work %s: %s.", pushed, where, strings.Join(earlier.Unpushed, ", "))
	default:
		return pushed, fmt.Sprintf("You have the commit %.12s. Any later work was not pushed, and is %s.", pushed, where)
	}
}

// takeOver brings in what another machine has pushed, if anything, and adds the work so far to the handover.
func (w *work) takeOver(ctx context.Context, handover *messages.Handover, pushed, tip string) error {
	if failpoint.On(failpoint.CleanHandover) {
		_, _ = w.repo.Run(ctx, "clean", "-fdq")
	}
	if pushed != "" {
		if err := w.takeInPushed(ctx, handover, pushed, tip); err != nil {
			return err
		}
	}
	uncommitted, err := w.repo.Uncommitted(ctx, "--untracked-files=all")
	if err != nil {
		return err
	}
	head, err := w.repo.ResolveCommit(ctx, "HEAD")
	if err != nil {
		return err
	}
	fork, err := w.target.ForkPoint(ctx, tip, head)
	if err != nil {
		return err
	}
	committed, err := w.repo.ChangedBetween(ctx, fork, head)
	if handover.Changed = lander.Named(slices.Compact(slices.Sorted(slices.Values(append(committed, uncommitted...))))); err != nil || fork == tip {
		return err
	}
	if fork == head && len(uncommitted) == 0 {
		_, err = w.TakeIn(ctx, tip) // With no work in it, it can follow the target.
	} else {
		handover.Missing = strings.TrimSpace(handover.Missing + " " + movedOn)
	}
	return err
}

func (w *work) takeInPushed(ctx context.Context, handover *messages.Handover, pushed, tip string) error {
	if has, err := w.repo.Contains(ctx, "HEAD", pushed); has || err != nil {
		return err
	}
	d, err := w.Draft(ctx, tip)
	failure := d.Refusal
	if failure == nil && err == nil {
		failure, err = w.takeIn(ctx, d, pushed, pushed, "the other machine's work")
	}
	if failure != nil {
		handover.Missing += " As for merging that commit: " + failure.Detail + "."
	}
	return err
}

// publish puts the commits that the agent has made on the remote, if there is one and they hold nothing that was refused or needs a person.
// If it does not, the next claimer is told that the work was not pushed.
func (w *work) publish(ctx context.Context) {
	if w.target.Remote == "" || w.readNotes() != nil || w.wasRefused() {
		return
	}
	if own, _ := w.onOwnBranch(ctx); !own { // It may be at a person's commit.
		return
	}
	tree := *w.task.Tree
	tip, err := w.Tip(ctx)
	if err == nil {
		tree.Pushed, err = w.repo.ResolveCommit(ctx, "HEAD")
	}
	if onTarget, _ := w.repo.Contains(ctx, tip, tree.Pushed); onTarget || err != nil {
		return
	}
	if tree.BuiltOn, err = w.droppedBase(ctx, tip); tree.BuiltOn == "" && err == nil {
		tree.BuiltOn, err = w.target.ForkPoint(ctx, tip, tree.Pushed)
	}
	if err != nil {
		return
	}
	work := messages.RecordWork{ClaimFence: fenceOf(w.task)}
	leaks, err := w.Screen(ctx, tip, tree.Pushed)
	if leaks != nil {
		work.Note = "Its commits were not pushed: " + leaks.Why + "."
	}
	if _, lost := actors.AskHub(ctx, w.hub, work); lost != nil || leaks != nil || err != nil {
		return
	}
	if w.Lander.Publish(ctx, w.target, tip, lander.TaskRef(tree.Branch), tree.Pushed) == nil {
		uncommitted, _ := w.repo.Uncommitted(ctx)
		tree.Unpushed, work.Tree = lander.Named(uncommitted), &tree
		_, _ = actors.AskHub(ctx, w.hub, work)
	}
}
