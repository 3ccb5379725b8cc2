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
