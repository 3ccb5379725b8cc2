package hooks

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/crewlatch/crewlatch/internal/realpath"
	"github.com/crewlatch/crewlatch/messages"
)

// notesWait is how long a briefing waits for the index of memories to load, and then goes without notes.
const notesWait = 400 * time.Millisecond

func (f *hookCall) brief(ctx context.Context) error {
	peers, peersErr := ask(ctx, f, messages.ListPeers{Project: f.from.Project})
	locks, locksErr := ask(ctx, f, messages.ListLocks{})
	runs, runsErr := ask(ctx, f, messages.ListOpenRuns{})
	unread, unreadErr := ask(ctx, f, messages.AwaitUnread{})
	tasks, tasksErr := ask(ctx, f, messages.ListTasks{Owner: f.who.agent, Whole: true})
	f.answer.Peers, f.answer.Unread, f.answer.Tasks = peers.Peers, unread, tasks.Tasks
	f.answer.Locks = f.ofProject(locks.Locks)
	for _, run := range runs {
		f.answer.Runs = append(f.answer.Runs, messages.HookRun{Run: run})
	}
	bounded, cancel := context.WithTimeout(ctx, notesWait)
	defer cancel()
	notes, _ := ask(bounded, f, messages.RecallNotes{Task: f.task()})
	f.answer.Notes, f.answer.MorePinned = notes.Notes, notes.MorePinned
	return errors.Join(peersErr, locksErr, runsErr, unreadErr, tasksErr)
}

// ofProject keeps the agent's own locks, and those in the project's work trees.
func (f *hookCall) ofProject(locks []messages.LockRecord) []messages.LockRecord {
	roots := []string{f.Origin.Root}
	for _, peer := range f.answer.Peers {
		roots = append(roots, peer.ProjectPath)
	}
	for i, root := range roots {
		roots[i] = realpath.Fold(root) + "/"
	}
	slices.Sort(roots)
	roots = slices.DeleteFunc(slices.Compact(roots), func(root string) bool { return root == "/" })
	return slices.DeleteFunc(locks, func(l messages.LockRecord) bool {
		path := realpath.Fold(strings.TrimSuffix(l.FilePath, "/")) + "/"
		return l.By != f.who.agent && !slices.ContainsFunc(roots, func(root string) bool { return strings.HasPrefix(path, root) || strings.HasPrefix(root, path) })
	})
}

// task returns all that is known of what the agent works on.
func (f *hookCall) task() string {
	var words []string
	for _, task := range f.answer.Tasks {
		words = append(words, task.Title)
	}
	for _, peer := range f.answer.Peers {
		if peer.PeerID == f.who.agent {
			words = append(words, peer.Summary)
		}
	}
	for _, run := range f.answer.Runs {
		words = append(words, run.Run.Name)
	}
	return strings.Join(words, "\n")
}
