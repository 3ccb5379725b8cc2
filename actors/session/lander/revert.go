package lander

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/crewlatch/crewlatch/messages"
)

// UndoingsOf is Undoings for a landing and the target as it is now. One that added no commit of its own has none.
func (t *Target) UndoingsOf(ctx context.Context, landing messages.Landing) (found []Undoing, whole bool, err error) {
	tip, err := t.Tip(ctx)
	if err == nil {
		err = t.checkBrought(ctx, tip, landing)
	}
	if err == nil {
		found, err = t.Undoings(ctx, landing.Commit, landing.Commit, tip)
	}
	if found == nil || err != nil {
		return nil, false, err
	}
	left, err := t.Repo.ChangedBetween(ctx, landing.Commit+"^", landing.Commit)
	for _, u := range found {
		left = slices.DeleteFunc(left, func(file string) bool { return slices.Contains(u.Files, file) })
	}
	return found, len(left) == 0, err
}

// checkBrought fails unless a landing's commit is on the target, and is its own.
func (t *Target) checkBrought(ctx context.Context, tip string, landing messages.Landing) error {
	if held, err := t.Repo.Contains(ctx, tip, landing.Commit); err != nil {
		return err
	} else if !held {
		return messages.Errorf(messages.NotFound, "%s does not have the commit %.12s any more", t.Name, landing.Commit)
	}
	if landing.Pull.Is(messages.PullMerged) {
		return t.checkWhole(ctx, landing)
	}
	message, err := t.Repo.Run(ctx, "log", "-1", "--no-show-signature", "--format=%B", landing.Commit, "--")
	if err == nil && !strings.Contains(message, "\n"+landingTrailer+": "+landing.ID+"\n") {
		err = invalid("%s added no commit to %s, which had its change already", landing.ID, t.Name)
	}
	return err
}

// Reversal returns a commit on the target's tip that takes a landing's change back, or "" if that would change nothing.
func (t *Target) Reversal(ctx context.Context, landing messages.Landing, title string) (string, error) {
	tip, err := t.Tip(ctx)
	if err == nil {
		err = t.checkBrought(ctx, tip, landing)
	}
	if messages.CodeOf(err) == messages.NotFound {
		return "", nil
	} else if err != nil {
		return "", err
	}
	m, err := t.merger.Replay(ctx, landing.Commit, landing.Commit+"^", tip)
	if err != nil {
		return "", err
	}
	if m.Conflicts != nil {
		return "", invalid("later commits on %s have changed the same lines of %s. Revert those first, or revert %.12s with git and run this again",
			t.Name, strings.Join(Named(m.Conflicts), ", "), landing.Commit)
	}
	if before, err := t.Repo.Resolve(ctx, tip+"^{tree}"); before == m.Tree || err != nil {
		return "", err
	}
	return Commit(ctx, t.Repo, m.Tree, fmt.Sprintf("Revert \"%s\"\n\nThis reverts commit %s.\n", title, landing.Commit), tip)
}
