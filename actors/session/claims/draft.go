package claims

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/crewlatch/crewlatch/actors/session/lander"
	"github.com/crewlatch/crewlatch/internal/git"
	"github.com/crewlatch/crewlatch/internal/place"
	"github.com/crewlatch/crewlatch/messages"
)

// taskTrailer marks the commits that finishes have made. One that is not on the target has been refused.
const taskTrailer = "Task"

// onOwnBranch reports whether the tree has the task's branch checked out. On another, which may be the target, nothing is committed or merged.
func (w *work) onOwnBranch(ctx context.Context) (bool, error) {
	branch, err := w.repo.SymbolicRef(ctx, "HEAD")
	return branch == git.BranchPrefix+w.task.Tree.Branch, err
}

func refused(detail string) Draft { return Draft{Refusal: &messages.TaskFailure{Detail: detail}} }

// Draft stages the work in w.index, so the work tree's own index and its branch stay as they are.
func (w *work) Draft(ctx context.Context, tip string) (d Draft, err error) {
	if w.at.Rebasing() {
		return refused("a rebase is unfinished in the task's work tree; continue or abort it"), nil
	}
	if own, err := w.onOwnBranch(ctx); !own {
		return refused("the work tree has left the task's branch, so nothing was committed. Go back with `git switch " + w.task.Tree.Branch +
			"`, or with `git switch -C " + w.task.Tree.Branch + "` to take the present commits along"), err
	}
	if w.index, err = w.repo.Draft(w.at); err != nil {
		return d, err
	}
	var nested []string
	switch d.Tree, nested, err = w.index.StageAll(ctx, tip); {
	case git.ExitCode(err) > 0 && place.Outage(err.Error()) == "":
		return Draft{Refusal: w.refusal("git refused to add the work", err.Error())}, nil
	case err != nil:
		return d, err
	case len(nested) > 0:
		return refused("these directories are git repositories of their own, so their files would not land: " + strings.Join(lander.Named(nested), ", ") +
			". Delete the .git in each, or ignore the directory, or add it with `git submodule add`"), nil
	}
	inside, err := inSubmodules(ctx, w.at.Top, uncommittedIn)
	if inside = w.made(inside, w.noted.Given); err != nil {
		return d, err
	} else if len(inside) > 0 {
		d.Refusal = &messages.TaskFailure{Detail: "these changes are inside submodules, so they would not land: " + strings.Join(lander.Named(inside), ", ") +
			". Commit them in the submodule and push that, or undo them"}
		return d, nil
	}
	if d.Head, err = w.repo.ResolveCommit(ctx, "HEAD"); err != nil {
		return d, err
	}
	merging, err := w.repo.ResolveCommit(ctx, "MERGE_HEAD")
	if err == nil {
		err = w.findConflicts(ctx, &d, merging)
	}
	if d.Refusal != nil || err != nil {
		return d, err
	}
	if d.Dropped, err = w.droppedBase(ctx, tip); err == nil {
		err = w.chooseParents(ctx, &d, tip, merging)
	}
	if err == nil {
		d.Undone, err = w.undoneUnseen(ctx, d)
	}
	if pull := w.openPull(); d.Empty && pull != nil && err == nil {
		var lacks bool
		lacks, err = w.target.Lacks(ctx, pull, pull.Base, tip)
		d.Merged = !lacks
	}
	return d, err
}

// chooseParents keeps the commits that the agent has made, unless they may hold something that was refused. All the work is then one commit.
func (w *work) chooseParents(ctx context.Context, d *Draft, tip, merging string) error {
	d.Parents = strings.Fields(d.Head + " " + merging)
	format := "--format=%H %P%n%(trailers:key=" + taskTrailer + ",valueonly)"
	own, err := w.repo.With("trailer.separators=:").Fields(ctx, slices.Concat([]string{"log", "-z", "--topo-order", "--no-show-signature", format, "^" + tip}, d.Parents, []string{"--"})...)
	byFinish := func(entry string) bool { return slices.Contains(strings.Fields(entry), w.task.ID) }
	if len(own) > 0 && merging == "" && byFinish(own[0]) {
		commits, _, _ := strings.Cut(own[0], "\n")
		d.Parents, own = strings.Fields(commits)[1:], own[1:]
	}
	tainted := len(own) > 0 && w.wasRefused() || slices.ContainsFunc(own, byFinish)
	for i := 0; i < len(d.Parents) && len(own) > 0 && !tainted && err == nil; i++ {
		var leaks *messages.Hold
		leaks, err = w.Screen(ctx, tip, d.Parents[i])
		tainted = leaks != nil
	}
	if err == nil {
		d.Commit, err = w.repo.ScratchCommit(ctx, d.Tree, d.Parents...)
	}
	if err != nil {
		return err
	}
	d.Fork, err = w.target.ForkPoint(ctx, tip, d.Commit)
	if err == nil && tainted && d.Dropped == "" {
		d.Parents = []string{d.Fork}
		d.Commit, err = w.repo.ScratchCommit(ctx, d.Tree, d.Fork)
	}
	if err == nil {
		d.Empty, err = w.isAsSetUp(ctx, d.Fork, d.Tree)
	}
	return err
}

