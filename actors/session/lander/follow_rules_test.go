package lander

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/crewlatch/crewlatch/internal/forge"
	"github.com/crewlatch/crewlatch/messages"
)

// drawSight spoils, in a few ways, a pull request that may be merged.
func drawSight(t *rapid.T, now time.Time) (s sight, spoiled []string) {
	pull := &messages.PullRequest{Pushed: "tested", PushedAt: now.Add(-rapid.SampledFrom([]time.Duration{0, time.Hour, 9 * time.Hour}).Draw(t, "age"))}
	pull.Fixes, pull.Answered = rapid.IntRange(0, messages.MaxPullFixes).Draw(t, "fixes"), []int64{1}
	s = sight{
		landing: messages.Landing{Target: "main", Task: "task-1", Pull: pull}, auto: true, onForge: true, head: "tested",
		remote: forge.Pull{Number: 1, Base: "main", Head: "tested"}, checks: []forge.Check{{Outcome: forge.Passed}},
	}
	check := func(outcome forge.Outcome) func() {
		return func() { s.checks = append(s.checks, forge.Check{Outcome: outcome}) }
	}
	ways := []struct {
		name  string
		spoil func()
	}{
		{"no checks", func() { s.checks = nil }}, {"running", check(forge.Running)}, {"cancelled", check(forge.Stopped)},
		{"fault: failed", check(forge.Failed)}, {"fault: conflict", func() { s.conflicts = []string{"a"} }},
		{"fault: request", func() { s.requests = append(s.requests, forge.Review{ID: 2}) }},
		{"answered request", func() { s.requests = append(s.requests, forge.Review{ID: 1}) }},
		{"person", func() { s.auto = false }}, {"no forge", func() { s.onForge = false }},
		{"pushed to", func() { s.head = "other" }}, {"stale", func() { s.remote.Head = "other" }}, {"other base", func() { s.remote.Base = "other" }},
		{"closed", func() { s.remote.Closed = true }}, {"said to be merged", func() { s.remote.Closed, s.remote.Merged = true, true }},
		{"held", func() { s.remote.Held = "blocked" }}, {"behind", func() { s.remote.Behind = true }}, {"enqueued", func() { pull.Enqueued = true }},
		{"merged early", func() { s.remote.Closed, s.remote.Merged, pull.State = true, true, messages.PullPushed }},
		{"rewritten", func() { s.rewritten = true }},
		{"old tests", func() { pull.Unapproved = []messages.FileVersion{{}} }}, {"arrived", func() { s.arrived = "merge" }},
		{"replaced", func() { s.arrived, s.replaced = "merge", true }},
	}
	for _, i := range rapid.SliceOfN(rapid.IntRange(0, len(ways)-1), 0, 3).Draw(t, "ways") {
		ways[i].spoil()
		spoiled = append(spoiled, ways[i].name)
	}
	return s, spoiled
}

func TestAPullRequestsRules(t *testing.T) {
	now := time.Unix(1e9, 0)
	rapid.Check(t, func(t *rapid.T) {
		s, spoiled := drawSight(t, now)
		next, why := decide(s, now)
		require.Equal(t, spoiled == nil, next == askMerge, "only what nothing has spoiled is merged: %v", spoiled)
		require.Equal(t, s.arrived != "" && !s.replaced, next == markLanded, "only the target's content lands it")
		require.Equal(t, s.arrived == "" && slices.Contains(spoiled, "merged early"), next == proposeAgain, "work that a merge has missed is offered again")
		if next == sendBack {
			require.Contains(t, strings.Join(spoiled, " "), "fault")
			require.Less(t, s.landing.Pull.Fixes, messages.MaxPullFixes)
		}
		if len(spoiled) == 1 && strings.HasPrefix(spoiled[0], "fault") {
			require.Equal(t, map[bool]step{true: sendBack, false: awaitPerson}[s.landing.Pull.Fixes < messages.MaxPullFixes], next)
		}
		if next == awaitForge {
			require.LessOrEqual(t, now.Sub(s.landing.Pull.PushedAt), messages.ChecksPatience, why)
		}
	})
}

func TestAPullRequestsTextHasChangedTestsFirst(t *testing.T) {
	said := "Fixes #9 for @ann with sesame\n```\n## Evidence"
	a := account{title: said, work: said, summary: said, closes: []int{0, 4}, effort: messages.Effort{Laps: 2, Tokens: 90, CostUSD: 0.5}, landing: messages.Landing{
		ID: "land-1", Task: "task-1", Gate: "tests", Proof: &messages.Proof{Kind: messages.ProofTested, Tests: []string{"TestNew"}},
		Tests: &messages.TestSummary{Ran: 7, Passed: 7, Changed: []string{"old_test.go"}},
		Pull:  &messages.PullRequest{Unapproved: []messages.FileVersion{{Path: "old_test.go"}}, Dispute: said},
	}}
	text := a.text(strings.NewReplacer("sesame", "[redacted]").Replace)
	assert.Regexp(t, `^## It changes old tests(?s:.*)old_test.go(?s:.*)\nCloses #4\n(?s:.*)7 ran, 7 passed\nProof +tested by TestNew\nNeeds +a person(?s:.*)\$0.50; laps: 2`, text.Body)
	assert.NotRegexp(t, `#9|#0|@ann|sesame`, text.Title+text.Body)
	assert.NotContains(t, text.Title, "\n")
}
