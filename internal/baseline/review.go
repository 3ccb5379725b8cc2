package baseline

import (
	"context"
	"slices"
	"strings"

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
	diff, tests := clipped{room: messages.MaxDiffBytes}, min(len(guarded), len(names))
	for _, part := range [][]string{names[:tests], names[tests:]} {
		if err := w.Store.Patch(ctx, &diff, base, now, diffContext, part); err != nil {
			return err
		}
	}
	if review.Diff = strings.ToValidUTF8(diff.String(), "\uFFFD"); diff.room < 0 {
		review.Diff = review.Diff[:strings.LastIndexByte(review.Diff, '\n')+1] + "[… the rest of the diff is left out …]\n"
	}
	return nil
}

// clipped keeps the start of what is written to it.
type clipped struct {
	strings.Builder
	room int
}

func (c *clipped) Write(p []byte) (int, error) {
	c.Builder.Write(p[:min(len(p), max(c.room, 0))])
	c.room -= len(p)
	return len(p), nil
}
