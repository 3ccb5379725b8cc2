package apitest

import (
	"fmt"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/crewlatch/crewlatch"
	"github.com/crewlatch/crewlatch/messages"
)

func TestAWriteWakesAllItsLoopsAndNoOther(t *testing.T) {
	sys, ctx, dir := openSystem(t, crewlatch.Options{}), t.Context(), t.TempDir()
	waiter, writer := agentIn(t, sys, "waiter", dir), agentIn(t, sys, "writer", dir)
	wait := func(query string, n int) <-chan messages.LoopResult {
		var lapped sync.WaitGroup
		results := make(chan messages.LoopResult, n)
		for range n {
			lapped.Add(1)
			go func() {
				results <- orPanic(waiter.LoopRun(crewlatch.WithProgress(ctx, func(string) { lapped.Done() }),
					messages.LoopRun{Name: "wait", GateQuery: query, PollIntervalS: new(120.0), MaxWallclockS: new(120.0)}))
			}()
		}
		lapped.Wait()
		return results
	}
	crowd := messages.MaxQueuedEvents + 10
	builds, lints := wait("build passed", crowd), wait("lint passed", 1)
	orPanic(waiter.Remember(ctx, messages.Remember{Content: "build passed"}))
	orPanic(writer.Remember(ctx, messages.Remember{Content: "the build has not passed"}))
	for _, woken := range []struct {
		what    string
		results <-chan messages.LoopResult
		n       int
	}{{"build", builds, crowd}, {"lint", lints, 1}} {
		id := orPanic(writer.Remember(ctx, messages.Remember{Content: fmt.Sprintf("The %s has passed", woken.what)})).ID
		for range woken.n {
			if result := <-woken.results; assert.True(t, result.Passed) {
				assert.Equal(t, id, result.Evidence.MemoryID)
				assert.Equal(t, 2, result.Laps)
			}
		}
	}
}
