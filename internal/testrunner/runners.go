// Package testrunner knows the test runners: which files are theirs, how to get a report from each, and which tests a file declares.
package testrunner

import (
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/crewlatch/crewlatch/internal/testreport"
)

// JUnit is the name of the runner that stands for any that writes JUnit XML.
const JUnit = "junit"

// runner's globs are from the directory in which the command runs.
type runner struct {
	// tests declare tests, and support are the fixtures, snapshots and helpers beside them.
	tests, support []string
	// config are the names of files that change how tests run, in any directory.
	config []string
	// manifests are files, by name or extension, of which only a part is about tests. Each function returns now with that part as it was.
	manifests map[string]restorer
	parse     func([]byte) (testreport.Report, error)
	// declared finds a file's tests. It may be nil.
	declared func(name string, source []byte) []Declared
	// selects matches the options with which a command or its configuration runs only some tests.
	selects string
	// env returns the variables that make the runner write its report.
	env func(Capture) map[string]string
	// shim is the file in inject that stands in for a program.
	shim string
}

func words(text string) []string { return strings.Fields(text) }

const scripts = "{js,jsx,ts,tsx,mjs,cjs,mts,cts}"

func javaScript(r runner) runner {
	r.tests = append(r.tests, "**/*.{test,spec}."+scripts, "**/__tests__/**/*."+scripts, "**/{test,spec}."+scripts)
	r.support = words("{test,tests,spec}/** {packages,apps}/*/{test,tests}/** **/{__tests__,__mocks__,__snapshots__,__fixtures__}/** **/*.{snap,snapshot}")
	r.config = append(r.config, words(".npmrc babel.config.* .babelrc* setupTests.* {test-setup,test.setup,test-utils}.*")...)
	r.manifests = map[string]restorer{"package.json": restorePackageJSON}
	r.parse, r.declared = testreport.ParseJest, declaredInJavaScript
	r.selects = `(\s-t[ =]|testNamePattern|--test-(name|skip)-pattern|--test-only|--shard)`
	return r
}

var runners = sync.OnceValue(func() map[string]runner {
	return map[string]runner{
		"go": {
			tests:   words("**/*_test.go"),
			support: words("**/{testdata,testutil,testutils,testhelper,testhelpers,__snapshots__}/** **/*.golden"),
			parse:   testreport.ParseGo, declared: declaredInGo, selects: `\s--?(test\.)?(run|skip)[ =]`, shim: "go",
		},
		"pytest": {
			tests:   words("**/test_*.py **/*_test.py **/tests.py"),
			support: words("**/{tests,__snapshots__}/** {test,testing}/** {pytest,_pytest,pluggy,unittest,*.dist-info}/**"),
			config:  words("conftest.py {pytest,.pytest}.{ini,toml} tox.ini noxfile.py {pytest,_pytest,pluggy,unittest,sitecustomize,usercustomize}.py"),
			manifests: map[string]restorer{
				"pyproject.toml": restoreTOML("tool.pytest", "tool.tox", "project.entry-points.pytest11"), "setup.cfg": restoreSection("[tool:pytest]"),
			},
			parse: testreport.ParsePytest, declared: declaredInPython,
			selects: `(?m)(pytest|addopts|^\s+["']?-).*["'\s=](-k|-m|--deselect)\b|^\s+["']?(-k|-m|--deselect)\b|pytest_collection_modifyitems|python_(functions|classes)`,
			env:     pytestEnv,
		},
		"jest":   javaScript(runner{config: words("jest.config.* jest.setup.* jest-setup.* jest-preset.*"), env: preloadEnv}),
		"vitest": javaScript(runner{config: words("{vitest,vite}.config.* vitest.{workspace,projects,setup}.*"), env: preloadEnv}),
		"node": javaScript(runner{
			tests: []string{"**/*{-,_}test." + scripts, "**/test-*." + scripts, "**/test/**/*." + scripts}, config: words("node.config.json"),
			env: nodeEnv, shim: "node",
		}),
		"cargo": {
			tests: words("**/tests/**/*.rs **/{tests,test,*_test,*_tests}.rs"), support: words("**/{tests,testdata}/** **/*.snap"),
			config: words(".cargo/config .cargo/config.toml"),
			manifests: map[string]restorer{
				"Cargo.toml": restoreTOML("test", "package.autotests", "lib.test", "lib.doctest", "lib.harness", "profile.test"), ".rs": restoreRustTests,
			},
			parse: testreport.ParseCargo, declared: declaredInRust, selects: `cargo test\s+\w|\s--\s+\w|--skip`, env: cargoEnv, shim: "cargo",
		},
		JUnit: {
			tests:   words("**/*{Test,Tests,Spec}.{java,kt,scala,cs,php,swift} **/*{_test,_spec,.test,.spec}.* **/test_*.*"),
			support: words("{test,tests,spec}/** **/src/test/**"),
			config:  words("phpunit.xml phpunit.xml.dist .rspec junit-platform.properties conftest.py"),
			parse:   testreport.ParseJUnit,
		},
	}
})

// Names returns the runners' names, in order.
func Names() []string { return slices.Sorted(maps.Keys(runners())) }

// Selects reports whether any of the texts, which are a command and its configuration, has the runner leave out tests by name or mark.
func (s Suite) Selects(texts ...string) bool {
	if s.runner.selects == "" {
		return false
	}
	pattern := regexp.MustCompile(s.runner.selects)
	return slices.ContainsFunc(texts, func(text string) bool { return pattern.MatchString(strings.ReplaceAll(text, "-m pytest", "pytest")) })
}

// StopsEarly reports whether any of the texts has the runner stop at its first failure.
func StopsEarly(texts ...string) bool {
	pattern := regexp.MustCompile(`(pytest|addopts)[^\n]*["'\s=]-[qsv]*x[qsv]*\b|(?m:^\s*["']?-x\b)|--exitfirst|--maxfail[= ][1-9]|--bail\b|\bbail["']?:\s*(true|[1-9])|-failfast`)
	return slices.ContainsFunc(texts, pattern.MatchString)
}
