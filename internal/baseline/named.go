package baseline

import (
	"context"
	"path"
	"slices"

	"github.com/crewlatch/crewlatch/internal/snapshot"
	"github.com/crewlatch/crewlatch/internal/testrunner"
)

// namedSettings returns the changed files that look like source, and that the command comes to as a runner's settings.
func (w Work) namedSettings(ctx context.Context, base string, changes []snapshot.Change) (settings []string, err error) {
	var names []string
	for _, change := range changes {
		if w.Gate.Tests != "" && w.suite.KindOf(change.Path) <= testrunner.Manifest && w.suite.HoldsCode(change.Path) {
			names = append(names, change.Path)
		}
	}
	if len(names) == 0 {
		return nil, nil
	}
	named, err := w.namedFrom(ctx, base, w.suite.Starters(names))
	for i := 0; i < len(names) && err == nil; i++ {
		isSource := !named[names[i]]
		if !isSource && w.suite.InLanguage(names[i]) {
			isSource, err = w.isProduct(ctx, base, names[i], named)
		}
		if !isSource {
			settings = append(settings, names[i])
		}
	}
	return settings, err
}

// isProduct reports whether a file of code is a package's entry, has tests of its own, or is imported by code that is neither tests nor settings.
func (w Work) isProduct(ctx context.Context, base, name string, settings map[string]bool) (bool, error) {
	modules := w.suite.ModulesOf(name)
	if len(modules) == 0 {
		return true, nil
	}
	users, err := w.Store.AllMatching(ctx, base, w.suite.Imports(modules[0]))
	return w.hasOwnTests(modules[0], users) || slices.ContainsFunc(users, func(user string) bool {
		return user != name && !settings[user] && w.suite.InLanguage(user) && w.suite.KindOf(user) <= testrunner.Manifest
	}), err
}

// namedFrom follows the names of settings from some files, and from the settings in some directories.
func (w Work) namedFrom(ctx context.Context, base string, next []string) (map[string]bool, error) {
	named := map[string]bool{}
	for len(next) > 0 {
		naming, err := w.Store.Matching(ctx, base, testrunner.MayNameSettings, next)
		if next = nil; err != nil {
			return nil, err
		}
		for _, file := range naming {
			if !named[file] && w.suite.KindOf(file) != testrunner.Config && path.Base(file) != "package.json" {
				continue
			}
			text, err := w.Store.Read(ctx, base+":"+file)
			if err != nil {
				return nil, err
			}
			for _, name := range w.suite.SettingsNamedBy(file, text) {
				if !named[name] {
					named[name], next = true, append(next, name)
				}
			}
		}
	}
	return named, nil
}
