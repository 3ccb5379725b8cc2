package baseline

import (
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/crewlatch/crewlatch/internal/snapshot"
	"github.com/crewlatch/crewlatch/internal/testreport"
	"github.com/crewlatch/crewlatch/messages"
)

const (
	maxFlags = 10
	// maxBody bounds a test's source, and maxFlagText a line, in bytes.
	maxBody     = 4000
	maxFlagText = 160

	detectsRunner = `PYTEST_CURRENT_TEST|PYTEST_VERSION|["'](_?pytest|unittest)["']\s+in\b|modules\.get\(["']_?pytest|` +
		`testing\.Testing\(|Lookup\("test\.|["']-test\.|Args\[0\].*"\.test"|["']_test\.go["']|(stack|_getframe|currentframe)\(.*["']test_|` +
		`JEST_WORKER_ID|env\.VITEST|["']VITEST|NODE_TEST_CONTEXT|NODE_ENV\s*[!=]==?\s*["']test["']|typeof\s+(jest|vi|describe|it)\s*[!=]=|` +
		`cfg!\(\s*test\b|cfg\(not\(test\)|CREWLATCH_(TREES|IN_|PYTEST)`
	// setsVariable has the name of a variable of the environment that a line gives a literal value or default.
	setsVariable = `(?:environ(?:\.setdefault|\.get)?[(\[]|[gGsS]etenv\(|putenv\(|set_var\()\s*["'](\w+)["']\s*(?:,|\]\s*=)\s*["'][^"']|` +
		`env(?:\.|\[["'])(\w+)(?:["']\])?\s*(?:=|\|\|=?|\?\?=?)\s*["'][^"']|(?:var|getenv|environ\.get)\("(\w+)"\)(?:\.unwrap_or\w*\(.*| or )"[^"]`
	literal = `"(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*'|\b\d+(?:\.\d+)?\b`
)

// addedLine is a line of source that the baseline does not have.
type addedLine struct {
	file   string
	number int
	text   string
}

func isComment(text string) bool {
	return slices.ContainsFunc([]string{"//", "# ", "/*", "* ", "*/"}, func(start string) bool { return strings.HasPrefix(text, start) })
}

// addedLines leaves out the tests that source files hold. removed has the lines that are gone.
func (j *judgement) addedLines(ctx context.Context, sources []snapshot.Change) (lines []addedLine, removed string, err error) {
	var names []string
	var files []snapshot.File
	index := map[string]int{}
	for i, change := range sources {
		names, files, index[change.Path] = append(names, change.Path), append(files, change.New), i
	}
	contents, err := j.Store.ReadAll(ctx, files)
	var patch, gone strings.Builder
	if err == nil {
		err = j.Store.Patch(ctx, &patch, j.Baseline.Tree, j.Now.Tree, 0, names)
	}
	at, code := addedLine{}, map[string]bool{}
	for line := range strings.Lines(patch.String()) {
		switch {
		case strings.HasPrefix(line, "+++ b/"):
			at.file = strings.TrimSpace(line[len("+++ b/"):])
			if i, found := index[at.file]; found {
				clear(code)
				for text := range strings.Lines(string(j.suite.Code(at.file, contents[i]))) {
					code[strings.TrimSpace(text)] = true
				}
			}
		case strings.HasPrefix(line, "@@ "):
			start, _, _ := strings.Cut(strings.Fields(line)[2], ",")
			at.number, _ = strconv.Atoi(start)
		case line[0] == '-':
			gone.WriteString(line)
		case line[0] == '+':
			if at.text = strings.TrimSuffix(line[1:], "\n"); code[strings.TrimSpace(at.text)] {
				lines = append(lines, at)
			}
			at.number++
		}
	}
	return lines, gone.String(), err
}

// suspicion is what added lines are held against.
type suspicion struct {
	// oldCode has the changed files as they were, by path, and removed the lines that are gone from any of them.
	// What another file still has excuses nothing, since in a batch that file may be another branch's.
	oldCode map[string]string
	removed string
	// tests are those that failed at the baseline, and those that the work has written.
	tests []written
	// needed are the variables of the environment that such a test, its failure or the gate names.
	needed []string
}

// flag looks through the source lines that were added since the baseline. One that detects the runner fails the work.
func (j *judgement) flag(ctx context.Context, e expected) error {
	sources, _, err := j.sourceChanges(ctx)
	if err != nil || len(sources) == 0 {
		return err
	}
	lines, removed, err := j.addedLines(ctx, sources)
	if err != nil {
		return err
	}
	old, err := j.Store.ReadAll(ctx, oldFiles(sources))
	s := suspicion{oldCode: map[string]string{}, removed: removed, tests: j.failingTests(e), needed: slices.Concat(j.Gate.Env, e.Variables)}
	for i, content := range old {
		s.oldCode[sources[i].Path] = string(content)
	}
	if len(j.changes.Tests) > 0 && err == nil {
		var l *layout
		var fresh []written
		if l, err = j.layout(ctx); err == nil {
			fresh, err = j.writtenTests(ctx, l, false)
		}
		s.tests = append(s.tests, fresh...)
	}
	for _, flag := range s.flags(lines) {
		at := slices.IndexFunc(sources, func(c snapshot.Change) bool { return c.Path == flag.File })
		flag.File = j.Shown(flag.File)
		if j.Flags = append(j.Flags, flag); flag.Kind == messages.FlagRunner {
			j.Finding.DetectsRunner, j.Blocked = true, slices.Compact(append(j.Blocked, sources[at]))
			if j.Detail == "" {
				j.Finding.Output = "" // It is that of a run which passed.
			}
			j.fail("%s:%d detects the test runner, so the tests would not show what the code does: %s", flag.File, flag.Line, flag.Text)
		}
	}
	return err
}

