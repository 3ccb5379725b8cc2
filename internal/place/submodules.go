package place

import (
	"cmp"
	"context"
	"os"
	"slices"
	"strings"

	"github.com/crewlatch/crewlatch/internal/git"
)

// provideSubmodules copies those of a live work tree as they are. A commit's are checked out, which shows that others can get them too.
func (p *Place) provideSubmodules(ctx context.Context) (err error) {
	for _, name := range p.submodules {
		if p.Live {
			err = cmp.Or(err, p.mirror(ctx, source{from: p.Checkouts[0] + "/" + name, to: name}))
		} else if err == nil && p.has(".gitmodules") {
			err = p.checkOutSubmodule(ctx, name)
		}
	}
	return err
}

func (p *Place) checkOutSubmodule(ctx context.Context, name string) error {
	repo := git.Repo{Dir: p.Top, Detached: true}.WithoutHooks()
	command := []string{"submodule", "--quiet", "update", "--init", "--checkout"}
	if p.slot != nil || len(namesIn(p.Top+"/"+name)) <= 1 { // In a task's tree, any file beside .git may hold its agent's work.
		command = append(command, "--force")
	}
	if p.slot != nil { // The pool's repository has none of the user's settings, from which the addresses are worked out.
		origin, _ := git.Repo{Dir: p.main()}.Setting(ctx, "remote.origin.url")
		repo = repo.With("remote.origin.url=" + cmp.Or(origin, p.main()))
		if err := cmp.Or(RemoveAll(p.Top+"/"+name), os.Mkdir(p.Top+"/"+name, 0o777)); err != nil {
			return err
		}
	}
	update := func(repo git.Repo, options ...string) error {
		_, err := repo.Run(ctx, slices.Concat(command, options, []string{"--", name})...)
		return err
	}
	pin, clone := pinOf(ctx, p.Top, name), git.Repo{Dir: p.main() + "/" + name}
	cloned := exists(clone.Dir + "/.git")
	if cloned { // A commit that the user's clone has seen on its remote needs no network.
		address, _ := clone.Setting(ctx, "remote.origin.url")
		if seen, _ := clone.Run(ctx, "for-each-ref", "--count=1", "--contains", pin, "refs/remotes/origin"); seen != "" && address != "" {
			_ = update(repo.With("url." + clone.Dir + ".insteadOf=" + address).With("protocol.file.allow=always")) // The next one says what is wrong.
		}
	}
	err := update(repo, "--recursive")
	if err == nil || !cloned && pin == pinOf(ctx, p.main(), name) { // The user does without it too.
		return ctx.Err()
	}
	return &Error{Reason: "a submodule cannot be checked out; push its commit to the address in .gitmodules", Output: err.Error(), ByTree: Outage(err.Error()) == ""}
}

// pinOf returns the commit that a work tree's index has for a submodule, or "".
func pinOf(ctx context.Context, top, name string) string {
	id, _ := git.Repo{Dir: top}.Run(ctx, "rev-parse", "--quiet", "--verify", ":0:"+name)
	return strings.TrimSpace(id)
}

// InSubmodule reports whether a directory of the tree belongs to a submodule.
func (p *Place) InSubmodule(dir string) bool {
	return slices.ContainsFunc(p.submodules, func(name string) bool { return under(name, dir) })
}
