package testrunner

import (
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/bmatcuk/doublestar/v4"
)

// helpers tells the code that helps tests, wherever it lies. A library's own modules are imported by nothing but tests too,
// so a helper also has to look like one. The expressions are extended regular ones, for git.
type helpers struct {
	// files is a glob for the language's files, and sign matches a line that only a helper has.
	files, sign string
	// imports matches a line that imports the module NAME.
	imports string
	// declares matches a line that only a file of tests has. It is empty where the names of those are fixed.
	declares string
}

const javaScriptDeclares = `^(describe|it|test)(\.[a-z]+)?\(`

var (
	goHelpers     = helpers{"*.go", `testing\.(T|TB|B|M)([^[:alnum:]]|$)`, `^[^/]*"[^"]*/NAME"|go:embed (.*[ /])?NAME`, ""}
	pythonHelpers = helpers{
		"*.py", `^(import (pytest|unittest)([^[:alnum:]_.]|$)|from pytest |from unittest import .*TestCase|def pytest_)|def _?assert|def test[_A-Z].*\(self`,
		`^[[:space:]]*(from|import)[[:space:]](.*[^[:alnum:]_])?NAME([^[:alnum:]_]|$)|\.NAME["':]|(-p ?|pytest_plugins.*["'])NAME([^[:alnum:]_]|$)`,
		`^((async )?def test|class Test|class .*TestCase\))`,
	}
	javaScriptHelpers = helpers{
		"*." + scripts, `["'](vitest|@jest/globals|node:test|chai|@testing-library/[^"']*)["']|(function |const |exports\.)(assert|expect)[A-Z]|` +
			javaScriptDeclares,
		`/NAME(/index)?(\.[a-z]+)?["']([^:]|$)`, javaScriptDeclares,
	}
)

// Module is what an import names: a file, or in Go a directory.
type Module struct {
	Path, Name string
	// Named says that it is a directory, with all below it, or a file whose name says that it serves tests.
	Named bool
	// Hinted says that only a part of its name does, so that a test must import it.
	Hinted bool
	// home says that it is where the project keeps its tests, which are then not the module's own.
	home bool
	// Data is set for what is no code, and matches a line that names it. One of the tests or of their settings must.
	Data string
	// Sure says that its name is one of test data only, so that source counts against that only if no test names it.
	Sure bool
}

var servesTests = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?i)^_*(tests?|testing|goldens?|(test[-_]?)?fixtures|test(ing)?[-_]?(util|help|lib|support|common|setup|data|case)[a-z]*|` +
		`(vitest|jest|mocha)[-_.]?setup.*|setup[-_.]?(tests?|vitest|jest|mocha))_*$`)
})

// hintsAtTests has fewer words than data has, since a library's own module may be named for cases or vectors and have no user but tests.
var hintsAtTests = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?i)fixture|test[-_]?(data|case|util|help)|\.(cases|mocks?)$`)
})

// isOwnCode reports whether a file is the project's own code in the runner's language, and is neither known as a test nor set apart.
func (s Suite) isOwnCode(name string) bool {
	return doublestar.MatchUnvalidated(s.runner.helpers.files, path.Base(name)) && strings.HasPrefix(name, s.dir) && !s.isSetApart(name) && s.KindOf(name) <= Manifest
}

// ModulesOf returns the modules that hold a file and could be helpers: its own, unless that is a package's entry,
// and the nearest directory that is named for tests. Without one it may be their data.
func (s Suite) ModulesOf(name string) (modules []Module) {
	inDir, below := strings.CutPrefix(name, s.dir)
	if s.gate.Tests == "" || !below || s.isSetApart(name) || !s.isOwnCode(name) && (s.KindOf(name) != Source || s.IsCode(name)) {
		return nil
	}
	m := Module{Path: name, Name: strings.TrimSuffix(path.Base(name), path.Ext(name))}
	if s.gate.Tests == "go" {
		m.Path = path.Dir(name)
	}
	if m.Path != name || m.Name == "index" || m.Name == "__init__" {
		m.Name = path.Base(path.Dir(inDir))
	} else {
		m.Named = servesTests().MatchString(m.Name)
	}
	if m.Hinted = hintsAtTests().MatchString(m.Name); s.isOwnCode(name) && !slices.Contains([]string{".", "src", "lib"}, m.Name) {
		modules = append(modules, m)
	}
	if slices.Contains([]string{"go.mod", "go.sum"}, path.Base(name)) {
		return modules
	}
	for dir := path.Dir(inDir); dir != "." && s.runner.helpers.files != ""; dir = path.Dir(dir) {
		if servesTests().MatchString(path.Base(dir)) {
			return append(modules, Module{Path: s.dir + dir, Name: path.Base(dir), Named: true, home: slices.Contains(words("test tests src/test src/tests"), dir)})
		}
	}
	return append(modules, s.dataOf(inDir)...)
}

// HelperSign matches a line that only a test or its helper has.
func (s Suite) HelperSign() string { return s.runner.helpers.sign }

// Declares matches a line by which a module is a file of tests, or is empty if it cannot be one.
// A Python file may have tests beside its code, or code that is named like them, so there its name must hint at them too.
func (s Suite) Declares(m Module) string {
	if m.Named || s.gate.Tests == "pytest" && !regexp.MustCompile(`^(test|check_|spec_)|_(tests|spec|check)$`).MatchString(m.Name) {
		return ""
	}
	return s.runner.helpers.declares
}

// Imports matches a line that imports a module.
func (s Suite) Imports(m Module) string {
	if m.Data != "" {
		return m.Data + "|" + m.embeds()
	}
	name := regexp.QuoteMeta(m.Name)
	if m.Named {
		name += `(/[^"']*)?`
	}
	return strings.ReplaceAll(s.runner.helpers.imports, "NAME", name)
}

// MayUse reports whether a file that names a module can be taken for one of its users. Prose often names a directory of fixtures.
func (s Suite) MayUse(name string, m Module) bool {
	return !m.Named || s.InLanguage(name) || m.Data != "" && s.KindOf(name) != Source
}

// Disproves reports whether a module's user shows that it is no helper, unless that looks like one too.
func (s Suite) Disproves(name string, m Module) bool {
	kind := s.KindOf(name)
	return kind == Source || kind == Manifest && (m.Data == "" || s.HoldsCode(name))
}

// Holds reports whether a file is the module, or a part of it.
func (m Module) Holds(name string) bool {
	return name == m.Path || path.Dir(name) == m.Path || m.Named && strings.HasPrefix(name, m.Path+"/")
}

// IsTestedBy reports whether a test file is the module's own, by its place or its name.
func (m Module) IsTestedBy(test string) bool {
	stem, _, _ := strings.Cut(path.Base(test), ".")
	stem = strings.TrimSuffix(strings.TrimPrefix(stem, "test_"), "_test")
	return !m.home && (m.Holds(test) || stem == m.Name || stem == "index" && path.Base(path.Dir(test)) == m.Name)
}
