package claims

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/crewlatch/crewlatch/actors/session/lander"
	"github.com/crewlatch/crewlatch/internal/git"
	"github.com/crewlatch/crewlatch/messages"
)

// basesFile is a file in a work tree's git directory. It lists the target's commits that the tree was made from or has taken in.
const basesFile = "crewlatch-bases"

func (w *work) bases() []string {
	list, _ := os.ReadFile(filepath.Join(w.at.GitDir, basesFile)) // A tree that was made from a branch with work has none.
	return strings.Fields(string(list))
}

func (w *work) noteBase(commit string) error {
	return writeWhole(filepath.Join(w.at.GitDir, basesFile), []byte(strings.Join(slices.Compact(append(w.bases(), commit)), "\n")+"\n"), 0o666)
}

// droppedBase returns the newest commit that the work is built on and that the target has had and lost, or "".
// The target's reflog tells of one that the agent has merged itself.
func (w *work) droppedBase(ctx context.Context, tip string) (dropped string, err error) {
	bases := append(w.bases(), w.task.Tree.BuiltOn) // The work may have come from another machine, handed over or queued.
	if w.task.Evidence != nil {
		bases = append(bases, w.task.Evidence.BuiltOn)
	}
	if w.target.Remote == "" && w.target.Name != "" {
		// The target may have gone on from tip, and the agent may have merged that.
		merged, err := w.repo.Line(ctx, "merge-base", "--fork-point", git.BranchPrefix+w.target.Name, "HEAD")
		kept := merged == "" || merged == tip
		if !kept {
			kept, err = w.repo.Contains(ctx, git.BranchPrefix+w.target.Name, merged)
		}
		if err != nil && git.ExitCode(err) != 1 {
			return "", err
		}
		if !kept {
			bases = append(bases, merged)
		}
	}
	own, err := w.repo.Run(ctx, "rev-list", "--topo-order", "HEAD", "^"+tip, "--")
	for commit := range strings.FieldsSeq(own) {
		if slices.Contains(bases, commit) {
			return commit, err
		}
	}
	return "", err
}

// maxUnseen bounds the target's commits that undoneUnseen tries.
const maxUnseen = 50

// undoneUnseen returns the files of each commit that a draft wholly takes back, among those that the agent has put under its work by itself.
func (w *work) undoneUnseen(ctx context.Context, d Draft) (files []messages.FileVersion, err error) {
	bases := w.bases()
	if len(bases) == 0 || slices.Contains(bases, d.Fork) {
		return nil, nil
	}
	unseen, err := w.repo.Run(ctx, slices.Concat([]string{"rev-list", "--first-parent", "--min-parents=1", "--ignore-missing", fmt.Sprint("--max-count=", maxUnseen), d.Fork, "--not"}, bases, []string{"--"})...)
	own, unlisted := w.repo.ChangedBetween(ctx, d.Fork, d.Tree)
	err = cmp.Or(err, unlisted)
	for commit := range strings.FieldsSeq(unseen) {
		changed, unread := w.repo.ChangedBetween(ctx, commit+"^", commit)
		if err = cmp.Or(err, unread); err != nil || slices.ContainsFunc(changed, func(file string) bool { return !slices.Contains(own, file) }) {
			continue
		}
		var undone, edited []string
		if undone, edited, err = w.repo.Remains(ctx, commit+"^", commit, d.Commit); len(undone)+len(edited) < len(changed) {
			continue
		}
		for _, file := range undone {
			object, unread := w.repo.ObjectAt(ctx, d.Commit, file)
			if version := (messages.FileVersion{Path: strings.TrimPrefix(file, w.target.Prefix), Blob: object.ID}); !slices.Contains(slices.Concat(files, w.approved()), version) {
				files = append(files, version)
			}
			err = cmp.Or(err, unread)
		}
	}
	return files, err
}

func (w *work) Merge(ctx context.Context, tip, commit string) (string, error) {
	ours, theirs, err := w.Lander.Sides(ctx, w.target, tip, commit, w.task.ID)
	if err != nil {
		return "", err
	}
	m, err := w.target.Merge(ctx, ours, theirs)
	if m.Conflicts != nil || err != nil {
		return "", err
	}
	return w.repo.ScratchCommit(ctx, m.Tree, tip)
}

