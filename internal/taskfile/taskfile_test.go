package taskfile

import (
	"bytes"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/crewlatch/crewlatch/messages"
)

func read(t testing.TB, text string) Plan {
	t.Helper()
	plan, err := Read([]byte(text), messages.PlanOptions{})
	require.NoError(t, err, text)
	require.NoError(t, messages.ImportTasks{Tasks: plan.Tasks, Context: plan.Context}.Validate())
	return plan
}

// summary gives each task as its title, its state if any, and the positions of those that it comes after.
func summary(plan Plan) string {
	position := map[string]int{}
	for i, task := range plan.Tasks {
		position[task.Source] = i + 1
	}
	var lines []string
	for _, task := range plan.Tasks {
		line := strings.TrimSpace(task.Title + " " + string(task.State))
		for _, source := range task.After {
			line += fmt.Sprint(" <", position[source])
		}
		lines = append(lines, line)
	}
	return strings.Join(lines, " | ")
}

func (p Plan) said() string { return strings.Join(p.Notices, "\n") }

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
		assert.Equal(t, want, summary(read(t, text)), text)
	}
}

func TestWhatCannotBeReadNamesItsLine(t *testing.T) {
	for text, want := range map[string]string{
		"- [ ] A\n- [ ] B (after: C)":          `line 2 comes after "C"`,
		"- [ ] A\n- [ ] B (after 7)":           `line 2 comes after "7"`,
		"- [ ] A\n- [ ] A\n- [ ] B (after: A)": "may be line 1 or line 2",
		"- [ ] A\n  after: lunch":              `line 1 comes after "lunch"`,
		"Just words.":                          "has no tasks",
		"- [ ] caf\xe9":                        "line 1 is not UTF-8. Save the file as UTF-8, or name its encoding with --encoding",
		"{\"id\":\"a\"}\n\n{\"id\":":           "line 3",
	} {
		_, err := Read([]byte(text), messages.PlanOptions{})
		assert.ErrorContains(t, err, want)
	}
}

func TestAttributesAreReadInEverySpelling(t *testing.T) {
	for text, want := range map[string]string{
		"4. [ ] A\n5. [ ] B (id: b, after: 4)\n6. [ ] C (after: b)":         "A | B <1 | C <2",
		"- [ ] A\n- [ ] B (after: 1 id: b)\n- [ ] C (id: c, after 1, b)":    "A | B <1 | C <1 <2",
		"- [ ] #12 A\n- [ ] #13 B (blocked by: #12)":                        "#12 A | #13 B <1",
		"- [ ] A\n- [ ] B\n- [ ] C\n- [ ] D (after: 1-3)":                   "A | B | C | D <1 <2 <3",
		"- [ ] C\n- [ ] C#\n- [ ] D (after: C#)":                            "C | C# | D <2",
		"- [ ] A\n  id: a1\n- [ ] B\n  _Depends on: a1 (the parser)_":       "A | B <1",
		"## Phase 1\n- [ ] A\n- [ ] B\n## Phase 2\n- [ ] C\n## Or\n- [ ] D": "A | B | C <1 <2 | D",
		"    - [ ] A\n            - [ ] B\n<details>\n- [ ] C\n</details>":  "A <2 | B | C",
	} {
		assert.Equal(t, want, summary(read(t, text)), text)
	}
	task := read(t, "- [ ] Print (P1) twice\n  In colour.\n  paths: `out/`, a.go\n  - **Gate**: lint").Tasks[0]
	want := messages.TaskAdd{Title: "Print twice", Body: "In colour.", Priority: new(1), Paths: []string{"out/", "a.go"}, Gate: "lint"}
	assert.Equal(t, want, task.TaskAdd)
}

func TestWhatIsNotPlainlyAnAttributeStaysText(t *testing.T) {
	for _, title := range []string{
		"Add getUser(id: string)", "Add `get (id: string)`", "Add get (id: string, name: string)", "Cache (key: user id)",
		"See [paths: all](http://localhost/)", "Retry (after 5 seconds) once", "Serve (path: /api)", "Ship (priority: keep it small)",
	} {
		assert.Equal(t, messages.TaskAdd{Title: title}, read(t, "- [ ] "+title).Tasks[0].TaskAdd)
	}
	for _, body := range []string{
		"Key: user id", "- id: string\n- name: string", "Path: /api/users", "Blocked: show a banner", "Requires: Go",
		"Before: a blank page\nAfter: a spinner", "Gate: all tests pass", "Dependencies: none", "- Fields:\n  - priority: 1",
		"```\nafter: 7\n- [ ] code\n> quoted\n```",
	} {
		task := read(t, "- [ ] A\n  "+strings.ReplaceAll(body, "\n", "\n  ")).Tasks[0]
		assert.Equal(t, messages.TaskAdd{Title: "A", Body: body}, task.TaskAdd)
		assert.Equal(t, read(t, "- [ ] A").Tasks[0].Source, task.Source)
	}
}

