package baseline

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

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
		e.Departed = b.Brought.Commit != "" && w.word(ctx, "merge-base", b.Brought.Commit, e.Head) != b.Brought.Commit
	}
	tests := messages.TestVersion{}
	for _, line := range older {
		commit, isOlder := strings.CutPrefix(line, "-")
		if !isOlder || commit == b.Head || err != nil {
			continue
		}
		// A file that both sides have changed is left out, since its tests there may be for code that was changed here.
		if fork := w.word(ctx, "merge-base", commit, b.Head, cmp.Or(b.Target, b.Head)); fork != "" && fork != commit {
			theirs, unread := w.Changes(ctx, fork, commit)
			ours, unlisted := w.Store.Diff(ctx, fork, base)
			own := pathsOf(ours)
			for _, change := range theirs.Guarded() {
				if !own[change.Path] {
					tests[messages.GitPath(change.Path)], e.Brought.Commit = contentOf(change.New), commit
				}
			}
			err = cmp.Or(unread, unlisted)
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
