package baseline

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"time"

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
func (w Work) Fresh(ctx context.Context, now snapshot.State) (messages.Baseline, error) {
	tree, err := w.withoutConflicts(ctx, now)
	return messages.Baseline{Tree: tree, Head: now.Head, Merged: w.merged(ctx, now.Head)}, err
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
		return w.Fresh(ctx, now)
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
			b.Proven, b.Passed = "", "" // Tests may have been removed on purpose, or added.
		}
	}
	if err == nil {
		b.Tree, err = w.Store.Edit(ctx, b.Tree, files)
	}
	return b, err
}

// TakeUpTarget moves the baseline by the commits that have arrived from the target branch. A commit that was made in this
// work tree has not arrived, even if it is on that branch, so its changes stay out.
func (w Work) TakeUpTarget(ctx context.Context, b messages.Baseline, now snapshot.State) (messages.Baseline, error) {
	if now.Head == b.Head {
		return b, nil
	}
	was, merged := b.Merged, w.merged(ctx, now.Head)
	if b.Head = now.Head; was == "" || merged == "" || merged == was {
		return b, ctx.Err()
	}
	// A rebase or an amend may have rewritten the commits that were taken up. Their changes stay.
	if was, _ = w.repo().Line(ctx, "merge-base", was, merged); was == "" || was == merged {
		return b, ctx.Err()
	}
	arrived, err := w.arrived(ctx, was, merged)
	if err != nil {
		return b, err
	}
	b.Merged = merged
	return w.carry(ctx, b, was, arrived, func(snapshot.Change) bool { return false })
}

// arrived returns the changes from one commit to a later one, without those of the commits that were made here.
func (w Work) arrived(ctx context.Context, from, to string) ([]snapshot.Change, error) {
	touched, foreign, err := w.touchedHere(ctx, from+".."+to)
	if err != nil {
		return nil, err
	}
	changes, err := w.Store.Diff(ctx, from, to)
	shared := map[string]*snapshot.File{}
	for i, change := range changes {
		if touched[change.Path] {
			changes[i].New, shared[change.Path] = change.Old, &changes[i].New
		}
	}
	var steps []snapshot.Change
	if err == nil && len(shared) > 0 && len(foreign) > 0 {
		steps, err = w.Store.Made(ctx, foreign)
	}
	for _, step := range steps {
		if file := shared[step.Path]; file != nil && err == nil {
			*file, err = w.Store.Carry(ctx, *file, step)
		}
	}
	return slices.DeleteFunc(changes, func(c snapshot.Change) bool { return c.Old == c.New }), err
}

// touchedHere returns the files of those commits in a range that HEAD's reflog does not show to have come from elsewhere, and the other commits, oldest first.
func (w Work) touchedHere(ctx context.Context, commits string) (touched map[string]bool, foreign []string, err error) {
	log, _ := w.repo().Run(ctx, "reflog", "--format=%H %gs", "HEAD")
	made := map[string]bool{}
	for line := range strings.Lines(log) {
		commit, action, _ := strings.Cut(line, " ")
		action, _, _ = strings.Cut(action, ":")
		verb, _, _ := strings.Cut(action, " ")
		replayed := strings.HasSuffix(action, ")") && !slices.ContainsFunc([]string{"(start)", "(finish)", "(abort)"}, func(step string) bool { return strings.HasSuffix(action, step) })
		made[commit] = made[commit] || replayed || slices.Contains([]string{"commit", "cherry-pick", "revert", "am"}, verb)
	}
	inRange, err := w.repo().Run(ctx, "rev-list", "--reverse", "--topo-order", commits)
	var own, names strings.Builder
	for commit := range strings.FieldsSeq(inRange) {
		if made[commit] || log == "" {
			own.WriteString(commit + "\n")
		} else {
			foreign = append(foreign, commit)
		}
	}
	if err == nil && own.Len() > 0 {
		err = w.repo().Stream(ctx, strings.NewReader(own.String()), &names, "diff-tree", "--stdin", "-r", "-z", "-c", "--no-renames", "--no-commit-id", "--name-only")
	}
	touched = map[string]bool{}
	for name := range strings.SplitSeq(names.String(), "\x00") {
		touched[name] = true
	}
	return touched, foreign, err
}
