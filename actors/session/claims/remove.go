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
	// repository's other work trees must not wait. Taking this name is what removes a tree: any process may do the rest.
	removedSuffix = ".removed"
	// ownRemoval is the time that a task's finish has to remove its tree, and tell its agent, before any claim does.
	ownRemoval = 10 * time.Second
)

// remove deletes the work tree if all that it holds has landed or was not meant to, or if it is abandoned. The files
// that are not committed are saved first, except with force. Its branch goes with it, unless that has commits which have not landed.
func (w *work) remove(ctx context.Context, force bool) messages.CleanedTree {
	top := w.at.Top
	outcome := messages.CleanedTree{ID: w.task.ID, Dir: top}
	if w.task.State == messages.TaskClaimed || w.task.State == messages.TaskLanding {
		outcome.Kept = "the task is " + string(w.task.State)
		return outcome
	}
	head, _ := w.repo.ResolveCommit(ctx, "HEAD")
	landed := w.landedHead()
	var loose []string
	var err error
	if exists(filepath.Join(w.at.GitDir, "locked")) {
		err = errors.New("it is locked, until `git worktree unlock`")
	} else if !force {
		loose, err = w.removable(ctx, head, landed)
	}
	if err == nil {
		outcome.Saved, err = w.save(ctx, loose)
	}
	if err == nil {
		if w.task.State.Ended() && slices.Contains(w.bases(), head) {
			landed = head
		}
		if landed != "" {
			_ = writeWhole(top+endedSuffix, []byte(landed), 0o666) // Without it the branch stays.
		}
		w.Lander.Gates.Retire(ctx, top)
		err = os.Rename(top, top+removedSuffix)
	}
	if err == nil || !exists(top) { // Another process may have been quicker.
		if err = finishRemoval(ctx, w.target, top); err == nil {
			deleteExpired(ctx, w.target, filepath.Dir(top))
		}
	} else if w.task.State.Ended() && !changedWithin(top+endedSuffix, messages.TreeRetention) {
		_ = writeWhole(top+endedSuffix, []byte(landed), 0o666) // Without it the tree stays.
	}
	return settled(outcome, err)
}

func settled(outcome messages.CleanedTree, err error) messages.CleanedTree {
	if outcome.Removed = err == nil; err != nil {
		outcome.Kept = err.Error()
	}
	return outcome
}

// removable returns the files that no commit has, or fails with the reason why the tree must stay.
func (w *work) removable(ctx context.Context, head, landed string) (loose []string, err error) {
	uncommitted, err := w.repo.Uncommitted(ctx, "--ignore-submodules=none", "--untracked-files=all")
	if failpoint.On(failpoint.RemoveDirtyTree) {
		uncommitted = nil
	}
	ignored, unlisted := w.madeAndIgnored(ctx)
	loose = slices.Concat(uncommitted, ignored)
	finished, uncommittedOnly := w.task.State == messages.TaskDone && w.task.Gate == messages.NoGate, slices.Contains(w.bases(), head)
	switch {
	case err != nil || unlisted != nil:
		return nil, cmp.Or(err, unlisted)
	case w.hasSubmoduleCommits(ctx, head == landed || uncommittedOnly, uncommitted):
		return nil, errors.New("a submodule has commits that are not pushed")
	case w.isAbandoned(ctx, loose):
	case landed == "" && !finished:
		return nil, errors.New("its work has not landed")
	case landed != "" && head != landed || finished && !uncommittedOnly:
		return nil, errors.New("it has commits that have not landed")
	case len(uncommitted) > 0 && !finished:
		return nil, errors.New("it has uncommitted files: " + strings.Join(lander.Named(uncommitted), ", "))
	}
	return loose, nil
}

