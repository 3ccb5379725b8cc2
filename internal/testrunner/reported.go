package testrunner

import (
	"bytes"
	"path"
	"path/filepath"
	"regexp"
	"strings"
	"sync"

	"github.com/crewlatch/crewlatch/internal/testreport"
)

// readUnits completes a report from the files that it names.
func (c Capture) readUnits(r *testreport.Report) {
	literals := map[string]map[string]bool{}
	for i, t := range r.Tests {
		if _, read := literals[t.Unit]; !read && !t.Whole {
			name := t.Unit
			if c.suite.gate.Tests == "pytest" {
				name = c.suite.dir + name
			}
			source, err := readReport(filepath.Join(c.Top, name)) // Many units are no files.
			if err == nil && c.suite.hasOnlyTests(name, source, t) {
				r.Hidden = append(r.Hidden, name)
			}
			if literals[t.Unit] = nil; t.Group == t.Unit { // Its runner does not tell a test from a table's case.
				literals[t.Unit] = firstArguments(source)
			}
		}
		r.Tests[i].Literal = literals[t.Unit][t.Title]
	}
}

// hasOnlyTests reports whether a file that is named like source, and from which a test has run, has no code for others to use.
func (s Suite) hasOnlyTests(name string, source []byte, ran testreport.Test) bool {
	switch {
	case s.KindOf(name) > Manifest || s.isSetApart(name):
		return false
	case IsJavaScript(name):
		return !Exports(source) && !bytes.Contains(source, []byte("import.meta.vitest"))
	case path.Ext(name) == ".py":
		defined := func(name string) int {
			return len(regexp.MustCompile(`(?m)^(async def|def|class) `+name).FindAll(source, -1))
		}
		return strings.HasPrefix(ran.Title, "test") && defined(`[tT]est`) > 0 && defined(`([tT]est|_)`) == defined("")
	default: // A plugin of pytest can collect data. Of a text, only the doc-tests count.
		return s.gate.Tests == "pytest" && s.KindOf(name) == Source && !IsProduct(name) && !s.MayBeTestText(name)
	}
}

// argumentPatterns are tried on each file of tests in each run.
var argumentPatterns = sync.OnceValues(func() (quoted, escaped *regexp.Regexp) {
	return regexp.MustCompile(`\(\s*('(?:\\.|[^'\n])*'|"(?:\\.|[^"\n])*"|\x60[^\x60\n]*\x60)`), regexp.MustCompile(`\\(.)`)
})

// firstArguments returns the strings with which the calls in a file of JavaScript start.
func firstArguments(source []byte) map[string]bool {
	quoted, escaped := argumentPatterns()
	found := map[string]bool{}
	for _, call := range quoted.FindAllSubmatch(source, -1) {
		found[string(escaped.ReplaceAll(call[1][1:len(call[1])-1], []byte("$1")))] = true
	}
	return found
}
