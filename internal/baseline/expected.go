package baseline

import (
	"cmp"
	"context"
	"path"
	"slices"
	"time"

	"github.com/crewlatch/crewlatch/internal/snapshot"
	"github.com/crewlatch/crewlatch/internal/testreport"
	"github.com/crewlatch/crewlatch/internal/testrunner"
	"github.com/crewlatch/crewlatch/messages"
)

// expected is what is known about the tests of one tree.
type expected struct {
	testreport.Report
	// Declared has, by their unit in full, the tests that files declare and the report may have missed, since it is of a run that failed.
	Declared map[string][]testrunner.Declared `json:"declared,omitempty"`
	// Selects says that the command runs only some of a file's tests.
	Selects bool `json:"selects,omitempty"`
	// StopsEarly says that it runs no test after one that fails.
	StopsEarly bool `json:"stops_early,omitempty"`
	// Passed says that the run did, and Clean that it did so in a place.
	Passed bool `json:"passed,omitempty"`
	Clean  bool `json:"clean,omitempty"`
	// Variables are those of the environment that the failures name.
	Variables []string `json:"variables,omitempty"`
	// Took is how long it ran.
	Took time.Duration `json:"took,omitempty"`
}

// learnPass keeps which tests a commit has, for when it is the baseline of the next.
func (j *judgement) learnPass(ctx context.Context, own ran) error {
	if j.Gate.Tests == "" {
		return nil
	}
	return j.rememberRun(ctx, j.Now.Tree, own)
}

func (j *judgement) rememberRun(ctx context.Context, tree string, run ran) error {
	e, err := j.learn(ctx, tree, run)
	if err == nil {
		j.remember(tree, e)
	}
	return err
}

// learn completes the report of a run on tree with what the tree's test files declare, if the run may have missed some.
func (w Work) learn(ctx context.Context, tree string, run ran) (expected, error) {
	e := expected{Report: run.Report, Passed: run.passed(), Clean: run.clean && run.passed(), Took: run.Took}
	var failed []string
	for _, t := range failures(run.Tests) {
		if !slices.Contains(failed, t.Unit) {
			failed = append(failed, t.Unit)
		}
		e.Variables = slices.Compact(append(e.Variables, variablesIn(t.Message)...))
	}
	if e.Passed {
		return e, nil
	}
	all, err := w.Store.List(ctx, tree)
	if err != nil {
		return e, err
	}
	var modules, tests []snapshot.File
	for _, file := range all {
		switch {
		case path.Base(file.Path) == testrunner.ModuleFile:
			modules = append(modules, file)
		case w.suite.KindOf(file.Path) == testrunner.Tests:
			tests = append(tests, file)
		}
	}
	units, err := w.units(ctx, modules)
	if err != nil {
		return e, err
	}
	finished := map[string]bool{}
	for _, unit := range run.Units {
		finished[unit] = !slices.Contains(failed, unit)
	}
	tests = slices.DeleteFunc(tests, func(file snapshot.File) bool { return finished[w.reported(units.Of(file.Path), run.Units)] })
	contents, err := w.Store.ReadAll(ctx, tests)
	texts, fixturesSkip, unread := w.settingsAmong(ctx, all)
	if err = cmp.Or(err, unread); err != nil {
		return e, err
	}
	e.StopsEarly = testrunner.StopsEarly(texts...)
	e.Selects, e.Declared = w.suite.Selects(texts...), map[string][]testrunner.Declared{}
	for i, file := range tests {
		unit := units.Of(file.Path)
		for _, t := range w.suite.Declared(file.Path, contents[i]) {
			t.MaySkip, t.Body = t.MaySkip || fixturesSkip, messages.Clip(t.Body, maxBody)
			e.Declared[unit] = append(e.Declared[unit], t)
		}
	}
	return e, nil
}

// settingsAmong returns the command and the texts of the runner's settings, and whether a fixture in those can skip a test.
func (w Work) settingsAmong(ctx context.Context, files []snapshot.File) (texts []string, fixturesSkip bool, err error) {
	files = slices.DeleteFunc(slices.Clone(files), func(f snapshot.File) bool {
		kind := w.suite.KindOf(f.Path)
		return kind != testrunner.Config && (kind != testrunner.Manifest || w.suite.HoldsCode(f.Path))
	})
	contents, err := w.Store.ReadAll(ctx, files)
	for i, config := range contents {
		texts = append(texts, string(config))
		fixturesSkip = fixturesSkip || path.Base(files[i].Path) == "conftest.py" && testrunner.CanSkip(string(config))
	}
	return append(texts, w.Gate.Command), fixturesSkip, err
}

func (w Work) units(ctx context.Context, modules []snapshot.File) (testrunner.Units, error) {
	contents, err := w.Store.ReadAll(ctx, modules)
	byPath := map[string][]byte{}
	for i, text := range contents {
		byPath[modules[i].Path] = text
	}
	return w.suite.Units(byPath), err
}

// reported returns the name that a report, whose units are in order, has for a unit, or "".
func (w Work) reported(full string, units []string) string {
	for i := range full {
		if i == 0 || full[i-1] == '/' {
			if _, found := slices.BinarySearch(units, full[i:]); found && w.suite.SameUnit(full, full[i:]) {
				return full[i:]
			}
		}
	}
	return ""
}
