package baseline

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/crewlatch/crewlatch/internal/snapshot"
	"github.com/crewlatch/crewlatch/messages"
)

// TakeUpPerson moves the baseline by what has changed since the last agent left the work tree. Of a file that the person
// edited, only their lines are taken, so what an agent did to it stays the agent's. One that they changed and committed, or checked
// out, is taken whole, but for an agent's weakening of it that has not passed. An agent's work that they commit is taken if it has passed.
func (w Work) TakeUpPerson(ctx context.Context, b messages.Baseline, now snapshot.State) (messages.Baseline, error) {
	tree, err := w.withoutConflicts(ctx, now)
	if err != nil || now.Tree == b.Idle && now.Head == b.IdleHead {
		return b, err
	}
	edited, err := w.Store.Diff(ctx, b.Idle, tree)
	if err != nil {
		return b, err
	}
	passed, touched := b.Idle == b.Passed, pathsOf(edited)
	var unpassed []snapshot.Change
	if !passed {
		if unpassed, err = w.weakening(ctx, b.Tree, b.Idle, touched); err != nil {
			return b, err
		}
	}
	committed := map[string]bool{}
	if now.Head != b.IdleHead && now.Head != "" {
		moved, err := w.since(ctx, b.IdleHead, now.Head)
		if err != nil {
			return b, err
		}
		for _, change := range moved {
			if _, dirty := slices.BinarySearch(now.Dirty, change.Path); !dirty && (touched[change.Path] || passed) {
				committed[change.Path], edited = true, append(edited, change)
			}
		}
		if b, err = w.TakeUpTarget(ctx, b, now); err != nil {
			return b, err
		}
		b.Merged = w.merged(ctx, now.Head) // A person may also go back.
	}
	if len(edited) == 0 {
		return b, nil
	}
	next, err := w.carry(ctx, b, b.Idle, edited, func(c snapshot.Change) bool { return committed[c.Path] })
	if err == nil {
		next.Tree, err = w.withoutUnpassed(ctx, b, next.Tree, unpassed)
	}
	if err == nil {
		next.SetAside, err = w.setAside(ctx, b, now, unpassed)
	}
	return next, err
}

// weakening returns the changes to some files that could make the gate easier if the baseline had them. An added test cannot.
// Source can where known failures are allowed, since what it breaks would be known.
func (w Work) weakening(ctx context.Context, base, now string, among map[string]bool) ([]snapshot.Change, error) {
	changes, err := w.Changes(ctx, base, now)
	risky := pathsOf(changes.Protected)
	for _, test := range changes.Tests {
		if err == nil && among[test.Path] && !risky[test.Path] {
			var kept bool
			kept, err = w.keepOldTests(ctx, Changes{Tests: []TestChange{test}})
			risky[test.Path] = !kept
		}
	}
	return slices.DeleteFunc(changes.All, func(c snapshot.Change) bool {
		weakens, judged := risky[c.Path]
		return !among[c.Path] || !weakens && (judged || !w.Gate.AllowKnownFailures)
	}), err
}

// since is Diff from a commit that may be empty.
func (w Work) since(ctx context.Context, commit, to string) ([]snapshot.Change, error) {
	from, err := w.Store.Edit(ctx, commit, nil)
	if err != nil {
		return nil, err
	}
	return w.Store.Diff(ctx, from, to)
}

func pathsOf(changes []snapshot.Change) map[string]bool {
	paths := make(map[string]bool, len(changes))
	for _, change := range changes {
		paths[change.Path] = true
	}
	return paths
}

// setAside adds work that has not passed to what the baseline remembers, in place of earlier work on the same files.
// It leaves out a version that the commits before and after the person's move both descend from: that is history, and they may well check it out.
func (w Work) setAside(ctx context.Context, b messages.Baseline, now snapshot.State, unpassed []snapshot.Change) (messages.TreeChange, error) {
	if len(unpassed) == 0 {
		return b.SetAside, nil
	}
	common, _ := w.repo().Line(ctx, "merge-base", b.IdleHead, now.Head) // There may be none.
	made, err := w.since(ctx, common, b.Idle)
	var before, after []snapshot.File
	isNew := pathsOf(made)
	for _, change := range unpassed {
		if isNew[change.Path] {
			before, after = append(before, change.Old), append(after, change.New)
		}
	}
	if err != nil || before == nil {
		return b.SetAside, err
	}
	var aside messages.TreeChange
	var afterErr error
	aside.Before, err = w.Store.Edit(ctx, b.SetAside.Before, before)
	aside.After, afterErr = w.Store.Edit(ctx, b.SetAside.After, after)
	return aside, errors.Join(err, afterErr)
}

