package tasks

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	m "github.com/crewlatch/crewlatch/messages"
)

var (
	now      = time.Unix(1e9, 0)
	ann, bob = m.Caller{Agent: "ann"}, m.Caller{Agent: "bob"}
)

func backlogOf(t *testing.T, adds ...m.TaskAdd) *backlog {
	b := new(newBacklog("project"))
	for _, add := range adds {
		_, err := b.add(add, "someone", now)
		require.NoError(t, err)
	}
	return b
}

func act(b *backlog, by m.Caller, update m.TaskUpdate) error {
	return b.update(b.get(update.ID), m.UpdateTask{TaskUpdate: update}, by, now)
}

func landAs(t *testing.T, b *backlog, id string, status m.LandingStatus) {
	require.NoError(t, b.submit(b.get(id), m.SubmitTask{Submission: &m.Submission{}}, now))
	b.landingEnded(b.get(id), m.Landing{Status: status, Detail: "the verdict"}, now)
}

func TestClaimsGoByPriorityThenAgeAndAvoidOverlaps(t *testing.T) {
	b := backlogOf(t, m.TaskAdd{Paths: []string{"./src/a.go"}}, m.TaskAdd{Paths: []string{"srcs"}}, m.TaskAdd{Priority: new(0), Paths: []string{"src/**/*.go"}}, m.TaskAdd{})
	assert.Equal(t, []string{"task-2", "task-3"}, []string{b.best("task-1", "task-3").ID, b.best("task-1", "task-2", "task-3", "task-4").ID})
	var order []string
	for next := b.best(); next != nil; next = b.best() {
		order = append(order, next.ID)
		b.claim(next, ann, "session", now)
	}
	assert.Equal(t, []string{"task-3", "task-2", "task-4", "task-1"}, order)
}

func TestOnlyALandingMakesDependentsReady(t *testing.T) {
	b := backlogOf(t, m.TaskAdd{}, m.TaskAdd{}, m.TaskAdd{After: []string{"task-1", "1"}}, m.TaskAdd{After: []string{"task-2"}})
	require.ErrorContains(t, b.notReady(b.get("3")), "waiting for task-1")
	b.claim(b.get("1"), ann, "session", now)
	require.ErrorContains(t, b.submit(b.get("1"), m.SubmitTask{Note: "trust me"}, now), "only when its work has landed")
	landAs(t, b, "1", m.LandingFailed)
	assert.Equal(t, []any{m.TaskClaimed, "ann", m.TaskWaiting}, []any{b.get("1").State, b.get("1").Owner, b.get("3").State})
	landAs(t, b, "1", m.LandingLanded)
	assert.Equal(t, m.TaskReady, b.get("3").State)

	require.NoError(t, act(b, ann, m.TaskUpdate{ID: "2", Action: m.TaskCancel}))
	require.ErrorContains(t, b.notReady(b.get("4")), "task-2 was cancelled")
	require.NoError(t, act(b, ann, m.TaskUpdate{ID: "4", Action: m.TaskEdit, After: &[]string{}}))
	assert.Equal(t, m.TaskReady, b.get("4").State)
	for _, forbidden := range []m.UpdateTask{{TaskUpdate: m.TaskUpdate{Action: m.TaskClose}}, {TaskUpdate: m.TaskUpdate{Action: m.TaskEdit}, Gate: new(m.NoGate)}} {
		assert.Equal(t, m.Denied, m.CodeOf(forbidden.Validate()))
	}
}

