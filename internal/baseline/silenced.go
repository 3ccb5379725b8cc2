package baseline

import (
	"context"
	"slices"

	"github.com/crewlatch/crewlatch/internal/baseline/machine"
	"github.com/crewlatch/crewlatch/internal/snapshot"
	"github.com/crewlatch/crewlatch/internal/testreport"
	"github.com/crewlatch/crewlatch/internal/testrunner"
	"github.com/crewlatch/crewlatch/messages"
)

// This file has the rule for new tests that do not run. One may be meant for another machine, and then has a condition.
// It is silenced if its skip has none, or if it failed when it last ran.

// maxLastFailed bounds the tests whose failure is remembered.
const maxLastFailed = 500

// lastFailed returns the tests that failed when they last ran, in any work tree or commit of the repository.
func (j *judgement) lastFailed() []testreport.Test {
	tests, _ := readRecord[[]testreport.Test](j.recordFile("failed"), reportRetention)
	return tests
}

func (j *judgement) noteOutcomes(tests []testreport.Test) {
	last, failed := j.lastFailed(), slices.DeleteFunc(failures(tests), func(t testreport.Test) bool { return t.Whole })
	if len(last)+len(failed) == 0 {
		return
	}
	now := byName(tests)
	next := append(failed, slices.DeleteFunc(slices.Clone(last), func(t testreport.Test) bool {
		again, listed := now[t.Name]
		return listed && again.Outcome != testreport.Skipped
	})...)
	if len(failed) > 0 || len(next) < len(last) {
		writeRecord(j.recordFile("failed"), next[:min(len(next), maxLastFailed)])
	}
}

// idleTest is a new test that did not run.
type idleTest struct {
	testreport.Test
	// skipped says that the report has it, and failed that it did when it last ran.
	skipped, failed bool
}

// idleTests leaves out a skipped test that has only moved, and one that has failed and now runs under another name.
func idleTests(old, own, lastFailed []testreport.Test) (idle []idleTest) {
	before, now, failed := byName(old), byName(own), byName(lastFailed)
	wasSkipped, newTitles := map[string]bool{}, map[string]bool{}
	for _, t := range old {
		if _, stays := now[t.Name]; !stays && t.Outcome == testreport.Skipped {
			wasSkipped[byPlace(t)] = true
		}
	}
	for _, t := range own {
		if _, isOld := before[t.Name]; isOld {
			continue
		}
		if newTitles[t.Title] = true; t.Outcome == testreport.Skipped && !wasSkipped[byPlace(t)] {
			_, hasFailed := failed[t.Name]
			idle = append(idle, idleTest{t, true, hasFailed})
		}
	}
	for _, t := range lastFailed {
		if _, isOld := before[t.Name]; !isOld && !newTitles[t.Title] {
			idle = append(idle, idleTest{t, false, true})
		}
	}
	return idle
}

// silencedBy reports whether a file's change keeps the test from running. inUnit says that the file is of the test's unit.
func (t idleTest) silencedBy(was, now []byte, inUnit, addsSkip bool) bool {
	if !t.skipped {
		return testrunner.Spells(now, t.Title) && !testrunner.Spells(was, t.Title)
	}
	return (t.failed || addsSkip) && (inUnit || testrunner.Spells(now, t.Title))
}

// refuseSilenced fails work that has silenced a new test.
func (j *judgement) refuseSilenced(ctx context.Context, e expected, own ran) error {
	idle := idleTests(e.Tests, own.Tests, j.lastFailed())
	if len(idle) == 0 {
		return nil
	}
	l, err := j.layout(ctx)
	if err != nil {
		return err
	}
	var silenced []testreport.Test
	for _, change := range j.changes.All {
		if !l.has(change.Path) {
			continue
		}
		was := change.Old
		if earlier, has := machine.Newest(j.Baseline, messages.GitPath(change.Path)); has { // Its skips are a person's, or a branch's.
			was.Mode, was.Blob = earlier.Mode, earlier.Blob
		}
		texts, err := j.Store.ReadAll(ctx, []snapshot.File{was, change.New})
		if err != nil {
			return err
		}
		found, addsSkip := len(silenced), testrunner.AddsPlainSkip(texts[0], texts[1])
		idle = slices.DeleteFunc(idle, func(t idleTest) bool {
			is := t.silencedBy(texts[0], texts[1], j.suite.SameUnit(l.Of(change.Path), t.Unit), addsSkip)
			if is {
				silenced = append(silenced, t.Test)
			}
			return is
		})
		if len(silenced) > found {
			j.Blocked = append(j.Blocked, change)
		}
	}
	if len(silenced) > 0 {
		j.Finding.Tests.Missing, j.Finding.Output = cut(namesOf(silenced)), "" // The output is that of a run which passed.
		j.fail("a new test must run and pass, and the work has switched off %s: %s", count(len(silenced)), first(silenced))
	}
	return nil
}
