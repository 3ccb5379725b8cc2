package crew

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/actors/session/claims"
	"github.com/crewlatch/crewlatch/internal/git"
	"github.com/crewlatch/crewlatch/internal/headless"
	"github.com/crewlatch/crewlatch/messages"
)

// samePause is the longest gap between two pauses for one reason that still count as one.
const samePause = 5 * time.Minute

// Reporter tells what has become of a project's tasks.
type Reporter struct {
	Hub actors.Hub
	// Project is the project's id, and Root its directory on this machine.
	Project, Root string
}

// Spans returns all the pages of a list of spans as one.
func (r Reporter) Spans(ctx context.Context, req messages.ListSpans) (all []messages.Span, err error) {
	for more := true; more; req.Offset = len(all) {
		page, err := actors.AskHub(ctx, r.Hub, req)
		if err != nil {
			return nil, err
		}
		all, more = append(all, page.Spans...), page.HasMore
	}
	return all, nil
}

// Report covers the time from since, or with the zero time all.
func (r Reporter) Report(ctx context.Context, since time.Time) (messages.Report, error) {
	spans, err := r.Spans(ctx, messages.ListSpans{Since: since})
	if err != nil {
		return messages.Report{}, err
	}
	tasks, err := claims.ListAll(ctx, r.Hub, messages.ListTasks{Whole: true})
	if err != nil {
		return messages.Report{}, err
	}
	needs, err := actors.AskHub(ctx, r.Hub, messages.ListAttention{})
	if err != nil {
		return messages.Report{}, err
	}
	report := messages.Report{Since: since, Tasks: []messages.TaskReport{}, Total: effortOf(spans), Pauses: pausesOf(spans), States: tasks.States}
	report.NeedsYou = slices.DeleteFunc(needs.Items, func(item messages.AttentionItem) bool { return item.Project != r.Project })
	byTask := map[string][]messages.Span{}
	for _, span := range spans {
		byTask[span.Task] = append(byTask[span.Task], span)
	}
	shown := slices.DeleteFunc(tasks.Tasks, func(t messages.Task) bool { return byTask[t.ID] == nil && !isEventful(t, since) })
	report.LeftOut = max(len(shown)-messages.MaxReportTasks, 0)
	for _, task := range shown[report.LeftOut:] {
		if task.Landing != "" { // A list has no evidence.
			if task, err = actors.AskHub(ctx, r.Hub, messages.AwaitTask{ID: task.ID}); err != nil {
				return messages.Report{}, err
			}
		}
		report.Tasks = append(report.Tasks, r.Row(ctx, task, byTask[task.ID]))
	}
	return report, nil
}

// isEventful reports whether a task belongs in a report although no crew has worked on it. One that was imported as ended does not.
func isEventful(t messages.Task, since time.Time) bool {
	if t.State.Ended() {
		return !t.EndedAt.Before(since) && (t.Claim > 0 || t.Source == "" || t.EndedAt.After(t.CreatedAt))
	}
	return t.State != messages.TaskReady && t.State != messages.TaskWaiting
}

// Row sums up a whole task and its spans.
func (r Reporter) Row(ctx context.Context, task messages.Task, spans []messages.Span) messages.TaskReport {
	row := messages.TaskReport{Task: task.Brief(), Effort: effortOf(spans), Concerns: concernsOf(task, spans)}
	if l := task.Evidence; task.Commit != "" && l != nil && l.Tests != nil {
		row.TestsAdded = new(countNamed(l.Tests.Added))
	}
	if task.Commit != "" {
		row.Change = sizeOf(ctx, r.Root, task.Commit)
	}
	for _, span := range spans {
		c := messages.HostConversation{Host: span.Host, ID: span.Conversation, Dir: span.Dir, Resume: headless.ResumeCommand(span.Host, span.Conversation)}
		if c.ID != "" && !span.Void && !slices.Contains(row.Conversations, c) {
			row.Conversations = append(row.Conversations, c)
		}
	}
	return row
}