// finishRemoval deletes the entry, the branch and last the files of a tree that has been renamed from dir.
// Several processes may do so at once, and one may take over from another that has failed or died.
func finishRemoval(ctx context.Context, target *lander.Target, dir string) error {
	ctx = context.WithoutCancel(ctx)
	if !exists(dir) { // Otherwise a claim has made it anew, and the entry and the branch are that one's.
		if err := target.Repo.ChangeCheckouts(ctx, target.Common, "remove", dir); err != nil {
			checkouts, unlisted := target.Repo.Checkouts(ctx)
			if unlisted != nil || slices.ContainsFunc(checkouts, func(c git.Checkout) bool { return c.Dir == dir }) {
				return fmt.Errorf("its removal has stopped halfway (%w), until `crewlatch task clean`", err)
			}
		}
		if landed, _ := os.ReadFile(dir + endedSuffix); len(landed) > 0 { // It fails for a branch that has gone on.
			_, _ = target.Repo.Run(ctx, "update-ref", "-d", git.BranchPrefix+messages.TaskBranchPrefix+filepath.Base(dir), string(landed))
		}
	}
	_ = place.RemoveAll(dir + removedSuffix) // The next removal tries again.
	return nil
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
// One that has left its branch may have commits that nothing else keeps.
func (w *work) isAbandoned(ctx context.Context, loose []string) bool {
	if ended := w.at.Top + endedSuffix; !w.task.State.Ended() || !exists(ended) || inUse(ended) || inUse(filepath.Join(w.at.GitDir, "logs", "HEAD")) ||
		slices.ContainsFunc(loose, func(name string) bool { return inUse(filepath.Join(w.at.Top, name)) }) {
		return false
	}
	own, _ := w.onOwnBranch(ctx)
	return own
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

// madeAndIgnored returns what an agent has made of the files that git ignores or overlooks in the tree and its submodules.
func (w *work) madeAndIgnored(ctx context.Context) ([]string, error) {
	_ = w.readNotes() // Without them all is kept.
	overlooked, err := w.repo.Overlooked(ctx)
	ignored, unlisted := place.IgnoredWork(ctx, w.at.Top)
	inside, unsearched := inSubmodules(ctx, w.at.Top, place.IgnoredWork)
	return w.made(slices.Concat(overlooked, ignored, inside), slices.Concat(overlooked, w.noted.Given)), cmp.Or(err, unlisted, unsearched)
}

// made leaves out of entries the dependencies and caches, and what the tree was given and still has as it was.
func (w *work) made(entries, given []string) (made []string) {
	setUp, _ := os.Stat(filepath.Join(w.at.GitDir, setupDone))
	for _, entry := range slices.DeleteFunc(entries, place.IsProvided) {
		if setUp == nil || !slices.Contains(given, entry) {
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
	return made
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

// deleteExpired deletes what is left of removed trees, the saved files whose time is up, and what no tree shares any more.
func deleteExpired(ctx context.Context, target *lander.Target, trees string) {
	entries, _ := os.ReadDir(trees)                  // The next removal tries again, here and below.
	for _, entry := range slices.Backward(entries) { // A tree's files come before its mark.
		path := filepath.Join(trees, entry.Name())
		if lander.TaskOf(entry.Name()) == "" {
			continue
		}
		if tree, isRemoved := strings.CutSuffix(path, removedSuffix); isRemoved {
			_ = finishRemoval(ctx, target, tree)
		} else if tree, isMark := strings.CutSuffix(path, endedSuffix); isMark && !exists(tree) && !exists(tree+removedSuffix) {
			_ = os.Remove(path)
		}
	}
	_ = place.Vacate(ctx, trees)
	entries, _ = os.ReadDir(filepath.Join(trees, keptDir)) // Mostly there is none.
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && lander.TaskOf(entry.Name()) != "" && time.Since(info.ModTime()) > messages.KeptFilesRetention {
			_ = os.RemoveAll(filepath.Join(trees, keptDir, entry.Name()))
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
		} else if id := lander.TaskOf(filepath.Base(checkout.Dir)); id != "" && checkout.Missing && exists(checkout.Dir+removedSuffix) {
			cleaned.Trees = append(cleaned.Trees, settled(messages.CleanedTree{ID: id, Dir: checkout.Dir}, finishRemoval(ctx, target, checkout.Dir)))
			deleteExpired(ctx, target, filepath.Dir(checkout.Dir))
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
