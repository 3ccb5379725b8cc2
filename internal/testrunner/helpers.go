package testrunner

import (
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

// helpers tells the code that helps tests, wherever it lies. A library's own modules are imported by nothing but tests too,
// so a helper also has to look like one. The expressions are extended regular ones, for git.
type helpers struct {
	// files is a glob for the language's files, and sign matches a line that only a helper has.
	files, sign string
	// imports matches a line that imports the module NAME.
	imports string
}

var (
	goHelpers     = helpers{"*.go", `testing\.(T|TB|B|M)([^[:alnum:]]|$)`, `/NAME"`}
	pythonHelpers = helpers{
		"*.py", `^(import (pytest|unittest)([^[:alnum:]_.]|$)|from pytest |from unittest import .*TestCase)|def _?assert`,
		`^[[:space:]]*(from|import)[[:space:]](.*[^[:alnum:]_])?NAME([^[:alnum:]_]|$)|\.NAME["':]`,
	}
	javaScriptHelpers = helpers{
		"*." + scripts, `["'](vitest|@jest/globals|node:test|chai|@testing-library/[^"']*)["']|(function |const |exports\.)(assert|expect)[A-Z]`,
		`/NAME(/index)?(\.[a-z]+)?["']`,
	}
)

// Module is what an import names: a file, or in Go a directory.
type Module struct{ Path, Name string }

// isOwnCode reports whether a file is the project's own code in the runner's language, and is neither known as a test nor set apart.
func (s Suite) isOwnCode(name string) bool {
	return doublestar.MatchUnvalidated(s.runner.helpers.files, path.Base(name)) && strings.HasPrefix(name, s.dir) && !s.isSetApart(name) && s.KindOf(name) <= Manifest
}

// ModuleOf returns the module of a source file, if that could be a helper. A package's entry cannot.
func (s Suite) ModuleOf(name string) (m Module, could bool) {
	m = Module{name, strings.TrimSuffix(path.Base(name), path.Ext(name))}
	if s.gate.Tests == "go" {
		m.Path = path.Dir(name)
	}
	if m.Path != name || m.Name == "index" || m.Name == "__init__" {
		m.Name = path.Base(strings.TrimPrefix(path.Dir(name)+"/", s.dir))
	}
	return m, s.isOwnCode(name) && !slices.Contains([]string{".", "src", "lib"}, m.Name)
}

// HelperSign matches a line that only a test or its helper has.
func (s Suite) HelperSign() string { return s.runner.helpers.sign }

// Imports matches a line that imports a module.
func (s Suite) Imports(m Module) string {
	return strings.ReplaceAll(s.runner.helpers.imports, "NAME", regexp.QuoteMeta(m.Name))
}

// Holds reports whether a file is the module, or a part of it.
func (m Module) Holds(name string) bool { return name == m.Path || path.Dir(name) == m.Path }

// IsTestedBy reports whether a test file is the module's own, by its place or its name.
func (m Module) IsTestedBy(test string) bool {
	stem, _, _ := strings.Cut(path.Base(test), ".")
	stem = strings.TrimSuffix(strings.TrimPrefix(stem, "test_"), "_test")
	return m.Holds(test) || stem == m.Name || stem == "index" && path.Base(path.Dir(test)) == m.Name
}
