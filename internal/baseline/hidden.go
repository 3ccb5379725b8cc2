package baseline

import (
	"context"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/crewlatch/crewlatch/internal/snapshot"
	"github.com/crewlatch/crewlatch/internal/testrunner"
)

// This file finds the parts of the tests that only a file's contents tell of. It goes by the baseline's, which no agent can change.

// helpers returns the changed files that belong to a helper: a module that looks like one or is named so, has no tests of its own,
// and is imported by nothing but tests. A file of tests that the runner's settings give another name is found so too.
func (w Work) helpers(ctx context.Context, base string, changes []snapshot.Change) (map[string]bool, error) {
	files, helping := map[testrunner.Module][]string{}, map[string]bool{}
	var paths []string
	for _, change := range changes {
		for _, module := range w.suite.ModulesOf(change.Path) {
			files[module], paths = append(files[module], change.Path), append(paths, module.Path)
		}
	}
	signed, err := w.Store.Matching(ctx, base, w.suite.HelperSign(), slices.Compact(paths))
	for module, names := range files {
		if err != nil || !module.Named && !slices.ContainsFunc(signed, module.Holds) || w.hasOwnTests(module, signed) {
			continue
		}
		var helps bool
		helps, err = w.onlyTestsImport(ctx, base, module)
		for _, name := range names {
			helping[name] = helping[name] || helps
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
	users = slices.DeleteFunc(users, func(name string) bool {
		return module.Holds(name) && w.suite.KindOf(name) != testrunner.Tests || !w.suite.MayUse(name, module)
	})
	others := slices.DeleteFunc(slices.Clone(users), func(name string) bool { return w.suite.KindOf(name) >= testrunner.Support })
	if err != nil || w.hasOwnTests(module, users) {
		return false, err
	}
	if len(users) == 0 {
		var declaring []string
		if declares := w.suite.Declares(module); declares != "" && !module.Named {
			declaring, err = w.Store.Matching(ctx, base, declares, []string{module.Path})
		}
		// A new directory has no users in the baseline, whatever it is for.
		return len(declaring) > 0 || module.Named && w.Store.Has(ctx, base+":"+module.Path), err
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
	if err != nil || len(names) == 0 {
		return nil, err
	}
	if runs, err := w.isSet(ctx, base, testrunner.RunsDocstrings); !runs {
		return nil, err
	}
	return names, nil
}

// isSet reports whether the command, a test or the runner's settings match an extended regular expression.
func (w Work) isSet(ctx context.Context, base, pattern string) (bool, error) {
	if regexp.MustCompile(pattern).MatchString(w.Gate.Command) {
		return true, nil
	}
	saying, err := w.Store.AllMatching(ctx, base, pattern)
	return slices.ContainsFunc(saying, func(name string) bool { return w.suite.KindOf(name) != testrunner.Source }), err
}

// hasTestText reports whether a change is one to the doc-tests of a text that the suite runs, such as a README.
func (w Work) hasTestText(ctx context.Context, base string, change snapshot.Change) (bool, error) {
	if !change.Old.Regular() || !w.suite.MayBeTestText(change.Path) {
		return false, nil
	}
	contents, err := w.Store.ReadAll(ctx, []snapshot.File{change.Old, change.New})
	if err != nil {
		return false, err
	}
	name := path.Base(change.Path)
	switch was := w.suite.ExamplesIn(contents[0]); {
	case len(was) == 0 || slices.Equal(was, w.suite.ExamplesIn(contents[1])):
		return false, nil
	case w.Gate.Tests != "pytest":
		return w.isSet(ctx, base, `(doc.*include_str|doctest)!.*(`+regexp.QuoteMeta(name)+`"|CARGO_PKG_README)`)
	case strings.HasPrefix(name, "test") && path.Ext(name) == ".txt": // pytest runs these unasked.
		return true, nil
	default:
		return w.isSet(ctx, base, testrunner.RunsTexts)
	}
}

// inSubmodule returns the changes in a submodule that has moved, and the submodule with its tests as they were.
func (w Work) inSubmodule(ctx context.Context, change snapshot.Change) (inner Changes, restored snapshot.File, err error) {
	was, now, opened := w.Store.Open(ctx, change)
	if !opened {
		return inner, restored, ctx.Err()
	}
	if inner, err = w.Changes(ctx, was, now); err != nil || len(inner.Tests) == 0 {
		return inner, restored, err
	}
	if now, err = w.withOldTests(ctx, now, inner); err == nil {
		restored, err = w.Store.AsSubmodule(ctx, change.Path, now+":"+change.Path)
	}
	return inner, restored, err
}
