package baseline

import (
	"cmp"
	"context"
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
	left, passed, touched := b, b.Idle == b.Passed || b.Idle == b.PassedAndEdited, pathsOf(edited)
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
	agents, err := w.weakening(ctx, left.Tree, left.Idle, pathsOf(edited))
	if err != nil {
		return b, err
	}
	aside, err := w.setAsideIn(ctx, b)
	if err != nil {
		return b, err
	}
	next, err := w.carry(ctx, b, b.Idle, edited, func(c snapshot.Change) bool { return committed[c.Path] })
	if err != nil {
		return b, err
	}
	// What has passed may come in by a commit. What both commits descend from is history, which the person may well check out again.
	known, unpassed := b.IdleHead, agents
	if passed {
		aside.forget(ctx, agents)
		unpassed = nil
	} else if len(agents) > 0 {
		known, _ = w.repo().Line(ctx, "merge-base", b.IdleHead, now.Head) // There may be none.
	}
	carried := next.Tree
	if next.Tree, err = aside.keepOut(ctx, b.Tree, carried, unpassed); err != nil {
		return b, err
	}
	if passed && next.Tree == carried {
		next.PassedAndEdited = now.Tree
	}
	if err = aside.add(ctx, agents, known, b.Idle); err == nil {
		next.SetAside, err = aside.store(ctx)
	}
	return next, err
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
	aside, err := w.setAsideIn(ctx, b)
	if err != nil {
		return b, err
	}
	next, err := w.carry(ctx, b, b.Tree, changes, func(snapshot.Change) bool { return true })
	if err == nil {
		next.Tree, err = aside.keepOut(ctx, b.Tree, next.Tree, nil)
	}
	if err == nil {
		next.SetAside, err = aside.store(ctx)
	}
	return next, err
}
