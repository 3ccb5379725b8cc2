package testreport

import (
	"bytes"
	"cmp"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/crewlatch/crewlatch/internal/terminal"
)

// OldDocTests names the item that carries the doc-tests which a file has lost. They are no tests of any tree, so only their failures are reported.
const OldDocTests = "OldDocTestsKeptByCrewlatch"

// ParseCargo reads what `cargo test` or `cargo nextest run` prints, with standard error and output as one. Stable Rust has no other report.
func ParseCargo(data []byte) (r Report, _ error) {
	var unit string
	var output strings.Builder
	for raw := range bytes.Lines(data) {
		line := terminal.Shown(strings.TrimRight(string(raw), "\r\n"))
		if next := cargoUnit(line); next != "" {
			r.Tests, r.Units, unit = append(r.Tests, libtestResults(unit, output.String())...), append(r.Units, next), next
			output.Reset()
		}
		output.WriteString(line + "\n")
	}
	if unit == "" {
		return parseNextest(output.String()), nil
	}
	r.Tests = append(r.Tests, libtestResults(unit, output.String())...)
	r.Tests = slices.DeleteFunc(r.Tests, func(t Test) bool { return t.Outcome != Failed && strings.Contains(t.Name, OldDocTests) })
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
	if !running || !found || !strings.HasSuffix(file, ".rs") {
		return ""
	}
	crate, _, _ := strings.Cut(path.Base(binary), "-")
	if strings.HasPrefix(rest, "unittests ") {
		return crate + " " + file
	}
	return file
}

// libtestResults reads the output of one test binary, or of several for doc-tests.
func libtestResults(unit, output string) (tests []Test) {
	if unit == "" {
		return nil
	}
	before, _, failed := strings.Cut(output, "\nerror: test failed, to rerun pass ")
	counts := regexp.MustCompile(`(?m)\d+ passed; \d+ failed; (\d+) ignored; .*\n`)
	for _, at := range slices.Backward(counts.FindAllStringSubmatchIndex(output, -1)) {
		rest := output[at[1]:]
		if output = output[:at[1]]; strings.Contains("\n"+rest, "\nrunning ") {
			tests = append(libtestRun(unit, rest, counts), tests...)
		}
	}
	tests = append(libtestRun(unit, output, counts), tests...)
	if failed && !slices.ContainsFunc(tests, func(t Test) bool { return t.Outcome == Failed }) { // A target without a harness names no test.
		tests = append(tests, brokenUnit(unit, rustPanic(before)))
	}
	return tests
}

// libtestRun goes by the final list of failures and the counts, which are written when no test runs any more. Before that,
// a test's name, its verdict and the newline are written apart, and another thread's output can land between them.
func libtestRun(unit, output string, counts *regexp.Regexp) (tests []Test) {
	progress, details, _ := strings.Cut(output, "\nfailures:\n")
	_, list, _ := strings.Cut("\nfailures:\n"+details[max(strings.LastIndex(details, "\nfailures:\n"), 0):], "\nfailures:\n")
	ignored, total := 0, counts.FindStringSubmatch(output)
	if total != nil {
		ignored, _ = strconv.Atoi(total[1])
	}
	begun := regexp.MustCompile(`test ([\w:#]+|\S+\.\w+ - (?:[^\n]*? )?\(line \d+\))(?: - [a-z ]+)? \.\.\. `).FindAllStringSubmatchIndex(progress, -1)
	var unclear []int
	for i, at := range begun {
		name, verdict := progress[at[2]:at[3]], progress[at[1]:]
		if i+1 < len(begun) {
			verdict = progress[at[1]:begun[i+1][0]]
		}
		plain, _, _ := strings.Cut(name, " (line ") // A doc-test's line moves with every edit above it.
		t := Test{Name: unit + "::" + plain, Unit: unit, Title: plain[strings.LastIndex(plain, ":")+1:]}
		switch {
		case strings.Contains(list, "    "+name+"\n") || total == nil && !strings.HasPrefix(verdict, "ok") && !strings.HasPrefix(verdict, "ignored"):
			_, text, _ := strings.Cut(details, "---- "+name+" stdout ----\n")
			t.Outcome, t.Message = Failed, rustPanic(text)
		case strings.HasPrefix(verdict, "ignored\n") || strings.HasPrefix(verdict, "ignored,"):
			t.Outcome, ignored = Skipped, ignored-1
		case strings.Contains(verdict, "ignored"):
			unclear = append(unclear, i)
		}
		tests = append(tests, t)
	}
	for _, i := range unclear[:max(min(ignored, len(unclear)), 0)] {
		tests[i].Outcome = Skipped
	}
	if total == nil && len(tests) > 0 {
		return append(tests, brokenUnit(unit, "the test binary ended before its tests had"))
	}
	return tests
}

// rustPanic returns the assertion at the start of text, which goes on with what other tests printed.
func rustPanic(text string) string {
	for _, end := range []string{"\n---- ", "\nfailures:\n", "\nnote: run with `RUST_BACKTRACE"} {
		text, _, _ = strings.Cut(text, end)
	}
	if at := strings.LastIndex(text, " panicked at "); at >= 0 { // What the test printed before must not push out the assertion.
		text = text[strings.LastIndexByte(text[:at], '\n')+1:]
	}
	return cmp.Or(message(text), "the test failed or did not finish")
}

// parseNextest reads the status lines of cargo-nextest, which runs each test in a process of its own.
func parseNextest(output string) (r Report) {
	lines := regexp.MustCompile(`(?m)^ *(?:TRY \d+ )?([A-Z][A-Z+-]+)(?: \d+/\d+)? \[ *[\d.]+s\] (?:\([^)\n]*\) )?(\S+) (\S+)$`).FindAllStringSubmatchIndex(output, -1)
	at := map[string]int{}
	for i, line := range lines {
		status, binary, name := output[line[2]:line[3]], output[line[4]:line[5]], output[line[6]:line[7]]
		t := Test{Name: binary + " " + name, Unit: binary, Title: name[strings.LastIndex(name, ":")+1:]}
		if _, target, found := strings.Cut(binary, "::"); found && !strings.Contains(target, "/") {
			t.Unit = "tests/" + target + ".rs"
		}
		if !slices.Contains([]string{"PASS", "LEAK", "FLAKY", "SLOW"}, status) {
			text := output[line[1]:]
			if i+1 < len(lines) {
				text = output[line[1]:lines[i+1][0]]
			}
			_, stderr, _ := strings.Cut(text, "stderr")
			t.Outcome, t.Message = Failed, rustPanic(regexp.MustCompile(`(?m)^ +`).ReplaceAllString(cmp.Or(stderr, text), ""))
		}
		if earlier, seen := at[t.Name]; !seen {
			at[t.Name], r.Tests, r.Units = len(r.Tests), append(r.Tests, t), append(r.Units, t.Unit)
		} else if t.Outcome != r.Tests[earlier].Outcome { // The last try counts, and the summary repeats a failure without its output.
			r.Tests[earlier] = t
		}
	}
	return r
}
