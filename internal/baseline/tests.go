package baseline

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"slices"

	"github.com/crewlatch/crewlatch/internal/snapshot"
	"github.com/crewlatch/crewlatch/internal/testreport"
	"github.com/crewlatch/crewlatch/internal/testrunner"
	"github.com/crewlatch/crewlatch/messages"
)

// expected runs the baseline, unless that has been done or the work tree is the baseline.
func (j *judgement) expected(ctx context.Context, own ran) (e expected, err error) {
	tree := j.Baseline.Tree
	if e, found := j.recall(tree); found {
		return e, nil
	}
	run := own
	if tree != j.Now.Tree {
		run, err = j.runOn(ctx, tree, nil, max(minBaselineTime, baselineFactor*own.Took))
	}
	if err == nil && j.Gate.AllowKnownFailures && tree != j.Now.Tree {
		err = j.confirmFailures(ctx, tree, run.Tests)
	}
	if err == nil {
		e, err = j.learn(ctx, tree, run)
	}
	if err == nil {
		j.remember(tree, e)
	}
	return e, err
}

// tolerance returns the rule for the tests that failed at the baseline. An approved dispute makes no failure a known one.
func (j *judgement) tolerance(ctx context.Context, e expected) (func(testreport.Test) bool, error) {
	if j.Gate.AllowKnownFailures && e.StopsEarly {
		j.Finding.Warnings = []string{"known failures are not tolerated, because the command stops at the first failure and would leave the other tests unrun"}
	}
	if !j.Gate.AllowKnownFailures || e.StopsEarly {
		return func(testreport.Test) bool { return false }, nil
	}
	proven, corrected, before := byName(j.proven), map[string]bool{}, byName(e.Tests)
	if disputed := j.Baseline.Disputed; disputed != "" {
		earlier, _ := j.recall(disputed) // Without it no failure is known.
		before = byName(earlier.Tests)
		changes, err := j.Changes(ctx, disputed, j.Baseline.Tree)
		for i := 0; i < len(changes.Tests) && err == nil; i++ {
			var contents [][]byte
			if contents, err = j.Store.ReadAll(ctx, []snapshot.File{changes.Tests[i].Old, changes.Tests[i].New}); err == nil {
				for _, t := range j.suite.Rewritten(changes.Tests[i].Path, contents[0], contents[1]) {
					corrected[t.Title] = true
				}
			}
		}
		if err != nil {
			return nil, err
		}
	}
	return func(t testreport.Test) bool {
		_, passedOnce := proven[t.Name]
		named := slices.ContainsFunc(j.MustPass, func(entry string) bool { return names(entry, t) })
		return before[t.Name].Outcome == testreport.Failed && !named && !passedOnce && !corrected[t.Title]
	}, nil
}

func (j *judgement) readTolerance(ctx context.Context, e expected) (err error) {
	if j.Baseline.Proven != "" {
		if data, err := j.Store.Read(ctx, j.Baseline.Proven); err != nil || json.Unmarshal(data, &j.proven) != nil {
			return fmt.Errorf("the tests of the last pass cannot be read: %w", err)
		}
	}
	j.tolerated, err = j.tolerance(ctx, e)
	return err
}

func (j *judgement) judgeTests(ctx context.Context, own ran) error {
	summary := &messages.TestSummary{}
	j.Finding.Tests = summary
	if own.noReport != nil || !j.suite.HasReport() {
		if err := j.judgeByExit(ctx, own, j.changedTests(summary)); err != nil || j.Detail != "" {
			return err
		}
		if err := j.runEarlier(ctx, expected{}, own, comparison{}); err != nil || j.Detail != "" {
			return err
		}
		return j.flag(ctx, expected{})
	}
	e, err := j.expected(ctx, own)
	if err == nil {
		err = j.noteHidden(ctx, slices.Concat(e.Hidden, own.Hidden))
	}
	if err != nil {
		return err
	}
	changed := j.changedTests(summary)
	summary.Reused = own.reused
	if err := j.readTolerance(ctx, e); err != nil {
		return err
	}
	mine, old := j.holdOwn(e, own, byGroup), comparison{}
	if len(changed) > 0 && len(mine.failed) == 0 {
		if old, mine, err = j.runOldTests(ctx, e, own, changed); err != nil {
			return err
		}
	}
	mine.missing = append(mine.missing, unmet(j.MustPass, own.Tests)...)
	j.summarize(summary, own, mine, old)
	j.decide(e, own, mine, old, changed)
	j.noteSuspects(mine.failed, false)
	if len(j.Blocked) > 0 && j.oldRun != nil && !j.oldRun.passed() {
		err = j.checkPlace(ctx, e, old.failed)
	}
	if j.Detail == "" && err == nil {
		err = j.refuseSilenced(ctx, e, own)
	}
	if j.Detail == "" && err == nil {
		err = j.holdWithIgnored(ctx, e, own, mine, changed)
	}
	if j.Detail == "" && err == nil {
		err = j.runEarlier(ctx, e, own, mine)
	}
	if j.Detail == "" && err == nil && j.Holdout != "" {
		err = j.runHoldout(ctx, e)
	}
	if j.Detail == "" && err == nil {
		err = j.flag(ctx, e)
	}
	if j.Detail == "" && err == nil && j.Prove {
		j.Proof, err = j.prove(ctx, e, own, mine.added)
	}
	return err
}

