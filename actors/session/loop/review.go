package loop

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/internal/baseline"
	"github.com/crewlatch/crewlatch/internal/snapshot"
	"github.com/crewlatch/crewlatch/internal/worktree"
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
	pinned, _ := actors.AskHub(ctx, g.session, messages.GetPin{RunID: runID})
	return review, g.addDiff(ctx, &review, run.Gate.Dir(), pinned.Pin.Gate, found.Base, found.Snapshot)
}

func (g *Gates) addDiff(ctx context.Context, review *messages.Review, root string, gate messages.Gate, base, now string) error {
	review.Files = []messages.FileChange{}
	if base == "" || now == "" {
		review.NoDiff = "There is no diff: a gate without tests or on_stop has one only in a git repository, while its run waits for a person."
		return nil
	}
	review.NoDiff = "There is no diff here: the work tree is on another machine, or has been removed."
	if _, err := os.Stat(root); err != nil {
		return nil //nolint:nilerr // the review says so
	}
	work, err := g.workOf(ctx, root, gate)
	if err != nil || !work.Store.Has(ctx, base) || !work.Store.Has(ctx, now) {
		return err
	}
	review.NoDiff, err = "", work.Review(ctx, review, base, now)
	review.Diff = g.mask(review.Diff)
	return err
}

// ReviewRepin returns what Repin would accept: the difference from the gate's baseline, or from HEAD if it has none.
func (g *Gates) ReviewRepin(ctx context.Context, name string) (messages.Review, error) {
	review := messages.Review{Dir: g.root}
	gate, err := g.Declared(name)
	if err != nil {
		return review, err
	}
	held, err := g.baselines(ctx, g.root)
	base, now := "", ""
	if i := slices.IndexFunc(held, func(p messages.Pin) bool { return p.Gate.Name == name }); i >= 0 {
		var state snapshot.State
		_, state, err = g.snapshot(ctx, g.root, gate)
		base, now = held[i].Baseline.Tree, state.Tree
	} else {
		base, now = g.uncommitted(ctx, g.root, gate)
	}
	if err != nil {
		return review, err
	}
	return review, g.addDiff(ctx, &review, g.root, gate, base, now)
}

// Repin accepts a declared gate and its work tree as they are now.
func (g *Gates) Repin(ctx context.Context, name string) (messages.Repinned, error) {
	gate, err := g.Declared(name)
	if err != nil {
		return messages.Repinned{}, err
	}
	var offer messages.Pinned
	if !gate.HasBaseline() {
		_, offer, err = worktree.Pin(ctx, g.root, gate)
	} else if offer.Pin, _, err = g.freshPin(ctx, gate); err == nil {
		err = g.keep(ctx, g.root, offer.Pin)
	}
	if err != nil {
		return messages.Repinned{}, err
	}
	return actors.AskHub(ctx, g.session, messages.Repin{Root: g.root, Offer: offer})
}

