package taskfile

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/crewlatch/crewlatch/messages"
)

// WriteMarkdown writes whole tasks as a checklist.
func WriteMarkdown(w io.Writer, tasks []messages.Task) error {
	out, exported := bufio.NewWriter(w), map[string]bool{}
	for _, t := range tasks {
		exported[t.ID] = true
	}
	for _, t := range tasks {
		mark := cmp.Or(map[messages.TaskState]string{messages.TaskDone: "x", messages.TaskCancelled: "-"}[t.State], " ")
		fmt.Fprintf(out, "- [%s] %s <!-- key: %s -->\n", mark, oneLine(t.Title), oneLine(t.Key()))
		attribute := func(name, value string, given bool) {
			if given {
				fmt.Fprintf(out, "  - %s: %s\n", name, oneLine(value))
			}
		}
		after := slices.DeleteFunc(slices.Clone(t.After), func(id string) bool { return !exported[id] })
		attribute("id", t.ID, true)
		attribute("after", strings.Join(after, ", "), len(after) > 0)
		attribute("priority", strconv.Itoa(t.Priority), t.Priority != messages.DefaultPriority)
		attribute("paths", strings.Join(t.Paths, ", "), len(t.Paths) > 0)
		attribute("gate", t.Gate, t.Gate != "")
		attribute("blocked", t.Reason, t.State == messages.TaskBlocked)
		for line := range strings.Lines(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(t.Body)) {
			fmt.Fprintf(out, "  > %s\n", strings.TrimSuffix(line, "\n"))
		}
	}
	return out.Flush()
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
