package taskfile

import (
	"bytes"
	"cmp"
	"encoding/json"
	"io"
	"slices"
	"strings"

	"github.com/crewlatch/crewlatch/messages"
)

// issue is one line of `bd export`. Paths, Gate and Cancelled are crewlatch's own, and beads passes over them.
type issue struct {
	Kind         string       `json:"_type,omitempty"`
	ID           string       `json:"id"`
	Title        string       `json:"title"`
	Description  string       `json:"description,omitempty"`
	Design       string       `json:"design,omitempty"`
	Acceptance   string       `json:"acceptance_criteria,omitempty"`
	Notes        string       `json:"notes,omitempty"`
	Status       string       `json:"status"`
	Priority     *int         `json:"priority"`
	Type         string       `json:"issue_type"`
	CloseReason  string       `json:"close_reason,omitempty"`
	Dependencies []dependency `json:"dependencies,omitempty"`

	Paths     []string `json:"paths,omitempty"`
	Gate      string   `json:"gate,omitempty"`
	Cancelled bool     `json:"cancelled,omitempty"`
	Blocked   string   `json:"blocked_reason,omitempty"`

	line int
}

type dependency struct {
	Issue string `json:"issue_id"`
	On    string `json:"depends_on_id"`
	Type  string `json:"type"`
}

func decodeIssues(text []byte) (issues []issue, err error) {
	decoder, line, counted := json.NewDecoder(bytes.NewReader(text)), 1, 0
	if bytes.HasPrefix(bytes.TrimSpace(text), []byte("[")) { // As `bd list --json` prints them.
		_, _ = decoder.Token()
	}
	for decoder.More() {
		start := len(text) - len(bytes.TrimLeft(text[decoder.InputOffset():], ", \t\r\n"))
		line, counted = line+bytes.Count(text[counted:start], []byte("\n")), start
		next := issue{line: line}
		if err := decoder.Decode(&next); err != nil {
			return nil, invalid("line %d is not an issue as bd export writes one: %v", line, err)
		}
		issues = append(issues, next)
	}
	if rest := bytes.Trim(text[decoder.InputOffset():], "] \t\r\n\x1a"); len(rest) > 0 {
		return nil, invalid("after line %d there is text that is not an issue: %q", line, messages.Clip(string(rest), 40))
	}
	return issues, nil
}

func readBeads(text []byte) (items []*item, err error) {
	issues, err := decodeIssues(text)
	issues = slices.DeleteFunc(issues, func(i issue) bool { return i.Kind != "" && i.Kind != "issue" })
	deleted, byID := map[string]bool{}, map[string]*item{}
	issues = slices.DeleteFunc(issues, func(i issue) bool {
		deleted[i.ID] = i.Status == "tombstone"
		return deleted[i.ID]
	})
	for _, i := range issues {
		items = append(items, &item{ImportedTask: i.task()})
		byID[i.ID] = items[len(items)-1]
	}
	for n, i := range issues {
		for _, d := range i.Dependencies {
			d.Type = strings.ToLower(strings.TrimSpace(d.Type))
			switch other := byID[d.On]; {
			case d.Type == "parent-child" && other != nil:
				items[n].parent = other
			case d.Type != "blocks" && d.Type != "waits-for" && d.Type != "":
			case other != nil || !deleted[d.On] && !items[n].State.Ended():
				items[n].After = append(items[n].After, d.On)
			}
		}
	}
	for n, i := range issues {
		// An epic holds its parts, and has no work of its own to land.
		if i.Type == "epic" && slices.ContainsFunc(items, func(part *item) bool { return part.parent == items[n] }) {
			items[n].Gate = cmp.Or(i.Gate, messages.NoGate)
		}
	}
	return items, err
}

func (i issue) task() messages.ImportedTask {
	body := i.Description
	for _, section := range [][2]string{{"Design", i.Design}, {"Acceptance criteria", i.Acceptance}, {"Notes", i.Notes}} {
		if section[1] != "" {
			body = strings.TrimLeft(body+"\n\n## "+section[0]+"\n\n"+section[1], "\n")
		}
	}
	t := messages.ImportedTask{Source: i.ID, Line: i.line, TaskAdd: messages.TaskAdd{Title: i.Title, Body: body, Priority: i.Priority, Paths: i.Paths, Gate: i.Gate}}
	switch {
	case i.Cancelled:
		t.State, t.Reason = messages.TaskCancelled, i.CloseReason
	case i.Status == "closed":
		t.State, t.Reason = messages.TaskDone, i.CloseReason
	case i.Status == "blocked" || i.Status == "deferred" || i.Status == "pinned":
		t.State, t.Reason = messages.TaskBlocked, cmp.Or(i.Blocked, "it was "+i.Status+" when it was imported")
	}
	return t
}

// WriteJSONLines writes whole tasks as `bd export` does.
func WriteJSONLines(w io.Writer, tasks []messages.Task) error {
	keys := map[string]string{}
	for _, t := range tasks {
		keys[t.ID] = t.Key()
	}
	for _, t := range tasks {
		i := issue{ID: t.Key(), Title: t.Title, Description: t.Body, Status: "open", Priority: &t.Priority, Type: "task", Paths: t.Paths, Gate: t.Gate}
		switch t.State {
		case messages.TaskDone, messages.TaskCancelled:
			i.Status, i.CloseReason, i.Cancelled = "closed", t.Reason, t.State == messages.TaskCancelled
		case messages.TaskBlocked:
			i.Status, i.Blocked = "blocked", t.Reason
		case messages.TaskClaimed, messages.TaskLanding:
			i.Status = "in_progress"
		default:
		}
		for _, id := range t.After {
			if keys[id] != "" {
				i.Dependencies = append(i.Dependencies, dependency{Issue: i.ID, On: keys[id], Type: "blocks"})
			}
		}
		if _, err := w.Write(append(messages.MustJSON(i), '\n')); err != nil {
			return err
		}
	}
	return nil
}
