package loop

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/internal/baseline"
	"github.com/crewlatch/crewlatch/internal/baseline/machine"
	"github.com/crewlatch/crewlatch/internal/snapshot"
	"github.com/crewlatch/crewlatch/messages"
)

// Review returns what a person needs to decide on a run: its newest verdict, and the diff of the work as that lap left it.
func (g *Gates) Review(ctx context.Context, runID string) (messages.Review, error) {
	run, err := actors.AskHub(ctx, g.session, messages.GetRun{RunID: runID})
	if err == nil && run.Gate == nil {
		err = messages.Errorf(messages.InvalidInput, "run %s waits for a memory, and has no work tree", runID)
	}
	if err != nil {
		return messages.Review{}, err
	}
	found := run.Gate.Last
	review := messages.Review{Run: new(resultOf(run, g.session.HubNow(ctx))), Dir: run.Gate.Root, Dispute: found.Dispute, HoldoutOutput: found.HoldoutOutput}
	// The pin of a run that has ended may be gone. Its diff then has no tests to put first.
	pinned, _ := actors.AskHub(ctx, g.session, messages.ReadPin{RunID: runID})
	return review, g.addDiff(ctx, &review, run.Gate.Dir(), pinned.Pin, found.Base, found.Snapshot)
}

func (g *Gates) addDiff(ctx context.Context, review *messages.Review, root string, pin messages.Pin, base, now string) error {
	review.Files = []messages.FileChange{}
	if base == "" || now == "" {
		review.NoDiff = "There is no diff: nothing earlier is known to compare with."
		return nil
	}
	review.NoDiff = "There is no diff here: the work tree is on another machine, or has been removed."
	if _, err := os.Stat(root); err != nil {
		return nil //nolint:nilerr // the review says so
	}
	work, err := g.workOf(ctx, root, pin.Gate)
	if err != nil || !work.Store.Has(ctx, base) || !work.Store.Has(ctx, now) {
		return err
	}
	review.NoDiff, err = "", work.Review(ctx, review, base, now, cmp.Or(pin.Baseline, &messages.Baseline{}).Earlier)
	review.Diff = g.mask(review.Diff)
	return err
}

// repinning returns the view of a declared gate whose base is what a repin replaces: its baseline, else HEAD, else nothing.
func (g *Gates) repinning(ctx context.Context, name string) (*view, error) {
	gate, err := g.Declared(name)
	if err != nil {
		return nil, err
	}
	held, err := g.baselines(ctx)
	if err != nil {
		return nil, err
	}
	v, err := g.look(ctx, messages.Pin{Gate: gate}, snapshot.State{})
	if pin, found := pinOf(held.Pins, name); found && err == nil {
		if v.base, err = v.work.Tree(ctx, *pin.Baseline); errors.Is(err, baseline.ErrLost) {
			err = nil
		} else {
			v.pin.Baseline = pin.Baseline
		}
	}
	if err == nil && v.base == "" {
		v.base, err = v.work.Store.Edit(ctx, v.now.Head, nil)
	}
	return v, err
}

// ReviewRepin returns what Repin would accept: the difference from the gate's baseline, or from HEAD if it has none.
func (g *Gates) ReviewRepin(ctx context.Context, name string) (messages.Review, error) {
	review := messages.Review{Dir: g.root}
	v, err := g.repinning(ctx, name)
	if err != nil {
		return review, err
	}
	g.reviewed.Store(&v.now.Tree)
	return review, g.addDiff(ctx, &review, g.root, v.pin, v.base, v.now.Tree)
}

// Repin accepts a declared gate and its work tree as they are now. After ReviewRepin, they must be as that showed them.
func (g *Gates) Repin(ctx context.Context, name string) (messages.Repinned, error) {
	v, err := g.repinning(ctx, name)
	if err != nil {
		return messages.Repinned{}, err
	}
	if seen := g.reviewed.Swap(nil); seen != nil && *seen != v.now.Tree {
		return messages.Repinned{}, messages.Errorf(messages.Denied, "the work tree has changed since it was shown (%s); look again", strings.Join(v.changedSince(ctx, *seen), ", "))
	}
	var counted messages.GatePass
	event, err := v.acceptAll(ctx)
	if err = cmp.Or(err, v.work.Protection(ctx, &counted, v.now.Tree, ""), v.work.Store.Keep(ctx, name, v.now.Tree)); err != nil {
		return messages.Repinned{}, err
	}
	v.pin.Baseline, v.pin.Settings = nil, v.definition(ctx, v.now.Tree).Settings
	return actors.AskHub(ctx, g.session, messages.Repin{Root: g.root, Offer: messages.Pinned{Pin: v.pin}, Files: counted.Protected, Event: event})
}