func effortOf(spans []messages.Span) messages.Effort {
	e := messages.Effort{PhaseS: map[messages.Phase]float64{}}
	for _, span := range spans {
		if span.Void { // No task had the use of that time.
			span.Task, span.Phase = "", messages.PhasePaused
		}
		took := span.Ended.Sub(span.Began).Round(time.Millisecond).Seconds()
		e.Tokens, e.CostUSD, e.PhaseS[span.Phase] = e.Tokens+span.Tokens, e.CostUSD+span.CostUSD, e.PhaseS[span.Phase]+took
		if span.CostUSD == 0 {
			e.Unpriced += span.Tokens
		}
		if span.Task != "" {
			e.TimeS += took
		}
		if span.Phase == messages.PhaseAgent {
			e.Laps++
		}
	}
	return e
}

// pausesOf joins the workers' pauses. The spans without a task are in order of time.
func pausesOf(spans []messages.Span) (pauses []messages.CrewPause) {
	for _, span := range spans {
		switch last := len(pauses) - 1; {
		case span.Phase != messages.PhasePaused:
		case last < 0 || pauses[last].Reason != span.Outcome || span.Began.Sub(pauses[last].Ended) > samePause:
			pauses = append(pauses, messages.CrewPause{Began: messages.Stamp(span.Began), Ended: messages.Stamp(span.Ended), Reason: span.Outcome})
		case span.Ended.After(pauses[last].Ended):
			pauses[last].Ended = messages.Stamp(span.Ended)
		}
	}
	return pauses
}

// concernsOf returns why the work of a task that is done deserves a look.
func concernsOf(task messages.Task, spans []messages.Span) (concerns []messages.Concern) {
	if task.State != messages.TaskDone {
		return nil
	}
	add := func(kind messages.ConcernKind, details ...string) {
		if detail := strings.Join(details, ", "); detail != "" {
			concerns = append(concerns, messages.Concern{Kind: kind, Detail: messages.Clip(detail, messages.MaxLapExcerpt)})
		}
	}
	if task.Proof != nil && task.Proof.Kind == messages.ProofUntested {
		add(messages.ConcernUntested, strings.TrimPrefix(task.Reason, string(messages.ProofUntested)+": "))
	} else if task.Unverified {
		add(messages.ConcernUnverified, cmp.Or(task.Reason, "no gate has checked it"))
	}
	l := cmp.Or(task.Evidence, &messages.Landing{})
	if tests := l.Tests; tests != nil {
		add(messages.ConcernFlaky, tests.Flaky...)
	}
	for _, flag := range l.Flags {
		add(messages.ConcernFlagged, fmt.Sprintf("%s:%d: %s", flag.File, flag.Line, flag.Reason))
	}
	if len(l.Approved) > 0 {
		add(messages.ConcernDisputed, cmp.Or(l.Dispute, "it changed what needs approval"), "approved by "+l.ApprovedBy)
	}
	add(messages.ConcernFlaky, l.Flake)
	var conflicts []string
	for _, span := range spans {
		conflicts = append(conflicts, span.Conflicts...)
	}
	if slices.Sort(conflicts); conflicts != nil {
		add(messages.ConcernConflict, "its agent resolved a conflict in "+strings.Join(slices.Compact(conflicts), ", "))
	}
	return concerns
}

// countNamed counts the entries of a list that may have been cut.
func countNamed(names []string) int {
	var more int
	if n := len(names); n > 0 {
		if _, err := fmt.Sscanf(names[n-1], "… and %d more", &more); err == nil {
			return n - 1 + more
		}
	}
	return len(names)
}

// sizeOf returns what a landing's commit has changed on the target, or nil if this repository does not have it.
func sizeOf(ctx context.Context, root, commit string) *messages.ChangeSize {
	out, err := git.Repo{Dir: root}.Run(ctx, "diff-tree", "-r", "-M", "--numstat", "--end-of-options", commit+"^", commit)
	if err != nil {
		return nil
	}
	size := &messages.ChangeSize{}
	for line := range strings.Lines(out) {
		var added, removed int
		_, _ = fmt.Sscan(line, &added, &removed) // A binary file has no counts.
		size.Files, size.Added, size.Removed = size.Files+1, size.Added+added, size.Removed+removed
	}
	return size
}
