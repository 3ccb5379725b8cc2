package claims

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/crewlatch/crewlatch/actors/session/lander"
	"github.com/crewlatch/crewlatch/internal/git"
	"github.com/crewlatch/crewlatch/internal/settings"
	"github.com/crewlatch/crewlatch/messages"
)

// basesFile is a file in a work tree's git directory. It lists the commit that the tree was made from, and then each that it has been given to merge.
const basesFile = "crewlatch-bases"

// dependencyFiles match the names of files that a setup installs from.
var dependencyFiles = strings.Fields(`package.json *.lock *-lock.* requirements*.txt pyproject.toml setup.py setup.cfg Pipfile environment.y*ml go.mod Cargo.toml Gemfile composer.json pom.xml build.gradle* mix.exs`)

// bases is empty for a tree that was made from a branch that already had work.
func (w *work) bases() []string {
	list, _ := os.ReadFile(filepath.Join(w.at.GitDir, basesFile))
	return strings.Fields(string(list))
}

func (w *work) noteBase(commit string) error {
	file, err := os.OpenFile(filepath.Join(w.at.GitDir, basesFile), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o666)
	if err != nil {
		return err
	}
	_, err = file.WriteString(commit + "\n")
	return errors.Join(err, file.Close())
}

// droppedBase returns the commit that the work is built on if a person has since amended, rebased or reset it off the target, and otherwise "".
// The target's reflog tells of one that the agent has merged itself.
func (w *work) droppedBase(ctx context.Context, tip string) (dropped string) {
	has := func(commit, part string) bool {
		contained, err := w.repo.Contains(ctx, commit, part)
		return contained || err != nil // In doubt nothing counts as dropped.
	}
	for _, base := range slices.Backward(w.bases()) {
		if has("HEAD", base) {
			if base != tip && !has(tip, base) {
				dropped = base
			}
			break
		}
	}
	if w.target.Remote == "" {
		merged, _ := w.repo.Line(ctx, "merge-base", "--fork-point", git.BranchPrefix+w.target.Name, "HEAD")
		if merged != "" && merged != tip && !has(git.BranchPrefix+w.target.Name, merged) && (dropped == "" || !has(dropped, merged)) {
			return merged
		}
	}
	return dropped
}

// mergeTarget shows the agent what the queue saw. A sandbox may let it edit files, and yet not run git merge.
//
// If the target has dropped the work's base, the landing would bring that back. So the merge is with a commit that descends from the base
// and has the target's files, and once it is complete, one commit on the target takes the place of the branch's.
func (w *work) mergeTarget(ctx context.Context, tip, dropped string) (_ *messages.TaskFailure, err error) {
	theirs, flags := tip, []string{}
	if dropped != "" {
		if merged, _ := w.repo.Contains(ctx, "HEAD", tip); merged {
			flags = append(flags, "--strategy-option=ours") // Its conflicts have been resolved already.
		}
		if theirs, err = w.repo.ScratchCommit(ctx, tip, dropped, tip); err != nil {
			return nil, err
		}
	}
	if err := w.noteBase(theirs); err != nil {
		return nil, err
	}
	conflicts, err := w.repo.MergeIn(ctx, theirs, "Merge "+w.target.Name+" into "+w.task.ID, flags...)
	if err != nil {
		return nil, err
	}
	if w.moveSubmodules(ctx, conflicts); conflicts == nil {
		if dropped != "" {
			err = w.squashOnto(ctx, tip)
		}
		return nil, err
	}
	detail := "it conflicts with " + w.target.Name + ", which is now merged into the work tree with conflict markers"
	if unmarked := slices.DeleteFunc(slices.Clone(conflicts), w.repo.HasConflictMarkers); len(unmarked) > 0 {
		detail += ". These have none, being binary or deleted on one side, and will land as the work tree has them, in place of what " + w.target.Name + " has: " + strings.Join(lander.Named(unmarked), ", ")
	}
	return &messages.TaskFailure{Detail: detail, Files: lander.Named(conflicts), InQueue: true}, nil
}

// squashOnto changes no file.
func (w *work) squashOnto(ctx context.Context, tip string) error {
	commit, err := w.repo.CommitTree(ctx, "HEAD^{tree}", w.message(""), tip)
	if err == nil {
		_, err = w.repo.Run(ctx, "update-ref", "-m", "crewlatch: "+w.target.Name+" was rewritten", "HEAD", commit)
	}
	if err != nil {
		return err
	}
	return w.noteBase(tip)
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

// mayBeStale reports whether a failure may be owed to the work tree and not to the work: to an older gate, to dependencies that its setup
// did not install, or, if it has come twice, to a fault that the target has mended since. The queue, whose tree is fresh, can tell.
func (w *work) mayBeStale(ctx context.Context, tip string, b branchState, land *settings.Land, detail string) bool {
	gained, _ := w.repo.ChangedBetween(ctx, b.fork, tip)
	if last := w.task.Last; slices.Contains(gained, w.target.Prefix+settings.ProjectFile) || len(gained) > 0 && last != nil && !last.InQueue && last.Detail == detail {
		return true
	}
	if land.Setup == "" {
		return false
	}
	sinceSetup, _ := w.repo.ChangedBetween(ctx, cmp.Or(w.setUpTree(), append(w.bases(), b.fork)[0]), b.head)
	return slices.ContainsFunc(sinceSetup, func(file string) bool {
		return slices.ContainsFunc(dependencyFiles, func(pattern string) bool {
			matches, _ := path.Match(pattern, path.Base(file))
			return matches
		})
	})
}
