package taskfile

import (
	"fmt"

	"github.com/crewlatch/crewlatch/internal/forge"
	"github.com/crewlatch/crewlatch/messages"
)

// FromIssues returns a forge's issues as a plan. A task's Line is the number of its issue.
func FromIssues(site forge.Site, backlog forge.Backlog) Plan {
	d, byNumber := &draft{}, map[int]*item{}
	for _, work := range backlog.Work {
		i := &item{ImportedTask: messages.ImportedTask{TaskAdd: messages.TaskAdd{Title: work.Title, Body: work.Body}, Source: site.Source(work.Number), Line: work.Number}}
		if work.Blocked != "" {
			i.State, i.Reason = messages.TaskBlocked, work.Blocked
		}
		byNumber[work.Number], d.items = i, append(d.items, i)
	}
	for _, work := range backlog.Work {
		for _, number := range work.After {
			byNumber[work.Number].before = append(byNumber[work.Number].before, byNumber[number])
		}
		for _, number := range work.Parts {
			byNumber[number].parents = append(byNumber[number].parents, byNumber[work.Number])
		}
	}
	for _, number := range backlog.Strangers {
		d.notices.Add("#%d was left out, since its author is not known to have the right to write to the repository. Read it, and import it with --issue %[1]d.", number)
	}
	if len(d.items)+len(backlog.Strangers) == 0 {
		d.form = []string{fmt.Sprintf("No open issue of %s has that label.", site)}
	}
	return d.plan()
}
