package baseline

import (
	"context"
	"io"
	"slices"

	"github.com/crewlatch/crewlatch/internal/git"
	"github.com/crewlatch/crewlatch/messages"
)

// diffContext is the number of lines around each change.
const diffContext = 3

// Review fills in the files that differ between two trees, and their diff, with the tests and protected files first. Its texts are not masked.
func (w Work) Review(ctx context.Context, review *messages.Review, base, now string) error {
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
	for _, part := range [][]string{names[:tests], names[tests:]} {
		patch, err := git.FitPatch(messages.MaxDiffBytes, func(out io.Writer) error {
			for _, change := range all {
				if was, is, opened := w.Store.Open(ctx, change); opened && slices.Contains(part, change.Path) {
					if err := w.Store.Patch(ctx, out, was, is, diffContext, []string{change.Path}); err != nil {
						return err
					}
				}
			}
			return w.Store.Patch(ctx, out, base, now, diffContext, part)
		})
		if review.Diff += patch; err != nil {
			return err
		}
	}
	return nil
}
