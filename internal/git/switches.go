package git

import (
	"context"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/crewlatch/crewlatch/internal/pause"
)

// Git has no lock on which branch a work tree is on, so a user may switch between the look at that and the move. This file mends both ways of it.

// A switch that is under way in the main work tree is looked for every switchPoll, and waited for for up to switchPatience.
const (
	switchPoll     = 50 * time.Millisecond
	switchPatience = 5 * time.Second
)

// moveRef moves a branch by its ref. A work tree that is on the branch afterwards gets the files too. Otherwise it would
// show a staged reversal, which the user's next commit would record.
func (r Repo) moveRef(ctx context.Context, common, branch, from, to, why string) error {
	if _, err := r.Run(ctx, "update-ref", "-m", why, BranchPrefix+branch, to, from); err != nil {
		return err
	}
	for busy, deadline := true, time.Now().Add(switchPatience); busy && time.Now().Before(deadline); {
		busy = exists(filepath.Join(common, "index.lock"))
		_ = pause.For(ctx, switchPoll) // A switch writes HEAD after it has let go of the index.
	}
	checkout, err := r.CheckoutOf(ctx, common, branch)
	if checkout == nil || checkout.Head != to {
		return err
	}
	r = Repo{Dir: checkout.Dir, Detached: true}.WithoutHooks().With("submodule.recurse=false")
	// If an added file is there, either the switch has brought it or it is the user's, and read-tree would overwrite an ignored one.
	added, err := r.Fields(ctx, "diff-tree", "-r", "-z", "--name-only", "--no-renames", "--diff-filter=A", from, to)
	if err != nil || slices.ContainsFunc(added, func(file string) bool { return exists(filepath.Join(r.Dir, file)) }) {
		return err
	}
	_, _ = r.Run(ctx, "update-index", "-q", "--refresh")   // It fails for any edited file.
	_, err = r.Run(ctx, "read-tree", "-m", "-u", from, to) // It keeps edits, and leaves a file that is at to already.
	return err
}

// takeBack undoes a fast-forward to a commit, with why in its reflog entry, that has hit the branch which the user had just switched to.
func (r Repo) takeBack(ctx context.Context, common, to, why string) {
	branches, _ := r.Run(ctx, "for-each-ref", "--format=%(refname)", "--points-at", to, BranchPrefix)
	for ref := range strings.FieldsSeq(branches) {
		if last, _ := r.Line(ctx, "reflog", "--max-count=1", "--format=%gs", ref, "--"); strings.HasPrefix(last, why+":") {
			if was, _ := r.ResolveCommit(ctx, ref+"@{1}"); was != "" {
				_ = r.moveRef(ctx, common, strings.TrimPrefix(ref, BranchPrefix), to, was, why+" undone") // The reflog still has the way back.
			}
		}
	}
}
