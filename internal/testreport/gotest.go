package testreport

import (
	"bytes"
	"cmp"
	"encoding/json"
	"strings"
)

// goEvent is a line of `go test -json`, as `go doc test2json` and `go help buildjson` describe it.
type goEvent struct {
	Action, Package, Test, Output string
	ImportPath, FailedBuild       string
}

// ParseGo reads the events of `go test -json`. Other lines are passed over.
func ParseGo(data []byte) (Report, error) {
	var r Report
	output := map[string][]byte{}
	// running has the tests that have begun and not ended, and failed the packages that have a failed test.
	running, failed := map[string]Test{}, map[string]bool{}
	for line := range bytes.Lines(data) {
		var e goEvent
		if line[0] != '{' || json.Unmarshal(line, &e) != nil || strings.HasPrefix(e.Test, "Benchmark") {
			continue
		}
		t := goTest(e)
		switch e.Action {
		case "start":
			r.Units = append(r.Units, e.Package)
		case "run":
			running[t.Name] = t
		case "output", "build-output":
			if key := cmp.Or(e.ImportPath, t.Name); len(output[key]) < 16*maxMessage && !isGoFraming(e.Output) {
				output[key] = append(output[key], e.Output...)
			} else if at := strings.Index(e.Output, "_test.go:"); at >= 0 && len(output[key]) >= 16*maxMessage {
				output[key] = []byte(e.Output) // Noise must not push out an assertion.
			}
		case "pass", "skip", "fail":
			text := cmp.Or(string(output[e.FailedBuild]), string(output[t.Name]))
			delete(output, t.Name)
			delete(running, t.Name)
			switch {
			case e.Test == "" && e.Action == "fail" && !failed[e.Package] && !anyIn(running, e.Package):
				r.Tests = append(r.Tests, brokenUnit(e.Package, text))
			case e.Test == "":
			case e.Action == "fail":
				t.Outcome, t.Message, failed[e.Package] = Failed, message(goAssertions(text)), true
				r.Tests = append(r.Tests, t)
			case e.Action == "skip":
				t.Outcome = Skipped
				fallthrough
			default:
				r.Tests = append(r.Tests, t)
			}
		}
	}
	for _, t := range running {
		t.Outcome, t.Message = Failed, message("the test did not finish\n"+string(output[t.Name]))
		r.Tests = append(r.Tests, t)
	}
	return r, nil
}

func goTest(e goEvent) Test {
	t := Test{Name: e.Package, Unit: e.Package}
	if e.Test != "" {
		var sub bool
		t.Name += "." + e.Test
		if t.Title, _, sub = strings.Cut(e.Test, "/"); sub {
			t.Group = e.Package + "." + t.Title
		}
	}
	return t
}

func anyIn(tests map[string]Test, unit string) bool {
	for _, t := range tests {
		if t.Unit == unit {
			return true
		}
	}
	return false
}

func isGoFraming(line string) bool {
	line = strings.TrimSpace(line)
	return strings.HasPrefix(line, "=== ") || strings.HasPrefix(line, "--- ")
}

// goAssertions prefers what the test reported through t, which is indented, and a panic, to what it printed.
// Of a long log it keeps the end, where the failure usually is.
func goAssertions(text string) string {
	if at := strings.Index(text, "panic: "); at >= 0 {
		return text[at:]
	}
	var reported strings.Builder
	for line := range strings.Lines(text) {
		if strings.HasPrefix(line, "    ") {
			reported.WriteString(line)
		}
	}
	text = cmp.Or(reported.String(), text)
	if extra := len(text) - maxMessage/4; extra > 0 {
		if at := strings.LastIndex(text, "_test.go:"); at >= 0 {
			return text[strings.LastIndex(text[:min(at, extra)], "\n    ")+1:]
		}
	}
	return text
}