// unmarkedAdvice is about a conflict that git cannot mark in the file.
const unmarkedAdvice = "Replace or delete each such file. To keep one as it is, run `git add` on it, or say why in a dispute"

// conflict is a file as a merge has left it.
type conflict struct {
	messages.FileVersion
	// Carried says that it was still unresolved when crewlatch rewrote the index, which can therefore not tell of it.
	Carried bool `json:"carried,omitempty"`
	// LaidOut says that the merge which left it is complete.
	LaidOut bool `json:"laid_out,omitempty"`
}

func (w *work) conflictsOf(ctx context.Context, m git.Merge) (conflicts []conflict, err error) {
	for _, path := range m.Conflicts {
		left, err := w.repo.ObjectAt(ctx, m.Tree, path)
		if err != nil {
			return nil, err
		}
		conflicts = append(conflicts, conflict{FileVersion: messages.FileVersion{Path: path, Blob: left.ID}})
	}
	return conflicts, nil
}

// findConflicts applies one rule to every kind: a conflict is resolved when its file has no markers, and somebody has changed it or run git add on it.
func (w *work) findConflicts(ctx context.Context, d *Draft, merging string) error {
	unmerged, err := w.repo.Unmerged(ctx)
	if merging != "" && err == nil {
		var m git.Merge
		var more []conflict
		if m, err = w.repo.Merge(ctx, d.Head, merging); err == nil {
			more, err = w.conflictsOf(ctx, m)
		}
		w.noted.Conflicts = append(more, w.noted.Conflicts...)
	}
	if err != nil {
		return err
	}
	conflicts, paths := w.noted.Conflicts, slices.Clone(unmerged)
	for _, c := range conflicts {
		paths = append(paths, c.Path)
	}
	var marked []string
	for _, path := range slices.Compact(slices.Sorted(slices.Values(paths))) {
		content, blob, err := w.repo.FileAt(ctx, d.Tree, path)
		now := messages.FileVersion{Path: path, Blob: blob}
		known := slices.IndexFunc(conflicts, func(c conflict) bool { return c.Path == path })
		untouched := known < 0 || conflicts[known].Blob == blob || blob == "" && exists(w.at.Top+"/"+path)
		// The index forgets a conflict on git reset too, and then has the other side's file.
		_, staged, unread := w.repo.FileAt(ctx, ":0", path)
		open := slices.Contains(unmerged, path) || conflicts[known].Carried || conflicts[known].LaidOut && staged != blob
		switch {
		case err != nil || unread != nil:
			return cmp.Or(err, unread)
		case git.HasMarkers(content):
			marked = append(marked, path)
		case untouched && open && !slices.Contains(w.approved(), now):
			d.Unresolved = append(d.Unresolved, now)
		}
	}
	if marked != nil {
		d.Refusal = &messages.TaskFailure{Detail: "these files still have conflict markers", Files: lander.Named(marked)}
	}
	return nil
}

// rewriteIndex runs a step after which the index has only the given conflicts. It notes the draft's unresolved ones
// too, and forgets the others only once the step is complete.
func (w *work) rewriteIndex(d Draft, conflicts []conflict, step func() error) error {
	for _, file := range d.Unresolved {
		conflicts = append(conflicts, conflict{FileVersion: file, Carried: true})
	}
	if w.noted.Conflicts = slices.Concat(conflicts, w.noted.Conflicts); len(w.noted.Conflicts) == 0 {
		return step()
	}
	if err := w.note(); err != nil {
		return err
	}
	if err := step(); err != nil {
		return err
	}
	for i := range conflicts {
		conflicts[i].LaidOut = true
	}
	w.noted.Conflicts = conflicts
	return w.note()
}

func pathsOf(files []messages.FileVersion) (paths []string) {
	for _, file := range files {
		paths = append(paths, file.Path)
	}
	return lander.Named(paths)
}

// wasRefused reports whether a gate, a hook or a person has refused the work. What they objected to may be in any of the agent's commits.
func (w *work) wasRefused() bool {
	return w.noted.Refused || w.task.Evidence != nil && w.task.Evidence.Status == messages.LandingFailed
}

// approved returns the contents that a person has accepted for the task's last landing.
func (w *work) approved() []messages.FileVersion {
	if w.task.Evidence == nil {
		return nil
	}
	if pull := w.openPull(); pull != nil { // What is left to the person who merges needs no second dispute.
		return slices.Concat(w.task.Evidence.Approved, pull.Unapproved)
	}
	return w.task.Evidence.Approved
}

func (w *work) privately(ctx context.Context) *lander.Private {
	if w.private == nil {
		w.private = w.target.Private(ctx)
	}
	return w.private
}

func (w *work) Screen(ctx context.Context, tip, commit string) (*messages.Hold, error) {
	return w.privately(ctx).Screen(ctx, tip, commit, w.approved())
}

func (w *work) Tip(ctx context.Context) (string, error) { return w.target.Tip(ctx) }

func (w *work) Prepare(ctx context.Context, offer *messages.Submission) error {
	if pull := w.openPull(); pull != nil {
		offer.Pull = new(*pull)
		offer.Pull.Taken = w.takenOf(ctx, pull)
	}
	return w.Lander.Prepare(ctx, w.target, offer, &w.task)
}
