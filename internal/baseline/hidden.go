package baseline

import (
	"context"
	"maps"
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
	// A directory goes before its files, which then need no search of their own.
	for _, module := range slices.SortedFunc(maps.Keys(files), func(a, b testrunner.Module) int { return len(files[b]) - len(files[a]) }) {
		names := slices.DeleteFunc(files[module], func(name string) bool { return helping[name] })
		if len(names) == 0 {
			continue
		}
		looks, declares := module.Named || module.Hinted || slices.ContainsFunc(signed, module.Holds), w.suite.Declares(module)
		var declaring []string
		if err == nil && declares != "" && (looks || w.Gate.Tests == "pytest") { // In JavaScript that is a sign too.
			declaring, err = w.Store.Matching(ctx, base, declares, []string{module.Path})
		}
		if err != nil || !looks && len(declaring) == 0 || w.hasOwnTests(module, signed) {
			continue
		}
		// A new directory has no users in the baseline, whatever it is for.
		needsNoUser := len(declaring) > 0 || module.Named && module.Data == "" && w.Store.Has(ctx, base+":"+module.Path)
		var helps bool
		helps, err = w.onlyTestsImport(ctx, base, module, needsNoUser)
		for _, name := range names {
			helping[name] = helping[name] || helps
		}
	}
	return helping, err
}

// inTestModules returns the changed Rust files that belong to a module which is only built for tests.
func (w Work) inTestModules(ctx context.Context, base string, changes []snapshot.Change) (names []string, err error) {
	var dirs, modules []string
	for _, change := range changes {
		if path.Ext(change.Path) == ".rs" && w.suite.KindOf(change.Path) == testrunner.Manifest {
			names = append(names, change.Path)
			for module := strings.TrimSuffix(change.Path, ".rs"); module != "."; module = path.Dir(module) {
				dirs, modules = append(dirs, path.Dir(module)), append(modules, regexp.QuoteMeta(path.Base(module)))
			}
		}
	}
	distinct := func(all []string) []string { return slices.Compact(slices.Sorted(slices.Values(all))) }
	parents, err := w.Store.Matching(ctx, base, "mod ("+strings.Join(distinct(modules), "|")+`);|path *= *".*\.rs"`, distinct(dirs))
	var only []string
	for i := 0; i < len(parents) && err == nil; i++ {
		var source []byte
		source, err = w.Store.Read(ctx, base+":"+parents[i])
		only = append(only, testrunner.TestOnlyModules(parents[i], source)...)
	}
	return slices.DeleteFunc(names, func(name string) bool {
		return !slices.ContainsFunc(only, func(module string) bool { return name == module+".rs" || strings.HasPrefix(name, module+"/") })
	}), err
}

func (w Work) hasOwnTests(module testrunner.Module, among []string) bool {
	return slices.ContainsFunc(among, func(name string) bool { return w.suite.KindOf(name) == testrunner.Tests && module.IsTestedBy(name) })
}

// onlyTestsImport counts other helpers as tests.
func (w Work) onlyTestsImport(ctx context.Context, base string, module testrunner.Module, needsNoUser bool) (bool, error) {
	users, err := w.Store.AllMatching(ctx, base, w.suite.Imports(module))
	users = slices.DeleteFunc(users, func(name string) bool {
		return module.Holds(name) && w.suite.KindOf(name) != testrunner.Tests || !w.suite.MayUse(name, module)
	})
	others := slices.DeleteFunc(slices.Clone(users), func(name string) bool { return !w.suite.Disproves(name, module) })
	if err != nil || len(users) == 0 && !needsNoUser || w.hasOwnTests(module, users) {
		return false, err
	}
	if module.Data != "" {
		if others, err = w.opening(ctx, base, module, others); err != nil {
			return false, err
		}
	}
	signed, err := w.Store.Matching(ctx, base, w.suite.HelperSign(), others)
	against := len(others) - len(signed)
	return against == 0 || module.Sure && against < len(users), err
}

// opening returns those of the files that name data in order to open it.
func (w Work) opening(ctx context.Context, base string, data testrunner.Module, names []string) (opening []string, err error) {
	for _, name := range names {
		code, err := w.Store.Read(ctx, base+":"+name)
		if err != nil {
			return nil, err
		}
		if data.IsOpenedBy(code) {
			opening = append(opening, name)
		}
	}
	return opening, nil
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

// testTexts returns the texts that the suite runs, such as a README, and whose doc-tests have changed.
func (w Work) testTexts(ctx context.Context, base string, changes []snapshot.Change) (names []string, err error) {
	var files []snapshot.File
	for _, change := range changes {
		if change.Old.Regular() && w.suite.MayBeTestText(change.Path) {
			files = append(files, change.Old, change.New)
		}
	}
	contents, err := w.Store.ReadAll(ctx, files)
	runs := map[string]bool{"": true}
	for i := 0; i < len(files) && err == nil; i += 2 {
		// Rust's old doc-tests do not build without a text that they include, even one that has no example.
		included := w.suite.IsCode(".rs") && files[i+1].Blob == ""
		if was := w.suite.ExamplesIn(contents[i]); !included && (len(was) == 0 || slices.Equal(was, w.suite.ExamplesIn(contents[i+1]))) {
			continue
		}
		setting := w.suite.RunsText(files[i].Path)
		if _, known := runs[setting]; !known {
			runs[setting], err = w.isSet(ctx, base, setting)
		}
		if runs[setting] {
			names = append(names, files[i].Path)
		}
	}
	return names, err
}

// inSubmodule returns the changes in a submodule that has moved in a tree, and the submodule with its tests as they were.
func (w Work) inSubmodule(ctx context.Context, tree string, change snapshot.Change) (inner Changes, restored snapshot.File, err error) {
	was, now, opened := w.Store.Open(ctx, change)
	if !opened || change.New.Blob == "" && w.Store.Has(ctx, tree+":"+change.Path) { // Its files are now the repository's own.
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
