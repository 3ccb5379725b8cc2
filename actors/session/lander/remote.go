package lander

import (
	"cmp"
	"context"
	"path/filepath"
	"strings"

	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/actors/session/loop"
	"github.com/crewlatch/crewlatch/internal/git"
	"github.com/crewlatch/crewlatch/messages"
)

// A remote keeps commits for the other machines under ownRefs: a task's until the task ends, and any other until its landing does.
const (
	ownRefs     = "refs/crewlatch/"
	taskRefs    = ownRefs + "tasks/"
	landingRefs = ownRefs + "landings/"
)

// TaskRef returns the ref under which a remote keeps the branch of a task.
func TaskRef(branch string) string {
	return taskRefs + strings.TrimPrefix(branch, messages.TaskBranchPrefix)
}

func publishedRef(l messages.Landing) string {
	if l.Task != "" {
		return TaskRef(l.Branch)
	}
	return landingRefs + l.Head
}

// push fails unless the commit can then be fetched.
func (l *Lander) push(ctx context.Context, t *Target, tip, commit string, push func(git.Repo) error) error {
	if err := l.withHook(ctx, t, tip, commit, push); err != nil {
		return err
	}
	return t.Repo.CheckPushed(ctx, t.Remote, commit, git.BranchPrefix, ownRefs)
}

// withHook lets the user's pre-push hook, if there is one, judge the commit that is pushed: it runs in a place that has that.
func (l *Lander) withHook(ctx context.Context, t *Target, tip, commit string, push func(git.Repo) error) error {
	hook, err := t.Repo.PrePushHook(ctx)
	if err != nil {
		return err
	} else if hook == "" {
		return push(t.Repo)
	}
	project, err := t.Settings(ctx, tip)
	if err != nil {
		return err
	}
	gates, err := GatesOf(project)
	if err != nil {
		return err
	}
	var refusal error
	candidate := loop.Candidate{Root: filepath.Join(t.Repo.Dir, t.Prefix), Commit: commit, Base: commit, Gate: gates[0], Land: project.Land}
	err = l.Gates.InPlace(ctx, candidate, nil, func(dir string, env map[string]string) {
		refusal = t.Repo.WithHookIn(hook, strings.TrimSuffix(dir+"/", t.Prefix), t.Common, l.Gates.WithoutTokens(env), push)
	})
	return cmp.Or(err, refusal)
}

// Publish points one of crewlatch's own refs on the remote at a commit. tip is the target's.
func (l *Lander) Publish(ctx context.Context, t *Target, tip, ref, commit string) error {
	return l.push(ctx, t, tip, commit, func(repo git.Repo) error { return repo.Publish(ctx, t.Remote, ref, commit) })
}

// Sweep deletes the remote's refs of the tasks and landings that have ended. One that this hub does not know may be another's, and stays.
func (l *Lander) Sweep(ctx context.Context, t *Target) error {
	if t.Remote == "" {
		return nil
	}
	refs, err := t.Repo.Published(ctx, t.Remote, ownRefs)
	var ended []string
	for _, ref := range refs {
		if l.hasEnded(ctx, ref) {
			ended = append(ended, ref)
		}
	}
	if ended == nil {
		return err
	}
	return t.Repo.Unpublish(ctx, t.Remote, ended...)
}

func (l *Lander) hasEnded(ctx context.Context, ref string) bool {
	if head, found := strings.CutPrefix(ref, landingRefs); found {
		landing, _ := actors.AskHub(ctx, l.Hub, messages.GetLanding{Commit: head})
		return landing.Status.Ended()
	}
	task, _ := actors.AskHub(ctx, l.Hub, messages.AwaitTask{ID: TaskOf(strings.TrimPrefix(ref, taskRefs))})
	return task.State.Ended() && task.Tree != nil && TaskRef(task.Tree.Branch) == ref
}

// TaskOf returns the id of the task that a work tree or a ref is named after, or "".
func TaskOf(name string) string {
	if words := strings.Split(name, "-"); len(words) >= 3 && messages.TaskNumber(words[1]) != 0 {
		return messages.TaskID(messages.TaskNumber(words[1]))
	}
	return ""
}