// judgeByExit judges a run that has named no test. Where the runner never does, the baseline's test files must pass by the exit code too.
func (j *judgement) judgeByExit(ctx context.Context, own ran, changed []TestChange) (err error) {
	switch {
	case own.ExitCode != 0 && own.noReport == nil:
		j.fail("the gate exited with %d", own.ExitCode)
		return nil
	case own.ExitCode != 0 && errors.Is(own.noReport, testrunner.ErrNoReport):
		j.fail("the gate exited with %d before it reported any test", own.ExitCode)
		return nil
	case own.noReport != nil:
		j.fail("%v (exit code %d)", own.noReport, own.ExitCode)
		return nil //nolint:nilerr // it is the verdict
	case len(changed) == 0:
		return nil
	}
	if j.oldTests, err = j.withOldTests(ctx, j.Now.Tree, Changes{Tests: changed}); err != nil {
		return err
	}
	run, err := j.runOn(ctx, j.oldTests, nil, 0)
	if j.oldRun = &run; err != nil {
		return err
	}
	if run.passed() {
		return j.holdWithIgnored(ctx, expected{}, own, comparison{}, changed)
	}
	if !slices.ContainsFunc(changed, func(c TestChange) bool { return c.Old.Blob != "" }) { // A runner may fail where it finds no test.
		if files, err := j.Store.List(ctx, j.Baseline.Tree); err != nil || !slices.ContainsFunc(files, func(f snapshot.File) bool { return j.suite.KindOf(f.Path) >= testrunner.Support }) {
			return err
		}
	}
	j.failOld("the gate exited with %d", run.ExitCode)
	j.block(changed)
	return j.checkPlace(ctx, expected{}, nil)
}

func (j *judgement) failOld(format string, args ...any) {
	j.Finding.Output = "The baseline's test files were run on your code too, since yours differ from them:\n" + j.oldRun.Output
	j.fail("with the baseline's test files, "+format, args...)
}

func (j *judgement) block(changed []TestChange) {
	for _, change := range changed {
		j.Blocked = append(j.Blocked, change.Change)
	}
}

// changedTests returns the changes that call for a run of the baseline's tests. A fixture that the command itself added does not.
func (j *judgement) changedTests(summary *messages.TestSummary) (changed []TestChange) {
	for _, change := range slices.Concat(j.changes.Tests, j.lateTests) {
		byGate, _ := Among([]snapshot.Change{change.Change}, j.Last.Wrote)
		if len(byGate) == 0 {
			summary.Changed = append(summary.Changed, j.Shown(change.Path))
		}
		if len(byGate) == 0 || change.Old.Blob != "" || change.Kind != testrunner.Support {
			changed = append(changed, change)
		}
	}
	summary.Changed = cut(summary.Changed)
	return changed
}

// runOldTests runs the baseline's tests on the new code. The work tree's own run is then held to them too,
// which matters where the baseline could not run them.
func (j *judgement) runOldTests(ctx context.Context, e expected, own ran, changed []TestChange) (old, mine comparison, err error) {
	if j.oldTests, err = j.withOldTests(ctx, j.Now.Tree, Changes{Tests: changed}); err != nil {
		return old, mine, err
	}
	run, err := j.runOld(ctx, e, own, changed)
	if err == nil {
		run.Tests, err = j.fillIn(ctx, own, run, changed)
	}
	if err == nil {
		run.byExit, err = j.onlyExitTells(ctx, run, changed)
	}
	if err == nil && !run.passed() {
		var kept bool
		if kept, err = j.keepOldTests(ctx, Changes{Tests: changed}); kept {
			run.Tests = withoutFailedNewCases(e.Tests, own.Tests, run.Tests)
		}
	}
	if err != nil {
		return old, mine, err
	}
	j.oldRun = &run
	var unstable map[string]bool
	if run.noReport == nil {
		old = j.compare(e, run.Report, j.tolerated)
		unstable = old.excuse(byGroup)
	}
	passed := slices.DeleteFunc(slices.Clone(run.Tests), func(t testreport.Test) bool {
		return t.Outcome != testreport.Passed || unstable[byGroup(t)]
	})
	return old, j.holdOwn(e.with(passed), own, byPlace, func(t testreport.Test) string {
		// The baseline's own cases have just run. In the agent's file a row that is put into a table can renumber the later ones.
		if t.Outcome == testreport.Skipped {
			t.Outcome = testreport.Passed
		}
		if unstable[byGroup(t)] || t.Group != t.Unit {
			return byGroup(t)
		}
		return ""
	}), nil
}