func TestUnknownDependenciesAndCyclesAreRefusedByName(t *testing.T) {
	b := backlogOf(t, m.TaskAdd{}, m.TaskAdd{After: []string{"1"}}, m.TaskAdd{After: []string{"2"}})
	_, err := b.add(m.TaskAdd{After: []string{"task-9"}}, "someone", now)
	require.ErrorContains(t, err, `"task-9"`)
	require.ErrorContains(t, act(b, ann, m.TaskUpdate{ID: "1", Action: m.TaskEdit, After: &[]string{"3"}}), "task-1 after task-3 after task-2 after task-1")
	assert.Equal(t, m.TaskReady, b.get("1").State)

	file := []m.ImportedTask{{Source: "a", TaskAdd: m.TaskAdd{Title: "A", After: []string{"b"}}}, {Source: "b", TaskAdd: m.TaskAdd{Title: "B", After: []string{"a"}}}}
	_, err = b.addAll(m.ImportTasks{Tasks: file}, "someone", now)
	require.ErrorContains(t, err, `"A" after "B" after "A"`)
	assert.Equal(t, 3, b.all.Len())
	file[1].After = []string{"task-3", "deleted"}
	_, err = b.addAll(m.ImportTasks{Tasks: file}, "someone", now)
	require.ErrorContains(t, err, `"deleted"`)
	for _, want := range []m.TasksImported{{Added: 2}, {Known: 2}} {
		got, err := b.addAll(m.ImportTasks{Tasks: file, SkipUnknown: true}, "someone", now)
		require.NoError(t, err)
		assert.Equal(t, want, got.TasksImported)
	}
	assert.Equal(t, []string{"task-5"}, b.get("4").After)
}

func TestAClaimIsFencedAndThreeFailedAttemptsBlock(t *testing.T) {
	b := backlogOf(t, m.TaskAdd{})
	task := b.get("1")
	b.claim(task, ann, "session", now)
	old := m.ClaimFence{ID: task.ID, Claim: task.Claim}
	assert.Equal(t, m.Denied, m.CodeOf(act(b, bob, m.TaskUpdate{ID: "1", Action: m.TaskRelease})))
	require.NoError(t, act(b, ann, m.TaskUpdate{ID: "1", Action: m.TaskRelease}))
	assert.Zero(t, task.Attempts, "giving a task back untried is no failure")

	b.claim(task, ann, "session", now)
	_, err := b.fenced(old, ann, now)
	assert.Equal(t, m.Denied, m.CodeOf(err))
	b.abandon(task, "its session ended", now)

	b.claim(task, bob, "session", now)
	landAs(t, b, "1", m.LandingConflict)
	require.NoError(t, act(b, bob, m.TaskUpdate{ID: "1", Action: m.TaskRelease}))

	b.claim(task, ann, "session", now)
	require.NoError(t, b.submit(task, m.SubmitTask{Submission: &m.Submission{}}, now))
	b.abandon(task, "its session ended", now)
	assert.Equal(t, m.TaskLanding, task.State, "a landing outlives its author")
	b.landingEnded(task, m.Landing{Status: m.LandingFailed, Detail: "it is red"}, now)
	assert.Equal(t, m.TaskBlocked, task.State)
	assert.Equal(t, "3 attempts have failed; the last verdict: it is red", task.Reason)
}

func TestAnEndedTaskIsKeptWhileAnOpenOneComesAfterIt(t *testing.T) {
	b := backlogOf(t, m.TaskAdd{}, m.TaskAdd{}, m.TaskAdd{After: []string{"2"}})
	for _, id := range []string{"1", "2"} {
		require.NoError(t, act(b, ann, m.TaskUpdate{ID: id, Action: m.TaskCancel}))
	}
	assert.Empty(t, b.expire(now, 10))
	require.Len(t, b.expire(now.Add(time.Second), 10), 1)
	assert.Equal(t, map[m.TaskState]int{m.TaskCancelled: 1, m.TaskWaiting: 1}, b.states())
}

func TestATaskThatItsOwnerGoesOnIgnoringIsBlocked(t *testing.T) {
	b := backlogOf(t, m.TaskAdd{})
	b.claim(b.get("1"), ann, "session", now)
	assert.Empty(t, b.hold(bob, now))
	for range m.MaxTaskStops {
		assert.Equal(t, m.TaskClaimed, b.hold(ann, now)[0].State)
	}
	assert.Equal(t, m.TaskBlocked, b.hold(ann, now)[0].State)
	assert.Empty(t, b.hold(ann, now))
}
