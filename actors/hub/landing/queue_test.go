package landing

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/crewlatch/crewlatch/messages"
)

// model plays the sessions and the repository. A commit is the names of the branches that it holds.
type model struct {
	t require.TestingT
	queue
	now    time.Time
	all    map[string]*record
	target []string
	passes func(commit []string) bool
	// runs counts the gate's, and passed has each commit that it has passed.
	runs   int
	passed map[string]bool
}

var session = messages.Caller{Session: "s", Agent: "a"}

func newModel(t require.TestingT, branches ...string) *model {
	m := &model{t: t, now: time.Unix(1e9, 0), all: map[string]*record{}, passed: map[string]bool{}, target: []string{"root"}}
	m.Key.Repository = "/repo"
	m.passes = func(commit []string) bool {
		return !slices.ContainsFunc(commit, func(name string) bool { return strings.HasPrefix(name, "bad") })
	}
	m.queueAll(branches...)
	return m
}

func (m *model) queueAll(branches ...string) {
	for _, name := range branches {
		m.all[name] = &record{Landing: messages.Landing{ID: name, Target: "main"}}
		m.add(m.all[name], m.now)
	}
}

// Where in a round its session dies.
const (
	lives = iota
	diesTesting
	diesBeforeMove
	diesAfterMove
)

// step plays one round, and reports whether there was one.
func (m *model) step(fate int) bool {
	round := m.take(session, m.now)
	if round.Kind == "" {
		return false
	}
	tip, commit := strings.Join(m.target, " "), slices.Clone(m.target)
	report := messages.EndRound{Outcome: messages.RoundJudged, Trial: messages.Trial{Base: tip}}
	trial := &report.Trial
	switch {
	case round.Kind == messages.RoundRecheck:
		report.Outcome = messages.RoundUnmoved
	case round.Pass != nil && (round.Pass.Base == tip || strings.HasPrefix(tip+" ", round.Pass.Tested+" ")):
		*trial = round.Pass.Trial
	default:
		for _, l := range round.Members {
			if round.Kind == messages.RoundTest {
				commit, trial.Merged = append(commit, l.ID), append(trial.Merged, messages.MergedLanding{ID: l.ID, Commit: l.ID})
			}
		}
		m.runs++
		trial.Tested, trial.Verdict = strings.Join(commit, " "), messages.CommitVerdict{Passed: m.passes(commit), Detail: "verdict"}
		m.passed[trial.Tested] = m.passed[trial.Tested] || trial.Verdict.Passed
	}
	if round.Kind == messages.RoundTest && trial.Verdict.Passed && fate != diesTesting {
		require.NoError(m.t, m.beginMove(*trial))
		if report.Outcome = messages.RoundMoved; fate != diesBeforeMove && trial.Base == tip {
			require.True(m.t, m.passed[trial.Tested])
			m.target = strings.Fields(trial.Tested)
		}
	}
	if fate != lives {
		m.void(m.now)
		require.Error(m.t, m.holds(session.Session, round.Token))
	} else {
		require.NoError(m.t, m.end(report, m.now))
	}
	return true
}

func (m *model) drain() {
	for steps := 0; m.step(lives); steps++ {
		require.Less(m.t, steps, 1000, "the queue does not come to rest")
	}
}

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
			m.step(lives)
			m.queueAll(branches[alone:]...)
			m.drain()
			assert.LessOrEqual(t, m.runs, 10, "the bad one at %d", at)
			assert.Equal(t, goodBranches(15), m.target[1:])
			assert.Equal(t, messages.LandingFailed, m.all["bad"].Status)
		}
	}
}

func TestEachBranchLandsOnceOrNotAtAllWhateverDies(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m, wanted := newModel(t), []string{}
		for i := range rapid.IntRange(1, 60).Draw(t, "events") {
			switch event := rapid.IntRange(0, 9).Draw(t, "event"); {
			case event < 3:
				wanted = append(wanted, fmt.Sprint("good", i))
				m.queueAll(wanted[len(wanted)-1])
			case event == 3:
				m.queueAll(fmt.Sprint("bad", i))
			case event == 4:
				m.target = append(m.target, fmt.Sprint("person", i))
			case event == 5 && len(m.open) > 0:
				if l := rapid.SampledFrom(m.open).Draw(t, "cancelled"); m.cancel(l, "someone", m.now) == nil {
					wanted = slices.DeleteFunc(wanted, func(name string) bool { return name == l.ID })
				}
			default:
				m.step(rapid.IntRange(lives, diesAfterMove).Draw(t, "fate"))
			}
		}
		m.drain()
		assert.Empty(t, m.open)
		assert.Equal(t, wanted, slices.DeleteFunc(slices.Clone(m.target), func(name string) bool { return m.all[name] == nil }))
		for name, l := range m.all {
			assert.Equal(t, slices.Contains(wanted, name), l.Status == messages.LandingLanded, name)
		}
	})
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