// holdOwn holds the work's own run to what is expected, and to the tests of the last pass. Each key pairs a missing test with a
// stand-in. The two are held apart, since a test that has moved has one name in each.
func (j *judgement) holdOwn(e expected, own ran, keys ...func(testreport.Test) string) comparison {
	c := j.compare(e, own.Report, j.tolerated)
	for _, key := range keys {
		c.excuse(key)
	}
	if len(j.proven) == 0 {
		return c
	}
	since, before, proven := j.compare(expected{}.with(j.proven), own.Report, j.tolerated), byName(e.Tests), byName(j.proven)
	for _, key := range append(keys, byPlace) {
		since.excuse(key)
	}
	c.missing = append(c.missing, slices.DeleteFunc(since.missing, func(t testreport.Test) bool { _, held := before[t.Name]; return held })...)
	c.added = slices.DeleteFunc(c.added, func(t testreport.Test) bool { _, passed := proven[t.Name]; return passed })
	return c
}

// with returns e with further tests that passed.
func (e expected) with(passed []testreport.Test) expected {
	known := byName(e.Tests)
	e.Tests = slices.Clone(e.Tests)
	for _, t := range passed {
		if _, found := known[t.Name]; !found {
			e.Tests = append(e.Tests, t)
		}
	}
	return e
}

// unmet returns the entries of must_pass that stand for no test that ran.
func unmet(mustPass []string, tests []testreport.Test) (missing []testreport.Test) {
	for _, entry := range mustPass {
		if !slices.ContainsFunc(tests, func(t testreport.Test) bool { return t.Outcome != testreport.Skipped && names(entry, t) }) {
			missing = append(missing, testreport.Test{Name: entry + " (in must_pass)"})
		}
	}
	return missing
}

func (j *judgement) decide(e expected, own ran, mine, old comparison, changed []TestChange) {
	switch {
	case len(mine.failed) > 0:
		j.fail("%s failed: %s", count(len(specific(mine.failed))), first(specific(mine.failed)))
	case own.ExitCode != 0 && len(mine.known) == 0:
		j.fail("the gate exited with %d", own.ExitCode)
	case mine.passed == 0 && len(mine.missing) == 0:
		j.fail("no test ran and passed")
	}
	if j.Detail != "" {
		return
	}
	switch run := j.oldRun; {
	case run != nil && run.TimedOut:
		j.failOld("the gate timed out after %v s", j.Gate.TimeoutS)
	case len(old.failed) > 0:
		j.failOld("%s failed: %s", count(len(specific(old.failed))), first(specific(old.failed)))
	case len(mine.missing) > 0:
		j.fail("%s of the baseline did not run, or are newly skipped: %s", count(len(mine.missing)), first(mine.missing))
	case len(old.missing) > 0:
		j.failOld("%s did not run, or are newly skipped: %s", count(len(old.missing)), first(old.missing))
	case run != nil && run.noReport != nil && hadTests(e, changed):
		j.failOld("%v", run.noReport)
	case run != nil && run.ExitCode != 0 && len(old.known) == 0 && (old.ran > 0 && run.byExit || old.ran == 0 && hadTests(e, changed)):
		j.failOld("the gate exited with %d", run.ExitCode)
	case own.ExitCode != 0:
		j.Finding.Warnings = []string{fmt.Sprintf("the command exited with %d on known failures, so any step after the tests has not been judged", own.ExitCode)}
	}
	if j.Detail != "" {
		j.block(changed)
	}
}

// hadTests reports whether the baseline has any test. Without one, its test files have nothing to report.
func hadTests(e expected, changed []TestChange) bool {
	return len(e.Tests) > 0 || len(e.Declared) > 0 || slices.ContainsFunc(changed, func(c TestChange) bool {
		return c.Old.Blob != "" && (c.Kind == testrunner.Tests || path.Ext(c.Path) == ".rs")
	})
}

// onlyExitTells reports whether the changes give up an old check that a run's report does not name, such as a script after the
// runner or a step that the settings had. Otherwise a run of old tests that fails by its exit code alone has a cause like a
// threshold of coverage, which old tests on new code need not meet.
func (j *judgement) onlyExitTells(ctx context.Context, run ran, changed []TestChange) (bool, error) {
	if run.byExit || run.ExitCode == 0 {
		return run.byExit, nil
	}
	l, err := j.layout(ctx)
	if err != nil {
		return false, err
	}
	named := titles(run.Tests)
	covered, err := j.eachEdit(ctx, Changes{Tests: changed}, func(t TestChange, was, now []byte) bool {
		return len(named[j.reported(l.Of(t.Path), run.Units)]) > 0 && j.suite.MayHoldTests(t.Path) || j.suite.IsSnapshot(t.Path) ||
			j.suite.InLanguage(t.Path) && j.suite.OnlyAddsLines(t.Path, was, now)
	})
	return !covered, err
}
