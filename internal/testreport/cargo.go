package testreport

import (
	"cmp"
	"path"
	"strings"

	"github.com/crewlatch/crewlatch/internal/terminal"
)

// cargoTarget is the output of one test binary so far.
type cargoTarget struct {
	unit  string
	tests []Test
	// open says that the last test's verdict is still to come, since the test printed something first.
	open, finished bool
	// failures has each failed test's output, and reading names the one that the lines belong to.
	failures map[string]string
	reading  string
}

// ParseCargo reads what `cargo test` prints, with standard error and output as one. Stable Rust has no other report.
func ParseCargo(data []byte) (r Report, _ error) {
	var target *cargoTarget
	for raw := range strings.Lines(string(data)) {
		line := terminal.Shown(strings.TrimRight(raw, "\r\n"))
		if unit := cargoUnit(line); unit != "" {
			r.Tests, r.Units = append(r.Tests, target.results()...), append(r.Units, unit)
			target = &cargoTarget{unit: unit, failures: map[string]string{}}
		} else if target != nil {
			target.read(line)
		}
	}
	r.Tests = append(r.Tests, target.results()...)
	numberRepeats(r.Tests)
	return r, nil
}

// cargoUnit reads "Running unittests src/lib.rs (target/debug/deps/sum-1f2e)" as "sum src/lib.rs", and "Doc-tests sum" as "sum doc-tests".
func cargoUnit(line string) string {
	if crate, ok := strings.CutPrefix(line, "   Doc-tests "); ok {
		return crate + " doc-tests"
	}
	rest, running := strings.CutPrefix(line, "     Running ")
	file, binary, found := strings.Cut(strings.TrimPrefix(rest, "unittests "), " (")
	if !running || !found {
		return ""
	}
	crate, _, _ := strings.Cut(path.Base(binary), "-")
	if strings.HasPrefix(rest, "unittests ") {
		return crate + " " + file
	}
	return file
}

func (c *cargoTarget) read(line string) {
	name, verdict, isTest := strings.Cut(strings.TrimPrefix(line, "test "), " ... ")
	switch {
	case strings.HasPrefix(line, "test result: "):
		c.finished, c.reading = true, ""
	case strings.HasPrefix(line, "running ") && c.reading == "":
		c.finished = false
	case strings.HasPrefix(line, "---- ") && strings.HasSuffix(line, " stdout ----"):
		c.reading = cargoName(strings.TrimSuffix(line[len("---- "):], " stdout ----"))
	case line == "failures:":
		c.reading = ""
	case c.reading != "":
		if strings.Contains(line, " panicked at ") {
			c.failures[c.reading] = "" // What the test printed before must not push out the assertion.
		}
		if len(c.failures[c.reading]) < maxMessage && !strings.HasPrefix(line, "note: run with `RUST_BACKTRACE") {
			c.failures[c.reading] += line + "\n"
		}
	case isTest && strings.HasPrefix(line, "test "):
		name = cargoName(name)
		c.tests = append(c.tests, Test{Name: name, Unit: c.unit, Title: name[strings.LastIndex(name, ":")+1:], Outcome: Failed})
		c.open = true
		c.decide(verdict)
	case c.open:
		c.decide(line)
	}
}

func (c *cargoTarget) decide(verdict string) {
	last := &c.tests[len(c.tests)-1]
	switch {
	case verdict == "ok":
		last.Outcome = Passed
	case strings.HasPrefix(verdict, "ignored"):
		last.Outcome = Skipped
	case verdict != "FAILED":
		return
	}
	c.open = false
}

// cargoName leaves out a doc-test's line, which moves with every edit above it.
func cargoName(name string) string {
	name, _, _ = strings.Cut(name, " (line ")
	return strings.TrimSuffix(name, " - should panic")
}

func (c *cargoTarget) results() []Test {
	if c == nil {
		return nil
	}
	for i, t := range c.tests {
		if c.tests[i].Name = c.unit + "::" + t.Name; t.Outcome == Failed {
			c.tests[i].Message = cmp.Or(message(c.failures[t.Name]), "the test failed or did not finish")
		}
	}
	if !c.finished && len(c.tests) > 0 {
		return append(c.tests, brokenUnit(c.unit, "the test binary ended before its tests had"))
	}
	return c.tests
}
