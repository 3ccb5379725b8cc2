package lander

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/internal/forge"
	"github.com/crewlatch/crewlatch/internal/reporting"
	"github.com/crewlatch/crewlatch/internal/settings"
	"github.com/crewlatch/crewlatch/messages"
)

// The sizes of a pull request's text, in bytes. GitHub takes 256 characters of a title, and 65,536 of a body.
const maxTitle, maxSection, maxBody = 200, 6000, 60_000

// Reporter tells what has become of the project's tasks.
type Reporter interface {
	Report(ctx context.Context, since time.Time) (messages.Report, error)
	Spans(ctx context.Context, req messages.ListSpans) ([]messages.Span, error)
	Row(ctx context.Context, task messages.Task, spans []messages.Span) messages.TaskReport
}

// account is what a pull request tells of.
type account struct {
	landing messages.Landing
	auto    bool
	// title and work are those of the task, or else of the branch's commits.
	title, work string
	// summary is the agent's own word on its work.
	summary string
	effort  messages.Effort
	// plan has the tasks that landed on the branch, if it is not itself a task's.
	plan messages.Report
	// closes are the issues that the tasks were made of.
	closes []int
}

// describe returns the text of a landing's pull request.
func (p *Pulls) describe(ctx context.Context, id string) (forge.Text, error) {
	l, err := actors.AskHub(ctx, p.lander.Hub, messages.GetLanding{ID: id})
	a := account{landing: l, auto: p.land.Merge == settings.MergeAuto}
	if err == nil && l.Task != "" {
		err = p.accountForTask(ctx, &a)
	} else if err == nil {
		err = p.accountForBranch(ctx, &a)
	}
	if err != nil {
		return forge.Text{}, err
	}
	return a.text(p.Private(ctx).Masking(p.lander.Mask)), nil
}

func (p *Pulls) accountForTask(ctx context.Context, a *account) error {
	task, err := actors.AskHub(ctx, p.lander.Hub, messages.AwaitTask{ID: a.landing.Task})
	if err != nil {
		return err
	}
	a.title, a.work, a.closes = task.Title, task.Title+"\n\n"+task.Body, []int{p.site.IssueOf(task.Source)}
	for _, note := range task.Notes {
		if note.By == a.landing.Author {
			a.summary = note.Text
		}
	}
	spans, err := p.lander.Reporter.Spans(ctx, messages.ListSpans{Task: task.ID})
	a.effort = p.lander.Reporter.Row(ctx, task, spans).Effort
	return err
}

func (p *Pulls) accountForBranch(ctx context.Context, a *account) error {
	l := a.landing
	log, err := p.Repo.Fields(ctx, "log", "-z", "--reverse", "--no-show-signature", fmt.Sprint("--max-count=", maxCommitsRead), "--format=%H %P%n%s", l.Base+".."+l.Head, "--")
	if err != nil {
		return err
	}
	brought, subjects := map[string]bool{}, []string{}
	for _, entry := range log {
		commits, subject, _ := strings.Cut(entry, "\n")
		ids := strings.Fields(commits)
		if brought[ids[0]] = true; len(ids) < 3 {
			subjects = append(subjects, subject)
		}
	}
	if a.title, a.work = l.Branch, strings.Join(subjects, "\n"); len(subjects) == 1 {
		a.title = subjects[0]
	}
	all, err := p.lander.Reporter.Report(ctx, time.Time{})
	for _, row := range all.Tasks {
		if !brought[row.Commit] || err != nil {
			continue
		}
		var task messages.Task
		task, err = actors.AskHub(ctx, p.lander.Hub, messages.AwaitTask{ID: row.ID})
		a.plan.Tasks, a.closes = append(a.plan.Tasks, row), append(a.closes, p.site.IssueOf(task.Source))
		total := &a.plan.Total
		total.Laps, total.Tokens, total.CostUSD = total.Laps+row.Laps, total.Tokens+row.Tokens, total.CostUSD+row.CostUSD
		total.TimeS, total.Unpriced = total.TimeS+row.TimeS, total.Unpriced+row.Unpriced
	}
	if n := len(a.plan.Tasks); n > 1 {
		a.title = fmt.Sprintf("%s: %d tasks", l.Branch, n)
	}
	a.plan.States = map[messages.TaskState]int{messages.TaskDone: len(a.plan.Tasks)}
	return err
}

