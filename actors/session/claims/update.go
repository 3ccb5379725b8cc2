package claims

import (
	"context"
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

// baseFile is a file in a work tree's git directory. It holds the target's commit that the tree was made from, or has last been given.
const baseFile = "crewlatch-base"

// dependencyFiles match the names of files whose change calls for the setup again.
var dependencyFiles = strings.Fields(`package.json *lock* requirements*.txt pyproject.toml setup.py setup.cfg Pipfile environment.y*ml go.mod Cargo.toml Gemfile composer.json pom.xml build.gradle* mix.exs`)

func (w *work) noteBase(tip string) error {
	return os.WriteFile(filepath.Join(w.at.GitDir, baseFile), []byte(tip), 0o666)
}

// droppedBase returns the commit that the work is built on if a person has since amended, rebased or reset it off the target, and otherwise "".
func (w *work) droppedBase(ctx context.Context, tip string) (string, error) {
	base, _ := os.ReadFile(filepath.Join(w.at.GitDir, baseFile)) // Without it nothing is known.
	if len(base) == 0 || string(base) == tip {
		return "", nil
	}
	if kept, err := w.repo.Contains(ctx, tip, string(base)); kept || err != nil {
		return "", err
	}
	if has, err := w.repo.Contains(ctx, "HEAD", string(base)); !has {
		return "", err
	}
	return string(base), nil
}

// update readies the committed work for the gate, or returns what the agent has to fix first. The tree gets the target's newer commits, and the setup
// runs again, where that is needed or may be: after a failure, the cause may have been mended on the target, or be a missing dependency.
func (w *work) update(ctx context.Context, tip, note string, b branchState, land *settings.Land) (*messages.TaskFailure, error) {
	dropped, err := w.droppedBase(ctx, tip)
	if err != nil {
		return nil, err
	}
	gained, err := w.repo.ChangedBetween(ctx, b.fork, tip)
	if err != nil {
		return nil, err
	}
	stale := w.task.Last != nil || dropped != "" || slices.Contains(gained, w.target.Prefix+settings.ProjectFile)
	if stale {
		if conflict, err := w.mergeTarget(ctx, tip); conflict != nil || err != nil {
			return conflict, err
		}
	} else if land.Setup == "" || !slices.ContainsFunc(b.changed, namesDependencies) {
		return nil, nil
	}
	if failure := w.Lander.RunSetup(ctx, w.root(), land.Setup); failure != nil {
		return &messages.TaskFailure{Detail: failure.Detail, GateOutput: failure.Output}, ctx.Err()
	}
	return w.commit(ctx, tip, note)
}

func namesDependencies(file string) bool {
	return slices.ContainsFunc(dependencyFiles, func(pattern string) bool {
		matches, _ := path.Match(pattern, path.Base(file))
		return matches
	})
}

// mergeTarget gives the tree what the target has gained. A sandbox may let the agent edit files, and yet not run git merge.
// Commits that the target has lost are taken out, since the landing would bring them back.
func (w *work) mergeTarget(ctx context.Context, tip string) (*messages.TaskFailure, error) {
	var conflicts []string
	dropped, err := w.droppedBase(ctx, tip)
	if dropped != "" {
		conflicts, err = w.repo.MoveOnto(ctx, dropped, tip)
	} else if err == nil {
		conflicts, err = w.repo.MergeIn(ctx, tip, "Merge "+w.target.Name+" into "+w.task.ID)
	}
	if err == nil {
		err = w.noteBase(tip)
	}
	if err == nil && exists(filepath.Join(w.at.Top, ".gitmodules")) {
		// A submodule that stays behind would be committed as a change back. One with work in the way is the agent's to move.
		_, _ = git.Repo{Dir: w.at.Top, Detached: true}.WithoutHooks().Run(ctx, "submodule", "--quiet", "update", "--init", "--recursive", "--checkout")
	}
	if conflicts == nil || err != nil {
		return nil, err
	}
	detail := "it conflicts with " + w.target.Name + ", which is now merged into the work tree with conflict markers"
	if unmarked := slices.DeleteFunc(slices.Clone(conflicts), w.repo.HasConflictMarkers); len(unmarked) > 0 {
		detail += ". These have none, being binary or deleted on one side, and will land as the work tree has them, in place of what " + w.target.Name + " has: " + strings.Join(lander.Named(unmarked), ", ")
	}
	return &messages.TaskFailure{Detail: detail, Files: lander.Named(conflicts), InQueue: true}, nil
}
