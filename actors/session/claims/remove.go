package claims

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/actors/session/lander"
	"github.com/crewlatch/crewlatch/internal/failpoint"
	"github.com/crewlatch/crewlatch/internal/git"
	"github.com/crewlatch/crewlatch/internal/place"
	"github.com/crewlatch/crewlatch/messages"
)

const (
	// keptDir is beside the work trees. It has a directory for each removed tree in which an agent made files that did not land.
	keptDir = ".kept"
	// stagedDir is within such a directory, and has the versions that only the tree's index had.
	stagedDir = ".staged"
	// endedSuffix names the file that stands beside a work tree from the time that it first outlives its task.
	// It holds the commit that has landed, if any, since the hub may forget or reopen the task.
	// It is renewed if the tree stays when its time is up, so that not every claim looks at that again.
	endedSuffix = ".ended"
	// removedSuffix ends the name of a removed tree until its files are deleted. That can take a minute, for which the
	// repository's other work trees must not wait.
	removedSuffix = ".removed"
	// ownRemoval is the time that a task's finish has to remove its tree, and tell its agent, before any claim does.
	ownRemoval = 10 * time.Second
)

// remove deletes the work tree if all that it holds has landed or was not meant to, or if it is abandoned. The files
// that are not committed are saved first, except with force. Its branch goes with it, unless that has commits which have not landed.
func (w *work) remove(ctx context.Context, force bool) (outcome messages.CleanedTree) {
	outcome = messages.CleanedTree{ID: w.task.ID, Dir: w.at.Top}
	if w.task.State == messages.TaskClaimed || w.task.State == messages.TaskLanding {
		outcome.Kept = "the task is " + string(w.task.State)
		return outcome
	}
	head, _ := w.repo.ResolveCommit(ctx, "HEAD")
	uncommittedOnly, landed := slices.Contains(w.bases(), head), w.landedHead()
	defer func() {
		if outcome.Removed = !exists(w.at.Top); outcome.Removed { // Another process may have been quicker.
			outcome.Kept = ""
		} else if w.task.State.Ended() && !changedWithin(w.at.Top+endedSuffix, messages.TreeRetention) {
			_ = writeWhole(w.at.Top+endedSuffix, []byte(landed), 0o666) // Without it the tree stays.
		}
	}()
	finished := w.task.State == messages.TaskDone && w.task.Gate == messages.NoGate
	uncommitted, err := w.repo.Uncommitted(ctx, "--ignore-submodules=none", "--untracked-files=all")
	if failpoint.On(failpoint.RemoveDirtyTree) {
		uncommitted = nil
	}
	switch {
	case exists(filepath.Join(w.at.GitDir, "locked")):
		outcome.Kept = "it is locked, until `git worktree unlock`"
	case force:
	case err != nil:
		outcome.Kept = err.Error()
	case w.isAbandoned(ctx, uncommitted):
	case landed == "" && !finished:
		outcome.Kept = "its work has not landed"
	case landed != "" && head != landed || finished && !uncommittedOnly:
		outcome.Kept = "it has commits that have not landed"
	case len(uncommitted) > 0 && !finished:
		outcome.Kept = "it has uncommitted files: " + strings.Join(lander.Named(uncommitted), ", ")
	}
	if outcome.Kept != "" {
		return outcome
	}
	if !force {
		var ignored []string
		if ignored, err = w.madeAndIgnored(ctx); err == nil {
			outcome.Saved, err = w.save(ctx, slices.Concat(uncommitted, ignored))
		}
	}
	if err == nil || force {
		w.Lander.Gates.Retire(ctx, w.at.Top)
		_ = os.Rename(w.at.Top, w.at.Top+removedSuffix) // If it stays, git deletes the files.
		err = w.target.Repo.ChangeCheckouts(context.WithoutCancel(ctx), w.target.Common, "remove", "--force", w.at.Top)
	}
	if err != nil {
		outcome.Kept = err.Error()
		return outcome
	}
	if w.task.State.Ended() && uncommittedOnly {
		landed = head
	}
	if landed != "" { // It fails for a branch that has gone on. Any other that stays behind holds no work.
		_, _ = w.target.Repo.Run(ctx, "update-ref", "-d", git.BranchPrefix+w.task.Tree.Branch, landed)
	}
	deleteExpired(filepath.Dir(w.at.Top))
	_ = place.Vacate(ctx, filepath.Dir(w.at.Top)) // The next removal tries again.
	return outcome
}

// landedHead returns the commit of the tree's branch that has landed, or "".
func (w *work) landedHead() string {
	if l := w.task.Evidence; l != nil && l.Status == messages.LandingLanded {
		return l.Head
	}
	head, _ := os.ReadFile(w.at.Top + endedSuffix) // Mostly there is none.
	return string(head)
}

func changedWithin(path string, d time.Duration) bool {
	info, err := os.Lstat(path)
	return err == nil && time.Since(info.ModTime()) < d
}

