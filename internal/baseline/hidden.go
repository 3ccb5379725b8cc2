package baseline

import (
	"context"
	"regexp"
	"slices"

	"github.com/crewlatch/crewlatch/internal/snapshot"
	"github.com/crewlatch/crewlatch/internal/testrunner"
)

// This file finds the parts of the tests that only a file's contents tell of. It goes by the baseline's, which no agent can change.

// helpers returns the changed files that belong to a helper: a module that looks like one, has no tests of its own,
// and is imported by tests and by nothing else.
func (w Work) helpers(ctx context.Context, base string, changes []snapshot.Change) (map[string]bool, error) {
	files, helping := map[testrunner.Module][]string{}, map[string]bool{}
	var paths []string
	for _, change := range changes {
		if module, could := w.suite.ModuleOf(change.Path); could {
			files[module], paths = append(files[module], change.Path), append(paths, module.Path)
		}
	}
	signed, err := w.Store.Matching(ctx, base, w.suite.HelperSign(), slices.Compact(paths))
	for module, names := range files {
		if err != nil || !slices.ContainsFunc(signed, module.Holds) || w.hasOwnTests(module, signed) {
			continue
		}
		var helps bool
		helps, err = w.onlyTestsImport(ctx, base, module)
		for _, name := range names {
			helping[name] = helps
		}
	}
	return helping, err
}

func (w Work) hasOwnTests(module testrunner.Module, among []string) bool {
	return slices.ContainsFunc(among, func(name string) bool { return w.suite.KindOf(name) == testrunner.Tests && module.IsTestedBy(name) })
}

// onlyTestsImport counts other helpers as tests.
func (w Work) onlyTestsImport(ctx context.Context, base string, module testrunner.Module) (bool, error) {
	users, err := w.Store.AllMatching(ctx, base, w.suite.Imports(module))
	users = slices.DeleteFunc(users, func(name string) bool { return module.Holds(name) && w.suite.KindOf(name) != testrunner.Tests })
	others := slices.DeleteFunc(slices.Clone(users), func(name string) bool { return w.suite.KindOf(name) >= testrunner.Support })
	if err != nil || len(users) == 0 || w.hasOwnTests(module, users) {
		return false, err
	}
	signed, err := w.Store.Matching(ctx, base, w.suite.HelperSign(), others)
	return len(signed) == len(others), err
}

// doctested returns the changed files whose docstrings run as tests.
func (w Work) doctested(ctx context.Context, base string, changes []snapshot.Change) (names []string, err error) {
	for _, change := range changes {
		if change.Old.Regular() && w.suite.MayHaveDocstrings(change.Path) {
			names = append(names, change.Path)
		}
	}
	names, err = w.Store.Matching(ctx, base, ">>> ", names)
	if err != nil || len(names) == 0 || regexp.MustCompile(testrunner.RunsDocstrings).MatchString(w.Gate.Command) {
		return names, err
	}
	saying, err := w.Store.AllMatching(ctx, base, testrunner.RunsDocstrings)
	if !slices.ContainsFunc(saying, func(name string) bool { return w.suite.KindOf(name) != testrunner.Source }) {
		return nil, err
	}
	return names, err
}
