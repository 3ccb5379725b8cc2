package claims

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/crewlatch/crewlatch/actors/session/lander"
	"github.com/crewlatch/crewlatch/messages"
)

// Screen adds to the queue's rule what only a commit that nobody has looked over is likely to hold.
func (w *work) Screen(ctx context.Context, tip, commit string) (*messages.Hold, error) {
	hold, err := w.privately(ctx).Screen(ctx, tip, commit, w.approved())
	if err != nil {
		return nil, err
	}
	private, err := w.privateFiles(ctx, tip, commit)
	if err != nil {
		return nil, err
	}
	marked, err := w.newlyMarked(ctx, tip, commit)
	if err != nil {
		return nil, err
	}
	for i, path := range slices.Concat(private, marked) {
		what := " is a file that the user's checkout has and keeps out of git"
		if i >= len(private) {
			what = " holds conflict markers"
		}
		object, err := w.repo.ObjectAt(ctx, commit, path)
		if err != nil {
			return nil, err
		}
		if file := (messages.FileVersion{Path: strings.TrimPrefix(path, w.target.Prefix), Blob: object.ID}); !slices.Contains(w.approved(), file) {
			hold = hold.And(file.Path+what, file)
		}
	}
	return hold, nil
}

// privateFiles returns the files that a commit's history adds and that the user's checkout has and ignores. The work
// tree may have been given a copy, as of .env, and one edit of .gitignore would publish a secret of any format.
func (w *work) privateFiles(ctx context.Context, tip, commit string) (private []string, err error) {
	added, err := w.repo.Fields(ctx, "log", "-z", "--format=", "--no-show-signature", "--name-only", "--no-renames", "-c", "--diff-filter=A", commit, "^"+tip, "--")
	private = slices.DeleteFunc(added, func(path string) bool { return !w.privately(ctx).Has(path) })
	return slices.Compact(slices.Sorted(slices.Values(private))), cmp.Or(err, ctx.Err())
}

func (w *work) privately(ctx context.Context) *lander.Private {
	if w.private == nil {
		w.private = w.target.Private(ctx)
	}
	return w.private
}

// newlyMarked returns the files to which a commit brings conflict markers, as after a merge or a rebase of the agent's own.
func (w *work) newlyMarked(ctx context.Context, tip, commit string) (marked []string, err error) {
	fork, err := w.repo.CommonAncestor(ctx, tip, commit)
	if fork == "" || err != nil {
		return nil, err
	}
	suspects, err := w.repo.Fields(ctx, "diff-tree", "-r", "-z", "--name-only", "--find-renames", "-G^<<<<<<<+ ", fork, commit)
	for _, path := range suspects {
		before, _, failure := w.repo.FileAt(ctx, fork, path)
		after, _, another := w.repo.FileAt(ctx, commit, path)
		if err = cmp.Or(err, failure, another); hasMarkers(after) && !hasMarkers(before) {
			marked = append(marked, path)
		}
	}
	return marked, err
}
