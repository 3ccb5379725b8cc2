package git

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/crewlatch/crewlatch/internal/filelock"
	"github.com/crewlatch/crewlatch/internal/pause"
)

const (
	// checkoutsPatience bounds the wait for the other processes that are adding or removing a work tree.
	checkoutsPatience = time.Minute
	// A lock of git's that stays for lockPatience, in a work tree where nothing should be running, has lost its process.
	lockPatience, lockPoll = 2 * time.Second, 20 * time.Millisecond
)

// ChangeCheckouts runs a `git worktree` command that adds or removes a work tree. Git reads the entries
// of all work trees as it does so, and fails on one that is half made, so those of one repository take turns.
func (r Repo) ChangeCheckouts(ctx context.Context, common string, args ...string) error {
	lock, err := os.Open(common)
	if err != nil {
		return err
	}
	defer filelock.Release(lock)
	if err := filelock.Take(ctx, lock, checkoutsPatience); err != nil {
		return err
	}
	_, err = r.With("core.sparseCheckout=false").Run(ctx, append([]string{"worktree"}, args...)...)
	return err
}

// Unmerged returns the paths, from the top, that the index has in conflict.
func (r Repo) Unmerged(ctx context.Context) ([]string, error) {
	paths, err := r.Fields(ctx, "diff-files", "-z", "--name-only", "--diff-filter=U")
	return slices.Compact(paths), err
}

// Overlooked returns the tracked paths whose changes git has been told not to see, as by --assume-unchanged.
func (r Repo) Overlooked(ctx context.Context) (paths []string, err error) {
	_, paths, err = r.index(ctx)
	return paths, err
}

// CopyStaged writes into dir the staged versions that are neither committed nor in the work tree, and returns their paths. r runs at the top.
func (r Repo) CopyStaged(ctx context.Context, dir string) (paths []string, err error) {
	entries, err := r.Fields(ctx, "status", "--porcelain", "-z", "--no-renames", "--untracked-files=no", "--ignore-submodules=all")
	for _, entry := range entries {
		if len(entry) > 3 && strings.ContainsAny(entry[:1], "AMT") && strings.ContainsAny(entry[1:2], "DMT") {
			paths = append(paths, entry[3:])
		}
	}
	if paths == nil || err != nil {
		return nil, err
	}
	return paths, r.Stream(ctx, strings.NewReader(strings.Join(paths, "\x00")), nil, "checkout-index", "--force", "--prefix="+dir+"/", "-z", "--stdin")
}

// Rebasing reports whether a rebase is unfinished in the work tree.
func (l Location) Rebasing() bool {
	return exists(filepath.Join(l.GitDir, "rebase-merge")) || exists(filepath.Join(l.GitDir, "rebase-apply"))
}

// DropStaleLocks removes the locks that a killed git has left on a work tree and its branch. It is only for a work tree of crewlatch's own.
func (l Location) DropStaleLocks(ctx context.Context, branch string) error {
	locks := []string{filepath.Join(l.GitDir, "index.lock"), filepath.Join(l.GitDir, "HEAD.lock"), filepath.Join(l.Common, BranchPrefix+branch+".lock")}
	for deadline := time.Now().Add(lockPatience); ; {
		if locks = slices.DeleteFunc(locks, func(lock string) bool { return !exists(lock) }); len(locks) == 0 {
			return nil
		}
		if time.Now().After(deadline) {
			if err := os.Remove(locks[0]); err != nil {
				return err
			}
		} else if err := pause.For(ctx, lockPoll); err != nil {
			return err
		}
	}
}

// Draft returns r with an index of its own, which starts as the work tree's. What is staged there leaves no trace. r is held.
func (r Repo) Draft(at Location) (Repo, error) {
	return r.withCopyOfIndex(at, filepath.Join(at.GitDir, "crewlatch-index"))
}

func (r Repo) withCopyOfIndex(at Location, draft string) (Repo, error) {
	index := filepath.Join(at.GitDir, "index")
	r.Env = append(slices.Clip(r.Env), "GIT_INDEX_FILE="+draft)
	info, err := os.Stat(index)
	if err != nil {
		return r, err
	}
	data, err := os.ReadFile(index)
	if err != nil {
		return r, err
	}
	// The index's time tells git which files may have changed in the instant in which it was written.
	return r, errors.Join(os.RemoveAll(draft+".lock"), os.WriteFile(draft, data, 0o600), os.Chtimes(draft, info.ModTime(), info.ModTime()))
}

