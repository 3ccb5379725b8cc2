package hub

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/messages"
)

// faultless plays the script with no fault. It returns what agents see after each step, and the number of transactions.
func faultless(t *testing.T) (views [][]string, transactions int64) {
	runTrial(t, func(tr *trial) {
		var count atomic.Int64
		tr.hub.store.BeforeWrite(func() error {
			count.Add(1)
			return nil
		})
		tr.play(func(step) { views = append(views, tr.views()) })
		transactions = count.Load()
	})
	require.False(t, t.Failed())
	return views, transactions
}

func TestNothingLeavesTheHubBeforeItsSync(t *testing.T) {
	runTrial(t, func(tr *trial) {
		var release atomic.Pointer[chan struct{}]
		release.Store(new(make(chan struct{})))
		close(*release.Load())
		tr.hub.store.BeforeWrite(func() error {
			<-*release.Load()
			return nil
		})
		for _, s := range script() {
			time.Sleep(stepPause)
			before, looks, events := tr.views(), tr.looks(), tr.events.Load()
			release.Store(new(make(chan struct{})))
			done := make(chan struct{})
			go func() {
				defer close(done)
				s.run(tr)
			}()
			time.Sleep(time.Second)
			synctest.Wait()
			select {
			case <-done:
				tr.Errorf("%s was answered while the disk was held", s.name)
			default:
			}

			// A read may wait for the sync too. One that is answered shows the state before.
			answers := make(chan [2]string, len(looks))
			for i, p := range looks {
				go func() { answers <- [2]string{before[i], tr.view(p.agent, p.request)} }()
			}
			synctest.Wait()
			early := len(answers)
			for range early {
				answer := <-answers
				assert.Equal(tr, answer[0], answer[1], "during %s", s.name)
			}
			assert.Equal(tr, events, tr.events.Load(), "%s woke or told someone while the disk was held", s.name)

			close(*release.Load())
			<-done
			for range len(looks) - early {
				<-answers
			}
			synctest.Wait()
		}
	})
}

// With one retry of a request that failed, agents must see what they would have seen with no failure.
func TestAFailureOfAnyCommitLeavesActorsAndStoreInAgreement(t *testing.T) {
	want, transactions := faultless(t)
	for n := int64(1); n <= transactions; n++ {
		t.Run(fmt.Sprint(n), func(t *testing.T) {
			runTrial(t, func(tr *trial) {
				var count atomic.Int64
				tr.hub.store.BeforeWrite(func() error {
					if count.Add(1) == n {
						return errLost
					}
					return nil
				})
				at, compared := 0, false
				tr.play(func(s step) {
					if count.Load() >= n && !compared {
						compared = true
						require.Equal(tr, want[at], tr.views(), "after %s", s.name)
					}
					at++
				})
				require.Equal(tr, want[at-1], tr.views(), "at the end")
				for _, name := range tr.names {
					tr.panicIn(name)
				}
				time.Sleep(stepPause)
				require.Equal(tr, want[at-1], tr.views(), "with every actor rebuilt from the store")
			})
		})
	}
}

func TestAPanicInAnyActorOfTheHubFailsOneCall(t *testing.T) {
	want, _ := faultless(t)
	every := len(want)/actors.StandardBudget.Restarts + 1
	var names []string
	runTrial(t, func(tr *trial) { names = tr.names })
	for _, name := range names {
		t.Run(name, func(t *testing.T) {
			runTrial(t, func(tr *trial) {
				at := 0
				tr.play(func(s step) {
					if at%every == 0 {
						tr.panicIn(name)
						require.Equal(tr, want[at], tr.views(), "after %s", s.name)
					}
					at++
				})
				assert.Equal(tr, want[at-1], tr.views())
				assert.Empty(tr, tr.hub.Failed())
			})
		})
	}
}

func TestAPanicInTheStoresWriterFailsOneCall(t *testing.T) {
	want, _ := faultless(t)
	runTrial(t, func(tr *trial) {
		var armed atomic.Bool
		tr.hub.store.BeforeWrite(func() error {
			if armed.Swap(false) {
				panic(errLost)
			}
			return nil
		})
		tr.play(func(s step) { armed.Store(s.name == "SetSummary") })
		assert.Equal(tr, want[len(want)-1], tr.views())
	})
}

// An actor that takes writes and is not in the script would go untested.
func TestTheScriptUsesEveryActorThatTakesWrites(t *testing.T) {
	runTrial(t, func(tr *trial) {
		for _, name := range tr.names {
			writes, used := false, false
			for _, route := range tr.ref(name).Routes() {
				if request, ok := reflect.Zero(route.Type).Interface().(messages.Message); ok && request.RequestKind().Writes() {
					writes = true
					used = used || slices.ContainsFunc(script(), func(s step) bool { return strings.HasPrefix(s.name, route.Type.Name()) })
				}
			}
			assert.Equal(tr, writes, used, "add a write of %s to the script", name)
		}
	})
}
