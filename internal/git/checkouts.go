package git

import (
	"context"
	"errors"
	"fmt"
	"maps"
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
	// Bare says that it is a repository without a work tree.
	Bare bool
	at   Location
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
		case "bare":
			all[len(all)-1].Bare = true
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

// operations are the refs that mark an unfinished operation on the branch that is checked out, and sequences the directories that do.
var (
	operations = map[string]string{"MERGE_HEAD": "a merge", "CHERRY_PICK_HEAD": "a cherry-pick", "REVERT_HEAD": "a revert"}
	sequences  = map[string]string{"sequencer": "a cherry-pick or revert", "rebase-apply": "git am"}
)

// unfinished names the operation that is in progress in the work tree, or returns "".
func (l Location) unfinished(ctx context.Context) (string, error) {
	for dir, what := range sequences {
		if exists(filepath.Join(l.GitDir, dir)) {
			return what, nil
		}
	}
	var out strings.Builder
	refs := strings.Join(slices.Collect(maps.Keys(operations)), "\n") + "\n"
	if err := (Repo{Dir: l.Top}).Stream(ctx, strings.NewReader(refs), &out, "cat-file", "--batch-check=%(objectname)"); err != nil {
		return "", err
	}
	for ref, what := range operations {
		if !strings.Contains(out.String(), ref+" missing") {
			return what, nil
		}
	}
	return "", nil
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
	if what, err := at.unfinished(ctx); err != nil {
		return nil, err
	} else if what != "" {
		return nil, &Obstacle{Reason: fmt.Sprintf("%s is in progress in %s; finish or abort it", what, all[0].Dir)}
	}
	all[0].at = at
	return &all[0], nil
}

// hold is Hold for a checkout that CheckoutOf has returned. It mends what an earlier fast-forward has left half done.
func (c *Checkout) hold(ctx context.Context) (held Repo, release func(), err error) {
	if held, release, err = (Repo{Dir: c.Dir, Detached: true}).WithoutHooks().Hold(ctx, c.at); err == nil {
		if err = held.Mend(ctx, c.at); err != nil {
			release()
		}
	}
	if err != nil && ctx.Err() == nil {
		err = &Obstacle{Reason: err.Error()}
	}
	return held, release, err
}

// Obstructed returns the *Obstacle that still keeps a change to files out of a branch's checkout, or nil. It mends that checkout first.
func (r Repo) Obstructed(ctx context.Context, common, branch string, files []string) error {
	checkout, err := r.CheckoutOf(ctx, common, branch)
	if checkout == nil {
		return err
	}
	held, release, err := checkout.hold(ctx)
	if err != nil {
		return err
	}
	defer release()
	return held.overwritten(ctx, files)
}

// overwritten fails with an *Obstacle if a change to files would overwrite something in the work tree.
func (r Repo) overwritten(ctx context.Context, files []string) (err error) {
	if len(files) > 0 {
		files, err = r.inTheWay(ctx, files)
	}
	if len(files) == 0 {
		return err
	}
	return &Obstacle{Files: files, Reason: fmt.Sprintf("it would overwrite uncommitted or ignored files in %s; commit, move or restore them", r.Dir)}
}

// inTheWay returns the paths at which the work tree has uncommitted or ignored content that a change to one of files would overwrite.
func (r Repo) inTheWay(ctx context.Context, files []string) ([]string, error) {
	local, err := r.Uncommitted(ctx, "--ignored=matching", "--untracked-files=all", "--ignore-submodules=all")
	return r.hitting(files, local), err
}

// hitting returns those of files whose writing would overwrite one of the work tree's local paths.
func (r Repo) hitting(files, local []string) []string {
	return slices.DeleteFunc(slices.Clone(files), func(file string) bool {
		return !slices.ContainsFunc(local, func(path string) bool {
			if strings.HasSuffix(path, "/") && strings.HasPrefix(file, path) { // An ignored directory is listed whole.
				return exists(filepath.Join(r.Dir, file))
			}
			return Overlap(path, file)
		})
	})
}

// Overlap reports whether two paths are the same, or one lies under the other.
func Overlap(a, b string) bool {
	a, b = strings.TrimSuffix(a, "/")+"/", strings.TrimSuffix(b, "/")+"/"
	return strings.HasPrefix(a, b) || strings.HasPrefix(b, a)
}

// FastForward moves a branch from one commit to a descendant of it, and with it the work tree that has it checked out.
// It reports false, and changes nothing, if the branch is not at from. If somebody's work is in the way, it fails with an *Obstacle.
// Once begun it is not cut short. A checkout that git leaves half done is put back, at once or else by the next call.
func (r Repo) FastForward(ctx context.Context, common, branch, from, to, why string) (moved bool, err error) {
	checkout, err := r.CheckoutOf(ctx, common, branch)
	if err != nil {
		return false, err
	}
	if checkout != nil {
		var release func()
		if r, release, err = checkout.hold(ctx); err != nil {
			return false, err
		}
		defer release()
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), moveTimeout)
	defer cancel()
	switch {
	case checkout == nil:
		err = r.moveRef(ctx, common, branch, from, to, why)
	case checkout.Head != from:
		// A fast-forward compares nothing, and would bring back commits that the user has reset away.
		return false, nil
	case failpoint.On(failpoint.ResetCheckout):
		_, err = r.Run(ctx, "reset", "--hard", to)
	default:
		err = r.ChangeFiles(ctx, checkout.at, FileChange{Head: from, Next: to, From: from, To: to}, func() error {
			merge := r.With("branch."+branch+".mergeOptions=", "submodule.recurse=false", "maintenance.auto=false")
			merge.Env = []string{"GIT_REFLOG_ACTION=" + why}
			_, err := merge.Run(ctx, "merge", "--quiet", "--ff-only", "--no-squash", "--no-autostash", "--no-overwrite-ignore", to)
			return err
		})
	}
	now, failure := r.ResolveCommit(ctx, BranchPrefix+branch)
	if failure != nil || now != from || from == to {
		if moved = now == to; !moved && now != "" {
			moved, failure = r.Contains(ctx, now, to)
		}
		return moved, failure
	}
	// While the checkout is not whole again, what differs in it is git's doing and not the user's.
	if checkout != nil && !exists(filepath.Join(checkout.at.GitDir, undoDir)) {
		r.takeBack(ctx, common, to, why)
		changed, _ := r.ChangedBetween(ctx, from, to)
		if obstacle, found := errors.AsType[*Obstacle](r.overwritten(ctx, changed)); found {
			return false, obstacle
		}
	}
	return false, &Obstacle{Reason: fmt.Sprintf("git did not move %s (%v)", branch, err)}
}