// StageAll stages all that is not ignored, and returns the tree. It also names the repositories within the work tree
// that base lacks and .gitmodules does not declare: git records only the id of their commit, and none of their files.
func (r Repo) StageAll(ctx context.Context, base string) (tree string, nested []string, err error) {
	if _, err := r.Run(ctx, "add", "--all"); err != nil {
		return "", nil, err
	}
	const link = "160000"
	changes, err := r.Fields(ctx, "diff-index", "--cached", "--raw", "-z", "--no-renames", "--ignore-submodules=none", base, "--")
	if err != nil {
		return "", nil, err
	}
	for change := range slices.Chunk(changes, 2) {
		if modes := strings.Fields(change[0][1:]); modes[0] != link && modes[1] == link {
			nested = append(nested, change[1])
		}
	}
	if nested != nil {
		declared, _ := r.Fields(ctx, "config", "-z", "--file", ".gitmodules", "--get-regexp", `\.path$`) // It fails if there is none.
		nested = slices.DeleteFunc(nested, func(path string) bool {
			return slices.ContainsFunc(declared, func(entry string) bool { return strings.HasSuffix(entry, "\n"+path) })
		})
	}
	tree, err = r.Line(ctx, "write-tree")
	return tree, nested, err
}

// Hooks are a repository's, as seen from one work tree.
type Hooks struct {
	dir string
	// configured says that settings name hooks too, as newer versions of git allow.
	configured bool
}

// Hooks finds out where they are.
func (r Repo) Hooks(ctx context.Context) (Hooks, error) {
	dir, err := r.Line(ctx, "rev-parse", "--git-path", "hooks") // --path-format fails on an empty core.hooksPath.
	if err != nil {
		return Hooks{}, err
	}
	if !filepath.IsAbs(dir) {
		dir = r.Dir + "/" + dir // It is not cleaned, since .. may follow a link.
	}
	named, err := r.Run(ctx, "config", "--get-regexp", `^hook\.`)
	return Hooks{dir, named != ""}, noneOnOne(err)
}

// MayHave reports whether running a hook can do anything.
func (h Hooks) MayHave(hook string) bool { return h.configured || exists(h.dir+"/"+hook) }

// HookCommand returns the command line that runs one of the repository's hooks as a commit of r's index would, from the top
// of the work tree. It is for a caller that contains what the hook starts.
func (r Repo) HookCommand(hook string, args ...string) []string {
	line := []string{"env"}
	for _, name := range locating {
		line = append(line, "-u", name)
	}
	line = slices.Concat(line, r.Env, []string{"GIT_TERMINAL_PROMPT=0", "GIT_EDITOR=:", "git"})
	for _, setting := range r.Config {
		line = append(line, "-c", setting)
	}
	return slices.Concat(line, []string{"hook", "run", "--ignore-missing", hook, "--"}, args)
}

// LayOut takes a work tree whose files are those of the tree from to a merge's, with its conflicts in the index as
// git merge leaves them. What was untracked stays so. It is a step of ChangeFiles.
func (r Repo) LayOut(ctx context.Context, from string, m Merge) error {
	r = r.WithoutHooks().With("submodule.recurse=false")
	added, err := r.Fields(ctx, "diff-tree", "-r", "-z", "--name-only", "--no-renames", "--diff-filter=A", from, m.Tree)
	if err != nil {
		return err
	}
	ignored, err := r.IgnoredFiles(ctx)
	if err != nil {
		return err
	}
	if lost := r.hitting(added, ignored); len(lost) > 0 {
		return &Obstacle{Reason: "the merge would overwrite ignored files; move them away", Files: lost}
	}
	untracked, err := r.Run(ctx, "ls-files", "-z", "--others", "--exclude-standard")
	if err != nil {
		return err
	}
	for _, args := range [][]string{{"merge", "--quit"}, {"read-tree", "--reset", from}, {"update-index", "-q", "--refresh"}, {"read-tree", "-m", "-u", from, m.Tree}} {
		if _, err := r.Run(ctx, args...); err != nil {
			return err
		}
	}
	var entries strings.Builder
	for _, path := range slices.Concat(strings.FieldsFunc(untracked, func(c rune) bool { return c == 0 }), m.Conflicts) {
		entries.WriteString("0 " + strings.Repeat("0", len(m.Tree)) + "\t" + path + "\x00")
	}
	for _, stage := range m.stages {
		entries.WriteString(stage + "\x00")
	}
	return r.Stream(ctx, strings.NewReader(entries.String()), nil, "update-index", "-z", "--index-info")
}

// Exclude has git ignore what a pattern matches in all work trees, by a line that `git clean` cannot take away.
func (r Repo) Exclude(ctx context.Context, pattern string) error {
	path, err := r.Line(ctx, "rev-parse", "--path-format=absolute", "--git-path", "info/exclude")
	if err != nil {
		return err
	}
	if old, _ := os.ReadFile(path); slices.Contains(strings.Split(strings.ReplaceAll(string(old), "\r", ""), "\n"), pattern) {
		return nil
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o666)
	if err != nil {
		return err
	}
	_, err = file.WriteString("\n" + pattern + "\n")
	return errors.Join(err, file.Close())
}
