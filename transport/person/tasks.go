package person

import (
	"context"
	"io"
	"os"
	"sync"

	"github.com/crewlatch/crewlatch/actors/session/lander"
	"github.com/crewlatch/crewlatch/internal/git"
	"github.com/crewlatch/crewlatch/messages"
	"github.com/crewlatch/crewlatch/transport/session"
)

// TaskChanges is a task's own diff.
type TaskChanges struct {
	messages.Review
	// Undone is as in messages.Task.
	Undone string `json:"undone,omitempty"`
}

// ChangesOf returns what a whole task has changed: in its landing once it has got so far, and until then in its work tree.
func ChangesOf(ctx context.Context, s *session.Session, project string, task messages.Task) (changes TaskChanges, err error) {
	if task.Evidence != nil && (task.State == messages.TaskLanding || task.Commit != "") {
		_, review, err := ReviewLanding(ctx, s, project, task.Evidence.ID)
		if err != nil {
			return changes, err
		}
		changes.Review, changes.Dir = *review, ""
		if c, _ := claimsIn(ctx, s, project); c != nil { // Without the project, it cannot be told.
			changes.Undone = c.Undone(ctx, task)
		}
		return changes, nil
	}
	if changes.Files = []messages.FileChange{}; task.Tree == nil {
		return changes, nil
	}
	root, err := RootOf(ctx, s, project)
	if err != nil {
		return changes, err
	}
	// Any machine of a team can name a directory, so only one that is a work tree of this project's is read.
	own, noProject := git.Repo{Dir: root}.Locate(ctx)
	at, noTree := git.Repo{Dir: task.Tree.Dir}.Locate(ctx)
	if root == "" || noProject != nil || noTree != nil || at.Top == own.Top || !sameFile(at.Common, own.Common) {
		changes.NoDiff = "There is no diff here: the work tree is on another machine, or has been removed."
		return changes, nil //nolint:nilerr // the changes say so
	}
	repo := git.Repo{Dir: at.Top}
	base, err := baseOf(ctx, s, root, repo)
	if err == nil {
		changes.Diff, err = git.FitPatch(messages.MaxDiffBytes, func(out io.Writer) error { return repo.PatchOfWork(ctx, at, out, base) })
	}
	changes.Dir, changes.Diff = task.Tree.Dir, MaskAt(s, root)(changes.Diff)
	return changes, err
}

func sameFile(a, b string) bool {
	first, _ := os.Stat(a)
	second, _ := os.Stat(b)
	return os.SameFile(first, second)
}

// lastTip spares a person who watches a task a question to the remote at each look. It has the target's tip, as first read for head.
type lastTip struct {
	mu        sync.Mutex
	head, tip string
}

// baseOf returns the commit from which a task's work tree differs only by the task's own work.
func baseOf(ctx context.Context, s *session.Session, root string, tree git.Repo) (string, error) {
	if merging, err := tree.ResolveCommit(ctx, "MERGE_HEAD"); merging != "" || err != nil {
		return merging, err
	}
	head, err := tree.ResolveCommit(ctx, "HEAD")
	if err != nil {
		return "", err
	}
	last, _ := session.Part(s, func(*session.Session) (*lastTip, error) { return &lastTip{}, nil })
	last.mu.Lock()
	defer last.mu.Unlock()
	if last.head != head {
		target, err := lander.FindTarget(ctx, root, "")
		if err != nil { // A task that lands nothing needs no target.
			return tree.OwnBase(ctx, messages.TaskBranchPrefix)
		}
		tip, err := target.Tip(ctx)
		if err != nil {
			return "", err
		}
		last.head, last.tip = head, tip
	}
	return tree.OwnBase(ctx, messages.TaskBranchPrefix, last.tip)
}

// Revert lands the reversal of a done task's work, as far as that goes without a person's approval.
func Revert(ctx context.Context, s *session.Session, project, id string) (messages.Revert, error) {
	c, err := claimsIn(ctx, s, project)
	if err == nil && c == nil {
		err = messages.Errorf(messages.NotFound, "this machine does not have the project; run `crewlatch task revert` on one that does")
	}
	if err != nil {
		return messages.Revert{}, err
	}
	return c.Revert(ctx, id, func(string) {})
}
