package lander

import (
	"context"
	"errors"
	"strings"
	"sync"
	"time"

	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/internal/forge"
	"github.com/crewlatch/crewlatch/internal/git"
	"github.com/crewlatch/crewlatch/internal/settings"
	"github.com/crewlatch/crewlatch/messages"
)

// maxLandingsSearched bounds how far back a branch's open pull request is looked for.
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

// openPull returns the pull request that a new landing of a branch is to update, or nil. Another clone's branch
// of the same name is another branch, so the pull request must be of a commit that this one has, or has had.
func (l *Lander) openPull(ctx context.Context, t *Target, offer messages.Submission) (*messages.PullRequest, error) {
	if !t.ViaPulls {
		return nil, nil
	}
	had, _ := t.Repo.Run(ctx, "rev-list", "--walk-reflogs", git.BranchPrefix+offer.Branch, "--") // It fails for what is no branch.
	for offset, more := 0, true; more && offset < maxLandingsSearched; offset += messages.MaxLandingLimit {
		page, err := actors.AskHub(ctx, l.Hub, messages.ListLandings{Limit: messages.MaxLandingLimit, Offset: offset})
		if err != nil {
			return nil, err
		}
		for _, old := range page.Landings {
			if old.Branch != offer.Branch || old.Target != t.Name || old.Pull == nil || old.Task != "" {
				continue
			}
			if kept, _ := t.Repo.Contains(ctx, offer.Head, old.Head); kept || strings.Contains(had, old.Head) {
				if !old.Pull.IsOpen() {
					return nil, nil
				}
				return old.Pull, nil
			}
		}
		more = page.HasMore
	}
	return nil, nil
}

// checkKept fails if the target has taken back work that a pull request brought. No trailer marks a forge's merges, so the landing's record has to tell.
func (t *Target) checkKept(ctx context.Context, tip string, landed messages.Landing) error {
	if have, err := t.Repo.ResolveCommit(ctx, landed.Tested); have == "" || err != nil {
		return err
	}
	undone, _, err := t.merger.Remains(ctx, landed.Base, landed.Tested, tip)
	if len(undone) > 0 {
		return invalid("this commit landed as %.12s, and %s has since undone it in %v. After merging %[2]s, put back in the branch what is to land again",
			landed.Commit, t.Name, Named(undone))
	}
	return err
}

// checkWhole fails unless the commit of a merged pull request has all of that and nothing else, as a merge or a squash has.
func (t *Target) checkWhole(ctx context.Context, landing messages.Landing) error {
	m, err := t.merger.Replay(ctx, landing.Tested, landing.Base, landing.Commit)
	if before, _ := t.Repo.Resolve(ctx, landing.Commit+"^^{tree}"); err != nil || before != m.Tree {
		return invalid("%s is not one commit of its own on %s; revert its pull request on the forge. %s", landing.ID, t.Name, landing.URL)
	}
	return nil
}