// inUse reports whether a file, or anything in a directory, has changed within TreeRetention.
func inUse(top string) (used bool) {
	_ = filepath.WalkDir(top, func(path string, _ fs.DirEntry, _ error) error {
		if used = changedWithin(path, messages.TreeRetention); used {
			return fs.SkipAll
		}
		return nil
	})
	return used
}

// isAbandoned reports whether the tree has outlived its task, and nobody has worked in it, for TreeRetention.
// One that has left its branch may have commits that nothing else keeps, and so may its submodules.
func (w *work) isAbandoned(ctx context.Context, uncommitted []string) bool {
	if ended := w.at.Top + endedSuffix; !w.task.State.Ended() || !exists(ended) || inUse(ended) || inUse(filepath.Join(w.at.GitDir, "logs", "HEAD")) {
		return false
	}
	ignored, err := w.madeAndIgnored(ctx)
	if err != nil || slices.ContainsFunc(slices.Concat(uncommitted, ignored), func(name string) bool { return inUse(filepath.Join(w.at.Top, name)) }) {
		return false
	}
	own, _ := w.onOwnBranch(ctx)
	unpushed, err := w.repo.Run(ctx, "submodule", "--quiet", "foreach", "--recursive", "git rev-list --max-count=1 --all --not --remotes --tags")
	return own && unpushed == "" && err == nil
}

// strip removes the packages of a tree that nobody works in. The next claim provides them again.
func (w *work) strip(ctx context.Context) error {
	if w.task.State == messages.TaskClaimed || w.task.State == messages.TaskLanding {
		return nil
	}
	if err := os.WriteFile(filepath.Join(w.at.GitDir, stripped), nil, 0o666); err != nil {
		return err
	}
	w.Lander.Gates.Retire(ctx, w.at.Top)
	return place.Strip(ctx, w.at.Top)
}

func describeRemoval(t messages.CleanedTree) string {
	if !t.Removed {
		return strings.TrimSpace("Its work tree is kept, since " + t.Kept + ". " + t.Saved)
	}
	return t.Saved
}

// madeAndIgnored returns what git ignores or overlooks in the tree, other than dependencies, caches, and what the tree was given and still has as it was.
func (w *work) madeAndIgnored(ctx context.Context) (made []string, err error) {
	_ = w.readNotes() // Without them all is kept.
	setUp, _ := os.Stat(filepath.Join(w.at.GitDir, setupDone))
	overlooked, err := w.repo.Overlooked(ctx)
	ignored, unlisted := place.IgnoredWork(ctx, w.at.Top)
	for _, entry := range slices.Concat(overlooked, ignored) {
		if setUp == nil || !slices.Contains(w.noted.Given, entry) && !slices.Contains(overlooked, entry) {
			made = append(made, entry)
			continue
		}
		_ = filepath.WalkDir(filepath.Join(w.at.Top, entry), func(path string, file fs.DirEntry, err error) error {
			name := strings.TrimPrefix(path, w.at.Top+"/")
			if err != nil || file.IsDir() || place.IsProvided(name) {
				return nil //nolint:nilerr // what cannot be read cannot be removed either
			}
			if info, err := file.Info(); err == nil && info.ModTime().After(setUp.ModTime()) {
				made = append(made, name)
			}
			return nil
		})
	}
	return made, cmp.Or(err, unlisted)
}

// save moves files out of a tree that is about to go. It says where they are, and also notes that on the task.
func (w *work) save(ctx context.Context, names []string) (where string, err error) {
	dir := filepath.Join(filepath.Dir(w.at.Top), keptDir, filepath.Base(w.at.Top))
	if len(names) == 0 {
		return "", nil
	}
	saved, err := w.repo.CopyStaged(ctx, filepath.Join(dir, stagedDir))
	if err != nil {
		return "", err
	}
	for i, name := range saved {
		saved[i] = filepath.Join(stagedDir, name)
	}
	for _, name := range slices.Sorted(slices.Values(names)) {
		from, to := filepath.Join(w.at.Top, name), filepath.Join(dir, name)
		if !exists(from) { // It was deleted, or has gone with its directory.
			continue
		}
		if unmoved := cmp.Or(os.MkdirAll(filepath.Dir(to), 0o777), os.Rename(from, to)); unmoved == nil {
			saved = append(saved, name)
		} else if exists(from) { // Otherwise another process has just saved it.
			err = unmoved
			break
		}
	}
	if saved == nil {
		return "", err
	}
	err = cmp.Or(err, os.Chtimes(dir, time.Time{}, time.Now())) // An earlier try may have made it, and its time says when it expires.
	where = messages.Clip(fmt.Sprintf("Files that it made and that did not land are kept for %d days in %s: %s",
		messages.KeptFilesRetention/(24*time.Hour), dir, strings.Join(lander.Named(saved), ", ")), messages.MaxTaskNote)
	_, unnoted := actors.AskHub(ctx, w.hub, messages.UpdateTask{TaskUpdate: messages.TaskUpdate{ID: w.task.ID, Action: messages.TaskNoteAction, Note: where}})
	if messages.CodeOf(unnoted) == messages.NotFound { // The hub has forgotten the task.
		return where, err
	}
	return where, errors.Join(err, unnoted)
}

