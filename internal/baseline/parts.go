package baseline

import (
	"context"
	"errors"
	"path"
	"slices"
	"time"

	"github.com/crewlatch/crewlatch/internal/place"
	"github.com/crewlatch/crewlatch/internal/snapshot"
	"github.com/crewlatch/crewlatch/internal/testreport"
	"github.com/crewlatch/crewlatch/internal/testrunner"
	"github.com/crewlatch/crewlatch/messages"
)

// This file has the runs of a part of the suite. A part may fail a tree. Only the whole suite, on that very tree, may pass it.

const (
	// slowSuite is the time from which it pays to run the likely failures first.
	slowSuite = 5 * time.Second
	// maxRetried bounds the failed tests that are tried again alone. More than that is no accident.
	maxRetried = 10
	// maxSuspects bounds the failed tests that are remembered for the next judgement.
	maxSuspects = 50
)

// layout says in which units the tests of a tree's files are.
type layout struct {
	testrunner.Units
	// files are the tree's test files, and full has their units.
	files []snapshot.File
	full  []string
}

func (j *judgement) layout(ctx context.Context) (*layout, error) {
	if j.laidOut != nil {
		return j.laidOut, nil
	}
	all, err := j.Store.List(ctx, j.Now.Tree)
	if err != nil {
		return nil, err
	}
	l := &layout{}
	l.Units, err = j.units(ctx, slices.DeleteFunc(slices.Clone(all), func(f snapshot.File) bool { return path.Base(f.Path) != testrunner.ModuleFile }))
	for _, file := range all {
		if j.suite.MayHoldTests(file.Path) {
			l.files, l.full = append(l.files, file), append(l.full, l.Of(file.Path))
		}
	}
	j.laidOut = l
	return l, err
}

// selecting returns the part of the suite that has the tests.
func (j *judgement) selecting(l *layout, tests []testreport.Test) *testrunner.Selection {
	only, units, whole := &testrunner.Selection{}, map[string]bool{}, false
	for _, t := range tests {
		units[t.Unit], only.Titles, whole = true, append(only.Titles, t.Title), whole || t.Title == ""
	}
	for unit := range units {
		for _, full := range l.full {
			if j.suite.SameUnit(full, unit) {
				only.Units = append(only.Units, full)
			}
		}
	}
	slices.Sort(only.Units)
	slices.Sort(only.Titles)
	if only.Units, only.Titles = slices.Compact(only.Units), slices.Compact(only.Titles); whole {
		only.Titles = nil
	}
	return only
}

// written is a test that the work has added or changed.
type written struct {
	testreport.Test
	body string
}

// writtenTests returns the tests that the changed files declare anew, each with its unit in full. With all, a file that
// has changed in another way too gives all of its tests, and one that declares none gives a test without a title.
func (j *judgement) writtenTests(ctx context.Context, l *layout, all bool) (tests []written, err error) {
	for _, change := range j.changes.All {
		if !slices.ContainsFunc(l.files, func(f snapshot.File) bool { return f.Path == change.Path }) {
			continue
		}
		contents, err := j.Store.ReadAll(ctx, []snapshot.File{change.Old, change.New})
		if err != nil {
			return nil, err
		}
		declared := j.suite.Rewritten(change.Path, contents[0], contents[1])
		if all && j.suite.KindOf(change.Path) == testrunner.Tests && !j.suite.OnlyAddsTests(change.Path, contents[0], contents[1]) {
			if declared = j.suite.Written(change.Path, contents[1]); len(j.suite.Declared(change.Path, contents[1])) == 0 {
				declared = append(declared, testrunner.Declared{})
			}
		}
		for _, t := range declared {
			tests = append(tests, written{testreport.Test{Unit: l.Of(change.Path), Title: t.Title}, t.Body})
		}
	}
	return tests, nil
}

// suspects is what failed last under a gate.
type suspects struct {
	Tests []testreport.Test `json:"tests"`
	// Tree is the one on which only a part of the suite has failed, and Whole the one on which all of it has just done so.
	Tree  string `json:"tree,omitempty"`
	Whole string `json:"whole,omitempty"`
}

// suspectsFile is one for each work tree, and one for the commits of a repository.
func (j *judgement) suspectsFile() string {
	if j.IsCommit {
		return j.recordFile("suspects")
	}
	return j.recordFile("suspects", j.Store.Top)
}

func (j *judgement) noteSuspects(failed []testreport.Test, partial bool) {
	last, _ := readRecord[suspects](j.suspectsFile(), passRetention)
	next := suspects{Tests: failed[:min(len(failed), maxSuspects)]}
	if !partial && len(failed) > 0 {
		next.Whole = j.Now.Tree
	} else if partial && last.Whole != j.Now.Tree {
		next.Tree = j.Now.Tree
	}
	if len(failed) > 0 || len(last.Tests) > 0 && !j.IsCommit { // Among commits, the next may be of the branch that failed.
		writeRecord(j.suspectsFile(), next)
	}
}