// Settle approves or rejects a paused run, and tells its agent by mail. It approves only the content that the run paused with.
func (g *Gates) Settle(ctx context.Context, runID string, approve bool, reason string) (messages.LoopResult, error) {
	run, err := actors.AskHub(ctx, g.session, messages.GetRun{RunID: runID})
	settle := messages.SettleRun{RunID: runID, Approve: approve, Reason: reason}
	if err == nil && approve && run.Status == messages.StatusPause {
		err = g.prepareApproval(ctx, run, &settle)
	}
	if err == nil {
		run, err = actors.AskHub(ctx, g.session, settle)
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

func (g *Gates) prepareApproval(ctx context.Context, run messages.RunRecord, settle *messages.SettleRun) error {
	tree, err := g.take(ctx, run)
	if err != nil {
		return err
	}
	root, found := run.Gate.Dir(), run.Gate.Last
	if _, err := os.Stat(root); err != nil {
		return messages.Errorf(messages.Denied, "the work tree %s is not on this machine; approve run %s where it is", run.Gate.Root, run.ID)
	}
	if settle.Tree = found.Tree; tree.pin.Baseline != nil && found.Dispute != "" {
		return g.acceptTests(ctx, run, tree.pin, settle)
	}
	now, err := g.fingerprint(ctx, run, tree)
	if err == nil && tree.pin.Baseline == nil && found.Dispute == "" { // git may have been told to overlook a protected file.
		var files worktree.Inspection
		if files, err = tree.Inspect(ctx, tree.pin.Gate.AllowNew); len(files.Tampered) > 0 {
			return changedSince(run, files.Tampered)
		}
	}
	switch {
	case err != nil:
		return err
	case now != found.Tree:
		return changedSince(run, g.changedFiles(ctx, run, tree.pin.Gate))
	case tree.pin.Baseline != nil: // The person has seen all of it.
		pin, b := tree.pin, *tree.pin.Baseline
		b.Tree, b.Passed, b.Proven, b.Disputed, pin.ID, pin.Baseline = now, now, "", "", rand.Text(), &b
		settle.Pin = &messages.Pinned{Pin: pin}
		return g.keep(ctx, root, pin)
	case found.Dispute == "":
		return nil
	}
	gate := tree.pin.Gate
	if root == g.root && gate.Name != "" {
		if declared, err := g.Declared(gate.Name); err == nil && !declared.HasBaseline() {
			gate = declared
		}
	}
	_, offer, err := worktree.Pin(ctx, root, gate)
	if settle.Pin = &offer; err != nil || found.Snapshot == "" {
		return err
	}
	work, err := g.workOf(ctx, root, gate)
	if err != nil {
		return err
	}
	changes, err := work.Changes(ctx, found.Base, found.Snapshot)
	settle.Accepted = messages.ListOf(baseline.Versions(changes.Guarded()))
	return err
}

// acceptTests moves a baseline by the disputed test files. The code may have changed since the dispute, and they may not.
func (g *Gates) acceptTests(ctx context.Context, run messages.RunRecord, pin messages.Pin, settle *messages.SettleRun) error {
	root, found := run.Gate.Dir(), run.Gate.Last
	work, now, err := g.snapshot(ctx, root, pin.Gate)
	if err != nil {
		return err
	}
	since, err := work.Changes(ctx, found.Snapshot, now.Tree)
	if err != nil {
		return err
	}
	if moved := since.Guarded(); len(moved) > 0 {
		return changedSince(run, shown(work, moved))
	}
	disputed, err := work.Changes(ctx, found.Base, found.Snapshot)
	if err != nil {
		return err
	}
	b := *pin.Baseline
	accepted := disputed.Guarded()
	if found.Tests != nil && len(found.Tests.Missing) > 0 { // Tests can live in source, or get their cases from it.
		accepted = disputed.All
	}
	b.Disputed = cmp.Or(b.Disputed, b.Tree)
	if b.Tree, err = work.Accept(ctx, b.Tree, accepted); err != nil {
		return err
	}
	b.Proven, pin.ID, pin.PinnedAt, pin.Baseline = "", rand.Text(), time.Time{}, &b
	define(ctx, work.Store, root, &pin)
	pin.Baseline = &b // The run goes on with it, whatever has become of its gate.
	settle.Pin, settle.Accepted = &messages.Pinned{Pin: pin}, messages.ListOf(baseline.Versions(disputed.Guarded()))
	return g.keep(ctx, root, pin)
}

// changedFiles names what has changed since the run's newest lap, as far as that can be told.
func (g *Gates) changedFiles(ctx context.Context, run messages.RunRecord, gate messages.Gate) []string {
	if run.Gate.Last.Snapshot == "" {
		return nil
	}
	work, now, err := g.snapshot(ctx, run.Gate.Dir(), gate)
	if err != nil {
		return nil
	}
	changes, _ := work.Store.Diff(ctx, run.Gate.Last.Snapshot, now.Tree)
	return shown(work, changes)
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
		what, cmp.Or(strings.Join(files, ", "), "its commit, or files that cannot be named"), run.ID)
}
