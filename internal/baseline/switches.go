package baseline

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/crewlatch/crewlatch/internal/baseline/machine"
	"github.com/crewlatch/crewlatch/internal/snapshot"
	"github.com/crewlatch/crewlatch/internal/testrunner"
	"github.com/crewlatch/crewlatch/messages"
)

// Switch returns the event for an agent's switch away from a branch or back to it, and whether there has been one. A branch's
// tests stay behind with its code, and count again when that comes back. base is the baseline b as a tree.
func (w Work) Switch(ctx context.Context, b messages.Baseline, base string, now snapshot.State) (e messages.BaselineEvent, found bool, err error) {
	e.Kind = messages.EventSwitched
	if b.Idle != "" || len(b.Turns) == 0 || w.Gate.Tests == "" || b.Head == now.Head && !w.Store.SwitchedSince(b.Turns[0].Since) {
		return e, false, nil
	}
	visits, start := w.visits(ctx, b.Turns[0]), b.Turns[0].Head
	if !slices.ContainsFunc(visits, func(v visit) bool { return v.commit == start }) { // The reflog counts seconds, so it may reach back before the turn.
		visits = append(visits, visit{commit: start})
	}
	last := now.Head // A reset or a squash may have followed the last checkout.
	if i := slices.IndexFunc(visits, func(v visit) bool { return v.checkout }); i >= 0 {
		last = visits[i].commit
	}
	for _, shelf := range b.Shelved {
		has := func(head string) bool { return head != "" && w.carries(ctx, head, shelf.Commit) }
		visited := slices.ContainsFunc(visits, func(v visit) bool { return v.commit == shelf.Commit })
		back := func() bool {
			return has(now.Head) || has(last) || visited && w.repeats(ctx, b.Turns[0], now, shelf.Commit)
		}
		// Where the baseline has been with a branch already, or others have merged it, they may have changed its tests.
		if shelf.Commit != "" && back() && !has(b.Head) && !has(b.Merged) && !w.mergedByOthers(ctx, now.Head, shelf.Commit) {
			e.Returned = append(e.Returned, shelf.Commit)
		}
	}
	for i := 1; i < len(visits) && len(e.Files) == 0 && err == nil; i++ {
		if e.From = visits[i].commit; visits[i-1].checkout && !w.carries(ctx, now.Head, e.From) {
			e.Files, e.Merged, err = w.leftOn(ctx, e.From, b, base, now)
		}
	}
	return e, len(e.Files)+len(e.Returned) > 0, err
}

// mergedByOthers reports whether head has a branch's commit through a later one of the target that was fetched.
func (w Work) mergedByOthers(ctx context.Context, head, commit string) bool {
	t := w.targetOf(ctx, head)
	return t.merged != "" && w.carries(ctx, t.merged, commit) && slices.Contains(w.fetched(ctx, w.ownRemotes(ctx, t), commit), t.merged)
}

