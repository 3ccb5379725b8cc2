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

// keptDir is beside the work trees. It has a directory for each removed tree in which an agent made files that did not land.
const keptDir = ".kept"

// remove deletes the work tree and its branch if all that they hold has landed, or was not meant to.
// With force it deletes the tree whatever that holds, and leaves a branch that has not landed.
func (w *work) remove(ctx context.Context, force bool) messages.CleanedTree {
	outcome := messages.CleanedTree{ID: w.task.ID, Dir: w.at.Top}
	head, _ := w.repo.ResolveCommit(ctx, "HEAD")
	uncommittedOnly := slices.Contains(w.bases(), head)
	finished := w.task.State == messages.TaskDone && w.task.Gate == messages.NoGate
	landed := w.task.Evidence != nil && w.task.Evidence.Status == messages.LandingLanded
	uncommitted, err := w.repo.Uncommitted(ctx, "--ignore-submodules=none")
	switch {
	case w.task.State == messages.TaskClaimed || w.task.State == messages.TaskLanding:
		outcome.Kept = "the task is " + string(w.task.State)
	case force:
	case !landed && !finished:
		outcome.Kept = "its work has not landed"
	case landed && head != w.task.Evidence.Head || finished && !uncommittedOnly:
		outcome.Kept = "it has commits that have not landed"
	case err != nil:
		outcome.Kept = err.Error()
	case len(uncommitted) > 0 && !finished && !failpoint.On(failpoint.RemoveDirtyTree):
		outcome.Kept = "it has uncommitted files: " + strings.Join(lander.Named(uncommitted), ", ")
	case finished:
		outcome.Saved, err = w.save(ctx, slices.Concat(uncommitted, w.madeAndIgnored(ctx)))
	default:
		outcome.Saved, err = w.save(ctx, w.madeAndIgnored(ctx))
	}
	if outcome.Kept != "" {
		return outcome
	}
	if err == nil || force {
		w.Lander.Gates.Retire(ctx, w.at.Top)
		err = w.target.Repo.ChangeCheckouts(ctx, w.target.Common, "remove", "--force", w.at.Top)
	}
	if outcome.Removed = err == nil; err != nil {
		outcome.Kept = err.Error()
	} else if landed { // What stays behind if this fails is a branch whose work has landed.
		_, _ = w.target.Repo.Run(ctx, "update-ref", "-d", git.BranchPrefix+w.task.Tree.Branch, w.task.Evidence.Head)
	} else if finished && uncommittedOnly {
		_, _ = w.target.Repo.Run(ctx, "update-ref", "-d", git.BranchPrefix+w.task.Tree.Branch, head)
	}
	expireSaved(filepath.Dir(w.at.Top))
	_ = place.Vacate(ctx, filepath.Dir(w.at.Top)) // The next removal tries again.
	return outcome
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

// madeAndIgnored returns what git ignores in the tree, other than dependencies, caches, and what the tree was given and still has as it was.
func (w *work) madeAndIgnored(ctx context.Context) (made []string) {
	_ = w.readNotes() // Without them all is kept.
	setUp, _ := os.Stat(filepath.Join(w.at.GitDir, setupDone))
	for _, entry := range place.IgnoredWork(ctx, w.at.Top) {
		if setUp == nil || !slices.Contains(w.noted.Given, entry) {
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
	var saved []string
	for _, name := range slices.Sorted(slices.Values(names)) {
		from, to := filepath.Join(w.at.Top, name), filepath.Join(dir, name)
		if !exists(from) { // It was deleted, or has gone with its directory.
			continue
		}
		if err = cmp.Or(os.MkdirAll(filepath.Dir(to), 0o777), os.Rename(from, to)); err != nil {
			break
		}
		saved = append(saved, name)
	}
	if saved == nil {
		return "", err
	}
	where = messages.Clip(fmt.Sprintf("Files that it made and that did not land are kept for %d days in %s: %s",
		messages.KeptFilesRetention/(24*time.Hour), dir, strings.Join(lander.Named(saved), ", ")), messages.MaxTaskNote)
	_, unnoted := actors.AskHub(ctx, w.hub, messages.UpdateTask{TaskUpdate: messages.TaskUpdate{ID: w.task.ID, Action: messages.TaskNoteAction, Note: where}})
	return where, errors.Join(err, unnoted)
}

func expireSaved(trees string) {
	entries, _ := os.ReadDir(filepath.Join(trees, keptDir)) // Mostly there is none.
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
		name := filepath.Base(checkout.Dir)
		if lander.TaskOf(name) == "" {
			continue
		}
		task, err := actors.AskHub(ctx, c.hub, messages.AwaitTask{ID: lander.TaskOf(name)})
		if err != nil && messages.CodeOf(err) != messages.NotFound {
			return cleaned, err
		}
		if task.Tree != nil && filepath.Base(task.Tree.Branch) == name { // It may have gone on elsewhere since.
			task.Tree = &messages.TaskTree{Branch: task.Tree.Branch, Dir: checkout.Dir, Repository: target.Common, Machine: machine()}
			if w, err := c.at(ctx, task, target); err == nil {
				forced := slices.ContainsFunc(force, func(id string) bool { return messages.TaskNumber(id) == messages.TaskNumber(task.ID) })
				outcome := w.remove(ctx, forced)
				if strip && !outcome.Removed {
					_ = w.strip(ctx) // It only frees space.
				}
				cleaned.Trees = append(cleaned.Trees, outcome)
			}
		}
	}
	c.Sweep(ctx)
	return cleaned, nil
}

// Sweep deletes the refs that ended tasks and landings have on the remote. What it cannot delete now, the next one does.
func (c *Claims) Sweep(ctx context.Context) {
	if target, err := lander.FindTarget(ctx, c.Lander.Root, c.Target); err == nil {
		_ = c.Lander.Sweep(ctx, target)
	}
}