// failFirst runs what failed last, and the tests that were added or changed. It reports whether that has failed the work.
// A tree that has failed only so gets the whole suite next, since a test may need those before it.
func (j *judgement) failFirst(ctx context.Context) (failed bool, err error) {
	e, known := j.recall(j.Baseline.Tree)
	last, _ := readRecord[suspects](j.suspectsFile(), passRetention)
	if !known || e.Took < slowSuite || !j.suite.Selectable() || last.Tree == j.Now.Tree || len(last.Tests)+len(j.changes.Tests) == 0 {
		return false, nil
	}
	if j.IsCommit {
		if passed, err := j.hasPassed(ctx, j.Now.Tree); passed || err != nil {
			return false, err
		}
	}
	l, err := j.layout(ctx)
	if err != nil {
		return false, err
	}
	fresh, err := j.writtenTests(ctx, l, false)
	likely := slices.Clone(last.Tests)
	for _, t := range fresh {
		// The command may be meant to leave out a directory of which it has run no test so far.
		if slices.ContainsFunc(l.full, func(full string) bool {
			return (path.Dir(full) == path.Dir(t.Unit) || j.Gate.Tests == "go") && j.reported(full, e.Units) != ""
		}) || j.suite.SelectsByTitle() {
			likely = append(likely, t.Test)
		}
	}
	only := j.selecting(l, likely)
	if err != nil || len(only.Units) == 0 && (!j.suite.SelectsByTitle() || len(only.Titles) == 0) {
		return false, err
	}
	part, err := j.runOwn(ctx, only)
	if old := failures(part.Tests); err == nil && len(old) > 0 && !slices.ContainsFunc(old, func(t testreport.Test) bool {
		return t.Whole || slices.ContainsFunc(fresh, func(w written) bool { return j.isWritten(w, t) })
	}) && j.IsCommit { // They have failed before on another's commit, and not on this one.
		part, err = j.runOwn(ctx, only)
	}
	if err == nil {
		err = j.readTolerance(ctx, e)
	}
	if err != nil {
		return false, err
	}
	c := j.compare(expected{Report: testreport.Report{Tests: failures(e.Tests)}}, part.Report, j.tolerated)
	if c.missing, c.added = nil, nil; len(c.failed) == 0 {
		return false, nil
	}
	j.Finding.ExitCode, j.Finding.Output, j.Finding.Tests = &part.ExitCode, part.Output, &messages.TestSummary{Partial: true}
	j.changedTests(j.Finding.Tests)
	j.summarize(j.Finding.Tests, part, c, comparison{})
	j.noteSuspects(c.failed, true)
	j.fail("%s failed: %s; the rest of the suite was not run", count(len(specific(c.failed))), first(specific(c.failed)))
	_, err = j.noteWrites(ctx, part)
	return true, err
}

// FailsAgain runs the tests that have last failed, and no others.
func (c Check) FailsAgain(ctx context.Context) (bool, error) {
	j, end := c.begin(ctx)
	defer end()
	e, _ := j.recall(j.Baseline.Tree)
	last, _ := readRecord[suspects](j.suspectsFile(), passRetention)
	if e.Took < slowSuite || !j.suite.Selectable() || len(last.Tests) == 0 {
		return false, errors.New("the whole suite is about as quick")
	}
	l, err := j.layout(ctx)
	if err != nil {
		return false, err
	}
	part, err := j.runOwn(ctx, j.selecting(l, last.Tests))
	return len(failures(part.Tests)) > 0, err
}

// retry tries the failed tests of the work's own run alone, if all are old ones that the work has not touched. If they pass then,
// they were flaky, and the whole suite gets one more run. It returns the run that counts.
func (j *judgement) retry(ctx context.Context, own ran) (ran, error) {
	failed := failures(own.Tests)
	if len(failed) == 0 || own.TimedOut || !j.suite.Selectable() || j.Baseline.Tree == j.Now.Tree && !j.IsCommit {
		return own, nil
	}
	e, err := j.expected(ctx, own)
	if err != nil {
		return own, err
	}
	l, err := j.layout(ctx)
	if err != nil {
		return own, err
	}
	touched, err := j.writtenTests(ctx, l, true)
	before := byName(e.Tests)
	failed = slices.DeleteFunc(failed, func(t testreport.Test) bool {
		return j.Gate.AllowKnownFailures && before[t.Name].Outcome == testreport.Failed
	})
	if err != nil || len(failed) == 0 || len(specific(failed)) > maxRetried || slices.ContainsFunc(failed, func(t testreport.Test) bool {
		was, old := before[t.Name]
		return t.Whole || !old || was.Outcome != testreport.Passed && j.Baseline.Tree != j.Now.Tree || slices.ContainsFunc(touched, func(w written) bool { return j.isWritten(w, t) })
	}) {
		return own, err
	}
	// In the work tree they would find what the failed run has left, such as a cache.
	alone, err := j.runOn(ctx, j.Now.Tree, j.selecting(l, failed), 0)
	if _, unready := errors.AsType[*place.Error](err); unready {
		return own, nil
	}
	now := byName(alone.Tests)
	if err != nil || slices.ContainsFunc(failed, func(t testreport.Test) bool {
		again, ran := now[t.Name]
		return !ran || again.Outcome != testreport.Passed
	}) {
		return own, err
	}
	j.flaky = namesOf(specific(failed))
	return j.runOwn(ctx, nil)
}

