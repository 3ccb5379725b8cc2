package lander

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/internal/forge"
	"github.com/crewlatch/crewlatch/internal/git"
	"github.com/crewlatch/crewlatch/internal/settings"
	"github.com/crewlatch/crewlatch/messages"
)

// maxLandingsSearched bounds how far back a branch's pull requests are looked for.
const maxLandingsSearched = 10 * messages.MaxLandingLimit

// Pulls is the queue's last step where the target takes pull requests. It serves one round.
type Pulls struct {
	repository
	land *settings.Land
	site forge.Site
	// forge is nil for a remote that is on none.
	forge forge.Forge
	// asked is the landing whose merge the round has last asked for.
	asked string
}

func (r repository) PullRequests() *Pulls {
	if r.Remote == "" {
		return nil
	}
	return &Pulls{repository: r}
}

// sites remembers which forge each remote is on, so that a session asks a host only once.
type sites struct{ found sync.Map }

// Site returns the forge that a remote is on, or forge.ErrNone. web is forge in [land].
func (l *Lander) Site(ctx context.Context, repo git.Repo, remote, web string) (forge.Site, error) {
	address, err := repo.Line(ctx, "ls-remote", "--get-url", "--", remote)
	if err != nil {
		return forge.Site{}, err
	}
	key := [2]string{address, web}
	if site, known := l.sites.found.Load(key); known {
		return site.(forge.Site), nil
	}
	site, err := forge.Locate(ctx, address, web)
	if err == nil {
		l.sites.found.Store(key, site)
	}
	return site, err
}

// connect finds the forge. A remote that is on none is no failure, and a rate limit that lasts until later is one.
func (p *Pulls) connect(ctx context.Context, limited time.Time) (err error) {
	if time.Now().Before(limited) {
		return &forge.Error{RetryAt: limited}
	}
	if p.site, err = p.lander.Site(ctx, p.Repo, p.Remote, p.land.Forge); err == nil {
		p.forge, _, err = p.site.Connect(ctx)
	}
	if errors.Is(err, forge.ErrNone) {
		return nil
	}
	return err
}

func forgeCause(err error) messages.BlockCause {
	if forge.Refusal(err).RetryAt.IsZero() {
		return messages.BlockedByRemote
	}
	return messages.BlockedByRateLimit
}

func (p *Pulls) readSettings(ctx context.Context, tip string) error {
	project, err := p.Settings(ctx, tip)
	if err == nil {
		p.land = project.Land
	}
	return err
}

// isAside reports whether the target is a branch that gathers work for one pull request: the project lands through
// pull requests, and this is neither its own target nor a branch of its remote. Work lands on it here, and is not pushed.
func (t *Target) isAside(ctx context.Context, declared *settings.Land) (bool, error) {
	if !t.ViaPulls || t.Name == declared.Target {
		return false, nil
	}
	if main, err := t.Repo.DefaultBranch(ctx); err != nil || declared.Target == "" && (main == t.Name || main == "") {
		return false, err
	}
	tracked, err := t.Repo.ResolveCommit(ctx, "refs/remotes/"+t.Remote+"/"+t.Name)
	return tracked == "", err
}

// BranchHead returns the commit at which the remote has a pull request's branch, or "".
func (t *Target) BranchHead(ctx context.Context, pull *messages.PullRequest) (string, error) {
	return t.Repo.Fetch(ctx, t.Remote, git.BranchPrefix+pull.Branch)
}

// Since returns commits with the trees of ours and theirs that both descend from base, where the repository has that.
// Their merge joins what each has changed since, although one may have replaced base and the other rebased it.
func (t *Target) Since(ctx context.Context, base, ours, theirs string) (_, _ string, err error) {
	if base, err = t.Repo.ResolveCommit(ctx, base); base == "" || err != nil {
		return ours, theirs, err
	}
	if ours, err = t.Repo.ScratchCommit(ctx, ours, ours, base); err == nil {
		theirs, err = t.Repo.ScratchCommit(ctx, theirs, theirs, base)
	}
	return ours, theirs, err
}

// pulled returns the target's landings that have a pull request, the newest first.
func (l *Lander) pulled(ctx context.Context, t *Target) (landings []messages.Landing, err error) {
	for offset, more := 0, t.ViaPulls; more && offset < maxLandingsSearched; offset += messages.MaxLandingLimit {
		page, err := actors.AskHub(ctx, l.Hub, messages.ListLandings{Limit: messages.MaxLandingLimit, Offset: offset})
		if err != nil {
			return nil, err
		}
		landings, more = append(landings, page.Landings...), page.HasMore
	}
	return slices.DeleteFunc(landings, func(old messages.Landing) bool { return old.Target != t.Name || old.Pull == nil }), nil
}

