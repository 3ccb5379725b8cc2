package overview_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/crewlatch/crewlatch/actors/hub/hubtest"
	"github.com/crewlatch/crewlatch/messages"
)

func startRun(c hubtest.Client, name string) string {
	return hubtest.Ask(c, messages.StartGateRun{
		Name: name, Kind: messages.RunByCommand, Gate: "tests", Root: "/src", Bounds: messages.Bounds{MaxIterations: 99, MaxWallclock: time.Hour},
		Offer: &messages.Pinned{Pin: messages.Pin{Gate: messages.Gate{Name: "tests"}}},
	}).Run.ID
}

func endRun(c hubtest.Client, name string, status messages.Status) string {
	id := startRun(c, name)
	lap := messages.RecordLap{RunID: id, Lap: messages.Lap{Lap: 1, Passed: status != messages.StatusHalt}, Status: status}
	lap.Finding = &messages.GateFinding{Pass: &messages.GatePass{}, HoldoutOutput: "held out"}
	hubtest.Ask(c, lap)
	return id
}

func titles(c hubtest.Client) (all []string) {
	for _, item := range hubtest.Ask(c, messages.ListAttention{}).Items {
		all = append(all, string(item.Kind)+" "+item.Title)
	}
	return all
}

func TestAnItemStaysUntilItIsDealtWith(t *testing.T) {
	hubtest.InFakeTime(t, func(t *testing.T) {
		o := hubtest.Open(t, "")
		a := o.Join("a")
		question := hubtest.Ask(a, messages.PostMail{Send: messages.Send{To: "dashboard", Message: "which port?"}})
		halted, paused := endRun(a, "one", messages.StatusHalt), endRun(a, "three", messages.StatusPause)
		time.Sleep(time.Second)
		endRun(a, "two", messages.StatusHalt)
		hubtest.Ask(a, messages.TaskAdd{Title: "keys"})
		hubtest.Ask(a, messages.UpdateTask{TaskUpdate: messages.TaskUpdate{ID: "task-1", Action: messages.TaskBlock, Note: "no key"}})
		for range messages.OverviewMail + 1 {
			hubtest.Ask(a, messages.PostMail{Send: messages.Send{To: "a", Message: "newer"}})
		}
		require.Equal(t, []string{"approval three", "blocked-task keys", "mail Mail from a", "halted-run one", "halted-run two"}, titles(o))
		assert.NotContains(t, string(messages.MustJSON(hubtest.Ask(o, messages.GetOverview{}))), "held out")

		hubtest.Ask(o, messages.DismissItem{RunID: halted, MailID: question.ID})
		endRun(a, "two", messages.StatusDone)
		hubtest.Ask(o, messages.SettleRun{RunID: paused})
		assert.Equal(t, []string{"blocked-task keys"}, titles(o), "a run that a person has rejected is dealt with")
	})
}

func TestAWaitForItemsEndsWithANewOne(t *testing.T) {
	hubtest.InFakeTime(t, func(t *testing.T) {
		o := hubtest.Open(t, "")
		a := o.Join("a")
		hubtest.Ask(a, messages.TaskAdd{Title: "keys"})
		for i, raise := range []func(){
			func() { endRun(a, "one", messages.StatusPause) },
			func() {
				hubtest.Ask(a, messages.PostMail{Send: messages.Send{To: "dashboard", Message: "which port?"}})
			},
			func() {
				hubtest.Ask(a, messages.UpdateTask{TaskUpdate: messages.TaskUpdate{ID: "task-1", Action: messages.TaskBlock, Note: "no key"}})
			},
		} {
			seen, began := hubtest.Ask(o, messages.ListAttention{}).Version, time.Now()
			time.AfterFunc(time.Second, raise)
			assert.Equal(t, i+1, hubtest.Ask(o, messages.ListAttention{Seen: seen, Wait: time.Minute}).Count)
			assert.Equal(t, time.Second, time.Since(began))
			time.Sleep(time.Second)
		}
	})
}

func TestLapsKeepTheirFailuresAndADecisionTakesNoLap(t *testing.T) {
	hubtest.InFakeTime(t, func(t *testing.T) {
		a := hubtest.Open(t, "").Join("a")
		id := startRun(a, "fix")
		const laps = 40
		for lap := 1; lap <= laps; lap++ {
			failed := []messages.TestFailure{{Name: fmt.Sprint("Test", lap), Message: fmt.Sprint("got ", lap, strings.Repeat(" and so on", 200))}}
			hubtest.Ask(a, messages.RecordLap{RunID: id, Lap: messages.Lap{Lap: lap, Detail: "failed"}, Finding: &messages.GateFinding{Tests: &messages.TestSummary{Failed: failed}}})
		}
		hubtest.Ask(a, messages.LoopCancel{RunID: id})
		shown := hubtest.Ask(a, messages.LoopShow{RunID: id})
		require.Equal(t, laps, shown.Count)
		last := shown.Laps[laps-1]
		assert.Equal(t, []any{messages.DecisionKilled, messages.DecisionContinue, "failed; cancelled by a", []string{"Test40"}}, []any{last.Decision, last.Was, last.Detail, last.Failed})
		assert.Empty(t, shown.Laps[0].Excerpt, "the result stays small")
		assert.Regexp(t, "^got 1 and", hubtest.Ask(a, messages.LoopShow{RunID: id, Limit: 1}).Laps[0].Excerpt)
		for _, approve := range []bool{true, false} {
			assert.Equal(t, 1, hubtest.Ask(a, messages.SettleRun{RunID: endRun(a, "ship", messages.StatusPause), Approve: approve}).Last.Lap)
		}
	})
}

func TestPagesReachEveryEntryOnce(t *testing.T) {
	hubtest.InFakeTime(t, func(t *testing.T) {
		o := hubtest.Open(t, "")
		a := o.Join("a")
		o.Join("b")
		o.Join("c")
		var want, odd []string
		for i := range 45 {
			name := fmt.Sprint("n", i, map[int]string{1: " Odd!"}[i%2]) // The filter also reads a run's random id, which can spell "odd".
			time.Sleep(time.Second)
			endRun(a, name, messages.StatusDone)
			hubtest.Ask(a, messages.PostMail{Send: messages.Send{To: []string{"b", "b", "b", "c", "broadcast"}[i%5], Message: name}})
			if want = append([]string{name}, want...); i%2 == 1 {
				odd = append([]string{name}, odd...)
			}
		}
		for filter, want := range map[string][]string{"": want, "oDD! n": odd} {
			var runs, mail []string
			for page, more := (messages.Page{Filter: filter, Limit: 7}), true; more; page.Offset += page.Limit {
				list, sent := hubtest.Ask(a, messages.ListRuns{Page: page}), hubtest.Ask(o, messages.ListMail{Page: page})
				for i, run := range list.Runs {
					runs, mail = append(runs, run.Name), append(mail, sent.Mail[i].Content)
				}
				more = list.HasMore
				assert.Equal(t, more, sent.HasMore)
			}
			assert.Equal(t, want, runs)
			assert.Equal(t, want, mail)
		}
		events := hubtest.Ask(o, messages.ListActivity{Page: messages.Page{Filter: "joined", Offset: 2}})
		assert.Equal(t, []any{1, "a", false}, []any{events.Count, events.Events[0].PeerID, events.HasMore})
	})
}
