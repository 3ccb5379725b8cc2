// Package terminal reads what programs print for a person, for a gate's output and for compressed logs.
package terminal

import (
	"regexp"
	"strings"
	"sync"
)

var (
	escapes = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\)|[()][0-9A-Z]|[=>78M])`)
	})
	routine = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`^\s*(?:=== (?:RUN|PAUSE|CONT|NAME)|--- (?:PASS|SKIP)|ok\s|PASS\b|# Subtest|[✓✔√] |\?\s+\S+\s+\[no test files\]|` +
			`test.* \.\.\. ok$|\S+::.* PASSED|(?:\[gw\d+\] \[ *\d+%\] )?PASSED )`)
	})
)

// Shown returns a line as a terminal would have left it: without colours, its end, and what a progress bar has overwritten.
func Shown(line string) string {
	if strings.Contains(line, "\x1b") {
		line = escapes().ReplaceAllString(line, "")
	}
	line = strings.TrimRight(line, "\r\n")
	return line[strings.LastIndexByte(line, '\r')+1:]
}

// Routine reports whether a line is a test runner's word that a test began or passed, whatever the test is called.
func Routine(line string) bool { return routine().MatchString(line) }
