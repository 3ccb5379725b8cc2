package taskfile

import (
	"bytes"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/crewlatch/crewlatch/messages"
)

// outline gives each task as its title, its state if any, and the positions of those that it comes after.
func outline(t *testing.T, text string) string {
	tasks, err := readTasks([]byte(text))
	require.NoError(t, err)
	require.NoError(t, messages.ImportTasks{Tasks: tasks}.Validate())
	position := map[string]int{}
	for i, task := range tasks {
		position[task.Source] = i + 1
	}
	var lines []string
	for _, task := range tasks {
		line := strings.TrimSpace(task.Title + " " + string(task.State))
		for _, source := range task.After {
			line += fmt.Sprint(" <", position[source])
		}
		lines = append(lines, line)
	}
	return strings.Join(lines, " | ")
}

func TestChecklistsAsPeopleTypeThem(t *testing.T) {
	for text, want := range map[string]string{
		"# Plan\n\nWords.\n\n- [ ] A\n* [X] B\n+ [-] C\n-[ ] D\n- []E\n[ ] F\n1) [ ] G\n☐ H\n - [ ] I":  "A | B done | C cancelled | D | E | F | G | H | I",
		"- [ ] A\r\n- [\u00a0] B (after: A)\r- [ ] C (depends on 1 and 2)":                              "A | B <1 | C <1 <2",
		"3. [ ] A\n7. [ ] B [after: #3]\n8. [ ] C - depends on: task 7, \"a\"":                          "A | B <1 | C <2 <1",
		"- [ ] T001 A\n- [ ] api: B\n- [ ] C (id: c; after: T001)\n- [ ] D\n  - **Depends on:** api, c": "T001 A | api: B | C <1 | D <2 <3",
		"- [ ] Read and write\n- [ ] Redirect (after login)\n- [ ] C (after read and write)":            "Read and write | Redirect (after login) | C <1",
		"- [ ] A\n- [ ] Whole (after: A)\n\t- [ ] Part\n\t- [x] Other":                                  "A | Whole <1 <3 <4 | Part <1 | Other done",
		"```\n- [ ] code\n```\n<!--\n- [ ] hidden\n-->\n- [x](link)\n- [ ] A\n- [ ]\n- [ ] A":           "A | A",
		"1. A\n   - a detail\n2. B (after 1)":                                                           "A | B <1",
	} {
		assert.Equal(t, want, outline(t, text), text)
	}
}

func TestWhatCannotBeReadNamesItsLine(t *testing.T) {
	for text, want := range map[string]string{
		"- [ ] A\n- [ ] B (after: C)":          `line 2 comes after "C"`,
		"- [ ] A\n- [ ] B (after 7)":           `line 2 comes after "7"`,
		"- [ ] A\n- [ ] A\n- [ ] B (after: A)": "may be line 1 or line 2",
		"- [ ] A\n  priority: soon":            `line 2: the priority "soon"`,
		"Just words.":                          "has no tasks",
		"- [ ] caf\xe9":                        "not UTF-8",
		"{\"id\":\"a\"}\n\n{\"id\":":           "line 3",
	} {
		_, err := readTasks([]byte(text))
		assert.ErrorContains(t, err, want)
	}
}

func TestATaskStaysTheSameWhenItsListIsEdited(t *testing.T) {
	before, err := readTasks([]byte("- [ ] 1. Parse\n- [ ] 2. Print (P1)\n  In colour.\n  paths: `out/`, a.go"))
	require.NoError(t, err)
	after, err := readTasks([]byte("- [ ] 1. New\n- [x] 2. Print\n- [ ] 3.  parse"))
	require.NoError(t, err)
	assert.Equal(t, []string{before[0].Source, before[1].Source}, []string{after[2].Source, after[1].Source})
	assert.Equal(t, messages.TaskAdd{Title: "2. Print", Body: "In colour.", Priority: new(1), Paths: []string{"out/", "a.go"}}, before[1].TaskAdd)
}

func TestBeads(t *testing.T) {
	assert.Equal(t, "Epic <2 <3 | First done | Part <2 | Later blocked", outline(t, `
{"id":"e","title":"Epic","status":"open","issue_type":"epic","dependencies":[{"depends_on_id":"f","type":"blocks"}]}
{"id":"f","title":"First","status":"closed","dependencies":[{"depends_on_id":"compacted","type":"blocks"}]}
{"_type":"memory","key":"k","value":"v"}
{"id":"x","title":"Deleted","status":"tombstone"}
{"_type":"issue","id":"e.1","title":"Part","status":"in_progress","dependencies":[{"depends_on_id":"e","type":"parent-child"},{"depends_on_id":"x","type":"blocks"}]}
{"id":"l","title":"Later","status":"deferred","dependencies":[{"depends_on_id":"e","type":"related"}]}`))
}

func TestAnExportReadsBackTheSame(t *testing.T) {
	tasks := []messages.Task{
		{ID: "task-1", Title: "Odd (after: lunch) [P1]", State: messages.TaskBlocked, Reason: "why", Priority: 0, Gate: "none", CreatedAt: time.Unix(1e9, 0),
			Body: "- [ ] not a task\n\nafter: nothing\n```\n  code\n```"},
		{ID: "task-2", Source: "bd-7", Title: "Second", State: messages.TaskCancelled, Priority: 2, After: []string{"task-1"}, Paths: []string{"a", "b/c"}},
	}
	var markdown, lines bytes.Buffer
	require.NoError(t, WriteMarkdown(&markdown, tasks))
	require.NoError(t, WriteJSONLines(&lines, tasks))
	for _, text := range [][]byte{markdown.Bytes(), lines.Bytes()} {
		read, err := readTasks(text)
		require.NoError(t, err)
		require.Len(t, read, 2)
		for i, task := range tasks {
			want := messages.TaskAdd{Title: task.Title, Body: task.Body, Paths: task.Paths, Gate: task.Gate, Priority: read[i].Priority, After: read[i].After}
			assert.Equal(t, messages.ImportedTask{TaskAdd: want, Source: task.Key(), State: task.State, Reason: task.Reason, Line: read[i].Line}, read[i])
		}
		assert.Equal(t, []any{0, []string{tasks[0].Key()}}, []any{*read[0].Priority, read[1].After})
	}
}

func FuzzRead(f *testing.F) {
	f.Add("- [ ] A (id: a; P1)\n  - [x] B (after: a)\n  after: 1")
	f.Add(`[{"id":"a","dependencies":[{"depends_on_id":"a","type":"parent-child"}]}]`)
	f.Fuzz(func(t *testing.T, text string) {
		tasks, err := readTasks([]byte(text))
		assert.Equal(t, err == nil, len(tasks) > 0)
	})
}