// leftOn returns the files of the baseline that stay behind on a branch, with their content from before it as New.
// merged is the newest commit of the target that the baseline has without them.
func (w Work) leftOn(ctx context.Context, tip string, b messages.Baseline, base string, now snapshot.State) (files []messages.FileFact, merged string, err error) {
	ground, _ := w.Before(ctx, now.Head, b.Turns[0]) // Without one the target's tests count.
	counted := cmp.Or(b.Target, now.Head)
	if w.wasBranch(ctx, ground, b) {
		counted = now.Head
	}
	fork := w.word(ctx, "merge-base", tip, now.Head, counted)
	if fork == "" || fork == tip || w.word(ctx, "for-each-ref", "--count=1", "--contains", tip, "refs/heads") == "" {
		return nil, "", nil
	}
	branch, err := w.Changes(ctx, fork, tip)
	if err != nil || len(branch.All) > messages.MaxBaselineFiles {
		return nil, "", err
	}
	baselines, err := w.changedFrom(ctx, fork, base)
	here, unknown := w.changedFrom(ctx, fork, cmp.Or(ground, fork))
	added, kept, unread := w.codeKept(ctx, branch, fork, now.Tree)
	older, unlisted := w.Before(ctx, tip, b.Turns[0])
	if err = cmp.Or(err, unknown, unread, unlisted); err != nil || !machine.LeavesCode(added, kept) {
		return nil, "", err
	}
	// The tests that the branch has dropped count again, even where its own do not stay behind.
	leaves := machine.LeavesTests(older == tip, b.Passed != "", added, kept)
	back, err := w.Changes(ctx, tip, fork)
	regained, unread := w.onlyAddedTo(ctx, back)
	if err = cmp.Or(err, unread); err != nil {
		return nil, "", err
	}
	var blobs, paths []string
	for _, f := range branch.Facts() {
		f.Tip, f.New = f.New, f.Old
		own, differs := baselines[string(f.Path)]
		if differs {
			f.Old = contentOf(own)
		}
		accepted := f.Old == f.Tip || slices.ContainsFunc(b.Earlier, func(v messages.TestVersion) bool {
			content, has := v[f.Path]
			return has && content == f.Tip
		})
		if also, changed := here[string(f.Path)]; !accepted || changed && contentOf(also) == f.Tip || w.Protects(string(f.Path)) {
			continue
		}
		if files = append(files, f); machine.Holds(w.Gate, f) && own.Blob != "" && !regained[f.Path] {
			blobs, paths = append(blobs, "--find-object="+own.Blob), append(paths, ":(literal)"+own.Path)
		}
	}
	if leaves && len(blobs) > 0 { // What the baseline has from before the fork is not the branch's, and the fork may have it weakened.
		had, err := w.repo().Run(ctx, slices.Concat([]string{"log", "--max-count=1", "--format=%H"}, blobs, []string{fork, "--"}, paths)...)
		leaves = had == "" && err == nil
	}
	files = slices.DeleteFunc(files, func(f messages.FileFact) bool { return !leaves && !regained[f.Path] })
	return files, w.word(ctx, "merge-base", fork, b.Merged), ctx.Err()
}

// wasBranch reports whether a commit from before the turn was some branch's own, and not merely the target's past.
func (w Work) wasBranch(ctx context.Context, commit string, b messages.Baseline) bool {
	return commit != "" && (slices.Contains(b.Turns[0].Tips, commit) || w.word(ctx, "merge-base", commit, b.Target) != commit ||
		w.word(ctx, "for-each-ref", "--count=1", "--points-at", commit, "refs/remotes") != "")
}

// changedFrom returns the files of a tree that differ from those of another.
func (w Work) changedFrom(ctx context.Context, from, tree string) (map[string]snapshot.File, error) {
	changes, err := w.Store.Diff(ctx, from, tree)
	files := make(map[string]snapshot.File, len(changes))
	for _, change := range changes {
		files[change.Path] = change.New
	}
	return files, err
}

// codeKept counts the distinct lines of code that a branch has added to its files, and those of them that a tree has gained since a commit.
func (w Work) codeKept(ctx context.Context, branch Changes, since, tree string) (added, kept int, err error) {
	changes, err := w.Store.Diff(ctx, since, tree)
	works := make(map[string]snapshot.Change, len(changes))
	for _, change := range changes {
		works[change.Path] = change
	}
	var files []snapshot.File
	for _, change := range branch.All {
		if testrunner.IsProduct(change.Path) && w.suite.KindOf(change.Path) <= testrunner.Manifest {
			files = append(files, change.Old, change.New, works[change.Path].Old, works[change.Path].New)
		}
	}
	contents, unread := w.Store.ReadAll(ctx, files)
	for four := range slices.Chunk(contents, 4) {
		before, had, work := distinctLines(four[0]), distinctLines(four[2]), distinctLines(four[3])
		for line := range distinctLines(four[1]) {
			if before[line] {
				continue
			}
			if added++; work[line] && !had[line] {
				kept++
			}
		}
	}
	return added, kept, cmp.Or(err, unread)
}

func distinctLines(content []byte) map[string]bool {
	lines := map[string]bool{}
	for line := range strings.Lines(string(content)) {
		if line = strings.Join(strings.Fields(line), ""); line != "" {
			lines[line] = true
		}
	}
	return lines
}
