package baseline

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/crewlatch/crewlatch/internal/baseline/machine"
	"github.com/crewlatch/crewlatch/internal/snapshot"
	"github.com/crewlatch/crewlatch/messages"
)

// putAway adds to a look what agents have committed or stashed since the last, and the work tree may not show. It would
// otherwise count as the work of the person who checks it out or pops it. base is the baseline b as a tree.
func (w Work) putAway(ctx context.Context, b messages.Baseline, base string, now snapshot.State, e messages.BaselineEvent) (messages.BaselineEvent, error) {
	turn := append(slices.Clone(b.Turns), messages.AgentTurn{})[0]
	if turn.Since = cmp.Or(b.HeldAt, turn.Since); turn.Since.IsZero() || !w.Store.CommittedSince(turn.Since) {
		return e, nil
	}
	visits := w.visits(ctx, turn)
	b.Target = b.Merged // The target's later tests do not arrive while the work is away.
	for _, tip := range w.keptTips(ctx, turn, visits) {
		_, made, err := w.olderThan(ctx, turn, tip)
		if err != nil {
			return e, err
		}
		if len(made) == 0 {
			continue
		}
		if unseen, err := w.Store.Diff(ctx, now.Tree, tip); err == nil && len(unseen) == 0 {
			continue
		}
		until := max(slices.IndexFunc(visits, func(v visit) bool { return v.commit == tip }), 0)
		under, old, err := w.testsUnder(ctx, b, base, turn, visits[until:], snapshot.State{Head: tip, Tree: tip}, "")
		if err != nil {
			return e, err
		}
		changes, err := w.changesIn(ctx, tip, made, old, under.Tests)
		if err != nil {
			return e, err
		}
		held, err := w.heldOf(ctx, changes)
		if err != nil {
			return e, err
		}
		before, left, lacked := messages.TestVersion{}, messages.TestVersion{}, false
		for _, f := range changes.Facts() {
			if f.Guarded {
				before[f.Path] = f.Old
			}
		}
		for _, f := range held {
			if e.PutAway = append(e.PutAway, f); f.Guarded && f.New.Blob != "" {
				left[f.Path] = f.New
			}
			_, fromBranch := under.Tests[f.Path]
			lacked = lacked || fromBranch
		}
		if lacked && len(e.Away) < messages.MaxShelved {
			e.Away = append(e.Away, messages.Shelf{Commit: tip, Left: left, Earlier: []messages.TestVersion{before}})
		}
	}
	return e, nil
}

// Staged returns those of a lap's refused changes that are staged or committed. git can bring them back after the agent has undone them.
func (w Work) Staged(ctx context.Context, refused []snapshot.Change) (staged []messages.FileFact) {
	if refused = refused[:min(len(refused), messages.MaxUnaccepted)]; len(refused) == 0 || !w.Store.InRepository() {
		return nil
	}
	var paths []string
	for _, change := range refused {
		paths = append(paths, ":(literal)"+change.Path)
	}
	entries, _ := w.repo().IndexEntries(ctx, paths...) // An index that cannot be read brings nothing back.
	index := map[string]string{}
	for _, entry := range entries {
		index[entry.Path] = entry.Blob
	}
	for _, c := range refused {
		if index[c.Path] == c.New.Blob {
			staged = append(staged, messages.FileFact{Path: messages.GitPath(c.Path), Old: contentOf(c.Old), New: contentOf(c.New), Guarded: true})
		}
	}
	return staged
}

// broughtBack returns the commits of the shelves with a held file that a person has checked out or merged.
func (w Work) broughtBack(ctx context.Context, b messages.Baseline, head string) (commits []string) {
	for _, shelf := range b.Shelved {
		if shelf.Commit != "" && machine.HoldsFrom(b, shelf) && w.carries(ctx, head, shelf.Commit) && !w.mergedByOthers(ctx, head, shelf.Commit) {
			commits = append(commits, shelf.Commit)
		}
	}
	return commits
}

// repeatsUnaccepted reports whether a file has gained a change that it was once held or refused for.
func (w Work) repeatsUnaccepted(ctx context.Context, b messages.Baseline, f messages.FileFact) bool {
	return slices.ContainsFunc(b.Unaccepted, func(change messages.FileFact) bool {
		if change.Path != f.Path {
			return false
		}
		var files []snapshot.File
		for _, content := range []messages.Content{change.Old, change.New, f.Old, f.New} {
			files = append(files, snapshot.File{Path: string(f.Path), Mode: content.Mode, Blob: content.Blob})
		}
		texts, err := w.Store.ReadAll(ctx, files) // A change that git has dropped cannot come back.
		return err == nil && machine.RepeatsEdit(texts[0], texts[1], texts[2], texts[3])
	})
}

// keptTips returns a turn's stashes, and those of the commits that it has visited which a ref points at or which it has left without a branch.
func (w Work) keptTips(ctx context.Context, turn messages.AgentTurn, visits []visit) (tips []string) {
	for line := range w.reflog(ctx, turn, "refs/stash", "%H %P") {
		commits := strings.Fields(line) // A third parent has the untracked files.
		tips = slices.Concat(tips, commits[:1], commits[min(len(commits), 3):])
	}
	refs := []string{"for-each-ref", "--format=%(objectname)"}
	for i, v := range visits {
		if refs = append(refs, "--points-at="+v.commit); i > 0 && visits[i-1].checkout && visits[i-1].from == v.commit {
			tips = append(tips, v.commit)
		}
	}
	if len(visits) > 0 {
		tips = append(tips, w.words(ctx, refs...)...)
	}
	slices.Sort(tips)
	return slices.Compact(tips)
}

// changesIn returns the changes of some commits that have led to tip. old has the tests that those began with, of which a branch had some.
func (w Work) changesIn(ctx context.Context, tip string, made []string, old string, branch messages.TestVersion) (Changes, error) {
	own, unlisted := w.changedBy(ctx, made)
	all, err := w.Store.Diff(ctx, old, tip)
	work, unwritten := w.Accept(ctx, old, slices.DeleteFunc(all, func(c snapshot.Change) bool {
		_, had := branch[messages.GitPath(c.Path)]
		return !had && !own[messages.GitPath(c.Path)]
	}))
	if err = cmp.Or(unlisted, err, unwritten); err != nil {
		return Changes{}, err
	}
	return w.Changes(ctx, old, work)
}

// heldOf returns the files to hold for changes that are put away. Tests that are only added need no holding, unless failures may be known.
func (w Work) heldOf(ctx context.Context, changes Changes) ([]messages.FileFact, error) {
	added, err := w.onlyAddedTo(ctx, changes)
	return slices.DeleteFunc(changes.Facts(), func(f messages.FileFact) bool {
		return !machine.Holds(w.Gate, f) || added[f.Path] && !w.Gate.AllowKnownFailures
	}), err
}