// deleteExpired deletes the files and marks of removed trees, and the saved files whose time is up.
func deleteExpired(trees string) {
	entries, _ := os.ReadDir(trees) // The next removal tries again.
	for _, entry := range entries {
		path := filepath.Join(trees, entry.Name())
		tree, isMark := strings.CutSuffix(path, endedSuffix)
		if lander.TaskOf(entry.Name()) != "" && (strings.HasSuffix(path, removedSuffix) || isMark && !exists(tree)) {
			_ = place.RemoveAll(path)
		}
	}
	entries, _ = os.ReadDir(filepath.Join(trees, keptDir)) // Mostly there is none.
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && lander.TaskOf(entry.Name()) != "" && time.Since(info.ModTime()) > messages.KeptFilesRetention {
			_ = os.RemoveAll(filepath.Join(trees, keptDir, entry.Name())) // The next removal tries again.
		}
	}
}

// Clean removes the work trees on this machine whose work has landed, and those of the tasks in force whatever they hold.
// It also deletes the refs that ended tasks and landings have on the remote.
func (c *Claims) Clean(ctx context.Context, force []string) (messages.CleanedTrees, error) {
	return c.clean(ctx, force, false)
}

// Reclaim is Clean at a person's request. It also takes the packages out of the idle trees that stay.
func (c *Claims) Reclaim(ctx context.Context, force []string) (messages.CleanedTrees, error) {
	return c.clean(ctx, force, true)
}

func (c *Claims) clean(ctx context.Context, force []string, strip bool) (messages.CleanedTrees, error) {
	cleaned := messages.CleanedTrees{Trees: []messages.CleanedTree{}}
	target, checkouts, err := lander.FindRepository(ctx, c.Lander.Root)
	if err != nil {
		return cleaned, err
	}
	for _, checkout := range checkouts {
		task, err := c.taskIn(ctx, target, checkout.Dir)
		if err != nil {
			return cleaned, err
		}
		if w, err := c.at(ctx, task, target); err == nil {
			forced := slices.ContainsFunc(force, func(id string) bool { return messages.TaskNumber(id) == messages.TaskNumber(task.ID) })
			outcome := w.remove(ctx, forced)
			if strip && !outcome.Removed {
				_ = w.strip(ctx) // It only frees space.
			}
			cleaned.Trees = append(cleaned.Trees, outcome)
		}
	}
	c.Sweep(ctx)
	return cleaned, nil
}

// taskIn returns the task whose work tree a directory is, with that as its Tree, although it may have gone on elsewhere since.
// It has no Tree if there is none. A tree that this hub does not know, and has not seen outlive its task, may be another hub's.
func (c *Claims) taskIn(ctx context.Context, target *lander.Target, dir string) (messages.Task, error) {
	name := filepath.Base(dir)
	id := lander.TaskOf(name)
	if id == "" {
		return messages.Task{}, nil
	}
	task, err := actors.AskHub(ctx, c.hub, messages.AwaitTask{ID: id})
	switch {
	case err != nil && messages.CodeOf(err) != messages.NotFound:
		return messages.Task{}, err
	case task.Tree != nil && filepath.Base(task.Tree.Branch) == name:
	case exists(dir + endedSuffix):
		task = messages.Task{ID: id, State: messages.TaskDone}
	default:
		return messages.Task{}, nil
	}
	task.Tree = &messages.TaskTree{Branch: messages.TaskBranchPrefix + name, Dir: dir, Repository: target.Common, Machine: machine()}
	return task, nil
}

// tidy is what each new work tree does for the others in its directory: it removes those whose time has come.
// It runs no git for any other, and what it cannot do now, the next one does.
func (c *Claims) tidy(ctx context.Context, target *lander.Target, trees string) {
	entries, _ := os.ReadDir(trees)
	for _, entry := range entries {
		dir := filepath.Join(trees, entry.Name())
		if !entry.IsDir() || changedWithin(dir+endedSuffix, messages.TreeRetention) {
			continue
		}
		if task, _ := c.taskIn(ctx, target, dir); task.State.Ended() && time.Since(task.EndedAt) > ownRemoval {
			if w, err := c.at(ctx, task, target); err == nil {
				w.remove(ctx, false)
			}
		}
	}
}

// Sweep deletes the refs that ended tasks and landings have on the remote. What it cannot delete now, the next one does.
func (c *Claims) Sweep(ctx context.Context) {
	if target, err := lander.FindTarget(ctx, c.Lander.Root, c.Target); err == nil {
		_ = c.Lander.Sweep(ctx, target)
	}
}