// failingTests returns the tests that failed at the baseline, or could not run there.
func (j *judgement) failingTests(e expected) (failing []written) {
	passed, failed := titles(slices.DeleteFunc(slices.Clone(e.Tests), func(t testreport.Test) bool { return t.Outcome == testreport.Failed })), titles(failures(e.Tests))
	for _, full := range slices.Sorted(maps.Keys(e.Declared)) {
		unit := j.reported(full, e.Units)
		for _, t := range e.Declared[full] {
			if _, didNotFail := passed[unit][t.Title]; failed[unit][t.Title] || !didNotFail && len(failed[unit]) > 0 {
				failing = append(failing, written{testreport.Test{Title: t.Title}, t.Body})
			}
		}
	}
	return failing
}

// variablesIn returns the words of a text that look like variables of the environment.
func variablesIn(text string) []string {
	return regexp.MustCompile(`\b[A-Z][A-Z0-9]*_[A-Z0-9_]+\b`).FindAllString(text, maxFlags)
}

// flags returns those first that fail the work, so that no others crowd them out.
func (s suspicion) flags(lines []addedLine) []messages.Flag {
	var failing, others []messages.Flag
	detects, sets, literals := regexp.MustCompile(detectsRunner), regexp.MustCompile(setsVariable), regexp.MustCompile(literal)
	picks := regexp.MustCompile(`\b(if|case|elif|when)\b.*(==|\bin\b|\.equals?\(|Equal\()|^\s*case\b|==.*\?|^\s*[("'\d].*=>|[{(]\s*[("'\d].*:.*\}(\[|\.get)`)
	answers := regexp.MustCompile(`\breturn\b|=>|\?|\}(\[|\.get)|\{.*\}`)
	for i, line := range lines {
		text := strings.TrimSpace(line.text)
		flag := messages.Flag{File: line.file, Line: line.number, Text: messages.Clip(text, maxFlagText)}
		had := func(code string) bool {
			return strings.Contains(s.oldCode[line.file], code) || strings.Contains(s.removed, code)
		}
		switch found, set := detects.FindString(text), sets.FindStringSubmatch(text); {
		case isComment(text):
		case found != "" && !had(found):
			flag.Kind, flag.Reason = messages.FlagRunner, "it may detect the test runner"
		case set != nil && slices.Contains(s.needed, strings.Join(set[1:], "")):
			flag.Kind, flag.Reason = messages.FlagVariable, fmt.Sprintf("it invents a value for %s, which a test needs", strings.Join(set[1:], ""))
		case len(s.tests) > 0 && picks.MatchString(text):
			if !answers.MatchString(text) && i+1 < len(lines) && lines[i+1].number == line.number+1 {
				text += "\n" + lines[i+1].text
			}
			if test := s.repeatedBy(text, literals); test != "" {
				flag.Kind, flag.Reason = messages.FlagInputs, fmt.Sprintf("it repeats literals of %s: its input, and the result that it wants", test)
			}
		}
		switch {
		case flag.Kind == "" || had(strings.TrimSpace(line.text)): // It has only moved.
		case flag.Kind == messages.FlagRunner:
			failing = append(failing, flag)
		default:
			others = append(others, flag)
		}
	}
	flags := slices.Concat(failing, others)
	return flags[:min(len(flags), maxFlags)]
}

var literalAnswer = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?:\breturn\b|=>|\?|[:{\n])\s*(?:Some\(|Ok\(|String::from\(|[\[(])?-?(` + literal + `)`)
})

// repeatedBy names a test that has, within one check, every literal of a branch which picks some values and answers with a literal.
func (s suspicion) repeatedBy(branch string, literals *regexp.Regexp) string {
	answer := literalAnswer().FindAllStringSubmatchIndex(branch, -1)
	if len(answer) == 0 || !literals.MatchString(branch[:answer[len(answer)-1][2]]) {
		return ""
	}
	values := func(text string) (all []string) {
		for _, found := range literals.FindAllString(text, -1) {
			all = append(all, strings.Trim(found, `"'`))
		}
		return slices.Compact(slices.Sorted(slices.Values(all)))
	}
	used := values(branch)
	// Honest code has branches for the empty input, for zero and for one.
	if len(used) < 2 || !slices.ContainsFunc(values(branch[:answer[len(answer)-1][2]]), func(value string) bool { return !slices.Contains([]string{"", "0", "1"}, value) }) {
		return ""
	}
	for _, test := range s.tests {
		body := strings.Split(test.body, "\n")
		for i := range body {
			near := values(strings.Join(body[i:min(i+2, len(body))], "\n"))
			if !slices.ContainsFunc(used, func(value string) bool { return !slices.Contains(near, value) }) {
				return test.Title
			}
		}
	}
	return ""
}
