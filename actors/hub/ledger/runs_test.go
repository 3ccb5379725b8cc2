package ledger_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/crewlatch/crewlatch/actors/hub/hubtest"
	"github.com/crewlatch/crewlatch/messages"
)

func TestARunEndsOnceAndWithItsSession(t *testing.T) {
	hubtest.InFakeTime(t, func(t *testing.T) {
		o := hubtest.Open(t, "")
		a := o.Join("a")
		start := func(name string) string {
			return hubtest.Ask(a, messages.StartRun{Name: name, Bounds: messages.Bounds{MaxIterations: 5, MaxWallclock: time.Hour}}).ID
		}
		pass := func(id string) {
			_, _ = hubtest.Try(a, messages.RecordLap{RunID: id, Lap: messages.Lap{Lap: 1, Decision: messages.DecisionDone, Passed: true}, Status: messages.StatusDone})
		}
		pass(start("passes"))
		cancelled := start("cancelled")
		hubtest.Ask(o, messages.LoopCancel{RunID: cancelled})
		pass(cancelled)
		start("orphan")
		a.Leave()
		synctest.Wait()
		for name, done := range map[string]bool{"passes": true, "cancelled": false, "orphan": false} {
			runs := hubtest.Ask(o, messages.LoopHistory{Name: name}).Runs
			require.Len(t, runs, 1)
			assert.Equal(t, done, runs[0].Status == messages.StatusDone, name)
			assert.NotEqual(t, messages.StatusRunning, runs[0].Status, name)
		}
	})
}

func TestALapThatItsSessionHasLostCanBeTriedAgain(t *testing.T) {
	hubtest.InFakeTime(t, func(t *testing.T) {
		a := hubtest.Open(t, "").Join("a")
		id := hubtest.Ask(a, messages.StartGateRun{
			Name: "fix", Kind: messages.RunByAgent, Gate: "g", Bounds: messages.LoopRun{}.GateBounds(), Offer: &messages.Pinned{},
		}).Run.ID
		hubtest.Ask(a, messages.HoldLap{RunID: id})
		hubtest.Ask(a, messages.DropLap{RunID: id}) // As the hub does once the grace has passed.
		_, err := hubtest.Try(a, messages.RecordLap{RunID: id, Lap: messages.Lap{Lap: 1}})
		require.Equal(t, messages.LapLost, messages.CodeOf(err))
		assert.True(t, messages.AsError(err).Retryable)
	})
}

func TestAWallClockThatWasAskedForOutlastsTheDefaultLaps(t *testing.T) {
	wait := messages.LoopRun{GateTag: "gate:tests", MaxWallclockS: new(120.0)}
	assert.Greater(t, time.Duration(wait.Bounds().MaxIterations-1)*wait.Poll(), 120*time.Second)
	wait.MaxIterations = new(3)
	assert.Equal(t, 3, wait.Bounds().MaxIterations)
}
