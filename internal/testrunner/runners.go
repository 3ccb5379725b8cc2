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

// The runners that stand for many.
const (
	// JUnit is any that writes JUnit XML.
	JUnit = "junit"
	// Other is any that gives no report. The baseline's test files must then pass by the command's exit code.
	Other = "other"
)

// runner's globs are from the directory in which the command runs.
type runner struct {
	// tests declare tests, and support are the fixtures, snapshots and helpers beside them.
	tests, support []string
	// config are the names of files that change how tests run, in any directory.
	config []string
	// manifests are files, by name or extension, of which only a part is about tests. Each function returns now with that part as it was.
	manifests map[string]restorer
	// examples finds the doc-tests of a source file. It may be nil.
	examples func(source []byte) []example
	helpers  helpers
	parse    func([]byte) (testreport.Report, error)
	// declared finds a file's tests. It may be nil.
	declared func(name string, source []byte) []Declared
	// selects matches the options with which a command or its configuration runs only some tests.
	selects string
	// env returns the variables that make the runner write its report.
	env func(Capture) map[string]string
	// inject names the files that it needs of that directory. One without an extension stands in for a program.
	inject []string
	// code is the extension of source files that no build writes from the tests.
	code string
	// selectable says that a run can be kept to some units, and isolated that no unit can change what another's tests do.
	selectable, isolated bool
}

func words(text string) []string { return strings.Fields(text) }

const scripts = "{js,jsx,ts,tsx,mjs,cjs,mts,cts}"

// javaScript completes a runner of that language. A workspace's packages may each use another, so each knows the files of all.
func javaScript(r runner) runner {
	r.tests = append(r.tests, "**/*.{test,spec}."+scripts, "**/*.{test,spec}-d.ts", "**/__tests__/**/*."+scripts, "**/{test,spec}."+scripts)
	r.support = words("{test,tests,spec}/** {packages,apps,libs}/*/{test,tests}/** **/{__tests__,__mocks__,__snapshots__,__fixtures__}/** **/*.{snap,snapshot}")
	r.config = words(`.npmrc babel.config.* .babelrc* setupTests.* {test-setup,test.setup,test-utils}.* jest-setup.* jest-preset.*
		{jest,vitest}.{config,setup,workspace,projects,base,shared,*.config}.* vite.config.* .mocharc.* mocha.opts node.config.json {turbo,nx}.json`)
	r.manifests = map[string]restorer{"package.json": restorePackageJSON, "tsconfig.json": restoreCheckedFiles}
	r.helpers = javaScriptHelpers
	r.helpers.sign += `|expect\(.*\)\.(to|not)`
	r.parse, r.declared, r.env, r.selectable = testreport.ParseJest, declaredInJavaScript, javaScriptEnv, true
	r.selects = `(\s-[tgf][ =]|testNamePattern|--test-(name|skip)-pattern|--test-only|--shard|\bf?grep\b)`
	r.inject = append(r.inject, "preload.cjs", "vitest-reporter.mjs", "coverage.cjs")
	return r
}

func vitest() runner {
	r := javaScript(runner{isolated: true})
	r.helpers = javaScriptHelpers // Its source files may call expect in tests of their own.
	for _, extension := range strings.Split(strings.Trim(scripts, "{}"), ",") {
		r.manifests["."+extension] = restoreInSource(splitVitestBlocks)
	}
	return r
}

func cargo() runner {
	return runner{
		tests:   words("**/tests/**/*.rs **/{tests,test,*_test,*_tests}.rs"),
		support: words("**/{tests,test{,-,_}{data,fixtures}}/** fixtures/** **/*.snap **/test{,_,-}{util,utils,helper,helpers,support}{.rs,/**}"),
		config:  words(".cargo/config .cargo/config.toml .config/nextest.toml"),
		manifests: map[string]restorer{
			"Cargo.toml": restoreTOML("test", "package.autotests", "lib.test", "lib.doctest", "lib.harness", "profile.test",
				"profile.*.overflow-checks", "profile.*.debug-assertions"),
			".rs": restoreInSource(splitRustTests),
		},
		parse: testreport.ParseCargo, declared: declaredInRust, selects: `cargo (test|nextest run)\s+\w|\s--\s+\w|--skip|\s-E\b|default-filter`,
		inject: words("cargo"), code: ".rs", selectable: true, examples: rustExamples, helpers: helpers{sign: `#\[(cfg\(test\)|test)]`},
	}
}

var runners = sync.OnceValue(func() map[string]runner {
	return map[string]runner{
		"go": {
			tests:   words("**/*_test.go"),
			support: words("**/{testdata,testutil,testutils,testhelper,testhelpers,__snapshots__}/** **/*.golden"),
			parse:   testreport.ParseGo, declared: declaredInGo, selects: `\s--?(test\.)?(run|skip)[ =]`,
			code: ".go", selectable: true, isolated: true, helpers: goHelpers,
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
			env:     pytestEnv, inject: words("crewlatch_pytest.py"), code: ".py", selectable: true,
			examples: pythonExamples, helpers: pythonHelpers,
		},
		"jest":   javaScript(runner{isolated: true}),
		"vitest": vitest(),
		"mocha":  javaScript(runner{tests: []string{"**/{test,tests}/**/*." + scripts}}),
		"node": javaScript(runner{
			tests: []string{"**/*{-,_}test." + scripts, "**/test-*." + scripts, "**/test/**/*." + scripts}, inject: words("node node-reporter.mjs"), isolated: true,
		}),
		"cargo": cargo(), "nextest": cargo(),
		Other: {
			tests:     words("**/*{Test,Tests,Spec}.* **/*{_test,_spec,.test,.spec,.test-d}.* **/test_*.* **/test.* **/tests.py **/*.{bats,t}"),
			support:   words("**/{test,tests,spec,__tests__,__snapshots__,__mocks__,__fixtures__,testdata}/** fixtures/** **/*.snap"),
			config:    words("run{,-,_}test{,s}.* ava.config.* .taprc bunfig.toml karma.conf.* jasmine.json .rspec conftest.py phpunit.xml phpunit.xml.dist"),
			manifests: map[string]restorer{"package.json": restorePackageJSON},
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

// HasReport reports whether a run of the suite names its tests.
func (s Suite) HasReport() bool { return s.runner.parse != nil || s.gate.Report != "" }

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
