package state_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/crewlatch/crewlatch/actors/hub/hubtest"
	"github.com/crewlatch/crewlatch/messages"
)

func set(key, value string, expected *uint64) messages.SetState {
	return messages.SetState{State: messages.State{Action: messages.StateSet, Key: key, Value: messages.MustJSON(value), ExpectedRevision: expected}}
}

func TestARevisionFromBeforeADeleteNeverMatchesAfterIt(t *testing.T) {
	dir := t.TempDir()
	a := hubtest.Open(t, dir)
	old := hubtest.Ask(a, set("k", "first", new(uint64))).Revision
	hubtest.Refused(a, set("k", "again", new(uint64)), messages.StateConflict)
	hubtest.Ask(a, messages.DeleteState{State: messages.State{Action: messages.StateDelete, Key: "k"}})
	require.NoError(t, a.Hub.Close())

	a = hubtest.Open(t, dir)
	assert.Greater(t, hubtest.Ask(a, set("k", "second", nil)).Revision, old)
	hubtest.Refused(a, set("k", "stale", &old), messages.StateConflict)
}

func TestAListingPagesThroughEveryKey(t *testing.T) {
	a := hubtest.Open(t, "")
	var want, got []string
	for i := range 5 {
		want = append(want, fmt.Sprint("k", i))
		hubtest.Ask(a, set(want[i], strings.Repeat("v", messages.PageBytes/3), nil))
	}
	pages := 0
	for more := true; more; pages++ {
		page := hubtest.Ask(a, messages.GetState{State: messages.State{Action: messages.StateGet, Offset: len(got)}})
		for _, entry := range page.Entries {
			got = append(got, entry.Key)
		}
		more = page.HasMore
	}
	assert.Equal(t, want, got)
	assert.Equal(t, 3, pages)
}