// openPull returns the pull request that a new landing of a branch is to update, or nil. Another clone's branch
// of the same name is another branch, so the pull request must be of a commit that this one has, or has had.
func (l *Lander) openPull(ctx context.Context, t *Target, offer messages.Submission) (*messages.PullRequest, error) {
	pulled, err := l.pulled(ctx, t)
	if pulled == nil {
		return nil, err
	}
	had, _ := t.Repo.Run(ctx, "rev-list", "--walk-reflogs", git.BranchPrefix+offer.Branch, "--") // It fails for what is no branch.
	for _, old := range pulled {
		if old.Branch != offer.Branch || old.Task != "" {
			continue
		}
		if kept, _ := t.Repo.Contains(ctx, offer.Head, old.Head); kept || strings.Contains(had, old.Head) {
			if !old.Pull.IsOpen() {
				break
			}
			return old.Pull, nil
		}
	}
	return nil, nil
}

// began returns the commit at which work leaves another, or "" if it does not or the repository lacks either.
func (t *Target) began(ctx context.Context, other, work string) string {
	fork, _ := t.Repo.CommonAncestor(ctx, other, work)
	return fork
}

// hasWork reports whether a commit has, by content, all that work adds to before, which is more than nothing.
// Work that has only taken back a part of itself is within its earlier version, so its last commit must not be undone either.
func (t *Target) hasWork(ctx context.Context, commit, before, work string) (bool, error) {
	from := t.began(ctx, before, work)
	if from == "" {
		return false, ctx.Err()
	}
	if changed, err := t.Repo.ChangedBetween(ctx, from, work); len(changed) == 0 || err != nil {
		return false, err
	}
	m, err := t.merger.Replay(ctx, from, work, commit)
	if m.Conflicts != nil || err != nil {
		return false, err
	}
	if tree, err := t.Repo.Resolve(ctx, commit+"^{tree}"); tree != m.Tree || err != nil {
		return false, err
	}
	last, err := t.Repo.Line(ctx, "rev-list", "--max-count=1", "--topo-order", "--no-merges", "--min-parents=1", work, "^"+from, "--")
	if last == "" || err != nil {
		return err == nil, err
	}
	undone, _, err := t.merger.Remains(ctx, last+"^", last, commit)
	if len(undone) == 0 || err != nil {
		return err == nil, err
	}
	resolved, _, err := t.merger.Remains(ctx, last+"^", last, work) // A merge after it may have left some out.
	return !slices.ContainsFunc(undone, func(file string) bool { return !slices.Contains(resolved, file) }), err
}

// Lacks reports whether the tree after has none of a pull request's own work: taking that back would change nothing, and
// where it would conflict, the file is as it was in the tree before. Work that people have edited or moved is still there.
func (t *Target) Lacks(ctx context.Context, pull *messages.PullRequest, before, after string) (bool, error) {
	from := t.began(ctx, pull.Base, pull.Work)
	if from == "" { // Another machine may have pushed it to a branch that is gone.
		return false, ctx.Err()
	}
	if work, err := t.Repo.ChangedBetween(ctx, from, pull.Work); len(work) == 0 || err != nil {
		return false, err
	}
	m, err := t.merger.Replay(ctx, pull.Work, from, after)
	if err != nil {
		return false, err
	}
	left, err := t.Repo.ChangedBetween(ctx, after, m.Tree)
	brought, unread := t.Repo.ChangedBetween(ctx, before, after)
	return !slices.ContainsFunc(append(left, m.Conflicts...), func(file string) bool {
		return !slices.Contains(m.Conflicts, file) || slices.Contains(brought, file)
	}), cmp.Or(err, unread)
}

// checkWhole fails unless the commit of a merged pull request has all of that and nothing else, as a merge or a squash has.
func (t *Target) checkWhole(ctx context.Context, landing messages.Landing) error {
	m, err := t.merger.Replay(ctx, landing.Tested, landing.Base, landing.Commit)
	if before, _ := t.Repo.Resolve(ctx, landing.Commit+"^^{tree}"); err != nil || before != m.Tree {
		return invalid("%s is not one commit of its own on %s; revert its pull request on the forge. %s", landing.ID, t.Name, landing.URL)
	}
	return nil
}
