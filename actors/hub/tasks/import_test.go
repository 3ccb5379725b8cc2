package tasks

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/crewlatch/crewlatch/internal/taskfile"
	m "github.com/crewlatch/crewlatch/messages"
)

func importText(t *testing.T, b *backlog, text string, dryRun bool) m.PlanImported {
	plan, err := taskfile.Read([]byte(text), m.PlanOptions{})
	require.NoError(t, err)
	result, err := b.addAll(m.ImportTasks{Tasks: plan.Tasks, Context: plan.Context, DryRun: dryRun}, "someone", now)
	require.NoError(t, err)
	return result
}

func TestTasksThatAnEarlierReleaseImportedAreRecognised(t *testing.T) {
	const rest = "- [ ] Add getUser(id: string)\n- [ ] Redirect (after login) twice\n## More\n- [ ] 1. Whole (P1)\n  - [ ]* 1.1 Part\n" +
		"- [ ] Cache\n  Key: user id\n"
	// Release 0.2.0 stored these for "# Net", "- [x] IPv4 support" and the rest. One title has been edited since.
	var stored []m.ImportedTask
	for source, title := range map[string]string{
		"md-0a55c0c541572d0f": "IPv4 support", "md-4802cdae931197d5": "Add getUser", "md-2fee6a5d968efb68": "Redirect twice (after login)",
		"md-c78332f905a11c02": "All of it", "md-1e8392447f73c05f": "* 1.1 Part", "user id": "Cache",
	} {
		stored = append(stored, m.ImportedTask{Source: source, TaskAdd: m.TaskAdd{Title: title}})
	}
	for text, want := range map[string]m.TasksImported{
		"# Net\n- [x] IPv4 support\n" + rest:                     {Known: 6},
		"# Net\n- [ ] IPv6 support\n- [x] IPv4 support\n" + rest: {Added: 1, Known: 6},
		"# Net\n- [ ] IPv6 support":                              {Added: 1},
		"# Net\n- [ ] Redirect (after logout) twice":             {Added: 1},
		"# Net\n- [ ] Index\n  Key: user id":                     {Added: 1},
		"# Other\n- [ ] IPv4 support":                            {Added: 1},
	} {
		b := newBacklog("project")
		_, err := b.addAll(m.ImportTasks{Tasks: stored}, "someone", now)
		require.NoError(t, err)
		assert.Equal(t, want, importText(t, &b, text, false).TasksImported, text)
		assert.Zero(t, importText(t, &b, text, false).Added, text)
	}
}

func TestADryRunShowsWhatAnImportThenDoes(t *testing.T) {
	b := newBacklog("project")
	importText(t, &b, "- [x] A", false)
	const text = "- [x] A\n- [ ] B (after: A)\n- [ ] C (after: B)"
	planned := importText(t, &b, text, true)
	require.Equal(t, 1, b.all.Len())
	done := importText(t, &b, text, false)
	assert.Equal(t, done.TasksImported, planned.TasksImported)
	assert.Equal(t, []string{`Line 1 is already there as task-1, "A", and stays done.`}, done.Notices)
	for i, task := range b.all.Values() {
		assert.Equal(t, m.PlannedTask{Task: task.Brief(), Line: i + 1, Known: i == 0}, planned.Tasks[i])
	}
}

func TestAPlanIsStoredOnceAndKeptForItsLastTask(t *testing.T) {
	b := newBacklog("project")
	importText(t, &b, "Never use floats.\n- [x] A\n- [x] B", false)
	assert.Equal(t, []string{"Never use floats.", ""}, []string{b.get("1").plan, b.get("2").plan})
	for _, left := range []int{1, 0} {
		expired := b.expire(now.Add(time.Hour), 1)
		assert.Equal(t, left, b.planUsers[expired[0].PlanNumber])
	}
}
