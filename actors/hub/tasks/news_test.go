package tasks

import (
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	m "github.com/crewlatch/crewlatch/messages"
)

func TestNoWorkIsSubmittedUnderATextThatItsAgentHasNotSeen(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		b := backlogOf(t, m.TaskAdd{})
		task, unseen := b.get("1"), false
		for range rapid.IntRange(1, 40).Draw(rt, "events") {
			by := rapid.SampledFrom([]m.Caller{ann, bob, {Agent: m.CommandAgent}}).Draw(rt, "by")
			write := func(update m.TaskUpdate, matters bool) {
				err := b.update(task, m.UpdateTask{TaskUpdate: update, Person: m.IsPerson(by.Agent)}, by, now)
				unseen = unseen || err == nil && matters && by != ann
			}
			switch event := rapid.IntRange(0, 5).Draw(rt, "event"); {
			case task.State == m.TaskReady && event > 2:
				b.claim(task, ann, "session", now)
				unseen = false
			case event == 0:
				write(m.TaskUpdate{Action: m.TaskNoteAction, Note: "Mind this."}, true)
				require.False(rt, task.State == m.TaskLanding && m.IsPerson(by.Agent) && !task.recalled)
			case event == 1:
				write(m.TaskUpdate{Action: m.TaskEdit, Body: new("Other.")}, true)
			case event == 2:
				write(m.TaskUpdate{Action: m.TaskEdit, Priority: new(1)}, false)
			case task.State == m.TaskLanding:
				b.landingEnded(task, m.Landing{Status: m.LandingCancelled}, now)
			case event == 3:
				task.Heard, unseen = task.NoteCount, false
			default:
				err := b.submit(task, m.SubmitTask{Submission: &m.Submission{}}, now)
				require.Equal(rt, unseen, m.CodeOf(err) == m.Steered)
				require.Equal(rt, unseen, task.State == m.TaskClaimed)
				require.False(rt, err == nil && task.recalled)
			}
		}
	})
}

func TestANoteIsRefusedBeforeItPushesOutOneThatIsUnheard(t *testing.T) {
	b := backlogOf(t, m.TaskAdd{})
	task := b.get("1")
	b.claim(task, ann, "session", now)
	write := func() error {
		return b.update(task, m.UpdateTask{TaskUpdate: m.TaskUpdate{Action: m.TaskNoteAction, Note: "Mind this."}}, bob, now)
	}
	for range m.MaxUnheardNotes {
		require.NoError(t, write())
	}
	require.Equal(t, m.NotReady, m.CodeOf(write()))
	task.Heard = task.NoteCount
	require.NoError(t, write())
}