// confirmFailures tries the tests that have failed on a tree once more alone, and marks those that pass. A flake is no known failure.
func (j *judgement) confirmFailures(ctx context.Context, tree string, tests []testreport.Test) error {
	failed := failures(tests)
	if len(failed) == 0 || len(specific(failed)) > maxRetried || !j.suite.Selectable() {
		return nil
	}
	l, err := j.layout(ctx)
	if err != nil {
		return err
	}
	alone, err := j.runOn(ctx, tree, j.selecting(l, failed), minBaselineTime)
	results := byName(alone.Tests)
	for i, t := range tests {
		if again, ran := results[t.Name]; ran && t.Outcome == testreport.Failed && again.Outcome == testreport.Passed {
			tests[i] = again
		}
	}
	return err
}

func (j *judgement) isWritten(w written, t testreport.Test) bool {
	return (w.Title == t.Title || w.Title == "") && (j.suite.SameUnit(w.Unit, t.Unit) || j.suite.SelectsByTitle() && w.Title != "")
}

// runOld runs the tree with the baseline's tests. Where units are isolated and only their own files have changed, it runs just
// those, and takes the others from the work's own run, which had the same files.
func (j *judgement) runOld(ctx context.Context, e expected, own ran, changed []TestChange) (ran, error) {
	if run, whole, err := j.runShared(ctx, j.oldTests, changed); whole || err != nil {
		return run, err
	}
	l, err := j.layout(ctx)
	if err != nil {
		return ran{}, err
	}
	only, differ, had := &testrunner.Selection{}, map[string]bool{}, titles(e.Tests)
	for _, change := range changed {
		unit := l.Of(change.Path)
		old := j.reported(unit, e.Units)
		// A file that no report names is a helper, or is built into another.
		if !j.suite.Isolated() || change.Kind != testrunner.Tests && !j.suite.HoldsCode(change.Path) || change.Kind == testrunner.Support || change.Kind == testrunner.Config ||
			change.Old.Blob != "" && len(had[old]) == 0 || change.New.Blob != "" && j.reported(unit, own.Units) == "" || len(e.Declared) > 0 {
			return j.runOn(ctx, j.oldTests, nil, 0)
		}
		if differ[j.reported(unit, own.Units)] = true; len(had[old]) > 0 {
			only.Units, differ[old] = append(only.Units, unit), true
		}
	}
	part := ran{clean: true}
	if len(only.Units) > 0 {
		if part, err = j.runOn(ctx, j.oldTests, only, 0); err != nil || part.TimedOut {
			return part, err
		}
	}
	if slices.ContainsFunc(only.Units, func(unit string) bool { return j.reported(unit, part.Units) == "" }) {
		return j.runOn(ctx, j.oldTests, nil, 0) // The command would not be kept to a part.
	}
	rest := testreport.Report{
		Tests: slices.DeleteFunc(slices.Clone(own.Tests), func(t testreport.Test) bool { return differ[t.Unit] }),
		Units: slices.DeleteFunc(slices.Clone(own.Units), func(unit string) bool { return differ[unit] }),
	}
	// A step after the tests, such as a threshold of coverage, is not for a part of them.
	part.Report, part.noReport, part.Took, part.clean = testreport.Merge(part.Report, rest), nil, own.Took, own.clean
	part.ExitCode = min(len(failures(part.Tests)), 1)
	return part, nil
}

// runShared runs the whole command on a tree with old tests, if the changes touch a file whose tests do not fail in its own unit
// alone: one that tests types, or that exports something to others.
func (j *judgement) runShared(ctx context.Context, tree string, changed []TestChange) (run ran, whole bool, err error) {
	var typed bool
	scripts := slices.DeleteFunc(slices.Clone(changed), func(t TestChange) bool {
		return t.Kind != testrunner.Tests && t.Kind != testrunner.Support || !testrunner.IsJavaScript(t.Path)
	})
	_, err = j.eachEdit(ctx, Changes{Tests: scripts}, func(t TestChange, was, now []byte) bool {
		ofTypes := slices.Contains([]string{".ts", ".tsx", ".mts", ".cts"}, path.Ext(t.Path)) && testrunner.ChecksTypes(t.Path, was)
		if (ofTypes || testrunner.Exports(was)) && !j.suite.OnlyAddsTests(t.Path, was, now) {
			whole, typed = true, typed || ofTypes
		}
		return true
	})
	if whole && err == nil {
		run, err = j.runOn(ctx, tree, nil, 0)
	}
	run.byExit = typed
	return run, whole, err
}
