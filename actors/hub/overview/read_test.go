package overview_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/crewlatch/crewlatch/actors/hub/hubtest"
	"github.com/crewlatch/crewlatch/messages"
)

func TestAnOverviewShowsTheTenantAndReadsNobodysMail(t *testing.T) {
	hubtest.InFakeTime(t, func(t *testing.T) {
		o := hubtest.Open(t, "")
		a, b := o.Join("a"), o.Join("b")
		mail := func() map[messages.MailState][]string { return hubtest.Ask(o, messages.GetOverview{}).Mail[0].To }
		hubtest.Ask(a, messages.PostMail{Send: messages.Send{To: "b", Message: "hello"}})
		hubtest.Ask(a, messages.AcquireLock{LockPath: messages.LockPath{Path: "/f"}})
		for range 2 {
			assert.Equal(t, []string{"b"}, mail()[messages.MailUnread])
		}
		hubtest.Ask(b, messages.ReadInbox{AckThrough: hubtest.Ask(b, messages.ReadInbox{}).AckThrough})
		assert.Equal(t, []string{"b"}, mail()[messages.MailAcknowledged])

		run := hubtest.Ask(a, messages.StartRun{Name: "new", Bounds: messages.Bounds{MaxIterations: 1, MaxWallclock: time.Hour}})
		seen := hubtest.Ask(o, messages.GetOverview{})
		require.Len(t, seen.Runs, 1, "a run that began since the last look")
		assert.Equal(t, run.ID, seen.Runs[0].ID)
		assert.Len(t, seen.Agents, 2)
		assert.Equal(t, 1, seen.Locks.Count)

		o.Caller.Tenant = "other"
		other := hubtest.Ask(o, messages.GetOverview{})
		assert.Zero(t, len(other.Agents)+len(other.Runs)+len(other.Mail)+other.Locks.Count)
	})
}
