package baseline

import (
	"cmp"
	"context"
	"io"
	"slices"

	"github.com/crewlatch/crewlatch/internal/git"
	"github.com/crewlatch/crewlatch/internal/snapshot"
	"github.com/crewlatch/crewlatch/messages"
)

// diffContext is the number of lines around each change.
const diffContext = 3

// Review fills in the files that differ between two trees, and their diff, with the tests and protected files first.
// After the tests comes what they lose of the earlier versions, which an approval gives up. Its texts are not masked.
func (w Work) Review(ctx context.Context, review *messages.Review, base, now string, earlier []messages.TestVersion) error {
	changes, err := w.Changes(ctx, base, now)
	if err != nil {
		return err
	}
	guarded := changes.Guarded()
	_, others := Among(changes.All, Versions(guarded))
	all := slices.Concat(guarded, others)
	var names []string
	for i, change := range all[:min(len(all), messages.MaxAccepted)] {
		names = append(names, change.Path)
		review.Files = append(review.Files, messages.FileChange{Path: w.Shown(change.Path), How: change.How(), Test: i < len(guarded)})
	}
	tests := min(len(guarded), len(names))
	review.Diff = ""
	if err := w.addPatch(ctx, review, base, now, all, names[:tests]); err != nil {
		return err
	}
	from, to, givenUp, err := w.GivenUp(ctx, base, earlier, now)
	if err = cmp.Or(err, w.addPatch(ctx, review, from, to, nil, givenUp)); err != nil {
		return err
	}
	for _, name := range givenUp[:min(len(givenUp), messages.MaxAccepted)] {
		review.Files = append(review.Files, messages.FileChange{Path: name, How: "changed", Test: true})
	}
	return w.addPatch(ctx, review, base, now, all, names[tests:])
}

// addPatch adds the diff of some of the changes between two trees.
func (w Work) addPatch(ctx context.Context, review *messages.Review, from, to string, all []snapshot.Change, names []string) error {
	patch, err := git.FitPatch(messages.MaxDiffBytes, func(out io.Writer) error {
		for _, change := range all {
			if was, is, opened := w.Store.Open(ctx, change); opened && slices.Contains(names, change.Path) {
				if err := w.Store.Patch(ctx, out, was, is, diffContext, []string{change.Path}); err != nil {
					return err
				}
			}
		}
		return w.Store.Patch(ctx, out, from, to, diffContext, names)
	})
	review.Diff += patch
	return err
}
