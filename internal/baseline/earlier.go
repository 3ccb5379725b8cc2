package baseline

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/crewlatch/crewlatch/internal/snapshot"
	"github.com/crewlatch/crewlatch/internal/testreport"
	"github.com/crewlatch/crewlatch/internal/testrunner"
	"github.com/crewlatch/crewlatch/messages"
)

// since returns how a tree's tests differ from an earlier version. The tree covers that version if it only adds tests to it,
// which is the rule by which the baseline takes a pass. Isolated units in which the version has no file are left out.
func (w Work) since(ctx context.Context, base string, version messages.TestVersion, now string) (c Changes, covered bool, err error) {
	tree, err := w.Store.Edit(ctx, base, Files(version))
	if err == nil {
		c, err = w.Changes(ctx, tree, now)
	}
	if err != nil {
		return c, false, err
	}
	units := w.suite.Units(nil)
	if own := w.unitsOf(units, Files(version)); own != nil && w.suite.Isolated() {
		c.Tests = slices.DeleteFunc(c.Tests, func(t TestChange) bool {
			return t.Kind == testrunner.Tests && t.Old.Blob != "" && !slices.Contains(own, units.Of(t.Path))
		})
	}
	covered, err = w.keepOldTests(ctx, c)
	return c, covered, err
}

// unitsOf returns the units that have a version's own tests, or nil if those may be anywhere.
func (w Work) unitsOf(units testrunner.Units, version []snapshot.File) (own []string) {
	for _, file := range version {
		switch {
		case file.Blob == "":
		case w.suite.KindOf(file.Path) != testrunner.Tests:
			return nil
		default:
			own = append(own, units.Of(file.Path))
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(own)))
}

// GivenUp returns two trees, whose difference is what an approval of now gives up of the earlier versions.
// Each version is in a directory of its own.
func (w Work) GivenUp(ctx context.Context, base string, earlier []messages.TestVersion, now string) (from, to string, names []string, err error) {
	var before, after []snapshot.File
	for i, version := range earlier {
		changes, covered, err := w.since(ctx, base, version, now)
		if err != nil {
			return "", "", nil, err
		}
		for _, t := range changes.Tests {
			if _, has := version[messages.GitPath(t.Path)]; has && !covered {
				name := inVersion(i, t.Path)
				t.Restored.Path, t.New.Path = name, name
				before, after, names = append(before, t.Restored), append(after, t.New), append(names, name)
			}
		}
	}
	if len(names) == 0 {
		return "", "", nil, nil
	}
	if from, err = w.Store.Edit(ctx, "", before); err == nil {
		to, err = w.Store.Edit(ctx, "", after)
	}
	return from, to, names, err
}

func inVersion(i int, name string) string { return fmt.Sprintf("(earlier version %d)/%s", i+1, name) }

// runEarlier runs on the new code each earlier version of the tests that the work tree does not cover.
func (j *judgement) runEarlier(ctx context.Context, e expected, own ran, mine comparison) error {
	if len(j.Baseline.Earlier) > messages.MaxEarlier {
		j.fail("tests have been rewritten more than %d times, so a person must look at them: file a dispute", messages.MaxEarlier)
		return nil
	}
	for i, version := range slices.Backward(j.Baseline.Earlier) {
		changes, covered, err := j.since(ctx, j.Baseline.Tree, version, j.Now.Tree)
		if err != nil {
			return err
		}
		// A version that has only gained lines runs once more, and the pass then stands in for it. Otherwise each row of a table would leave one.
		if extended, err := j.eachEdit(ctx, changes, func(t TestChange, was, now []byte) bool { return j.suite.OnlyAddsLines(t.Path, was, now) }); err != nil {
			return err
		} else if extended {
			j.Covered = append(j.Covered, i)
		}
		// A file that is only added can still set up or leave out the tests of others.
		if covered && !slices.ContainsFunc(changes.Tests, func(t TestChange) bool { return t.Old.Blob == "" }) {
			continue
		}
		run, err := j.runVersion(ctx, version, changes, own)
		if err == nil {
			run.byExit, err = j.onlyExitTells(ctx, run, changes.Tests)
		}
		f := j.weighEarlier(e, own, run, j.tolerated)
		if err == nil && f.fault == "" {
			f, err = j.runWithIgnored(ctx, e, own, changes.Tests)
		}
		if err != nil {
			return err
		}
		if f.fault != "" {
			j.Finding.Output = "An earlier version of the tests was run on your code too, since yours differ from it:\n" + f.output
			j.Finding.Tests.Changed = nil
			for _, change := range changes.Tests {
				j.Finding.Tests.Changed = append(j.Finding.Tests.Changed, j.Shown(change.Path))
			}
			j.Finding.Tests.Changed = cut(j.Finding.Tests.Changed)
			j.summarize(j.Finding.Tests, own, mine, f.comparison)
			j.fail("with the tests of an earlier pass or prompt, %s", f.fault)
			return nil
		}
	}
	return nil
}

