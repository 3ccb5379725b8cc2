package baseline

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/crewlatch/crewlatch/internal/snapshot"
	"github.com/crewlatch/crewlatch/messages"
)

// Brought adds to an arrival the tests of the older commits that an agent has checked out or merged. Nobody vouches
// for those, so the baseline does not take them, but an agent must not weaken them either. base is b as a tree.
func (w Work) Brought(ctx context.Context, b messages.Baseline, base string, now snapshot.State, e messages.BaselineEvent) (messages.BaselineEvent, error) {
	if b.Idle != "" || b.Head == "" || e.Head == "" || w.Gate.Tests == "" { // What a person brings, the next prompt sees.
		return e, nil
	}
	turn := append(slices.Clone(b.Turns), messages.AgentTurn{Since: time.Now()})[0]
	visits := w.visits(ctx, turn)
	left := switchedFrom(visits, b.Head)
	if !left && len(b.Brought) > 0 { // New commits without a checkout may be the same branch, squashed.
		older, _ := w.Before(ctx, e.Head, turn)
		left = older == e.Head
	}
	for _, brought := range b.Brought {
		if (left || brought.Commit == b.Merging) && !w.carries(ctx, e.Head, brought.Commit) {
			e.Departed = append(e.Departed, brought.Commit)
		}
	}
	var err error
	e.Brought, _, err = w.testsUnder(ctx, b, base, turn, visits, now, e.Merging)
	for _, f := range e.Files {
		delete(e.Brought.Tests, f.Path)
	}
	return e, err
}

// testsUnder returns the tests of the older commits that a turn's work builds on or has rewritten, where the baseline has not been
// with those, and base with these tests in it. merging is a commit that is being merged into the work, if any.
func (w Work) testsUnder(ctx context.Context, b messages.Baseline, base string, turn messages.AgentTurn, visits []visit, work snapshot.State, merging string) (under messages.BroughtTests, tree string, err error) {
	if b.Head == "" || w.Gate.Tests == "" {
		return under, base, nil
	}
	older, made, err := w.olderThan(ctx, turn, work.Head)
	if merging != "" {
		merged, _, unread := w.olderThan(ctx, turn, merging)
		older, err = append(older, merged...), cmp.Or(err, unread)
	}
	if len(made) > 0 {
		older = append(older, w.rewritten(ctx, turn, visits, work)...)
	}
	if len(older) > 1 { // A commit's tests replace those of the commits behind it.
		newest := w.words(ctx, append([]string{"merge-base", "--independent"}, older...)...)
		older = slices.DeleteFunc(older, func(commit string) bool { return newest != nil && !slices.Contains(newest, commit) })
	}
	under.Tests = messages.TestVersion{}
	for i, commit := range older {
		if commit == b.Head || slices.Contains(older[:i], commit) || err != nil {
			continue
		}
		if fork := w.word(ctx, "merge-base", commit, b.Head, cmp.Or(b.Target, b.Head)); fork != "" && fork != commit {
			var files []snapshot.File
			if files, err = w.testsOfBranch(ctx, fork, commit, base); err == nil && len(files) > 0 {
				base, err = w.Store.Edit(ctx, base, files) // The next branch may add to the same files.
			}
			for _, file := range files {
				under.Tests[messages.GitPath(file.Path)], under.Commit = contentOf(file), commit
			}
		}
	}
	if len(under.Tests) > messages.MaxBaselineFiles { // With more, no pass moves the baseline.
		under.Tests = nil
	}
	return under, base, err
}

// olderThan returns the newest commits from before a turn that some commits are or build on, and those made since.
func (w Work) olderThan(ctx context.Context, turn messages.AgentTurn, tips ...string) (older, made []string, err error) {
	lines, err := w.madeIn(ctx, strings.Join(tips, "\n"), turn, "--boundary")
	for _, line := range slices.Concat(lines, tips) {
		commit, isBoundary := strings.CutPrefix(line, "-")
		switch {
		case slices.Contains(older, commit) || slices.Contains(made, commit):
		case isBoundary || !slices.Contains(lines, commit):
			older = append(older, commit)
		default:
			made = append(made, commit)
		}
	}
	return older, made, err
}

