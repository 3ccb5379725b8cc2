package crew

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/crewlatch/crewlatch/messages"
)

var evening = time.Date(2027, 1, 2, 22, 0, 0, 0, time.UTC)

func newPauses(watch bool, hosts ...string) *pauses {
	return &pauses{hosts: hosts, watch: watch, deadline: evening.Add(8 * time.Hour), holds: map[string]*hold{}}
}

func TestALimitIsWaitedOutWithTheNextHostAndToldOfOnce(t *testing.T) {
	p, reset := newPauses(false, "claude", "codex"), evening.Add(5*time.Hour)
	for worker := range 3 {
		_, tell := p.suffer(messages.Trouble{Host: "claude", Reason: "at its limit", Until: reset}, evening, evening.Add(time.Second))
		assert.Equal(t, worker == 0, tell)
	}
	assert.Equal(t, "going on with codex until 2027-01-03 03:00:00, since claude: at its limit", p.describe("claude", evening))
	p.suffer(messages.Trouble{Host: "codex", Reason: "for a week", Until: evening.AddDate(0, 0, 7)}, evening, evening)
	assert.Equal(t, "paused until 2027-01-03 03:00:00: claude: at its limit; codex: for a week", p.describe("codex", evening))
	assert.Equal(t, prospect{host: "claude"}, p.next(reset))
	p.suffer(messages.Trouble{Host: "claude", Reason: "again", Until: reset.Add(5 * time.Hour)}, reset, reset)
	assert.True(t, p.next(reset).over, "no limit ends within the crew's time")
}

func TestWhatNeedsAPersonStopsACrewUnlessItWatches(t *testing.T) {
	for _, watch := range []bool{false, true} {
		p, now := newPauses(watch, "claude"), evening
		for strike := 1; strike <= 5; strike++ {
			_, tell := p.suffer(messages.Trouble{Host: "claude", NeedsPerson: true}, now, now)
			assert.Equal(t, []bool{strike == lastingStrikes, strike >= lastingStrikes && !watch}, []bool{tell, p.next(now).over})
			now = p.next(now).trouble.Until
		}
	}
}

func TestNoHostIsUsedBeforeItsTroubleMayHavePassed(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		p, now := newPauses(true, "a", "b"), evening
		known, told := map[string]time.Time{}, map[string]bool{}
		seconds := func(label string, most int) time.Duration {
			return time.Duration(rapid.IntRange(0, most).Draw(t, label)) * time.Second
		}
		for range rapid.IntRange(1, 60).Draw(t, "events") {
			now = now.Add(seconds("later", 200))
			host, began := rapid.SampledFrom([]string{"", "a", "b"}).Draw(t, "host"), now.Add(-seconds("took", 300))
			if rapid.Bool().Draw(t, "passed") {
				p.passed(host, began)
				told[host] = told[host] && p.holds[host] != nil
			} else {
				trouble := messages.Trouble{Host: host, Until: now.Add(seconds("reset", 900) - 5*time.Minute)}
				_, tell := p.suffer(trouble, began, now)
				require.False(t, tell && told[host], "one spell of trouble is told of once")
				if told[host] = told[host] || tell; trouble.Until.After(known[host]) {
					known[host] = trouble.Until
				}
			}
			if next := p.next(now); next.trouble == nil {
				require.False(t, now.Before(known[next.host]) || now.Before(known[""]))
			} else {
				require.True(t, next.trouble.Until.After(now))
				require.LessOrEqual(t, next.trouble.Until.Sub(now), 10*time.Minute)
			}
		}
	})
}
