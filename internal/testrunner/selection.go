package testrunner

import (
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/crewlatch/crewlatch/internal/testreport"
)

// Selection is a part of a suite. A runner may run more than it.
type Selection struct {
	// Units are as Units.Of names them. Titles, if there are any, are the only tests of theirs that are wanted.
	Units, Titles []string
	// Cover has the units whose coverage is to be measured, where the runner can.
	Cover []string
}

// Selectable reports whether a run can be kept to a part of the suite.
func (s Suite) Selectable() bool { return s.runner.selectable && s.gate.Report == "" }

// Isolated reports whether the runner keeps each unit from changing what another's tests do.
func (s Suite) Isolated() bool { return s.runner.isolated && s.Selectable() }

// SelectsByTitle reports whether a part of the suite is told by its tests' titles alone, since no unit goes by a file's name.
func (s Suite) SelectsByTitle() bool { return s.runner.code == ".rs" }

// BuildsByTime reports whether the runner takes a file for unchanged if its time is older than the last build.
func (s Suite) BuildsByTime() bool { return s.runner.code == ".rs" }

// Code returns a source file without the tests that it holds.
func (s Suite) Code(name string, source []byte) []byte {
	if s.KindOf(name) != Manifest || !s.HoldsCode(name) {
		return source
	}
	return s.restorerOf(name)("", []byte("\n"), source)
}

// Coverage reads what the run has measured. It is empty where the runner could not.
func (c Capture) Coverage() testreport.Coverage {
	coverage := testreport.Coverage{}
	for _, name := range c.left(".cover") {
		data, _ := readReport(name) // What cannot be read has measured nothing.
		coverage.AddGo(data)
	}
	traces, _ := fs.Glob(os.DirFS(c.reports()), "*/lcov.info")
	for _, name := range traces {
		data, _ := readReport(c.reports() + "/" + name)
		coverage.AddLCOV(data)
	}
	return coverage
}

// Asserts reports whether a test's source checks anything but that a name exists, or that true is true.
func Asserts(body string) bool {
	checks := regexp.MustCompile(`(?i)assert|expect|should|require\.|raises|throws|rejects|panic|verify|check|equal|\.unwrap\(|\b[tbcs]\.[a-z]\w*\(|[(, ]t[,)]`)
	hollow := regexp.MustCompile(`\bt\.(Logf?|Parallel|Helper|Run|Skip\w*|TempDir|Cleanup)\(|\b(func|def|fn) \w*\(.*?\)|` +
		`\b(it|test)\(\s*("(\\.|[^"])*"|'(\\.|[^'])*'|\x60[^\x60]*\x60)(,\s*(async\s*)?(function\s*)?(\([^)]*\)|\w+))?|^\s*(//|#[^\[]).*|` +
		`assert (True|1)\b.*|expect\((true|1)\).*|assert(\.\w+|_eq!|!)?\((true|1)(, (true|1))?\).*|.*\btypeof [\w.]+ ?[,)=].*|expect\([\w.]+\)\.toBe(Defined|TypeOf)\(.*|.*\b(hasattr|callable)\(.*`)
	return slices.ContainsFunc(strings.Split(body, "\n"), func(line string) bool { return checks.MatchString(hollow.ReplaceAllString(line, "")) })
}

// ChecksTypes reports whether a test file has assertions that only a type checker can fail.
func ChecksTypes(name string, source []byte) bool {
	return strings.HasSuffix(name, "-d.ts") || regexp.MustCompile(`\b(expectTypeOf|expectType|assertType)[<(]|\b(Expect|Assert|assertEqual)<|@ts-expect-error`).Match(source)
}

// IsJavaScript reports whether a file is in that language or in TypeScript.
func IsJavaScript(name string) bool { return matchAny([]string{"**/*." + scripts}, name) }

// Exports reports whether a file of JavaScript has something for others to import.
func Exports(source []byte) bool {
	return regexp.MustCompile(`(?m)^\s*export\b|\bexports(\.\w+|\[.*\])?\s*=[^=]`).Match(source)
}

// IsProduct reports whether a file that is Source is code that tests could show, and neither prose nor settings.
func IsProduct(name string) bool {
	base := strings.ToLower(path.Base(name))
	return !strings.HasPrefix(base, ".") && !strings.HasPrefix(name, ".") && strings.Contains(base, ".") && !strings.Contains(base, ".config.") &&
		!slices.Contains(words(".md .mdx .rst .txt .adoc .png .jpg .gif .svg .lock .lockb .sum .mod .work .toml .cfg .ini .yaml .yml .json .jsonc .in"), path.Ext(base)) &&
		!slices.ContainsFunc(strings.Split(path.Dir(name), "/"), func(dir string) bool { return dir == "docs" || dir == "doc" })
}
