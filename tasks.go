package crewlatch

import (
	"context"
	"io"

	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/actors/session/claims"
	"github.com/crewlatch/crewlatch/internal/taskfile"
	"github.com/crewlatch/crewlatch/messages"
	"github.com/crewlatch/crewlatch/transport/person"
	"github.com/crewlatch/crewlatch/transport/tools"
)

// TaskAdd adds a task to the project's backlog.
func (s *Session) TaskAdd(ctx context.Context, req messages.TaskAdd) (messages.TaskAdded, error) {
	return call[messages.TaskAdded](ctx, s, "task_add", req)
}

// TaskList lists the project's tasks, or returns one whole.
func (s *Session) TaskList(ctx context.Context, req messages.TaskList) (messages.Tasks, error) {
	return call[messages.Tasks](ctx, s, "task_list", req)
}

// AllTasks returns every task of the project, each with its body.
func (s *Session) AllTasks(ctx context.Context) (all []messages.Task, err error) {
	list, err := claims.ListAll(ctx, s.inner, messages.ListTasks{Whole: true})
	return list.Tasks, err
}

// TaskClaim takes a ready task and prepares its work tree. The claim ends with the session.
func (s *Session) TaskClaim(ctx context.Context, req messages.TaskClaim) (messages.Claim, error) {
	return call[messages.Claim](ctx, s, "task_claim", req)
}

// TaskUpdate changes a task as an agent may.
func (s *Session) TaskUpdate(ctx context.Context, req messages.TaskUpdate) (messages.Task, error) {
	return call[messages.Task](ctx, s, "task_update", req)
}

// OverruleTask is TaskUpdate with a person's rights: it can also close a task without a landing,
// change its gate, and end another's claim. Offer it to people only.
func (s *Session) OverruleTask(ctx context.Context, req messages.UpdateTask) (messages.Task, error) {
	req.Person = true
	if req.Action == messages.TaskCancel || req.Action == messages.TaskClose {
		defer person.Sweep(ctx, s.inner, req.Project)
	}
	return actors.AskHub(ctx, s.inner, req)
}

// TaskFinish runs the gates on a claimed task's work, commits it and lands it.
func (s *Session) TaskFinish(ctx context.Context, req messages.TaskFinish) (messages.Finish, error) {
	return call[messages.Finish](ctx, s, "task_finish", req)
}

// ExportTasks writes the project's tasks in a form that ImportPlan reads: a Markdown checklist, or else JSON Lines.
func (s *Session) ExportTasks(ctx context.Context, w io.Writer, markdown bool) error {
	tasks, err := s.AllTasks(ctx)
	if err != nil {
		return err
	}
	if markdown {
		return taskfile.WriteMarkdown(w, tasks)
	}
	return taskfile.WriteJSONLines(w, tasks)
}

// CleanTasks removes the work trees on this machine whose work has landed. It also removes
// those of the tasks in discard, with their uncommitted work; leave that choice to people.
func (s *Session) CleanTasks(ctx context.Context, discard ...string) (messages.CleanedTrees, error) {
	return withPart(s, tools.ClaimsOf, func(c *claims.Claims) (messages.CleanedTrees, error) { return c.Reclaim(ctx, discard) })
}