func TestWhatMayBeASurpriseIsSaid(t *testing.T) {
	for text, want := range map[string]string{
		"- [ ] A\n- [ ] B (owner: me, after: 1)":                 `Line 2 keeps "after:" in its title as text`,
		"- [ ] A\n  priority: soon":                              "Line 2 was kept as text",
		"- [ ] A\n  Depends on: the API":                         "Line 2 was kept as text",
		"- [ ] A\n- [-] B":                                       "read as cancelled, and not as in progress: line 2",
		"- [ ] A\n- [?] B":                                       "Line 2 is blocked: its box has the mark [?]",
		"- [ ] A\n- B\n\n> - [ ] C\n```\n- [ ] D":                "not read as tasks: lines 2, 4, 6",
		"- [ ] A\n\n" + strings.Repeat("Words. ", 3000):          "agents get the first 16384",
		"- [ ] A\n\n**Acceptance criteria:**\n- [ ] It is quick": "not read as tasks: line 4",
	} {
		assert.Contains(t, read(t, text).said(), want)
	}
	assert.Empty(t, read(t, "# Plan\n\n- a remark\n\n- [ ] A (id: a)\n- [x] B (after: a)").Notices)
}

func TestTwoTasksAreTheSameOnlyIfTheirWholeTitlesAre(t *testing.T) {
	word := rapid.SampledFrom([]string{"IPv4", "IPv6", "404", "1.", "T1:", "C", "C#", "get", "Get", "`get`", "support", "f(id: a)"})
	title := rapid.Map(rapid.SliceOfN(word, 1, 3), func(words []string) string { return strings.Join(words, " ") })
	rapid.Check(t, func(r *rapid.T) {
		a, b := title.Draw(r, "a"), title.Draw(r, "b")
		first, second := read(t, "- [x] "+a).Tasks[0], read(t, "1. [ ] Other\r\n2. [ ]  "+b+" (priority: 1)").Tasks[1]
		assert.Equal(r, []any{a, b, a == b}, []any{first.Title, second.Title, first.Source == second.Source})
	})
	const setup = "\n## Setup\n- [ ] Make the folders"
	assert.NotEqual(t, read(t, "# Login"+setup).Tasks[0].Source, read(t, "# Search"+setup).Tasks[0].Source)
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
		read := read(t, string(text)).Tasks
		require.Len(t, read, 2)
		for i, task := range tasks {
			want := messages.TaskAdd{Title: task.Title, Body: task.Body, Paths: task.Paths, Gate: task.Gate, Priority: read[i].Priority, After: read[i].After}
			assert.Equal(t, messages.ImportedTask{TaskAdd: want, Source: task.Key(), State: task.State, Reason: task.Reason, Line: read[i].Line}, read[i])
		}
		assert.Equal(t, []any{0, []string{tasks[0].Key()}}, []any{*read[0].Priority, read[1].After})
	}
}

// readsOrRefuses checks what holds for any file: an error that is the user's, or tasks that stand on its lines.
func readsOrRefuses(t *testing.T, text string) {
	plan, err := Read([]byte(text), messages.PlanOptions{})
	require.Equal(t, err == nil, len(plan.Tasks) > 0)
	require.NotEqual(t, messages.Internal, messages.CodeOf(err))
	require.LessOrEqual(t, len(plan.Context), messages.MaxPlanContext)
	for _, task := range plan.Tasks {
		require.True(t, task.Line >= 1 && task.Line <= len(text), "line %d", task.Line)
	}
}

func FuzzMarkdown(f *testing.F) {
	for _, seed := range []string{"- [ ] A (id: a; P1)\n\t- [x] B (after: a)\n  after: 1", agentPlan, specKitPlan, kiroPlan + kiroWaves} {
		f.Add(seed)
	}
	f.Fuzz(readsOrRefuses)
}

func FuzzBeads(f *testing.F) {
	f.Add(`[{"id":"a","dependencies":[{"depends_on_id":"a","type":"parent-child"}]}]`)
	f.Add(beadsExport)
	f.Fuzz(readsOrRefuses)
}

func FuzzTaskmaster(f *testing.F) {
	f.Add(taskmasterFile)
	f.Fuzz(readsOrRefuses)
}
