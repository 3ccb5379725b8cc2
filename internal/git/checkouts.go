package git

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/crewlatch/crewlatch/internal/failpoint"
	"github.com/crewlatch/crewlatch/internal/pause"
)

const (
	// moveTimeout bounds a fast-forward, which nothing else may cut short.
	moveTimeout = 10 * time.Minute
	// A list of the work trees is tried again every listRetry, for up to listPatience.
	listRetry    = 20 * time.Millisecond
	listPatience = time.Second
)

// Location is where a directory lies in its repository. The paths are absolute.
type Location struct {
	// Top is the top of its work tree, and Prefix the way from there, which is empty or ends in a slash.
	Top, Prefix string
	// GitDir is that work tree's own git directory, and Common the one that all work trees share.
	GitDir, Common string
}

// Locate fails outside a work tree.
func (r Repo) Locate(ctx context.Context) (Location, error) {
	out, err := r.Line(ctx, "rev-parse", "--path-format=absolute", "--show-toplevel", "--git-dir", "--git-common-dir", "--show-prefix")
	if err != nil {
		return Location{}, err
	}
	lines := strings.Split(out, "\n")
	if len(lines) != 4 {
		return Location{}, ErrOldGit
	}
	return Location{Top: lines[0], GitDir: lines[1], Common: lines[2], Prefix: lines[3]}, nil
}

// Checkout is one of a repository's work trees, or a bare repository itself.
type Checkout struct {
	Dir, Head string
	// Branch is the full name of the branch that is checked out, if any.
	Branch string
	// Missing says that the directory is gone.
	Missing bool
}

// Checkouts lists the work trees, the main one first.
func (r Repo) Checkouts(ctx context.Context) (all []Checkout, err error) {
	lines, err := r.listWorkTrees(ctx)
	if ExitCode(err) == 129 {
		return nil, ErrOldGit
	}
	for _, line := range lines {
		switch key, value, _ := strings.Cut(line, " "); key {
		case "worktree":
			_, gone := os.Stat(value)
			all = append(all, Checkout{Dir: value, Missing: gone != nil})
		case "HEAD":
			all[len(all)-1].Head = value
		case "branch":
			all[len(all)-1].Branch = value
		}
	}
	// Where the git directory is kept elsewhere, as a submodule's is, git lists that in place of the main work tree.
	if len(all) > 0 && !exists(filepath.Join(all[0].Dir, ".git")) {
		if at, failure := r.Locate(ctx); failure == nil && at.GitDir == at.Common {
			all[0].Dir = at.Top
		}
	}
	return all, err
}

