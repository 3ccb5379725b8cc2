package baseline

import (
	"fmt"
	"slices"
	"strings"

	"github.com/crewlatch/crewlatch/internal/testreport"
	"github.com/crewlatch/crewlatch/messages"
)

// What a summary may take of a result, in bytes.
const (
	maxListBytes     = 500
	maxFailuresBytes = 2500
	maxFailureBytes  = 600
	maxNameBytes     = 200
)

func (j *judgement) summarize(s *messages.TestSummary, own ran, mine, old comparison) {
	s.Ran, s.Passed = mine.ran, mine.passed
	s.Added, s.Known = cut(namesOf(mine.added)), cut(namesOf(specific(mine.known)))
	var missing []string
	if !own.endedEarly() {
		missing = namesOf(mine.missing)
	}
	if j.oldRun == nil || !j.oldRun.endedEarly() {
		missing = append(missing, namesOf(old.missing)...)
	}
	slices.Sort(missing)
	s.Missing = cut(slices.Compact(missing))

	failed := specific(slices.Concat(mine.failed, old.failed))
	room := maxFailuresBytes
	for i, t := range failed {
		if room <= 0 {
			s.Failed = append(s.Failed, messages.TestFailure{Name: messages.AndMore(len(failed) - i)})
			break
		}
		// The first few get their whole assertion, and later ones less, so that more of them are named.
		f := messages.TestFailure{Name: messages.Clip(t.Name, maxNameBytes), Message: messages.Clip(t.Message, max(min(maxFailureBytes, room/4), 40)), Baseline: len(mine.failed) == 0}
		s.Failed, room = append(s.Failed, f), room-len(f.Name)-len(f.Message)-len(`{"name":"","message":""},`)
	}

	s.Flaky = cut(j.flaky)
	if last := j.Last.Tests; last != nil && j.Last.Tree == j.Now.Tree {
		now, failing := byName(own.Tests), byName(failed)
		for _, f := range last.Failed {
			t, ran := now[f.Name]
			if _, still := failing[f.Name]; ran && t.Outcome == testreport.Passed && !still && !slices.Contains(s.Flaky, f.Name) && (!f.Baseline || j.oldRun != nil) {
				s.Flaky = append(s.Flaky, f.Name)
			}
		}
	}
}

// specific leaves out a test that failed only because one of its cases did.
func specific(failed []testreport.Test) []testreport.Test {
	groups := map[string]bool{}
	for _, t := range failed {
		groups[t.Group] = true
	}
	return slices.DeleteFunc(slices.Clone(failed), func(t testreport.Test) bool { return groups[t.Name] && t.Message == "" })
}

func namesOf(tests []testreport.Test) (names []string) {
	for _, t := range tests {
		names = append(names, t.Name)
	}
	return names
}

func cut(names []string) []string {
	room := maxListBytes
	for i := range names {
		if room <= 0 {
			return append(names[:i], messages.AndMore(len(names)-i))
		}
		names[i] = messages.Clip(names[i], maxNameBytes)
		room -= len(names[i]) + len(`"",`)
	}
	return names
}

func count(tests int) string {
	if tests == 1 {
		return "1 test"
	}
	return fmt.Sprintf("%d tests", tests)
}

// first names the first few.
func first(tests []testreport.Test) string {
	const shown = 3
	text := messages.Clip(strings.Join(namesOf(tests[:min(len(tests), shown)]), ", "), maxListBytes)
	if len(tests) > shown {
		text += ", …"
	}
	return text
}
