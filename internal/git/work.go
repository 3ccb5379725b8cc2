package git

import (
	"bufio"
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// ChangeCheckouts runs a `git worktree` command that adds or removes a work tree. Git reads the entries
// of all work trees as it does so, and fails on one that is half made, so those of one repository take turns.
func (r Repo) ChangeCheckouts(ctx context.Context, common string, args ...string) error {
	lock, err := os.Open(common)
	if err != nil {
		return err
	}
	defer lock.Close()
	_ = unix.Flock(int(lock.Fd()), unix.LOCK_EX) // Where the file system has no locks, git's own must do.
	_, err = r.With("core.sparseCheckout=false").Run(ctx, append([]string{"worktree"}, args...)...)
	return err
}

// Unmerged returns the paths, from the top, that a merge has left in conflict.
func (r Repo) Unmerged(ctx context.Context) ([]string, error) {
	paths, err := r.Fields(ctx, "diff-files", "-z", "--name-only", "--diff-filter=U")
	return slices.Compact(paths), err
}

// Conflicted is Unmerged with those paths of an unfinished merge that `git add` has marked as resolved.
func (r Repo) Conflicted(ctx context.Context, at Location) ([]string, error) {
	paths, err := r.Unmerged(ctx)
	if err != nil || !exists(filepath.Join(at.GitDir, "MERGE_HEAD")) {
		return paths, err
	}
	_, conflicts, err := r.MergeTrees(ctx, "HEAD", "MERGE_HEAD")
	return slices.Compact(slices.Sorted(slices.Values(append(paths, conflicts...)))), err
}

// HasConflictMarkers reports whether a file, by its path from Dir, still has the lines with which git marks a conflict.
func (r Repo) HasConflictMarkers(path string) bool {
	file, err := os.Open(filepath.Join(r.Dir, path))
	if err != nil {
		return false
	}
	defer file.Close()
	for lines := bufio.NewScanner(file); lines.Scan(); {
		if strings.HasPrefix(lines.Text(), "<<<<<<< ") || strings.HasPrefix(lines.Text(), ">>>>>>> ") {
			return true
		}
	}
	return false
}

// Rebasing reports whether a rebase is unfinished in the work tree.
func (l Location) Rebasing() bool {
	return exists(filepath.Join(l.GitDir, "rebase-merge")) || exists(filepath.Join(l.GitDir, "rebase-apply"))
}

// StageAll stages all that is not ignored, except for repositories within the work tree that base lacks and .gitmodules
// does not name. It returns those: git would record only the id of their commit, and none of their files.
func (r Repo) StageAll(ctx context.Context, base string) (nested []string, err error) {
	if _, err := r.Run(ctx, "add", "--all"); err != nil {
		return nil, err
	}
	const link = "160000"
	changes, err := r.Fields(ctx, "diff-index", "--cached", "--raw", "-z", "--no-renames", "--ignore-submodules=none", base, "--")
	for change := range slices.Chunk(changes, 2) {
		if modes := strings.Fields(change[0][1:]); modes[0] != link && modes[1] == link {
			nested = append(nested, change[1])
		}
	}
	if nested == nil {
		return nil, err
	}
	declared, _ := r.Fields(ctx, "config", "-z", "--file", ".gitmodules", "--get-regexp", `\.path$`) // It fails if there is none.
	nested = slices.DeleteFunc(nested, func(path string) bool {
		return slices.ContainsFunc(declared, func(entry string) bool { return strings.HasSuffix(entry, "\n"+path) })
	})
	_, err = r.Run(ctx, append([]string{"update-index", "--force-remove", "--"}, nested...)...)
	return nested, err
}

// WorkingTree returns the id of the tree that a commit of all that is not ignored would have. It leaves the index alone.
func (r Repo) WorkingTree(ctx context.Context, at Location) (string, error) {
	index := filepath.Join(at.GitDir, "crewlatch-index")
	defer os.Remove(index)
	r.Env = append(slices.Clip(r.Env), "GIT_INDEX_FILE="+index)
	for _, args := range [][]string{{"read-tree", "HEAD"}, {"add", "--all"}} {
		if _, err := r.Run(ctx, args...); err != nil {
			return "", err
		}
	}
	return r.Line(ctx, "write-tree")
}

// HasStaged reports whether the work tree at has something to commit, which may be only the end of a merge.
func (r Repo) HasStaged(ctx context.Context, at Location) (bool, error) {
	_, err := r.Run(ctx, "diff-index", "--cached", "--quiet", "HEAD", "--")
	return ExitCode(err) == 1 || exists(filepath.Join(at.GitDir, "MERGE_HEAD")), noneOnOne(err)
}

// CommitCommand returns the command line that commits the index of the current directory's work tree, with the message on standard
// input. It is for a caller that contains what the hooks start. Git's upkeep is off, since it would go on in the background.
func CommitCommand() []string {
	args := []string{"env"}
	for _, name := range locating {
		args = append(args, "-u", name)
	}
	return append(args, "GIT_TERMINAL_PROMPT=0", "git", "-c", "gc.auto=0", "-c", "maintenance.auto=false", "commit", "--quiet", "--cleanup=whitespace", "--file=-")
}

// MergeIn merges a commit into a work tree with nothing uncommitted. It returns the files that are left with conflict markers.
func (r Repo) MergeIn(ctx context.Context, commit, message string, flags ...string) (conflicts []string, err error) {
	merge := []string{"merge", "--quiet", "--ff", "--commit", "--no-squash", "--no-autostash", "--no-overwrite-ignore", "-m", message}
	_, err = r.WithoutHooks().Run(ctx, slices.Concat(merge, flags, []string{commit})...)
	if err != nil {
		if conflicts, _ = r.Unmerged(ctx); len(conflicts) > 0 {
			return conflicts, nil
		}
	}
	return nil, err
}
