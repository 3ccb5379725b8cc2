package lander

import (
	"cmp"
	"context"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/internal/git"
	"github.com/crewlatch/crewlatch/messages"
)

// Find returns a landing by its id, or by a revision that names its branch's commit or the one that it added.
func (l *Lander) Find(ctx context.Context, idOrCommit string) (messages.Landing, error) {
	req := messages.GetLanding{ID: idOrCommit}
	if messages.LandingNumber(idOrCommit) == 0 {
		// A full id needs no repository, and may be of a commit that this one has not fetched.
		if req.ID, req.Commit = "", idOrCommit; len(idOrCommit) < 40 || strings.Trim(idOrCommit, "0123456789abcdef") != "" {
			if req.Commit, _ = (git.Repo{Dir: l.Dir}).ResolveCommit(ctx, idOrCommit); req.Commit == "" {
				return messages.Landing{}, messages.Errorf(messages.NotFound, "%q is neither a landing's id nor a commit; `crewlatch land list` shows the landings", messages.Clip(idOrCommit, 80))
			}
		}
	}
	return actors.AskHub(ctx, l.Hub, req)
}

// Follow is the waiting part of Land, for a landing that is known by its id.
func (l *Lander) Follow(ctx context.Context, id string, wait time.Duration, progress func(string)) (messages.Landing, error) {
	return l.follow(ctx, id, wait, progress, messages.LandingStatus.Running)
}

// FollowToEnd is Follow that also waits while the landing is blocked or awaits approval.
func (l *Lander) FollowToEnd(ctx context.Context, id string, wait time.Duration, progress func(string)) (messages.Landing, error) {
	return l.follow(ctx, id, wait, progress, func(messages.LandingStatus) bool { return true })
}

func (l *Lander) follow(ctx context.Context, id string, wait time.Duration, progress func(string), while func(messages.LandingStatus) bool) (messages.Landing, error) {
	landing, err := actors.AskHub(ctx, l.Hub, messages.GetLanding{ID: id})
	if err != nil {
		return landing, err
	}
	target, err := FindTarget(ctx, l.Root, landing.Target)
	if err == nil {
		landing, err = l.await(ctx, target, landing, wait, progress, while)
	}
	landing.Next = Next(landing)
	return landing, err
}

// Diff returns what a landing changes, with the files that need approval first.
func (l *Lander) Diff(ctx context.Context, landing messages.Landing) (string, error) {
	return DiffIn(ctx, l.Root, l.Mask, landing)
}

// DiffIn is Diff in the project at root, for one who does not work on its queue.
func DiffIn(ctx context.Context, root string, mask func(string) string, landing messages.Landing) (string, error) {
	t, err := FindTarget(ctx, root, landing.Target)
	if err != nil {
		return "", err
	}
	from, to := cmp.Or(landing.Base, git.BranchPrefix+t.Name), landing.Tested
	if landing.Base == "" && t.Remote != "" { // It has not been merged yet, and the local branch may be behind.
		if from, err = t.Tip(ctx); err != nil {
			return "", err
		}
	}
	if landing.Batch != nil || !t.Repo.HasWhole(ctx, to) { // It was merged on another machine, or with others.
		if to = landing.Head; t.Remote != "" {
			_, _ = t.Tip(ctx) // The diff says what is still missing.
			_, _ = t.Repo.Fetch(ctx, t.Remote, publishedRef(landing))
		}
	}
	first, rest := []string{"--"}, []string{"--", ":/"}
	for _, file := range landing.NeedsApproval {
		first, rest = append(first, ":(top,literal)"+t.Prefix+file.Path), append(rest, ":(top,literal,exclude)"+t.Prefix+file.Path)
	}
	var diff string
	for _, paths := range [][]string{first, rest} {
		if len(paths) == 1 {
			continue
		}
		args := slices.Concat([]string{"diff", "--no-color", "--no-ext-diff", "--no-textconv", from + "..." + to}, paths)
		part, err := git.FitPatch(messages.MaxDiffBytes, func(out io.Writer) error { return t.Repo.Stream(ctx, nil, out, args...) })
		if diff += part; err != nil {
			return "", messages.Errorf(messages.NotFound, "the commits of %s cannot be compared in this repository (%v)", landing.ID, err)
		}
	}
	return mask(diff), nil
}