// acceptAll returns the event by which a person accepts the whole work tree.
func (v *view) acceptAll(ctx context.Context) (messages.BaselineEvent, error) {
	e := v.work.Position(ctx, v.now.Head)
	e.Kind, e.Tree = messages.EventRepinned, v.now.Tree
	changes, err := v.work.Changes(ctx, v.base, v.now.Tree)
	return v.stamped(baseline.Listing(e, changes.Facts(), func(f messages.FileFact) bool { return machine.Holds(v.pin.Gate, f) })), err
}

// Settle approves or rejects a paused run, and tells its agent by mail. It approves only the content that the run paused with.
func (g *Gates) Settle(ctx context.Context, runID string, approve bool, reason string) (messages.LoopResult, error) {
	run, err := actors.AskHub(ctx, g.session, messages.GetRun{RunID: runID})
	if err == nil {
		run, err = g.settle(ctx, run, messages.SettleRun{RunID: runID, Approve: approve, Reason: reason})
	}
	if err != nil {
		return messages.LoopResult{}, err
	}
	result := resultOf(run, g.session.HubNow(ctx))
	if answer := result.Answer; answer != nil && run.Agent != answer.By {
		text := fmt.Sprintf("Run %s (%s) is %s: %s. %s", run.ID, run.Name, run.Status, run.Last.Detail, result.Next)
		mail := messages.PostMail{Send: messages.Send{To: run.Agent, Message: messages.Clip(strings.TrimSpace(text), messages.MaxMessageBytes)}}
		if _, err := actors.AskHub(ctx, g.session, mail); err != nil {
			result.Warnings = append(result.Warnings, "the agent finds the answer in its run, but could not be told by mail: "+messages.AsError(err).Message)
		}
	}
	return result, nil
}

func (g *Gates) settle(ctx context.Context, run messages.RunRecord, answer messages.SettleRun) (messages.RunRecord, error) {
	if answer.Approve && run.Status == messages.StatusPause {
		accepted, err := g.approval(ctx, run)
		if err != nil {
			return run, err
		}
		answer.Tree, answer.Event = run.Gate.Last.Tree, &accepted
	}
	return actors.AskHub(ctx, g.session, answer)
}

// approval returns what the approval of a paused run accepts. After a dispute the code may have changed, and the tests may not.
func (g *Gates) approval(ctx context.Context, run messages.RunRecord) (e messages.BaselineEvent, err error) {
	found := run.Gate.Last
	if _, err := os.Stat(run.Gate.Dir()); err != nil {
		return e, messages.Errorf(messages.Denied, "the work tree %s is not on this machine; approve run %s where it is", run.Gate.Root, run.ID)
	}
	v, err := g.viewOf(ctx, run)
	if err != nil {
		return e, err
	}
	seen := cmp.Or(found.Snapshot, found.Tree)
	if seen != v.now.Tree && (found.Dispute == "" || !v.work.Store.Has(ctx, seen)) {
		return e, changedSince(run, v.changedSince(ctx, seen))
	}
	if found.Dispute == "" {
		e, err = v.acceptAll(ctx)
		e.Passed = v.now.Tree
		return e, err
	}
	since, err := v.work.Changes(ctx, seen, v.now.Tree)
	if moved := since.Guarded(); err != nil || len(moved) > 0 {
		return e, cmp.Or(err, changedSince(run, shown(v.work, moved)))
	}
	e = v.stamped(messages.BaselineEvent{Kind: messages.EventApproved, Tree: v.base, Head: v.now.Head})
	if e.Files, err = disputedFiles(ctx, v, found); len(e.Files) > messages.MaxBaselineFiles {
		err = messages.Errorf(messages.TooLarge, "the dispute has %d files, and the limit is %d; `crewlatch gate repin %s` accepts the whole tree", len(e.Files), messages.MaxBaselineFiles, run.Gate.Name)
	}
	return e, err
}

// changedSince names what differs from an earlier tree, as far as that can be told.
func (v *view) changedSince(ctx context.Context, tree string) []string {
	changes, _ := v.work.Store.Diff(ctx, tree, v.now.Tree)
	return shown(v.work, changes)
}

func shown(work baseline.Work, changes []snapshot.Change) (names []string) {
	for _, change := range changes {
		names = append(names, work.Shown(change.Path))
	}
	return messages.Shortened(names)
}

func changedSince(run messages.RunRecord, files []string) error {
	what := "pass"
	if run.Gate.Last.Dispute != "" {
		what = "dispute"
	}
	return messages.Errorf(messages.Denied, "the work tree has changed since the %s (%s); restore it, or reject run %s and run the gate again",
		what, cmp.Or(strings.Join(files, ", "), "in files that cannot be named"), run.ID)
}
