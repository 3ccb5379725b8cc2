package dashboard

import (
	"context"
	"slices"

	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/actors/session/crew"
	"github.com/crewlatch/crewlatch/messages"
	"github.com/crewlatch/crewlatch/transport/person"
	"github.com/crewlatch/crewlatch/transport/session"
)

// maxTimeline bounds the spans of a report's timeline, which has the newest.
const maxTimeline = 5000

// projectHub is the hub as a session in one project has it.
type projectHub struct {
	session *session.Session
	project string
}

func (h projectHub) Ask(ctx context.Context, request messages.Message) (any, error) {
	return h.session.AskIn(ctx, h.project, request)
}

func (c caller) in(project string) actors.Hub { return projectHub{c.registry.Session(), project} }

func (c caller) reporter(ctx context.Context, project string) (crew.Reporter, error) {
	root, err := person.RootOf(ctx, c.registry.Session(), project)
	return crew.Reporter{Hub: c.in(project), Project: project, Root: root}, err
}

// board asks for each state by itself, so that no number of ended tasks crowds out the open ones.
func (c caller) board(ctx context.Context, of subject) (messages.Tasks, error) {
	all, err := actors.AskHub(ctx, c.in(of.Project), messages.TaskList{Limit: messages.MaxTaskLimit})
	if err != nil || !all.HasMore {
		return all, err
	}
	all.Tasks = nil
	listed := map[string]bool{}
	for _, state := range messages.TaskStates {
		req := messages.TaskList{State: state, Limit: messages.MaxTaskLimit}
		if state.Ended() {
			req.Offset = max(all.States[state]-req.Limit, 0)
		}
		page, err := actors.AskHub(ctx, c.in(of.Project), req)
		if err != nil {
			return all, err
		}
		for _, task := range page.Tasks {
			if !listed[task.ID] { // It may have moved on meanwhile.
				all.Tasks, listed[task.ID] = append(all.Tasks, task), true
			}
		}
	}
	all.Count = len(all.Tasks)
	return all, nil
}

// effort is what all of a project's tasks have taken.
func (c caller) effort(ctx context.Context, of subject) (messages.Effort, error) {
	r := crew.Reporter{Hub: c.in(of.Project)}
	spans, err := r.Spans(ctx, messages.ListSpans{})
	return r.Row(ctx, messages.Task{}, spans).Effort, err
}

type reportRequest struct {
	Project string         `json:"project"`
	Since   messages.Since `json:"since"`
}

// timedReport is a report with the spans that its times are the sum of, oldest first and without their texts.
type timedReport struct {
	messages.Report
	Spans        []messages.Span `json:"spans"`
	EarlierSpans int             `json:"earlier_spans"`
}

func (c caller) report(ctx context.Context, req reportRequest) (report timedReport, err error) {
	if err := req.Since.Validate(); err != nil {
		return report, err
	}
	since, _ := req.Since.Time(c.registry.Session().HubNow(ctx))
	r, err := c.reporter(ctx, req.Project)
	if err == nil {
		report.Report, err = r.Report(ctx, since)
	}
	if err != nil {
		return report, err
	}
	spans, err := r.Spans(ctx, messages.ListSpans{Since: since})
	slices.SortStableFunc(spans, func(a, b messages.Span) int { return a.Began.Compare(b.Began) })
	report.EarlierSpans, report.Spans = max(len(spans)-maxTimeline, 0), []messages.Span{}
	for _, s := range spans[report.EarlierSpans:] {
		report.Spans = append(report.Spans, messages.Span{Worker: s.Worker, Task: s.Task, Phase: s.Phase, Began: s.Began, Ended: s.Ended, Void: s.Void})
	}
	return report, err
}

// taskPage is a whole task with its row of the report.
type taskPage struct {
	Task  messages.Task       `json:"task"`
	Row   messages.TaskReport `json:"row"`
	Spans []messages.Span     `json:"spans,omitempty"`
}

func (c caller) task(ctx context.Context, of subject) (page taskPage, err error) {
	r, err := c.reporter(ctx, of.Project)
	if err == nil {
		page.Task, err = actors.AskHub(ctx, r.Hub, messages.AwaitTask{ID: of.ID})
	}
	if err != nil {
		return page, err
	}
	if landing := page.Task.Evidence; landing != nil {
		landing.Command = person.MaskAt(c.registry.Session(), r.Root)(landing.Command)
	}
	page.Spans, err = r.Spans(ctx, messages.ListSpans{Task: page.Task.ID})
	page.Row = r.Row(ctx, page.Task, page.Spans)
	return page, err
}

func (c caller) taskChanges(ctx context.Context, of subject) (person.TaskChanges, error) {
	task, err := actors.AskHub(ctx, c.in(of.Project), messages.AwaitTask{ID: of.ID})
	if err != nil {
		return person.TaskChanges{}, err
	}
	return person.ChangesOf(ctx, c.registry.Session(), of.Project, task)
}

// newTask is a task for a project.
type newTask struct {
	messages.TaskAdd
	Project string `json:"project"`
}

func (c caller) addTask(ctx context.Context, req newTask) (any, error) {
	return c.in(req.Project).Ask(ctx, req.TaskAdd)
}

// updateTask gives a person's rights only to the URL that no agent has.
func (c caller) updateTask(ctx context.Context, req messages.UpdateTask) (messages.Task, error) {
	if req.Person = c.mayApprove; req.Action == messages.TaskCancel || req.Action == messages.TaskClose {
		defer person.Sweep(ctx, c.registry.Session(), req.Project)
	}
	return actors.AskHub(session.Repeatable(ctx, c.key), c.registry.Session(), req)
}

func (c caller) revert(ctx context.Context, of subject) (messages.Revert, error) {
	return person.Revert(ctx, c.registry.Session(), of.Project, of.ID)
}
