// Package taskfile reads plans: Markdown as people, agents, spec-kit and Kiro write it, Taskmaster's tasks.json, and
// the JSON Lines of the beads tracker. It also writes tasks in two of these forms.
package taskfile

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/crewlatch/crewlatch/internal/textfile"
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
func Read(file []byte, opts messages.PlanOptions) (Plan, error) {
	if len(file) > messages.MaxPlanFile {
		return Plan{}, messages.Errorf(messages.TooLarge, "the file is larger than %d MiB; import it in parts", messages.MaxPlanFile>>20)
	}
	text, err := textfile.Decode(file, opts.Encoding)
	if err != nil {
		return Plan{}, err
	}
	var d *draft
	switch lists := taskmasterLists(text); {
	case bytes.IndexByte(text, 0) >= 0:
		err = invalid("the file holds NUL bytes, as UTF-16 without a byte order mark does; try --encoding utf-16le")
	case lists != nil:
		d, err = readTaskmaster(text, lists, opts.Tag)
	case opts.Tag != "":
		err = invalid("--tag chooses a list in Taskmaster's tasks.json, and this file is not one")
	case bytes.HasPrefix(bytes.TrimLeft(text, "[ \t\r\n"), []byte("{")):
		d, err = readBeads(text, time.Now())
	default:
		d, err = readMarkdown(string(text))
	}
	if err != nil {
		return Plan{}, err
	}
	if len(d.items) == 0 {
		return Plan{}, invalid("%s", strings.Join(append(d.notices.List(), noTasks), " "))
	}
	return d.plan(), nil
}

const noTasks = `The file has no tasks. Write one on each line, as in "- [ ] Add the parser".`

func invalid(format string, args ...any) error {
	return messages.Errorf(messages.InvalidInput, format, args...)
}

// pattern compiles on first use, since most processes read no plan.
func pattern(expr string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(expr) })
}

func oneLine(text string) string { return strings.Join(strings.Fields(text), " ") }

// sections appends to a body, under its heading, each text that is not empty. parts are headings and texts in turn.
func sections(body string, parts ...string) string {
	for part := range slices.Chunk(parts, 2) {
		if part[1] != "" {
			body = strings.TrimLeft(body+"\n\n## "+part[0]+"\n\n"+part[1], "\n")
		}
	}
	return body
}

// draft is a plan as a reader gives it.
type draft struct {
	items   []*item
	context string
	// form says how the file was read as a whole, and notices how its lines were.
	form    []string
	notices Notices
}

// item is a task that may be part of others.
type item struct {
	messages.ImportedTask
	parents []*item
	// before are tasks of the file that it comes after, besides those of After.
	before []*item
	// holdsParts says that its parts are blocked with it.
	holdsParts bool
	// optional says that nothing waits for it unless it says so.
	optional bool
}

// identities names the tasks of a file that gives them no lasting ids. It counts those that are alike.
type identities map[string]int

// next returns the source of a task with this place in its plan, and this whole title.
func (seen identities) next(place, title string) string {
	identity := place + "\n" + oneLine(title) + "\n"
	seen[identity]++
	sum := sha256.Sum256(fmt.Append(nil, identity, seen[identity]))
	return fmt.Sprintf("plan-%x", sum[:12])
}

// maxDepth bounds the tasks that one is part of.
const maxDepth = 100

// wholes returns the tasks that i is part of, at any depth and each once, even where they form a circle.
func (i *item) wholes() (all []*item) {
	for next := slices.Clone(i.parents); len(next) > 0 && len(all) < maxDepth; next = next[1:] {
		if !slices.Contains(all, next[0]) {
			all, next = append(all, next[0]), append(next, next[0].parents...)
		}
	}
	return all
}

// plan turns parts into dependencies: a task comes after its parts, and they come after all that it does.
func (d *draft) plan() Plan {
	bySource, index, tasks := map[string]*item{}, map[*item]int{}, make([]messages.ImportedTask, len(d.items))
	for n, i := range d.items {
		for _, before := range i.before {
			i.After = append(i.After, before.Source)
		}
		bySource[i.Source], index[i], tasks[n] = i, n, i.ImportedTask
		tasks[n].After = slices.Clone(i.After)
	}
	for n, i := range d.items {
		t := &tasks[n]
		for _, whole := range i.wholes() {
			if whole.holdsParts && t.State == "" {
				t.State, t.Reason = messages.TaskBlocked, fmt.Sprintf("it is part of %q, and %s", whole.Title, whole.Reason)
			}
			for _, source := range whole.After {
				if before := bySource[source]; !i.State.Ended() && (before == nil || !slices.Contains(before.wholes(), whole)) {
					t.After = append(t.After, source)
				}
			}
		}
		for _, parent := range i.parents {
			if i.State != messages.TaskCancelled && !i.optional && !slices.Contains(i.After, parent.Source) {
				tasks[index[parent]].After = append(tasks[index[parent]].After, i.Source)
			}
		}
	}
	var blocked Notices
	for n, t := range tasks {
		seen := map[string]bool{}
		tasks[n].After = slices.DeleteFunc(t.After, func(source string) (again bool) {
			again, seen[source] = seen[source], true
			return again
		})
		if t.State == messages.TaskBlocked {
			blocked.Add("Line %d is blocked: %s.", t.Line, messages.Clip(cmp.Or(t.Reason, "the file says so"), 200))
		}
	}
	if len(d.context) > messages.MaxPlanContext {
		d.form = append(d.form, fmt.Sprintf("The text outside the tasks has %d bytes, and agents get the first %d.", len(d.context), messages.MaxPlanContext))
	}
	notices := slices.Concat(d.form, d.notices.List(), blocked.List())
	return Plan{Tasks: tasks, Context: messages.Clip(d.context, messages.MaxPlanContext), Notices: notices}
}
