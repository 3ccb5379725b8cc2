package baseline

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/crewlatch/crewlatch/internal/git"
	"github.com/crewlatch/crewlatch/internal/project"
	"github.com/crewlatch/crewlatch/internal/snapshot"
	"github.com/crewlatch/crewlatch/internal/testrunner"
	"github.com/crewlatch/crewlatch/messages"
)

func (w Work) repo() git.Repo { return git.Repo{Dir: w.Store.Top} }

// merged returns the newest commit of the target, here or on its remote, that head has. It is empty if there is none.
func (w Work) merged(ctx context.Context, head string) string {
	if head == "" {
		return ""
	}
	target := w.Target
	if target == "" {
		target, _ = w.repo().DefaultBranch(ctx) // Without one nothing arrives from it.
	}
	tips, _ := w.repo().Run(ctx, "for-each-ref", "--format=%(objectname)", "refs/heads/"+target, "refs/remotes/*/"+target)
	if target == "" || tips == "" {
		return ""
	}
	base, _ := w.repo().Line(ctx, append([]string{"merge-base", head}, strings.Fields(tips)...)...)
	return base
}

// Fresh returns the baseline of a work tree in which all is a person's doing.
func (w Work) Fresh(ctx context.Context, now snapshot.State) messages.Baseline {
	return messages.Baseline{Tree: now.Tree, Head: now.Head, Merged: w.merged(ctx, now.Head)}
}

// CreatedAt returns the commit at which a linked work tree was made, if that was recent enough to be within an agent's turn.
func CreatedAt(ctx context.Context, top string) string {
	if !project.IsLinkedWorkTree(top) {
		return ""
	}
	log, _ := git.Repo{Dir: top}.Line(ctx, "reflog", "--date=unix", "--format=%H %gd", "HEAD") // Without a reflog it is not known.
	commit, when, _ := strings.Cut(log[strings.LastIndexByte(log, '\n')+1:], " HEAD@{")
	if seconds, err := strconv.ParseInt(strings.TrimSuffix(when, "}"), 10, 64); err != nil || time.Since(time.Unix(seconds, 0)) > messages.MaxTurnAge {
		return ""
	}
	return commit
}

// Recover returns the baseline of a work tree in which an agent may have acted before one was taken. That is the commit
// created, if it is not empty, or else HEAD. New tests are taken up where they cannot weaken the old. Without created,
// so are the protected files, since a person's uncommitted settings are the usual case.
func (w Work) Recover(ctx context.Context, now snapshot.State, created string) (messages.Baseline, error) {
	start := created
	if created == "" {
		start = now.Head
	}
	if start == "" {
		return w.Fresh(ctx, now), nil
	}
	changes, err := w.Changes(ctx, start, now.Tree)
	if err != nil {
		return messages.Baseline{}, err
	}
	taken := slices.DeleteFunc(changes.Protected, func(c snapshot.Change) bool {
		return created != "" && (c.Old.Blob != "" || c.Path != w.settingsFile())
	})
	if created == "" && changes.onlyAddTests() {
		for _, change := range changes.Tests {
			taken = append(taken, change.Change)
		}
	}
	b := messages.Baseline{Head: start, Merged: w.merged(ctx, start)}
	if b.Tree, err = w.Accept(ctx, start, taken); err != nil {
		return b, err
	}
	return w.TakeUpTarget(ctx, b, now)
}

// carry makes in the baseline the changes that were made to the tree from.
func (w Work) carry(ctx context.Context, b messages.Baseline, from string, changes []snapshot.Change, whole func(snapshot.Change) bool) (messages.Baseline, error) {
	own, err := w.Store.Diff(ctx, from, b.Tree)
	differs := map[string]snapshot.File{}
	for _, change := range own {
		differs[change.Path] = change.New
	}
	files := make([]snapshot.File, len(changes))
	for i := 0; i < len(changes) && err == nil; i++ {
		change := changes[i]
		if ours, found := differs[change.Path]; found && !whole(change) {
			files[i], err = w.Store.Carry(ctx, ours, change)
		} else {
			files[i] = change.New
		}
		if w.suite.KindOf(change.Path) != testrunner.Source {
			b.Proven = "" // Tests may have been removed on purpose.
		}
	}
	if err == nil {
		b.Tree, err = w.Store.Edit(ctx, b.Tree, files)
	}
	return b, err
}