// rewritten returns the older commits that a turn may have rebased, amended or squashed into its work, which then no longer
// has them. They are the one that was last checked out, and any that HEAD or its branch was at and the work has a copy of.
func (w Work) rewritten(ctx context.Context, turn messages.AgentTurn, visits []visit, work snapshot.State) []string {
	tips, last := w.words(ctx, "rev-parse", "--verify", "--quiet", fmt.Sprintf("@{%d}", turn.Since.Unix())), ""
	for _, v := range visits {
		if tips = append(tips, v.commit); v.checkout {
			last = cmp.Or(last, v.commit)
		}
	}
	older, _, _ := w.olderThan(ctx, turn, append(tips, work.Head)...) // git may have dropped one.
	return slices.DeleteFunc(older, func(commit string) bool {
		return commit != last && !w.carries(ctx, work.Head, commit) && !w.repeats(ctx, turn, work, commit)
	})
}

// repeats reports whether a turn's own changes have most of the code that an older commit's branch has added.
func (w Work) repeats(ctx context.Context, turn messages.AgentTurn, work snapshot.State, commit string) bool {
	ground, _ := w.Before(ctx, work.Head, turn)
	branch, err := w.Changes(ctx, w.word(ctx, "merge-base", commit, ground), commit)
	if err != nil {
		return false // They have no common commit.
	}
	added, kept, _ := w.codeKept(ctx, branch, ground, work.Tree)
	return 2*kept > added
}

// maxVisits bounds the moves of a ref that are read.
const maxVisits = 50

// visit is a move of HEAD to a commit.
type visit struct {
	commit string
	// checkout says that HEAD came from another commit by a checkout, and from names its branch before, or else that commit.
	checkout bool
	from     string
}

// reflog returns a line for each move of a ref in a turn, newest first. The ref need not exist, or have a log.
func (w Work) reflog(ctx context.Context, turn messages.AgentTurn, ref, format string) iter.Seq[string] {
	log, _ := w.repo().Run(ctx, "log", "--walk-reflogs", "--format="+format, fmt.Sprintf("--max-age=%d", turn.Since.Unix()),
		fmt.Sprintf("--max-count=%d", maxVisits), ref, "--")
	return strings.Lines(log)
}

// visits returns those of a turn, newest first.
func (w Work) visits(ctx context.Context, turn messages.AgentTurn) (visits []visit) {
	for line := range w.reflog(ctx, turn, "HEAD", "%H %gs") {
		commit, how, _ := strings.Cut(line, " ")
		from, checkout := strings.CutPrefix(how, "checkout: moving from ")
		if from, _, _ = strings.Cut(from, " "); len(visits) > 0 && visits[len(visits)-1].commit == commit {
			visits[len(visits)-1].checkout = false // A new branch goes on with the same work.
		}
		visits = append(visits, visit{commit, checkout, from})
	}
	return visits
}

// switchedFrom reports whether there has been a checkout since HEAD was last at a commit.
func switchedFrom(visits []visit, commit string) bool {
	i := slices.IndexFunc(visits, func(v visit) bool { return v.checkout || v.commit == commit })
	return i >= 0 && visits[i].commit != commit
}

// carries reports whether head has a commit, or a copy that a rebase or an amend has made of it and of most of its branch.
// A copy of the last commit alone is a backport.
func (w Work) carries(ctx context.Context, head, commit string) bool {
	log, err := w.repo().Run(ctx, "log", "--left-right", "--topo-order", "--format=%m%at %s", commit+"..."+head, "--")
	lines := strings.Split(log, "\n")
	listed, lacking, copies := setOf(lines), 0, 0
	for _, line := range lines {
		if own, lacks := strings.CutPrefix(line, "<"); lacks {
			if lacking++; listed[">"+own] {
				copies++
			} else if lacking == 1 {
				return false
			}
		}
	}
	return err == nil && (lacking == 0 || 2*copies > lacking)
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
