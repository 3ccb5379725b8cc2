package claims

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"

	"github.com/crewlatch/crewlatch/actors/session/lander"
	"github.com/crewlatch/crewlatch/internal/filelock"
	"github.com/crewlatch/crewlatch/internal/git"
	"github.com/crewlatch/crewlatch/internal/place"
	"github.com/crewlatch/crewlatch/messages"
)

// unfinishedSuffix names the file that stands beside a work tree until git has checked all of it out. No agent has been given such a tree.
const unfinishedSuffix = ".unfinished"

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// create makes a task's work tree, at what another machine has pushed or else at tip.
// One that a kill has left half made is made anew, since its missing files would land as deletions.
func (c *Claims) create(ctx context.Context, task messages.Task, target *lander.Target, tip, pushed string) (*work, error) {
	dir := task.Tree.Dir
	if entries, _ := os.ReadDir(dir); len(entries) > 0 && !exists(dir+unfinishedSuffix) {
		return nil, unworkable{messages.Errorf(messages.InvalidInput, "%s is no work tree of this repository; move it away, and unblock the task", dir)}
	}
	marker, err := lockMarker(ctx, dir+unfinishedSuffix)
	if err != nil {
		return nil, err
	}
	defer filelock.Release(marker)
	if held, err := marker.Stat(); err != nil {
		return nil, err
	} else if named, err := os.Stat(marker.Name()); err != nil || !os.SameFile(held, named) { // Another process has finished it meanwhile.
		return c.at(ctx, task, target)
	}
	// A work tree whose directory was deleted still has its entry, which --force replaces, and one that was cut short
	// has it locked, which takes a second. Its branch has what was committed.
	args := []string{"add", "--quiet", "--no-checkout", "--force", "--force", dir, task.Tree.Branch}
	existing, err := target.Repo.ResolveCommit(ctx, git.BranchPrefix+task.Tree.Branch)
	if existing == "" {
		args = []string{"add", "--quiet", "--no-checkout", "--force", "--force", "--no-track", "-b", task.Tree.Branch, dir, cmp.Or(pushed, tip)}
	}
	if err = errors.Join(err, os.RemoveAll(dir)); err == nil {
		repo := target.Repo.WithoutHooks()
		repo.Holds = []*os.File{marker}
		// The files are written outside the turn that all of the repository's work trees share.
		if err = repo.ChangeCheckouts(ctx, target.Common, args...); err == nil {
			repo.Dir = dir
			_, err = repo.With("core.sparseCheckout=false").Run(ctx, "reset", "--quiet", "--hard", "--no-recurse-submodules")
		}
	}
	if git.ExitCode(err) > 0 && place.Outage(err.Error()) == "" {
		return nil, unworkable{messages.Errorf(messages.InvalidInput, "its work tree cannot be made (%v)", err)}
	} else if err != nil {
		return nil, err
	}
	if err := removeForGood(marker.Name()); err != nil {
		return nil, err
	}
	w, err := c.at(ctx, task, target)
	if err == nil && existing == "" && pushed == "" {
		err = w.noteBase(tip)
	}
	return w, err
}

// lockMarker waits for a git that a killed session has left at work on the tree. A daemon that git has started may keep the lock, so the wait has a bound.
func lockMarker(ctx context.Context, path string) (*os.File, error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return nil, err
	}
	marker, err := os.OpenFile(path, os.O_CREATE|os.O_RDWR, 0o666)
	if err != nil {
		return nil, err
	}
	if err := filelock.Take(ctx, marker, messages.SetupTimeout); err != nil && !errors.Is(err, filelock.ErrBusy) {
		return nil, errors.Join(err, marker.Close())
	}
	return marker, nil
}

// removeForGood syncs the removal. A marker that came back after a power loss would have an agent's work deleted.
func removeForGood(path string) error {
	parent, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	defer parent.Close()
	return errors.Join(os.Remove(path), parent.Sync())
}

// reattach reconnects a work tree that has moved with its repository. One that git can still use belongs to another, as in a copy.
func reattach(ctx context.Context, target *lander.Target, dir string) bool {
	if !exists(filepath.Join(dir, ".git")) {
		return false
	}
	if _, err := (git.Repo{Dir: dir}).Locate(ctx); git.ExitCode(err) <= 0 {
		return false
	}
	return target.Repo.ChangeCheckouts(ctx, target.Common, "repair", dir) == nil
}