// TakeUpTarget moves the baseline by the commits that have arrived from the target branch. A commit that was made in this
// work tree has not arrived, even if it is on that branch, so the files that it touched stay as they were.
func (w Work) TakeUpTarget(ctx context.Context, b messages.Baseline, now snapshot.State) (messages.Baseline, error) {
	if now.Head == b.Head {
		return b, nil
	}
	was, merged := b.Merged, w.merged(ctx, now.Head)
	if b.Head = now.Head; was == "" || merged == "" || merged == was {
		return b, ctx.Err()
	}
	if _, err := w.repo().Run(ctx, "merge-base", "--is-ancestor", was, merged); err != nil {
		return b, ctx.Err()
	}
	own, err := w.touchedHere(ctx, was+".."+merged)
	if err != nil {
		return b, err
	}
	arrived, err := w.Store.Diff(ctx, was, merged)
	if err != nil {
		return b, err
	}
	b.Merged = merged
	arrived = slices.DeleteFunc(arrived, func(c snapshot.Change) bool { return own[c.Path] })
	return w.carry(ctx, b, was, arrived, func(snapshot.Change) bool { return false })
}

// touchedHere returns the files of those commits in a range that HEAD's reflog does not show to have come from elsewhere.
func (w Work) touchedHere(ctx context.Context, commits string) (map[string]bool, error) {
	log, _ := w.repo().Run(ctx, "reflog", "--format=%H %gs", "HEAD")
	made := map[string]bool{}
	for line := range strings.Lines(log) {
		commit, action, _ := strings.Cut(line, " ")
		action, _, _ = strings.Cut(action, ":")
		verb, _, _ := strings.Cut(action, " ")
		replayed := strings.HasSuffix(action, ")") && !slices.ContainsFunc([]string{"(start)", "(finish)", "(abort)"}, func(step string) bool { return strings.HasSuffix(action, step) })
		made[commit] = made[commit] || replayed || slices.Contains([]string{"commit", "cherry-pick", "revert", "am"}, verb)
	}
	inRange, err := w.repo().Run(ctx, "rev-list", commits)
	var own, names strings.Builder
	for commit := range strings.FieldsSeq(inRange) {
		if made[commit] || log == "" {
			own.WriteString(commit + "\n")
		}
	}
	if err == nil && own.Len() > 0 {
		err = w.repo().Stream(ctx, strings.NewReader(own.String()), &names, "diff-tree", "--stdin", "-r", "-z", "-c", "--no-renames", "--no-commit-id", "--name-only")
	}
	touched := map[string]bool{}
	for name := range strings.SplitSeq(names.String(), "\x00") {
		touched[name] = true
	}
	return touched, err
}

// TakeUpPerson moves the baseline by what has changed since the last agent left the work tree. Of a file that the person
// edited, only their lines are taken, so what an agent did to it stays the agent's. One that they changed and committed, or checked
// out, is taken whole. So is an agent's work that they commit, if it has passed.
func (w Work) TakeUpPerson(ctx context.Context, b messages.Baseline, now snapshot.State) (messages.Baseline, error) {
	edited, err := w.Store.Diff(ctx, b.Idle, now.Tree)
	if err != nil {
		return b, err
	}
	committed := map[string]bool{}
	if now.Head != b.IdleHead && now.Head != "" {
		before, err := w.Store.Edit(ctx, b.IdleHead, nil)
		if err != nil {
			return b, err
		}
		moved, err := w.Store.Diff(ctx, before, now.Head)
		if err != nil {
			return b, err
		}
		touched := map[string]bool{}
		for _, change := range edited {
			touched[change.Path] = true
		}
		for _, change := range moved {
			if _, dirty := slices.BinarySearch(now.Dirty, change.Path); !dirty && (touched[change.Path] || b.Idle == b.Passed) {
				committed[change.Path], edited = true, append(edited, change)
			}
		}
		b.Head, b.Merged = now.Head, w.merged(ctx, now.Head)
	}
	if len(edited) == 0 {
		return b, nil
	}
	return w.carry(ctx, b, b.Idle, edited, func(c snapshot.Change) bool { return committed[c.Path] })
}

// TakeUpPersonSince is TakeUpPerson where only the time at which the last agent left is known. It goes by the times of files and commits.
func (w Work) TakeUpPersonSince(ctx context.Context, b messages.Baseline, now snapshot.State, left time.Time) (messages.Baseline, error) {
	changes, err := w.Store.Diff(ctx, b.Tree, now.Tree)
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
	return w.carry(ctx, b, b.Tree, changes, func(snapshot.Change) bool { return true })
}
