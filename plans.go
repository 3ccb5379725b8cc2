package crewlatch

import (
	"context"
	"slices"

	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/internal/taskfile"
	"github.com/crewlatch/crewlatch/messages"
)

// ImportPlan adds the tasks of a file, all or none: a plan in Markdown, Taskmaster's tasks.json, or the output of
// `bd export`. Those that an earlier import added are left as they are. Show people the result's Notices.
func (s *Session) ImportPlan(ctx context.Context, file []byte, opts messages.PlanOptions) (messages.PlanImported, error) {
	plan, err := taskfile.Read(file, opts)
	if err != nil {
		return messages.PlanImported{}, err
	}
	result, err := actors.AskHub(ctx, s.inner, messages.ImportTasks{
		Tasks: plan.Tasks, Context: plan.Context, SkipUnknown: opts.SkipUnknown, DryRun: opts.DryRun,
	})
	if err != nil {
		return messages.PlanImported{}, err
	}
	if result.Notices = slices.Concat(plan.Notices, result.Notices); opts.DryRun {
		result.Context = plan.Context
	}
	return result, nil
}

// ImportTasks is ImportPlan with one of its options, and only the counts of its result.
func (s *Session) ImportTasks(ctx context.Context, text []byte, skipUnknown bool) (messages.TasksImported, error) {
	result, err := s.ImportPlan(ctx, text, messages.PlanOptions{SkipUnknown: skipUnknown})
	return result.TasksImported, err
}
