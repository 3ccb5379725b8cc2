package crewlatch

import (
	"context"

	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/actors/session/crew"
	"github.com/crewlatch/crewlatch/messages"
)

func (s *Session) reporter() crew.Reporter {
	return crew.Reporter{Hub: s.inner, Project: s.inner.Project.ID, Root: s.inner.Project.Root}
}

// Report tells what has become of the project's tasks, over all runs of all crews. An empty since is all time.
func (s *Session) Report(ctx context.Context, since messages.Since) (messages.Report, error) {
	if err := since.Validate(); err != nil {
		return messages.Report{}, err
	}
	from, _ := since.Time(s.inner.HubNow(ctx))
	return s.reporter().Report(ctx, from)
}

// ReportTask returns a task's row of the report, and the spans of time that workers have spent on it. The task is whole, as TaskList gives one.
func (s *Session) ReportTask(ctx context.Context, task messages.Task) (messages.TaskReport, []messages.Span, error) {
	spans, err := s.reporter().Spans(ctx, messages.ListSpans{Task: task.ID})
	return s.reporter().Row(ctx, task, spans), spans, err
}

// Transcript returns a page of what a crew's agents have said and done for a task.
func (s *Session) Transcript(ctx context.Context, req messages.ReadTranscript) (messages.Transcript, error) {
	return actors.AskHub(ctx, s.inner, req)
}

// Workers lists what the workers of all running crews are doing. It starts no hub, and fails with hub_unreachable if none runs.
func (sys *System) Workers(ctx context.Context) ([]messages.WorkerStatus, error) {
	return askDirect(ctx, sys.link, messages.ReachTimeout, messages.ListWorkers{})
}
