package taskfile

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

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
	DeferUntil   time.Time    `json:"defer_until,omitzero"`
	Pinned       bool         `json:"pinned,omitempty"`
	Ephemeral    bool         `json:"ephemeral,omitempty"`
	Template     bool         `json:"is_template,omitempty"`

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
		if err := decoder.Decode(&next); errors.Is(err, io.ErrUnexpectedEOF) {
			return nil, invalid("the file is cut off in the JSON that starts on line %d", line)
		} else if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
			return nil, invalid("the JSON that starts on line %d is not valid: %v", line, syntax)
		} else if err != nil {
			return nil, invalid("line %d is not an issue as bd export writes one: %v", line, err)
		}
		issues = append(issues, next)
	}
	if rest := bytes.Trim(text[decoder.InputOffset():], "] \t\r\n\x1a"); len(rest) > 0 {
		return nil, invalid("after line %d there is text that is not an issue: %q", line, messages.Clip(string(rest), 40))
	}
	return issues, nil
}

// notWork are the types of issue that `bd ready` never lists.
var notWork = []string{"gate", "merge-request", "molecule", "message", "agent", "role", "rig"}

// readBeads makes no task ready that `bd ready` would not list at the time now.
func readBeads(text []byte, now time.Time) (*draft, error) {
	records, err := decodeIssues(text)
	if err != nil {
		return nil, err
	}
	d, deleted, byID, issues := &draft{}, map[string]bool{}, map[string]*item{}, []issue{}
	for _, i := range records {
		if deleted[i.ID] = i.Status == "tombstone"; !deleted[i.ID] && (i.Kind == "" || i.Kind == "issue") {
			byID[i.ID] = &item{ImportedTask: i.task()}
			d.items, issues = append(d.items, byID[i.ID]), append(issues, i)
		}
	}
	if left := len(records) - len(issues); left > 0 {
		d.notices.Add("Records that are deleted or are no issues were left out: %d.", left)
	}
	parts := map[*item][]*item{}
	for n, i := range issues {
		for _, dep := range i.Dependencies {
			if whole := byID[dep.On]; dep.kind() == "parent-child" && whole != nil {
				d.items[n].parents, parts[whole] = append(d.items[n].parents, whole), append(parts[whole], d.items[n])
			}
		}
	}
	for n, i := range issues {
		it := d.items[n]
		for _, dep := range i.Dependencies {
			blocks := slices.Contains([]string{"", "blocks", "conditional-blocks", "waits-for"}, dep.kind())
			if blocks && (byID[dep.On] != nil || !deleted[dep.On] && !it.State.Ended()) {
				it.After = append(it.After, dep.On)
			}
			if dep.kind() == "waits-for" { // It waits for the other's parts even when that is closed.
				it.before = append(it.before, slices.DeleteFunc(slices.Clone(parts[byID[dep.On]]), func(p *item) bool { return p == it })...)
			}
		}
		// An epic holds its parts, and has no work of its own to land.
		if i.Type == "epic" && parts[it] != nil {
			it.Gate = cmp.Or(i.Gate, messages.NoGate)
		}
		if why, withParts := i.held(now); why != "" && !it.State.Ended() {
			it.State, it.Reason, it.holdsParts = messages.TaskBlocked, why, withParts
		}
	}
	return d, nil
}

func (d dependency) kind() string { return strings.ToLower(strings.TrimSpace(d.Type)) }

// held says why an issue that is not closed must wait for a person, and whether its parts must too.
func (i issue) held(now time.Time) (why string, withParts bool) {
	conditional := slices.IndexFunc(i.Dependencies, func(d dependency) bool { return d.kind() == "conditional-blocks" })
	switch {
	case i.DeferUntil.After(now):
		return "it is deferred until " + i.DeferUntil.Format(time.DateOnly), true
	case conditional >= 0:
		return fmt.Sprintf("it is to be done only if %s fails", i.Dependencies[conditional].On), true
	case i.Template:
		return "it is a template", true
	case i.Status != "open" && i.Status != "":
		return cmp.Or(i.Blocked, "it was "+i.Status+" when it was imported"), i.Status == "deferred"
	case i.Pinned:
		return "it is pinned, which beads takes for context and not for work", false
	case i.Ephemeral:
		return "it is ephemeral", false
	case slices.Contains(notWork, i.Type):
		return "it has the type " + i.Type + ", which is no work for an agent", false
	default:
		return "", false
	}
}

func (i issue) task() messages.ImportedTask {
	body := sections(i.Description, "Design", i.Design, "Acceptance criteria", i.Acceptance, "Notes", i.Notes)
	t := messages.ImportedTask{Source: i.ID, Line: i.line}
	t.TaskAdd = messages.TaskAdd{Title: i.Title, Body: body, Priority: i.Priority, Paths: i.Paths, Gate: i.Gate}
	switch {
	case i.Cancelled:
		t.State, t.Reason = messages.TaskCancelled, i.CloseReason
	case i.Status == "closed":
		t.State, t.Reason = messages.TaskDone, i.CloseReason
	}
	return t
}