// TakeIn spares the agent a git merge, which a sandbox may forbid. Afterwards the branch has the target, and the work is uncommitted on top of that.
func (w *work) TakeIn(ctx context.Context, tip string) (*messages.TaskFailure, error) {
	d, err := w.Draft(ctx, tip)
	if d.Refusal != nil || err != nil {
		return d.Refusal, err
	}
	var theirs string
	if d.Dropped != "" { // Only what the work adds to that commit is its own.
		theirs, err = w.repo.ScratchCommit(ctx, tip, d.Dropped, tip)
	} else {
		theirs, d.Commit, err = w.Lander.Sides(ctx, w.target, tip, d.Commit, w.task.ID)
	}
	if err == nil {
		err = w.noteBase(tip)
	}
	if err != nil {
		return nil, err
	}
	return w.takeIn(ctx, d, tip, theirs, w.target.Name)
}

// takeIn merges a commit, for which theirs stands in the merge, into the work tree.
func (w *work) takeIn(ctx context.Context, d Draft, commit, theirs, name string) (*messages.TaskFailure, error) {
	next, err := w.headWith(ctx, d, commit, theirs, name)
	if next == d.Head || err != nil {
		return nil, err
	}
	m, err := w.target.Merge(ctx, d.Commit, theirs)
	if err != nil {
		return nil, err
	}
	conflicts, err := w.conflictsOf(ctx, m)
	if err != nil {
		return nil, err
	}
	err = w.rewriteIndex(d, conflicts, func() error {
		return w.repo.ChangeFiles(ctx, w.at, git.FileChange{Head: d.Head, Next: next, From: d.Tree, To: m.Tree}, func() error {
			err := w.repo.LayOut(ctx, d.Tree, m)
			if err == nil {
				w.moveSubmodules(ctx, m.Conflicts)
				_, err = w.repo.Run(ctx, "update-ref", "-m", "crewlatch: take in "+name, git.BranchPrefix+w.task.Tree.Branch, next, d.Head)
			}
			return err
		})
	})
	if obstacle, found := errors.AsType[*git.Obstacle](err); found {
		return &messages.TaskFailure{Detail: name + " cannot be merged into the work tree: " + obstacle.Reason + ": " + strings.Join(lander.Named(obstacle.Files), ", ")}, nil
	}
	if m.Conflicts == nil || err != nil {
		return nil, err
	}
	detail := "it conflicts with " + name + ", which is now merged into the work tree. Of two sides between conflict markers, the first is yours"
	unmarked := slices.DeleteFunc(slices.Clone(m.Conflicts), func(path string) bool {
		content, _, _ := w.repo.FileAt(ctx, m.Tree, path) // The next finish says what this leaves out.
		return git.HasMarkers(content)
	})
	if len(unmarked) > 0 {
		detail += ". These have no markers, being binary, or deleted or renamed on one side: " + strings.Join(lander.Named(unmarked), ", ") + ". " + unmarkedAdvice
	}
	return &messages.TaskFailure{Detail: detail, Files: lander.Named(m.Conflicts), InQueue: true}, nil
}

// headWith returns where the branch is once it has a commit. The agent's own commits stay on it if they merge cleanly.
func (w *work) headWith(ctx context.Context, d Draft, commit, theirs, name string) (string, error) {
	own := d.Parents[0]
	if d.Dropped != "" || len(d.Parents) > 1 {
		return commit, nil
	}
	switch fork, err := w.repo.CommonAncestor(ctx, own, commit); {
	case err != nil || fork == own:
		return commit, err
	case fork == commit:
		return own, nil
	}
	m, err := w.target.Merge(ctx, own, theirs)
	if m.Conflicts != nil || err != nil {
		return commit, err
	}
	return lander.Commit(ctx, w.repo, m.Tree, "Merge "+name+" into "+w.task.ID+"\n", own, commit)
}