// withoutUnpassed returns the tree that is to follow b's, without the agents' work that would come in with it: that in unpassed, and that which was set aside.
// Only the whole of the work on a file counts as come back, since a person may well write some of the same lines.
func (w Work) withoutUnpassed(ctx context.Context, b messages.Baseline, tree string, unpassed []snapshot.Change) (string, error) {
	aside, err := w.Store.Diff(ctx, b.SetAside.Before, b.SetAside.After)
	if err != nil || len(aside)+len(unpassed) == 0 {
		return tree, err
	}
	byPath := map[string][]snapshot.Change{}
	for _, work := range slices.Concat(unpassed, aside) {
		byPath[work.Path] = append(byPath[work.Path], work)
	}
	incoming, err := w.Store.Diff(ctx, b.Tree, tree)
	var undone []snapshot.File
	for _, change := range incoming {
		for _, work := range byPath[change.Path] {
			if err == nil && w.holds(ctx, change.New, work) && !w.holds(ctx, change.Old, work) {
				change.New, err = w.Store.Carry(ctx, change.New, snapshot.Change{Path: work.Path, Old: work.New, New: work.Old})
				undone = append(undone, change.New)
			}
		}
	}
	if err != nil {
		return tree, err
	}
	return w.Store.Edit(ctx, tree, undone)
}

// holds reports whether a file has all of a change that was made to another version of it. It has not if git has dropped those versions since.
func (w Work) holds(ctx context.Context, file snapshot.File, change snapshot.Change) bool {
	with, err := w.Store.Carry(ctx, file, change)
	return err == nil && with.Blob == file.Blob
}

// conflict matches what git writes where two sides disagree. Its group is the side that was being merged in.
const conflict = `(?ms)^<{7} .*?^={7}\r?\n(.*?)^>{7} [^\n]*\n`

// withoutConflicts returns the work tree with the incoming side of each open conflict. A test file with git's markers in it could never pass.
func (w Work) withoutConflicts(ctx context.Context, now snapshot.State) (string, error) {
	if len(now.Unmerged) == 0 {
		return now.Tree, nil
	}
	changes, err := w.since(ctx, now.Head, now.Tree)
	var files []snapshot.File
	for _, change := range changes {
		if change.New.Regular() && slices.Contains(now.Unmerged, change.Path) {
			files = append(files, change.New)
		}
	}
	contents, readErr := w.Store.ReadAll(ctx, files)
	err, markers := cmp.Or(err, readErr), regexp.MustCompile(conflict)
	for i := 0; i < len(files) && err == nil; i++ {
		files[i].Blob, err = w.Store.Write(ctx, markers.ReplaceAll(contents[i], []byte("$1")))
	}
	if err != nil {
		return "", err
	}
	return w.Store.Edit(ctx, now.Tree, files)
}

// TakeUpPersonSince is TakeUpPerson where only the time at which the last agent left is known. It goes by the times of files and commits.
func (w Work) TakeUpPersonSince(ctx context.Context, b messages.Baseline, now snapshot.State, left time.Time) (messages.Baseline, error) {
	tree, err := w.withoutConflicts(ctx, now)
	if err != nil {
		return b, err
	}
	changes, err := w.Store.Diff(ctx, b.Tree, tree)
	if err != nil {
		return b, err
	}
	var committed []string
	if now.Head != "" { // A commit's time has whole seconds.
		committed, _ = w.repo().Fields(ctx, "log", "-z", "--format=", "--name-only", "--no-renames", fmt.Sprintf("--since=@%d", left.Unix()+1), now.Head)
	}
	changes = slices.DeleteFunc(changes, func(c snapshot.Change) bool {
		var st unix.Stat_t
		_, dirty := slices.BinarySearch(now.Dirty, c.Path)
		edited := unix.Lstat(w.Store.Top+"/"+c.Path, &st) == nil && time.Unix(st.Ctim.Unix()).After(left)
		return !edited && (dirty || !slices.Contains(committed, c.Path))
	})
	next, err := w.carry(ctx, b, b.Tree, changes, func(snapshot.Change) bool { return true })
	if err == nil {
		next.Tree, err = w.withoutUnpassed(ctx, b, next.Tree, nil)
	}
	return next, err
}
