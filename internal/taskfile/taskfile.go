// Package taskfile reads and writes lists of tasks: Markdown checklists, and the JSON Lines of the beads tracker.
package taskfile

import (
	"bytes"
	"slices"

	"github.com/crewlatch/crewlatch/messages"
)

// Plan is what a file holds.
type Plan struct {
	Tasks []messages.ImportedTask
	// Context is its title and the text outside its tasks.
	Context string
	// Notices say how it was read.
	Notices []string
}

// Read tells a file's form from its contents.
func Read(text []byte, _ messages.PlanOptions) (Plan, error) {
	tasks, err := readTasks(text)
	return Plan{Tasks: tasks}, err
}

func readTasks(text []byte) ([]messages.ImportedTask, error) {
	if bytes.IndexByte(text, 0) >= 0 {
		return nil, invalid("the file holds NUL bytes, as UTF-16 without a byte order mark does; save it as UTF-8")
	}
	read := readMarkdown
	if bytes.HasPrefix(bytes.TrimLeft(text, "[ \t\r\n"), []byte("{")) {
		read = readBeads
	}
	items, err := read(text)
	if err == nil && len(items) == 0 {
		err = invalid(`the file has no tasks. Write one on each line, as in "- [ ] Add the parser", or give the output of bd export`)
	}
	if err != nil {
		return nil, err
	}
	return flatten(items), nil
}

func invalid(format string, args ...any) error {
	return messages.Errorf(messages.InvalidInput, format, args...)
}

// item is a task that may be part of another.
type item struct {
	messages.ImportedTask
	parent *item
}

// within reports whether i is whole, or a part of it at any depth. The count guards against parents that form a circle.
func (i *item) within(whole *item) bool {
	for depth := 0; i != nil && depth < maxDepth; i, depth = i.parent, depth+1 {
		if i == whole {
			return true
		}
	}
	return false
}

const maxDepth = 100

// flatten turns parts into dependencies: a task comes after its parts, and they come after all that it does.
func flatten(items []*item) []messages.ImportedTask {
	bySource, tasks, index := map[string]*item{}, make([]messages.ImportedTask, len(items)), map[*item]int{}
	for n, i := range items {
		bySource[i.Source], tasks[n], index[i] = i, i.ImportedTask, n
		tasks[n].After = slices.Clone(i.After)
	}
	for n, i := range items {
		for whole, depth := i.parent, 0; whole != nil && depth < maxDepth; whole, depth = whole.parent, depth+1 {
			for _, before := range whole.After {
				if !bySource[before].within(whole) && !i.State.Ended() {
					tasks[n].After = append(tasks[n].After, before)
				}
			}
		}
		if i.parent != nil && i.State != messages.TaskCancelled && !slices.Contains(i.After, i.parent.Source) {
			tasks[index[i.parent]].After = append(tasks[index[i.parent]].After, i.Source)
		}
	}
	return tasks
}
