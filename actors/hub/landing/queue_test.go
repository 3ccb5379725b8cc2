package landing

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/crewlatch/crewlatch/messages"
)

func goodBranches(n int) (names []string) {
	for i := range n {
		names = append(names, fmt.Sprint("good", i))
	}
	return names
}

func TestABatchLandsInOneRunAndOneBadBranchOfSixteenCostsAtMostTen(t *testing.T) {
	good := newModel(t, goodBranches(16)...)
	good.drain()
	assert.Equal(t, 1, good.runs)
	assert.Equal(t, goodBranches(16), good.target[1:])

	for at := range 16 {
		for _, alone := range []int{0, 1} { // The first to arrive may be tested before the others are there.
			branches := slices.Insert(goodBranches(15), at, "bad")
			m := newModel(t, branches[:alone]...)
			m.step(fault{})
			m.queueAll(branches[alone:]...)
			m.drain()
			assert.LessOrEqual(t, m.runs, 10, "the bad one at %d", at)
			assert.Equal(t, goodBranches(15), m.target[1:])
			assert.Equal(t, messages.LandingFailed, m.all["bad"].Status)
		}
	}
}

func TestAPlaceThatCannotBeMadeBlamesNobody(t *testing.T) {
	m := newModel(t, "one")
	m.noPlace = true
	m.drain()
	assert.Equal(t, []any{messages.BlockedByPlace, "", 0}, []any{m.all["one"].Cause, m.RedAt, m.all["one"].Failures})
	assert.Equal(t, []string{"one"}, m.settleAll())
}

func TestARedTargetIsTestedAgainWhenAsked(t *testing.T) {
	m, outage := newModel(t, "one", "two"), true
	m.passes = func([]string) bool { return !outage }
	m.drain()
	outage = false
	m.retryAll(messages.BlockedByTarget, m.now)
	m.drain()
	assert.Equal(t, []string{"root", "one", "two"}, m.target)
}

func TestTheEvidenceOfALandingInABatchIsItsOwn(t *testing.T) {
	m := newModel(t, "branch", "task")
	m.all["task"].Own = &messages.Findings{Added: []string{"TestOfTheTask"}}
	m.drain()
	assert.Equal(t, &messages.TestSummary{Changed: []string{"branch"}}, m.all["branch"].Tests)
	assert.Equal(t, &messages.TestSummary{Added: []string{"TestOfTheTask"}}, m.all["task"].Tests)
}

func TestARedTargetBlamesNobodyAndLetsTheMendThrough(t *testing.T) {
	m := newModel(t, "one", "two")
	m.passes = func(commit []string) bool { return slices.Contains(commit, "mend") }
	m.drain()
	assert.Equal(t, "root", m.RedAt)
	for _, l := range m.all {
		assert.Equal(t, messages.BlockedByTarget, l.Cause)
	}
	runs := m.runs
	m.now = m.now.Add(time.Hour)
	m.drain()
	assert.Equal(t, runs, m.runs, "nothing is tested while the target stays as it is")

	m.queueAll("mend")
	m.drain()
	assert.Equal(t, []string{"root", "mend", "one", "two"}, m.target)
	assert.Empty(t, m.RedAt)
}

func TestAPersonsCommitEndsThePause(t *testing.T) {
	m := newModel(t, "one")
	m.passes = func(commit []string) bool { return slices.Contains(commit, "person") }
	m.drain()
	m.target, m.now = append(m.target, "person"), m.nextRecheck()
	m.drain()
	assert.Equal(t, []string{"root", "person", "one"}, m.target)
}

func TestAFlakeIsTriedOnceMoreAndRecorded(t *testing.T) {
	m := newModel(t, "one")
	m.passes = func([]string) bool { return m.runs > 1 }
	m.drain()
	assert.Equal(t, messages.LandingLanded, m.all["one"].Status)
	assert.NotEmpty(t, m.all["one"].Flake)
	assert.Equal(t, 2, m.all["one"].Rounds)
}

func TestAnApprovalCoversOnlyWhatWasSeenAndOnlyThatLanding(t *testing.T) {
	m, changed := newModel(t, "one"), []messages.FileVersion{{Path: "a_test.go", Blob: "1"}}
	m.take(session, m.now)
	trial := messages.Trial{Base: "root", Tested: "merged", Merged: []messages.MergedLanding{{ID: "one"}}, Verdict: messages.CommitVerdict{NeedsApproval: changed}}
	require.NoError(t, m.end(messages.EndRound{Outcome: messages.RoundJudged, Trial: trial}, m.now))
	m.queueAll("two")
	l := m.all["one"]
	require.Error(t, m.settle(l, messages.SettleLanding{Approve: true, Tested: "another"}, "person", m.now))
	require.NoError(t, m.settle(l, messages.SettleLanding{Approve: true, Tested: "merged"}, "person", m.now))
	round := m.take(session, m.now)
	require.Len(t, round.Members, 1)
	assert.Equal(t, changed, round.Members[0].Approved)
}

func TestNothingLandsWithoutARecordedPass(t *testing.T) {
	m := newModel(t, "one")
	m.take(session, m.now)
	require.Error(t, m.end(messages.EndRound{Outcome: messages.RoundMoved}, m.now))
	require.Error(t, m.beginMove(messages.Trial{Merged: []messages.MergedLanding{{ID: "another"}}}))
	assert.Equal(t, messages.LandingTesting, m.all["one"].Status)
}