// text puts what a reviewer must not miss first. All but its own words is masked, made inert and kept out of Markdown.
func (a account) text(mask func(string) string) forge.Text {
	l, tests := a.landing, cmp.Or(a.landing.Tests, &messages.TestSummary{})
	var parts []string
	block := func(heading, text string) {
		if text = strings.TrimSpace(text); text != "" {
			parts = append(parts, heading+"\n\n"+forge.Fenced(messages.Clip(mask(text), maxSection)))
		}
	}
	var needs, approved, flags []string
	for _, file := range l.Pull.Unapproved {
		needs = append(needs, file.Path)
	}
	for _, file := range l.Approved {
		approved = append(approved, file.Path)
	}
	for _, flag := range l.Flags {
		flags = append(flags, fmt.Sprintf("%s:%d: %s", flag.File, flag.Line, flag.Reason))
	}
	lines := func(all []string) string { return strings.Join(all, "\n") }
	block("## It changes old tests\n\nThe gates pass only with these changes. Merging approves them.", lines(needs))
	block("## It changes files that guard the code\n\nA person has approved these changes.", lines(approved))
	if needs != nil || approved != nil {
		block("The author's reason:", l.Pull.Dispute)
	}
	block("## It changes or adds test files\n\nThe tests pass as they were before, too.", lines(slices.DeleteFunc(slices.Clone(tests.Changed), func(file string) bool {
		return slices.Contains(needs, file) || slices.Contains(approved, file)
	})))
	block("## Lines that deserve a look", lines(flags))
	for _, issue := range a.closes {
		if issue != 0 {
			parts = append(parts, fmt.Sprintf("Closes #%d", issue))
		}
	}
	switch {
	case l.Task != "":
		block("## Task", a.work)
		block("The agent's summary, which nothing has checked:", a.summary)
	case a.plan.Tasks == nil:
		block("## Commits", a.work)
	}
	block("## Evidence", lines(a.evidence()))
	if a.plan.Tasks != nil {
		parts = append(parts, forge.Inert(mask(reporting.Markdown(a.plan))))
	}
	title := strings.Join(strings.Fields(forge.Inert(messages.Clip(mask(a.title), maxTitle))), " ")
	return forge.Text{Title: cmp.Or(title, l.ID), Body: messages.Clip(strings.Join(parts, "\n\n"), maxBody)}
}

func (a account) evidence() (lines []string) {
	l := a.landing
	fact := func(label, value string) {
		if value != "" {
			lines = append(lines, fmt.Sprintf("%-10s%s", label, value))
		}
	}
	fact("Gates", fmt.Sprintf("%s passed on %.12s, which has %s at %.12s", cmp.Or(strings.Join(l.Gates, ", "), l.Gate), l.Tested, l.Target, l.Base))
	if t := l.Tests; t != nil {
		fact("Tests", fmt.Sprintf("%d ran, %d passed", t.Ran, t.Passed))
		fact("Added", strings.Join(t.Added, ", "))
		fact("Skipped", strings.Join(t.Skipped, ", "))
		fact("Flaky", strings.Join(t.Flaky, ", "))
		fact("Known", strings.Join(t.Known, ", "))
	}
	if l.Proof != nil {
		fact("Proof", l.Proof.String())
		fact("Uncovered", strings.Join(l.Proof.Uncovered, ", "))
	}
	fact("Doubt", l.Unverified)
	if r := l.Review; r != nil {
		fact("Review", strings.TrimSpace(r.By+map[bool]string{true: " approves. ", false: " does not approve. "}[r.Approved]+r.String()))
	}
	fact("Approved", l.ApprovedBy)
	if a.auto && len(l.Pull.Unapproved) == 0 {
		fact("Needs", "passing checks, and the approvals that the branch's rules ask for; crewlatch then merges it")
	} else {
		fact("Needs", "a person to merge it")
	}
	if e := a.effort; e.Laps > 0 {
		cost := fmt.Sprintf("laps: %d, tokens: %d, time: %s", e.Laps, e.Tokens, reporting.Seconds(e.TimeS))
		if e.CostUSD > 0 {
			cost = reporting.Dollars(e.CostUSD) + "; " + cost
		}
		fact("Cost", cost)
	}
	fact("Landing", strings.TrimSpace(l.ID+" "+l.Task))
	return lines
}
