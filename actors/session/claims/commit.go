package claims

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/crewlatch/crewlatch/actors/session/lander"
	"github.com/crewlatch/crewlatch/actors/session/shell"
	"github.com/crewlatch/crewlatch/internal/git"
	"github.com/crewlatch/crewlatch/messages"
)

// onOwnBranch reports whether the tree has the task's branch checked out. On another, which may be the target, nothing is committed or merged.
func (w *work) onOwnBranch(ctx context.Context) bool {
	branch, _ := w.repo.SymbolicRef(ctx, "HEAD")
	return branch == git.BranchPrefix+w.task.Tree.Branch
}

// commit commits all the work in the tree, or returns what the agent has to fix first.
func (w *work) commit(ctx context.Context, tip, note string) (*messages.TaskFailure, error) {
	if w.at.Rebasing() {
		return &messages.TaskFailure{Detail: "a rebase is unfinished in the task's work tree; continue or abort it"}, nil
	}
	if branch := w.task.Tree.Branch; !w.onOwnBranch(ctx) {
		return &messages.TaskFailure{Detail: "the work tree has left the task's branch, so nothing was committed. Go back with `git switch " + branch +
			"`, or with `git switch -C " + branch + "` to take the present commits along"}, nil
	}
	conflicted, err := w.repo.Conflicted(ctx, w.at)
	if conflicted = slices.DeleteFunc(conflicted, func(path string) bool { return !w.repo.HasConflictMarkers(path) }); err != nil {
		return nil, err
	} else if len(conflicted) > 0 {
		return &messages.TaskFailure{Detail: "these files still have conflict markers", Files: lander.Named(conflicted)}, nil
	}
	if err := w.repo.CheckIdentity(ctx); err != nil {
		return nil, messages.Errorf(messages.Denied, "%v", err)
	}
	nested, err := w.repo.StageAll(ctx, tip)
	if len(nested) > 0 && err == nil {
		return &messages.TaskFailure{Detail: "these directories are git repositories of their own, so their files would not land: " + strings.Join(lander.Named(nested), ", ") +
			". Delete the .git in each, or ignore the directory, or add it with `git submodule add`"}, nil
	}
	if git.ExitCode(err) > 0 {
		return w.refusal("git refused to add the work", err.Error()), nil
	} else if err != nil {
		return nil, err
	}
	return w.commitStaged(ctx, note)
}

// commitStaged runs git as a contained command, so that the repository's hooks end with the session.
func (w *work) commitStaged(ctx context.Context, note string) (*messages.TaskFailure, error) {
	if staged, err := w.repo.HasStaged(ctx, w.at); !staged || err != nil {
		return nil, err
	}
	result, err := w.Lander.Shell.Run(ctx, shell.Command{Args: git.CommitCommand(), Dir: w.at.Top, Stdin: w.message(note), Timeout: messages.SetupTimeout, Private: true})
	switch {
	case err != nil || ctx.Err() != nil:
		return nil, cmp.Or(ctx.Err(), err)
	case result.State != messages.ShellCompleted:
		return w.refusal("git commit, with the repository's hooks, has ended as "+string(result.State), result.Output), nil
	case *result.ExitCode != 0:
		return w.refusal("git refused to commit the work. If a hook objects to the message, its subject is the task's title: edit that, or commit the work yourself", result.Output), nil
	default:
		return nil, nil
	}
}

func (w *work) message(note string) string {
	paragraphs := slices.DeleteFunc([]string{strings.Join(strings.Fields(w.task.Title), " "), strings.TrimSpace(note), "Task: " + w.task.ID}, func(p string) bool { return p == "" })
	return strings.ReplaceAll(strings.Join(paragraphs, "\n\n"), "\x00", "") + "\n"
}

func (w *work) refusal(detail, output string) *messages.TaskFailure {
	return &messages.TaskFailure{Detail: detail, GateOutput: w.Lander.Excerpt(output)}
}