// runVersion runs a version's own units. Unless they pass, and the work's own run has their tests, it runs the whole suite:
// a test may need those before it, or have moved.
func (j *judgement) runVersion(ctx context.Context, version messages.TestVersion, since Changes, own ran) (ran, error) {
	tree, err := j.withOldTests(ctx, j.Now.Tree, since)
	l, unread := j.layout(ctx)
	if err = cmp.Or(err, unread); err != nil {
		return ran{}, err
	}
	if run, whole, err := j.runShared(ctx, tree, since.Tests); whole || err != nil {
		return run, err
	}
	if units := j.unitsOf(l.Units, Files(version)); units != nil && j.suite.Selectable() && !j.suite.SelectsByTitle() {
		part, err := j.runOn(ctx, tree, &testrunner.Selection{Units: units}, 0)
		part.ExitCode = 0 // A step after the tests, such as a threshold of coverage, is not for a part of them.
		kept := len(j.compare(expected{Report: part.Report}, own.Report, j.tolerated).missing) == 0
		if err != nil || part.passed() && kept && !slices.ContainsFunc(units, func(unit string) bool { return j.reported(unit, part.Units) == "" }) {
			return part, err
		}
	}
	return j.runOn(ctx, tree, nil, 0)
}

// finding is what a run of old tests shows to be wrong with the work, if it has a fault.
type finding struct {
	comparison
	fault, output string
}

// weighEarlier says what the run of an earlier version shows to be wrong with the work. Its tests must pass on the
// new code, and the work's own run must still have them. Those of the baseline, e, have been looked for already.
func (w Work) weighEarlier(e expected, own, run ran, mayFail func(testreport.Test) bool) finding {
	e = expected{Report: e.Report}
	c, fault := w.compare(e, run.Report, mayFail), ""
	passed := slices.DeleteFunc(slices.Clone(run.Tests), func(t testreport.Test) bool { return t.Outcome != testreport.Passed })
	mine, before := w.compare(expected{}.with(passed), own.Report, mayFail), byName(e.Tests)
	mine.missing = slices.DeleteFunc(mine.missing, func(t testreport.Test) bool { _, old := before[t.Name]; return old })
	mine.excuse(byPlace)
	mine.excuse(byGroup)
	c.missing = mine.missing
	stoppedShort := run.ExitCode != 0 && (run.byExit && len(c.known) == 0 || len(run.Tests) == 0 || slices.ContainsFunc(e.Units, func(unit string) bool {
		return slices.Contains(own.Units, unit) && !slices.Contains(run.Units, unit)
	}))
	switch {
	case len(c.failed) > 0:
		fault = fmt.Sprintf("%s failed: %s", count(len(specific(c.failed))), first(specific(c.failed)))
	case run.TimedOut || run.noReport != nil || stoppedShort:
		fault = "they did not build, pass or end"
	case len(c.missing) > 0:
		fault = fmt.Sprintf("your run lacks %s: %s", count(len(c.missing)), first(c.missing))
	}
	return finding{c, fault, run.Output}
}
