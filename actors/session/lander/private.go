package lander

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/crewlatch/crewlatch/internal/git"
	"github.com/crewlatch/crewlatch/internal/policy"
	"github.com/crewlatch/crewlatch/messages"
)

// Private is what the user's checkouts have and keep out of git, as it was when it was read.
type Private struct {
	target *Target
	// ignored has the entries of each checkout, in which a directory that is ignored as a whole is one.
	ignored map[string][]string
	// secrets are those of the .env files among them, the longest first.
	secrets []string
}

// Private reads the files of the main work tree and of the one that has the target checked out, and the secrets of all but those of tasks.
func (t *Target) Private(ctx context.Context) *Private {
	p := &Private{target: t, ignored: map[string][]string{}}
	for _, checkout := range slices.Compact([]string{t.Repo.Dir, t.Checkout()}) {
		p.ignored[checkout], _ = git.Repo{Dir: checkout}.IgnoredFiles(ctx) // A bare repository has none.
	}
	for _, c := range t.checkouts {
		names, read := p.ignored[c.Dir]
		if c.Missing || c.Bare || !read && strings.HasPrefix(c.Branch, git.BranchPrefix+messages.TaskBranchPrefix) {
			continue
		}
		repo := git.Repo{Dir: c.Dir}
		if !read {
			names, _ = repo.IgnoredFiles(ctx) // One that git cannot read has nothing to copy from.
		}
		forgotten, _ := repo.Fields(ctx, "ls-files", "-z", "--others", "--exclude-standard", "--", ":(glob)**/.env*")
		names = slices.Concat(names, slices.DeleteFunc(forgotten, func(name string) bool { return !policy.IsLocalDotenv(name) }))
		p.secrets = append(p.secrets, policy.DotenvSecrets(c.Dir, names)...)
	}
	slices.SortFunc(p.secrets, func(a, b string) int { return cmp.Compare(len(b), len(a)) })
	return p
}

// among returns those of some files, by their paths from the top, that a checkout has and ignores.
func (p *Private) among(ctx context.Context, paths []string) (found []string) {
	if len(paths) == 0 {
		return nil
	}
	for checkout, ignored := range p.ignored {
		// A branch that was made in this very checkout has them in the index, after `git add -f`. A bare repository has none.
		forced, _ := git.Repo{Dir: checkout}.Fields(ctx, "ls-files", "-z", "--cached", "--ignored", "--exclude-standard")
		for _, path := range paths {
			if _, err := os.Lstat(filepath.Join(checkout, path)); err == nil &&
				(slices.Contains(forced, path) || slices.ContainsFunc(ignored, func(entry string) bool { return git.Overlap(entry, path) })) {
				found = append(found, path)
			}
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(found)))
}

// Masking adds the secrets to those that mask hides. It is for an agent's words that go into a commit or a pull request.
func (p *Private) Masking(mask func(string) string) func(string) string {
	return func(text string) string {
		for _, secret := range p.secrets {
			text = strings.ReplaceAll(text, secret, policy.Redacted)
		}
		return mask(text)
	}
}

// Screen returns what must not leave a commit's history without a person, or nil. approved has what one has allowed already.
// It is the one rule for a task's finish and for a branch.
func (p *Private) Screen(ctx context.Context, tip, commit string, approved []messages.FileVersion) (hold *messages.Hold, err error) {
	repo := p.target.Repo
	leaks, err := policy.Leaks(ctx, repo, tip, commit, p.secrets)
	marked, unsearched := repo.NewlyMarked(ctx, tip, commit)
	added, unlisted := repo.Fields(ctx, "log", "-z", "--format=", "--no-show-signature", "--name-only", "--no-renames", "-c", "--diff-filter=A", commit, "^"+tip, "--")
	err = cmp.Or(err, unsearched, unlisted)
	found := func(path, what string) {
		object, unread := repo.ObjectAt(ctx, commit, path)
		leaks, err = append(leaks, policy.Leak{FileVersion: messages.FileVersion{Path: path, Blob: object.ID}, What: what}), cmp.Or(err, unread)
	}
	// A work tree may have been given a copy, as of .env, and one edit of .gitignore would publish it.
	for _, path := range p.among(ctx, added) {
		found(path, "is a file that the user's checkout has and keeps out of git")
	}
	for _, path := range added {
		if slices.ContainsFunc(p.secrets, func(secret string) bool { return strings.Contains(path, secret) }) {
			found(path, "is named with a secret from one of the user's .env files")
		}
	}
	for _, path := range marked {
		found(path, "holds conflict markers")
	}
	for _, leak := range leaks {
		if leak.Path = strings.TrimPrefix(leak.Path, p.target.Prefix); !slices.Contains(approved, leak.FileVersion) {
			hold = hold.And(leak.Path+" "+leak.What, leak.FileVersion)
		}
	}
	return hold, cmp.Or(err, ctx.Err())
}
