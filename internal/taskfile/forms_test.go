package taskfile

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/crewlatch/crewlatch/messages"
)

const agentPlan = `# Ledger

Never use floats.
<!-- A remark
for people. -->

### Task 1: Parser

- [x] Write the test
- [ ] Make it pass

~~~sh
# Task 9: no heading
~~~

---

### Task 2: Printer
**Priority:** high

#### Acceptance criteria
- [ ] Columns line up

### Task 3: Manual
**Depends on:** Task 1

### Task 4: Spike
- [x] Try it

### Task 5: Release

## Success criteria
- [ ] Sums are exact
`

func TestAHeadingIsOneTaskAfterTheOneBefore(t *testing.T) {
	plan := read(t, agentPlan)
	assert.Equal(t, "Task 1: Parser | Task 2: Printer <1 | Task 3: Manual <1 | Task 4: Spike done <2 <3 | Task 5: Release <2 <3", summary(plan))
	assert.Equal(t, "- [x] Write the test\n- [ ] Make it pass\n\n~~~sh\n# Task 9: no heading\n~~~", plan.Tasks[0].Body)
	assert.Equal(t, "#### Acceptance criteria\n- [ ] Columns line up", plan.Tasks[1].Body)
	assert.Equal(t, "# Ledger\n\nNever use floats.\n\n## Success criteria\n- [ ] Sums are exact", plan.Context)
	assert.Contains(t, plan.said(), "were not read as tasks: line 33.")
	assert.Equal(t, plan, read(t, "\ufeff"+strings.ReplaceAll(agentPlan, "\n", "\r\n")))
}

func TestCriteriaAreTasksOnlyWhereNothingElseIs(t *testing.T) {
	for text, want := range map[string]string{
		"- [ ] A\n  - Acceptance criteria:\n    - [ ] Quick\n## Definition of done\n- [ ] Green":        "A",
		"## Phase 1: A\n### Success Criteria:\n#### Automated\n- [ ] Green\n## Phase 2: B\nDo it.":      "Phase 1: A | Phase 2: B <1",
		"## Step 1: A\nDo it.\n- a detail\n## Step 2: B\nDo it.":                                        "Step 1: A | Step 2: B <1",
		"1. A\n2. B\n## Success criteria\n- [ ] Green":                                                  "A | B",
		"- a remark\n## Acceptance criteria\n- [ ] A":                                                   "A",
		"## Parse the acceptance criteria of a story\n- [ ] A\n## Done when\n- [ ] Green\n# B\n- [ ] C": "A | C",
	} {
		assert.Equal(t, want, summary(read(t, text)), text)
	}
}

const specKitPlan = `---
description: "Work for the ledger"
---
# Tasks: Ledger
- **[P]**: may run beside its neighbours

## Phase 1: Setup
- [X] T001 Folders
- [ ] T002 Module
- [ ] T003 [P] Linter

## Phase 2: Story 1 (Priority: P1)
### Models
- [ ] T004 [P] [US1] Account
- [ ] T005 [P] [US1] Entry
### Services
- [ ] T006 [P] [US1] Posting (depends on T002)
- [ ] T007 [US1] Report

## Review
- [ ] Each task names a file
`

func TestSpecKit(t *testing.T) {
	plan := read(t, specKitPlan)
	assert.Equal(t, "T001 Folders done | T002 Module | T003 [P] Linter <2 | T004 [P] [US1] Account <3 | T005 [P] [US1] Entry <3 | "+
		"T006 [P] [US1] Posting <2 <4 <5 | T007 [US1] Report <6", summary(plan))
	assert.Regexp(t, `(?s)spec-kit.*not read as tasks: line 21`, plan.said())
}

const (
	kiroPlan = `# Implementation Plan

- [x] 1. Folders
  - _Requirements: 1.1_
- [-] 2. Models
  - [-] 2.1 Account
  - [ ]* 2.2 Test it
  - [~] 2.3 Entry
- [ ] 3. Report
  - Print the sums
- [ ]* 3.1 Test it
- [ ] 4. Checkpoint
`
	kiroWaves = "\n## Task Dependency Graph\n\n```json\n" +
		`{"waves": [{"id": 0, "tasks": ["2.1", "2.3"]}, {"id": 1, "tasks": ["2.2", "3"]}, {"id": 2, "tasks": ["3.1"]}]}` + "\n```\n"
)

func TestKiro(t *testing.T) {
	plan := read(t, kiroPlan)
	assert.Equal(t, "1. Folders done | 2. Models <5 <3 | 2.1 Account | 2.2 Test it <3 | 2.3 Entry <3 | 3. Report <2 | 3.1 Test it <6 <2 | 4. Checkpoint <6",
		summary(plan))
	assert.Equal(t, []any{messages.NoGate, "", messages.LowestPriority}, []any{plan.Tasks[1].Gate, plan.Tasks[5].Gate, *plan.Tasks[3].Priority})
	assert.Regexp(t, `(?s)in progress or queued.*lines 5, 6, 8.*optional.*lines 7, 11`, plan.said())

	assert.Equal(t, "1. Folders done | 2. Models <3 <5 | 2.1 Account | 2.2 Test it <3 <5 | 2.3 Entry | 3. Report <3 <5 | 3.1 Test it <6 <3 <5 | "+
		"4. Checkpoint <3 <5 <2 <6", summary(read(t, kiroPlan+kiroWaves)))
}

