package loop

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/crewlatch/crewlatch/messages"
)

// scriptedLap is what happens in one lap.
type scriptedLap struct {
	rested, ran, judged     time.Duration
	cancelBefore, cancelMid bool
	report                  Report
	runnerErr, gateErr      error
	passes                  bool
}

// play returns how the run ends. The last lap of the script repeats.
func play(bounds messages.Bounds, script ...scriptedLap) string {
	now := time.Unix(0, 0)
	e := Engine{Bounds: bounds, Started: now}
	for {
		lap := script[min(e.Laps, len(script)-1)]
		now, e.Cancelled = now.Add(lap.rested), lap.cancelBefore
		o := e.Begin(now)
		if o == nil {
			now, e.Cancelled = now.Add(lap.ran), lap.cancelMid
			o = e.Ran(now, lap.report, lap.runnerErr)
		}
		if o == nil {
			now = now.Add(lap.judged)
			o = e.Judged(now, Verdict{Passed: lap.passes}, lap.gateErr)
		}
		if o.Status != messages.StatusRunning {
			return fmt.Sprintf("%s %s, lap %d %s", o.Status, o.Reason, o.Lap.Lap, o.Lap.Decision)
		}
	}
}

func TestTheFirstRuleThatAppliesEndsTheRun(t *testing.T) {
	bounds := messages.Bounds{MaxIterations: 3, MaxWallclock: time.Minute, MaxTokens: 100}
	window := messages.Bounds{MaxIterations: 9, NoProgressWindow: 3}
	broken := errors.New("broken")
	changed := scriptedLap{report: Report{Changed: true}}
	for _, c := range []struct{ name, got, want string }{
		{"cancelling beats a spent bound", play(bounds, scriptedLap{cancelBefore: true, rested: time.Hour, passes: true}), "KILLED killed, lap 1 killed"},
		{"cancelling beats the runner's failure", play(bounds, scriptedLap{cancelMid: true, runnerErr: broken}), "KILLED killed, lap 1 killed"},
		{"a spent clock beats the runner", play(bounds, scriptedLap{}, scriptedLap{rested: time.Minute, runnerErr: broken}), "HALT wallclock, lap 2 halt"},
		{"the runner's failure beats its tokens", play(bounds, scriptedLap{runnerErr: broken, report: Report{Tokens: 500}}), "ERROR runner-error, lap 1 error"},
		{"a runner cut off by the clock halts", play(bounds, scriptedLap{ran: time.Minute, runnerErr: broken}), "HALT wallclock, lap 1 halt"},
		{"tokens beat a passing gate", play(bounds, scriptedLap{report: Report{Tokens: 60}}, scriptedLap{report: Report{Tokens: 40}, passes: true}), "HALT token-budget, lap 2 halt"},
		{"negative tokens refund nothing", play(bounds, scriptedLap{report: Report{Tokens: -500}}, scriptedLap{report: Report{Tokens: 100}}), "HALT token-budget, lap 2 halt"},
		{"time beats a passing gate", play(bounds, scriptedLap{ran: time.Hour, passes: true}), "HALT wallclock, lap 1 halt"},
		{"a broken gate never passes", play(bounds, scriptedLap{gateErr: broken, passes: true}), "ERROR gate-error, lap 1 error"},
		{"a gate cut off by the clock halts", play(bounds, scriptedLap{judged: time.Minute, gateErr: broken}), "HALT wallclock, lap 1 halt"},
		{"a pass beats the last lap", play(bounds, scriptedLap{}, scriptedLap{}, scriptedLap{passes: true}), "DONE gate-passed, lap 3 done"},
		{"a pass beats no progress", play(window, scriptedLap{}, scriptedLap{}, scriptedLap{passes: true}), "DONE gate-passed, lap 3 done"},
		{"a change starts the window again", play(window, scriptedLap{}, scriptedLap{}, changed, scriptedLap{}), "HALT no-progress, lap 6 halt"},
		{"no progress beats the last lap", play(messages.Bounds{MaxIterations: 2, NoProgressWindow: 2}, scriptedLap{}), "HALT no-progress, lap 2 halt"},
		{"a claim changes nothing", play(bounds, scriptedLap{report: Report{ClaimedDone: true}}), "HALT max-iterations, lap 3 halt"},
	} {
		assert.Equal(t, c.want, c.got, c.name)
	}
}
