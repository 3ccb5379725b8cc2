package git

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
)

// ErrOldGit says that git cannot merge without a work tree.
var ErrOldGit = errors.New("landing needs git 2.38 or newer; upgrade git")

// Merge is the outcome of a merge that has touched no work tree.
type Merge struct {
	// Tree has conflict markers in the text files among Conflicts, and one side's version of the others.
	Tree      string
	Conflicts []string
	// stages are the index's entries for the conflicts.
	stages []string
}

// Merge merges two commits, by their ids. Attributes such as merge=union are those of the work tree that r runs in.
func (r Repo) Merge(ctx context.Context, ours, theirs string) (Merge, error) {
	out, err := r.Fields(ctx, "merge-tree", "--write-tree", "-z", "--no-messages", ours, theirs)
	switch code := ExitCode(err); {
	case err == nil:
		return Merge{Tree: out[0]}, nil
	case code == 1 && len(out) > 1: // A commit that cannot be read also gives 1, and no output.
		m := Merge{Tree: out[0], stages: out[1:]}
		for _, stage := range m.stages {
			_, path, _ := strings.Cut(stage, "\t")
			m.Conflicts = append(m.Conflicts, path)
		}
		m.Conflicts = slices.Compact(m.Conflicts)
		return m, nil
	case code == 1 && len(out) == 1:
		return Merge{Tree: out[0], Conflicts: []string{"(a renamed directory)"}}, nil
	case code == 129 || code > 1 && strings.Contains(err.Error(), "--write-tree"):
		return Merge{}, ErrOldGit
	default:
		return Merge{}, err
	}
}

// Replay makes the change between two commits on a third, as a cherry-pick would.
func (r Repo) Replay(ctx context.Context, from, to, onto string) (Merge, error) {
	ours, err := r.ScratchCommit(ctx, onto, from)
	if err != nil {
		return Merge{}, err
	}
	theirs, err := r.ScratchCommit(ctx, to, from)
	if err != nil {
		return Merge{}, err
	}
	return r.Merge(ctx, ours, theirs)
}

// Remains compares a commit with a change that it once had. It names the files in which some of the change is
// back to what was there before, and those in which the changed lines have become something else.
func (r Repo) Remains(ctx context.Context, from, to, commit string) (undone, edited []string, err error) {
	m, err := r.Replay(ctx, from, to, commit)
	if edited = m.Conflicts; edited != nil { // A second pass skips the edited lines, and so finds the undone ones beside them.
		m, err = r.With("merge.default=crewlatch", "merge.crewlatch.driver=git merge-file --ours %A %O %B").Replay(ctx, from, to, commit)
	}
	if err != nil {
		return nil, nil, err
	}
	undone, err = r.ChangedBetween(ctx, commit, m.Tree)
	return slices.DeleteFunc(undone, func(path string) bool { return slices.Contains(m.Conflicts, path) }), edited, err
}

// HasMarkers reports whether a file has a line with which git opens or closes a conflict.
func HasMarkers(content []byte) bool {
	for line := range bytes.Lines(content) {
		if rest := bytes.TrimLeft(line, "<>"); len(line)-len(rest) >= len("<<<<<<<") && bytes.HasPrefix(rest, []byte(" ")) {
			return true
		}
	}
	return false
}

// NewlyMarked returns the files to which a commit brings conflict markers, since it left the history of base.
func (r Repo) NewlyMarked(ctx context.Context, base, commit string) (marked []string, err error) {
	fork, err := r.CommonAncestor(ctx, base, commit)
	if fork == "" || err != nil {
		return nil, err
	}
	suspects, err := r.Fields(ctx, "diff-tree", "-r", "-z", "--name-only", "--find-renames", "-G^<<<<<<<+ ", fork, commit)
	for _, path := range suspects {
		before, _, failure := r.FileAt(ctx, fork, path)
		after, _, another := r.FileAt(ctx, commit, path)
		if err = cmp.Or(err, failure, another); HasMarkers(after) && !HasMarkers(before) {
			marked = append(marked, path)
		}
	}
	return marked, err
}
