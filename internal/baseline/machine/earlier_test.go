package machine_test

import (
	"flag"
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/crewlatch/crewlatch/internal/baseline/machine"
	"github.com/crewlatch/crewlatch/messages"
)

// tests returns the guarded files of an earlier version.
func (w *world) tests(version messages.TestVersion) [guardedPaths]messages.Content {
	var tests [guardedPaths]messages.Content
	for i, n := range w.baseline() {
		if own, has := version[paths[i]]; has {
			tests[i] = own
		} else if i < guardedPaths {
			tests[i] = content(n)
		}
	}
	return tests
}

// A content of a test file that has passed, or that a person may have left, is in the baseline or in an earlier version, until
// a pass covers it, or a person changes that file or approves. No other content is, so an agent may rework its tests in a turn.
func TestEarlierVersionsAreThoseThatPassedOrMayBeAPersons(t *testing.T) {
	require.NoError(t, flag.Set("rapid.seed", "36"))
	rapid.Check(t, func(t *rapid.T) {
		w := &world{gate: messages.Gate{Tests: "go"}, trees: map[string]tree{}}
		w.b, _ = machine.Step(w.gate, w.b, messages.BaselineEvent{Kind: messages.EventStarted, Tree: w.id(w.work), Work: w.id(w.work), Idle: true})
		// owed has the file of each content that must count, and allowed the contents that may.
		owed, allowed := map[int]int{}, map[messages.Content]bool{content(0): true}
		vouch := func(i int) {
			if allowed[content(w.work[i])] = true; w.work[i] != w.baseline()[i] {
				owed[w.work[i]] = i
			}
		}
		send := func(e messages.BaselineEvent) {
			before, stored := w.b, messages.MustJSON(w.b)
			w.b, _ = machine.Step(w.gate, before, e)
			require.Equal(t, string(stored), string(messages.MustJSON(before)), "Step has changed its argument")
		}
		edit := func() int {
			i := rapid.IntRange(0, guardedPaths-1).Draw(t, "file")
			w.edits++
			w.work[i] = w.edits
			return i
		}
		prompt := func() { send(w.look(messages.EventPrompted, "ann")) }
		unseen := func() {
			for i := range guardedPaths {
				vouch(i)
			}
		}
		prompt()
		t.Repeat(map[string]func(*rapid.T){
			"the agent edits": func(*rapid.T) { edit() },
			"a person edits between turns": func(t *rapid.T) {
				send(w.look(messages.EventEnded, "ann"))
				if rapid.Bool().Draw(t, "edits") {
					i := edit()
					maps.DeleteFunc(owed, func(_, file int) bool { return file == i })
					if vouch(i); w.b.Held[paths[i]] {
						unseen()
					}
				}
				prompt()
			},
			"the end of the turn goes unseen": func(t *rapid.T) {
				late := messages.GitPath("") // It is written after the last tool call.
				if i := edit(); rapid.Bool().Draw(t, "late") {
					late = paths[i]
					unseen()
				}
				end := rapid.SampledFrom([][]messages.EventKind{nil, {messages.EventLost}, {messages.EventClosed}}).Draw(t, "end")
				for _, kind := range append(end, messages.EventPrompted) {
					e := w.look(kind, "ann")
					for i, f := range e.Files {
						e.Files[i].Touched = !e.Idle && f.Path == late
					}
					send(e)
				}
			},
			"a pass": func(t *rapid.T) {
				if len(w.b.Earlier) > messages.MaxEarlier {
					t.Skip("nothing passes")
				}
				e, adds := w.look(messages.EventPassed, "ann"), rapid.Bool().Draw(t, "adds")
				for i := range e.Files {
					e.Files[i].Adds = adds
				}
				for i, version := range w.b.Earlier {
					if rapid.Bool().Draw(t, "covers") {
						e.Covered = append(e.Covered, i)
						maps.DeleteFunc(owed, func(n, file int) bool { return w.tests(version)[file] == content(n) })
					}
				}
				if adds { // What the baseline has is covered too.
					maps.DeleteFunc(owed, func(n, file int) bool { return w.baseline()[file] == n })
				}
				unseen()
				send(e)
			},
			"an approval": func(t *rapid.T) {
				unseen()
				send(w.look(rapid.SampledFrom([]messages.EventKind{messages.EventApproved, messages.EventRepinned}).Draw(t, "kind"), ""))
				clear(owed)
				require.Empty(t, w.b.Earlier)
			},
			"a failure": func(*rapid.T) { send(messages.BaselineEvent{Kind: messages.EventFailed, Tree: w.id(w.work)}) },
			"": func(t *rapid.T) {
				require.LessOrEqual(t, len(w.b.Earlier), messages.MaxEarlier+1)
				for n, file := range owed {
					counts := w.baseline()[file] == n || slices.ContainsFunc(w.b.Earlier, func(v messages.TestVersion) bool { return v[paths[file]] == content(n) })
					require.True(t, counts || len(w.b.Earlier) > messages.MaxEarlier, "content %d no longer counts", n)
				}
				for _, version := range w.b.Earlier {
					for _, c := range version {
						require.True(t, allowed[c], "content %v has neither passed nor been seen by a person", c)
					}
				}
			},
		})
	})
}
