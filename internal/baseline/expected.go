package baseline

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"time"

	"github.com/google/renameio/v2"

	"github.com/crewlatch/crewlatch/internal/snapshot"
	"github.com/crewlatch/crewlatch/internal/testreport"
	"github.com/crewlatch/crewlatch/internal/testrunner"
	"github.com/crewlatch/crewlatch/messages"
)

// reportRetention is how long what a tree's tests did is believed. What is installed beside the tree can change.
const reportRetention = 24 * time.Hour

// expected is what is known about the tests of one tree.
type expected struct {
	testreport.Report
	// Declared has, by their unit in full, the tests that files declare and the report may have missed, since it is of a run that failed.
	Declared map[string][]testrunner.Declared `json:"declared,omitempty"`
	// Selects says that the command runs only some of a file's tests.
	Selects bool `json:"selects,omitempty"`
	// StopsEarly says that it runs no test after one that fails.
	StopsEarly bool `json:"stops_early,omitempty"`
}

func (w Work) reportFile(tree string) string {
	gate := messages.MustJSON(messages.Gate{Command: w.Gate.Command, Dir: w.Gate.Dir, Tests: w.Gate.Tests, Report: w.Gate.Report, Strict: w.Gate.Strict})
	return fmt.Sprintf("%s/reports/%x.json", w.Store.Dir, sha256.Sum256(append(gate, tree...)))
}

func (w Work) recall(tree string) (e expected, found bool) {
	info, err := os.Stat(w.reportFile(tree))
	if err != nil || time.Since(info.ModTime()) > reportRetention {
		return e, false
	}
	data, _ := os.ReadFile(w.reportFile(tree))
	return e, json.Unmarshal(data, &e) == nil
}

// remember ignores a failure, which only costs another run.
func (w Work) remember(tree string, e expected) {
	name := w.reportFile(tree)
	_ = os.MkdirAll(filepath.Dir(name), 0o700)
	_ = renameio.WriteFile(name, messages.MustJSON(e), 0o600)
	others, _ := filepath.Glob(filepath.Join(filepath.Dir(name), "*.json"))
	for _, other := range others {
		if info, err := os.Stat(other); err == nil && time.Since(info.ModTime()) > reportRetention {
			_ = os.Remove(other)
		}
	}
}

// learn completes the report of a run on tree with what the tree's test files declare, if the run may have missed some.
func (w Work) learn(ctx context.Context, tree string, run ran) (expected, error) {
	e := expected{Report: run.Report}
	var failed []string
	for _, t := range run.Tests {
		if t.Outcome == testreport.Failed && !slices.Contains(failed, t.Unit) {
			failed = append(failed, t.Unit)
		}
	}
	if run.ExitCode == 0 && run.noReport == nil && len(failed) == 0 {
		return e, nil
	}
	all, err := w.Store.List(ctx, tree)
	if err != nil {
		return e, err
	}
	var modules, tests, configs []snapshot.File
	for _, file := range all {
		switch kind := w.suite.KindOf(file.Path); {
		case path.Base(file.Path) == testrunner.ModuleFile:
			modules = append(modules, file)
		case kind == testrunner.Tests:
			tests = append(tests, file)
		case kind == testrunner.Config || kind == testrunner.Manifest && path.Ext(file.Path) != ".rs":
			configs = append(configs, file)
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
	contents, err := w.Store.ReadAll(ctx, slices.Concat(tests, configs))
	if err != nil {
		return e, err
	}
	texts, fixturesSkip := []string{w.Gate.Command}, false
	for i, config := range contents[len(tests):] {
		texts = append(texts, string(config))
		fixturesSkip = fixturesSkip || path.Base(configs[i].Path) == "conftest.py" && testrunner.CanSkip(string(config))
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
