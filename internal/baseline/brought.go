package baseline

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/crewlatch/crewlatch/internal/snapshot"
	"github.com/crewlatch/crewlatch/messages"
)

// Brought adds to an arrival the tests of the older commits that an agent has checked out or merged. Nobody vouches
// for those, so the baseline does not take them, but an agent must not weaken them either. base is b as a tree.
func (w Work) Brought(ctx context.Context, b messages.Baseline, base string, e messages.BaselineEvent) (messages.BaselineEvent, error) {
	if b.Idle != "" || b.Head == "" || e.Head == "" || w.Gate.Tests == "" { // What a person brings, the next prompt sees.
		return e, nil
	}
	turn := append(slices.Clone(b.Turns), messages.AgentTurn{Since: time.Now()})[0]
	older, err := w.madeIn(ctx, e.Head, turn, "--boundary")
	if len(older) == 0 {
		older = []string{"-" + e.Head}
	}
	visits := w.visits(ctx, turn)
	// New commits without a checkout may be the same branch, squashed.
	if older[0] == "-"+e.Head || switchedFrom(visits, b.Head) {
		for _, brought := range b.Brought {
			if !w.carries(ctx, e.Head, brought.Commit) {
				e.Departed = append(e.Departed, brought.Commit)
			}
		}
	}
	for _, v := range slices.Backward(visits) { // A branch that has been rebased or amended is no longer among head's commits.
		if v.checkout && !slices.Contains(older, v.commit) && w.word(ctx, "merge-base", v.commit, e.Head) != v.commit && w.carries(ctx, e.Head, v.commit) {
			if made, unread := w.madeIn(ctx, v.commit, turn, "--max-count=1"); unread == nil && len(made) == 0 {
				older = append(older, "-"+v.commit)
			}
		}
	}
	tests := messages.TestVersion{}
	for _, line := range older {
		commit, isOlder := strings.CutPrefix(line, "-")
		if !isOlder || commit == b.Head || err != nil {
			continue
		}
		if fork := w.word(ctx, "merge-base", commit, b.Head, cmp.Or(b.Target, b.Head)); fork != "" && fork != commit {
			var files []snapshot.File
			files, err = w.testsOfBranch(ctx, fork, commit, base)
			for _, file := range files {
				tests[messages.GitPath(file.Path)], e.Brought.Commit = contentOf(file), commit
			}
		}
	}
	for _, f := range e.Files {
		delete(tests, f.Path)
	}
	if len(tests) <= messages.MaxBaselineFiles { // With more, no pass moves the baseline.
		e.Brought.Tests = tests
	}
	return e, err
}

// maxVisits bounds the moves of HEAD that are read.
const maxVisits = 50

// visit is a move of HEAD to a commit.
type visit struct {
	commit   string
	checkout bool
}

// visits returns those of a turn, newest first.
func (w Work) visits(ctx context.Context, turn messages.AgentTurn) (visits []visit) {
	log, _ := w.repo().Run(ctx, "log", "--walk-reflogs", "--format=%H %gs", fmt.Sprintf("--max-age=%d", turn.Since.Unix()),
		fmt.Sprintf("--max-count=%d", maxVisits), "HEAD", "--") // A repository need not have a reflog.
	for line := range strings.Lines(log) {
		commit, how, _ := strings.Cut(line, " ")
		visits = append(visits, visit{commit, strings.HasPrefix(how, "checkout:")})
	}
	return visits
}

// switchedFrom reports whether there has been a checkout since HEAD was last at a commit.
func switchedFrom(visits []visit, commit string) bool {
	i := slices.IndexFunc(visits, func(v visit) bool { return v.checkout || v.commit == commit })
	return i >= 0 && visits[i].commit != commit
}

// carries reports whether head has a commit, or a copy that a rebase or an amend has made of it.
func (w Work) carries(ctx context.Context, head, commit string) bool {
	const format = "--format=%at %s"
	own, err := w.repo().Run(ctx, "log", format, "--max-count=1", commit, "--")
	all, _ := w.repo().Run(ctx, "log", format, head, "--not", commit+"^@", "--")
	return err == nil && slices.Contains(strings.Split(all, "\n"), strings.TrimSuffix(own, "\n"))
}

// testsOfBranch returns the guarded files that have changed from fork to tip, as a merge into base has them. In a conflict
// they are the branch's if base has only added lines. Otherwise they are left out: their code may have changed here.
func (w Work) testsOfBranch(ctx context.Context, fork, tip, base string) (files []snapshot.File, err error) {
	theirs, err := w.Changes(ctx, fork, tip)
	if err != nil || len(theirs.Guarded()) == 0 {
		return nil, err
	}
	merge, err := w.Store.Replay(ctx, fork, tip, base)
	if err != nil {
		return nil, err
	}
	merged, err := w.Store.Diff(ctx, base, merge.Tree)
	for _, their := range theirs.Guarded() {
		i := slices.IndexFunc(merged, func(c snapshot.Change) bool { return c.Path == their.Path })
		switch {
		case i < 0:
		case !slices.Contains(merge.Conflicts, their.Path):
			files = append(files, merged[i].New)
		case their.Old.Regular() && merged[i].Old.Regular():
			contents, err := w.Store.ReadAll(ctx, []snapshot.File{their.Old, merged[i].Old})
			if err != nil {
				return nil, err
			}
			if w.suite.OnlyAddsLines(their.Path, contents[0], contents[1]) {
				files = append(files, their.New)
			}
		}
	}
	return files, err
}