const taskmasterFile = `{
 "master": {"metadata": {"description": "A ledger"}, "tasks": [
  {"id": 1, "title": "Folders", "status": "done", "dependencies": [99]},
  {"id": "2", "title": "Models", "description": "Two of them.", "details": "In Go.", "priority": "high", "dependencies": ["1"], "subtasks": [
   {"id": 1, "title": "Account", "status": "in-progress", "testStrategy": null},
   {"id": 2, "title": "Entry", "status": "pending", "dependencies": [1]}]},
  {"id": 3, "title": "Later", "status": "deferred", "subtasks": [{"id": 1, "title": "Part", "dependencies": ["2.2"]}]},
  {"id": 4, "title": "Written", "status": "review"},
  {"id": 5, "title": "Dropped", "status": "cancelled", "subtasks": [{"id": 1, "title": "Part", "status": "pending"}]}]},
 "search": {"tasks": [{"id": 1, "title": "Folders"}]}
}`

func TestTaskmaster(t *testing.T) {
	plan := read(t, taskmasterFile)
	assert.Equal(t, "Folders done | Models <1 <3 <4 | Account <1 | Entry <3 <1 | Later blocked <6 | Part blocked <4 | Written blocked | "+
		"Dropped cancelled | Part cancelled", summary(plan))
	account := plan.Tasks[2]
	assert.Equal(t, []any{5, 1, "## Part of: Models\n\nTwo of them.\n\n## Details\n\nIn Go."}, []any{account.Line, *account.Priority, account.Body})
	assert.Equal(t, []string{"A ledger", messages.NoGate}, []string{plan.Context, plan.Tasks[1].Gate})
	assert.Regexp(t, `(?s)--tag chooses another: search.*Line 9 is cancelled`, plan.said())

	other, err := Read([]byte(taskmasterFile), messages.PlanOptions{Tag: "search"})
	require.NoError(t, err)
	assert.NotEqual(t, plan.Tasks[0].Source, other.Tasks[0].Source)
	assert.Equal(t, plan.Tasks[0].Source, read(t, `{"tasks": [{"id": 7, "title": "Folders"}]}`).Tasks[0].Source)
	_, err = Read([]byte(taskmasterFile), messages.PlanOptions{Tag: "none"})
	require.ErrorContains(t, err, "master, search")
	_, err = Read([]byte(taskmasterFile[:300]), messages.PlanOptions{})
	require.ErrorContains(t, err, "cut off")
}

const beadsExport = `
{"id":"e","title":"Epic","status":"open","issue_type":"epic","dependencies":[{"depends_on_id":"f","type":"blocks"}]}
{"id":"f","title":"First","status":"closed","dependencies":[{"depends_on_id":"compacted","type":"blocks"}]}
{"_type":"memory","key":"k","value":"v"}
{"id":"x","title":"Deleted","status":"tombstone"}
{"_type":"issue","id":"e.1","title":"Part","status":"open","dependencies":[{"depends_on_id":"e","type":"parent-child"},{"depends_on_id":"x","type":"blocks"}]}
{"id":"l","title":"Later","status":"deferred","dependencies":[{"depends_on_id":"e","type":"related"}]}
{"id":"f.1","title":"Straggler","defer_until":"2020-01-01T00:00:00Z","dependencies":[{"depends_on_id":"f","type":"parent-child"}]}
{"id":"w","title":"Sum","status":"open","dependencies":[{"depends_on_id":"f","type":"waits-for"}]}`

func TestBeads(t *testing.T) {
	plan := read(t, beadsExport)
	assert.Equal(t, "Epic <2 <3 | First done <5 | Part <2 | Later blocked | Straggler | Sum <2 <5", summary(plan))
	assert.Contains(t, plan.said(), "were left out: 2.")
}

func TestNothingIsReadyThatBeadsWouldNotList(t *testing.T) {
	const parts = `{"id":"b","title":"B","dependencies":[{"depends_on_id":"a","type":"parent-child"}]}
{"id":"c","title":"C","dependencies":[{"depends_on_id":"z","type":"parent-child"},{"depends_on_id":"b","type":"parent-child"}]}
{"id":"z","title":"Z"}`
	for fields, withParts := range map[string]bool{
		`"defer_until":"2999-01-01T00:00:00Z"`: true, `"status":"deferred"`: true, `"is_template":true`: true,
		`"dependencies":[{"depends_on_id":"z","type":"conditional-blocks"}]`: true,
		`"issue_type":"gate","await_type":"human"`:                           false,
		`"pinned":true`: false, `"ephemeral":true`: false, `"issue_type":"message"`: false,
		`"status":"in_progress"`: false, `"status":"hooked"`: false, `"status":"a custom one"`: false,
	} {
		plan := read(t, `{"id":"a","title":"A",`+fields+"}\n"+parts)
		assert.Equal(t, messages.TaskBlocked, plan.Tasks[0].State, fields)
		assert.Equal(t, withParts, plan.Tasks[2].State == messages.TaskBlocked, fields)
		assert.Contains(t, plan.said(), "Line 1 is blocked: it ")
	}
}
