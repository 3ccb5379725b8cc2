package crew

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/crewlatch/crewlatch/messages"
)

func TestACrewOutlastsAGitCommandInTheCheckoutButNotAnEdit(t *testing.T) {
	w, now := worker{obstructed: map[string]time.Time{}}, time.Now()
	locked := messages.Landing{ID: "land-1", Status: messages.LandingBlocked, Cause: messages.BlockedByCheckout}
	edited := locked
	edited.Files = []string{"README"}
	assert.True(t, w.needsPerson(edited, now))
	assert.False(t, w.needsPerson(locked, now))
	assert.False(t, w.needsPerson(locked, now.Add(checkoutPatience-time.Second)))
	assert.True(t, w.needsPerson(locked, now.Add(checkoutPatience)))
}

func TestOnlyAnotherCanLoseAnAttemptItsTask(t *testing.T) {
	a := attempt{task: messages.Task{Claim: 2}}
	for name, c := range map[string]struct {
		task messages.Task
		lost bool
	}{
		"it is landing":            {messages.Task{State: messages.TaskLanding, Claim: 2}, false},
		"it has landed":            {messages.Task{State: messages.TaskDone, Claim: 2, Commit: "abc"}, false},
		"it has landed unverified": {messages.Task{State: messages.TaskDone, Claim: 2, Commit: "abc", Unverified: true, Reason: "untested"}, false},
		"it has ended with a note": {messages.Task{State: messages.TaskDone, Claim: 2, Unverified: true}, false},
		"a person has closed it":   {messages.Task{State: messages.TaskDone, Claim: 2, Unverified: true, Reason: "closed by ann"}, true},
		"it was released":          {messages.Task{State: messages.TaskReady, Claim: 2}, true},
		"another has claimed it":   {messages.Task{State: messages.TaskClaimed, Claim: 3}, true},
	} {
		assert.Equal(t, c.lost, a.isLost(c.task), name)
	}
}