// listWorkTrees outlasts a work tree that anybody is adding or removing: git fails on an entry that is half there.
func (r Repo) listWorkTrees(ctx context.Context) ([]string, error) {
	for deadline := time.Now().Add(listPatience); ; {
		lines, err := r.Fields(ctx, "worktree", "list", "--porcelain", "-z")
		if err == nil || !strings.Contains(err.Error(), "worktrees/") || time.Now().After(deadline) || pause.For(ctx, listRetry) != nil {
			return lines, err
		}
	}
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// Uncommitted returns the paths, from the top, that are changed or untracked. A directory with nothing tracked is one path.
func (r Repo) Uncommitted(ctx context.Context, flags ...string) ([]string, error) {
	entries, err := r.Fields(ctx, append([]string{"status", "--porcelain", "-z", "--no-renames", "--untracked-files=normal"}, flags...)...)
	for i, entry := range entries {
		entries[i] = entry[min(3, len(entry)):]
	}
	return slices.Compact(entries), err
}

// Obstacle is why a branch cannot be moved without harm to somebody's work.
type Obstacle struct {
	// Reason says what is in the way, and what clears it.
	Reason string
	// Files are the paths in the way, from the top of the work tree, if that is the cause.
	Files []string
}

func (o *Obstacle) Error() string { return o.Reason }

// holders are the files in a git directory that name a branch which git will come back to, although it is not checked out.
var holders = map[string]string{
	"rebase-merge/head-name": "a rebase", "rebase-apply/head-name": "a rebase", "rebase-merge/update-refs": "a rebase", "BISECT_START": "a bisection",
}

// operations are the files that mark an unfinished operation on the branch that is checked out.
var operations = map[string]string{
	"MERGE_HEAD": "a merge", "CHERRY_PICK_HEAD": "a cherry-pick", "REVERT_HEAD": "a revert", "sequencer": "a cherry-pick or revert", "rebase-apply": "git am",
}

// CheckoutOf returns the work tree in which a branch can be fast-forwarded, or nil if none has it checked out.
// It fails with an *Obstacle while git is in the middle of something on that branch. common is as in Location.
func (r Repo) CheckoutOf(ctx context.Context, common, branch string) (*Checkout, error) {
	gitDirs := []string{common}
	linked, _ := os.ReadDir(filepath.Join(common, "worktrees"))
	for _, entry := range linked {
		gitDirs = append(gitDirs, filepath.Join(common, "worktrees", entry.Name()))
	}
	for _, dir := range gitDirs {
		for file, what := range holders {
			text, _ := os.ReadFile(filepath.Join(dir, file))
			if names := strings.Fields(string(text)); slices.Contains(names, BranchPrefix+branch) || slices.Contains(names, branch) {
				return nil, &Obstacle{Reason: fmt.Sprintf("%s of %s is in progress; finish or abort it", what, branch)}
			}
		}
	}
	all, err := r.Checkouts(ctx)
	all = slices.DeleteFunc(all, func(c Checkout) bool { return c.Branch != BranchPrefix+branch })
	switch {
	case err != nil || len(all) == 0:
		return nil, err
	case len(all) > 1:
		return nil, &Obstacle{Reason: fmt.Sprintf("%s is checked out in both %s and %s; switch one to another branch", branch, all[0].Dir, all[1].Dir)}
	case all[0].Missing:
		return nil, &Obstacle{Reason: fmt.Sprintf("%s is checked out in %s, which is gone; bring it back, or run `git worktree prune`", branch, all[0].Dir)}
	}
	at, err := Repo{Dir: all[0].Dir}.Locate(ctx)
	if err != nil {
		return nil, &Obstacle{Reason: fmt.Sprintf("%s is checked out in a work tree that git cannot find from %s (%v)", branch, all[0].Dir, err)}
	}
	for file, what := range operations {
		if exists(filepath.Join(at.GitDir, file)) {
			return nil, &Obstacle{Reason: fmt.Sprintf("%s is in progress in %s; finish or abort it", what, all[0].Dir)}
		}
	}
	return &all[0], nil
}

// InTheWay returns the paths at which the work tree has uncommitted or ignored content that a change to one of files would overwrite.
func (r Repo) InTheWay(ctx context.Context, files []string) ([]string, error) {
	local, err := r.Uncommitted(ctx, "--ignored=matching", "--untracked-files=all", "--ignore-submodules=all")
	return slices.DeleteFunc(slices.Clone(files), func(file string) bool {
		return !slices.ContainsFunc(local, func(path string) bool {
			if strings.HasSuffix(path, "/") && strings.HasPrefix(file, path) { // An ignored directory is listed whole.
				return exists(filepath.Join(r.Dir, file))
			}
			return Overlap(path, file)
		})
	}), err
}

// Overlap reports whether two paths are the same, or one lies under the other.
func Overlap(a, b string) bool {
	a, b = strings.TrimSuffix(a, "/")+"/", strings.TrimSuffix(b, "/")+"/"
	return strings.HasPrefix(a, b) || strings.HasPrefix(b, a)
}

// FastForward moves a branch from one commit to a descendant of it, and with it the work tree that has it checked out.
// It reports false, and changes nothing, if the branch is not at from. If somebody's work is in the way, it fails with an *Obstacle.
// Once begun it is not cut short, since half a checkout would be damage.
func (r Repo) FastForward(ctx context.Context, common, branch, from, to, why string) (moved bool, err error) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), moveTimeout)
	defer cancel()
	checkout, err := r.CheckoutOf(ctx, common, branch)
	switch {
	case err != nil:
		return false, err
	case checkout == nil:
		err = r.moveRef(ctx, common, branch, from, to, why)
	case checkout.Head != from:
		// A fast-forward compares nothing, and would bring back commits that the user has reset away.
		return false, nil
	case failpoint.On(failpoint.ResetCheckout):
		_, err = Repo{Dir: checkout.Dir}.Run(ctx, "reset", "--hard", to)
	default:
		r = Repo{Dir: checkout.Dir, Detached: true, Env: []string{"GIT_REFLOG_ACTION=" + why}}.WithoutHooks()
		_, err = r.With("branch."+branch+".mergeOptions=", "submodule.recurse=false", "maintenance.auto=false").
			Run(ctx, "merge", "--quiet", "--ff-only", "--no-squash", "--no-autostash", "--no-overwrite-ignore", to)
	}
	now, failure := r.ResolveCommit(ctx, BranchPrefix+branch)
	if failure != nil || now != from || from == to {
		if moved = now == to; !moved && now != "" {
			moved, failure = r.Contains(ctx, now, to)
		}
		return moved, failure
	}
	if checkout != nil {
		r.takeBack(ctx, common, to, why)
		changed, _ := r.ChangedBetween(ctx, from, to)
		if files, _ := r.InTheWay(ctx, changed); len(files) > 0 {
			return false, &Obstacle{Files: files, Reason: fmt.Sprintf("it would overwrite uncommitted or ignored files in %s; commit, move or restore them", checkout.Dir)}
		}
	}
	return false, &Obstacle{Reason: fmt.Sprintf("git did not move %s (%v)", branch, err)}
}
