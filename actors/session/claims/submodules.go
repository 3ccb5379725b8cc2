package claims

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"slices"

	"github.com/crewlatch/crewlatch/internal/git"
)

func uncommittedIn(ctx context.Context, top string) ([]string, error) {
	return git.Repo{Dir: top}.Uncommitted(ctx, "--ignore-submodules=dirty")
}

// inSubmodules returns what the lists name in each submodule, at any depth, and all that is in one which is not
// checked out. Git commits none of that with the work tree at top.
func inSubmodules(ctx context.Context, top string, lists ...func(context.Context, string) ([]string, error)) (paths []string, err error) {
	if !exists(filepath.Join(top, ".gitmodules")) {
		return nil, nil
	}
	entries, err := git.Repo{Dir: top}.IndexEntries(ctx)
	for _, entry := range entries {
		if entry.Mode != "160000" {
			continue
		}
		dir := filepath.Join(top, entry.Path)
		names, failure := inSubmodules(ctx, dir, lists...)
		if exists(filepath.Join(dir, ".git")) {
			for _, list := range lists {
				more, unlisted := list(ctx, dir)
				names, failure = append(names, more...), cmp.Or(failure, unlisted)
			}
		} else if files, _ := os.ReadDir(dir); len(files) > 0 {
			names, failure = []string{""}, nil
		}
		for _, name := range names {
			paths = append(paths, entry.Path+"/"+name)
		}
		err = cmp.Or(err, failure)
	}
	return paths, err
}

// hasSubmoduleCommits reports whether a submodule may have a commit or a stash that would go with the work tree.
// onTarget says that the target has the tree's commit, so that what it pins can be fetched again.
func (w *work) hasSubmoduleCommits(ctx context.Context, onTarget bool, uncommitted []string) (has bool) {
	_, err := inSubmodules(ctx, w.at.Top, func(ctx context.Context, dir string) ([]string, error) {
		args := []string{"rev-list", "--max-count=1", "--all", "--not", "--remotes", "--tags"}
		if onTarget && !slices.ContainsFunc(uncommitted, func(name string) bool { return git.Overlap(w.at.Top+"/"+name, dir) }) {
			args = append(args, "HEAD")
		}
		unpushed, err := git.Repo{Dir: dir}.Run(ctx, args...)
		has = has || unpushed != ""
		return nil, err
	})
	return has || err != nil
}

// moveSubmodules follows a merge. A submodule that stays behind would be committed as a change back, so git is told to overlook one that cannot move.
func (w *work) moveSubmodules(ctx context.Context, conflicts []string) {
	if !exists(filepath.Join(w.at.Top, ".gitmodules")) {
		return
	}
	repo := git.Repo{Dir: w.at.Top, Detached: true}.WithoutHooks()
	if _, err := repo.Run(ctx, "submodule", "--quiet", "update", "--init", "--recursive", "--checkout"); err != nil {
		behind, _ := repo.Fields(ctx, "diff", "-z", "--name-only", "--ignore-submodules=dirty")
		behind = slices.DeleteFunc(behind, func(name string) bool { return slices.Contains(conflicts, name) })
		_, _ = repo.Run(ctx, append([]string{"update-index", "--assume-unchanged", "--"}, behind...)...)
	}
}
