package baseline

import (
	"context"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/crewlatch/crewlatch/internal/testreport"
	"github.com/crewlatch/crewlatch/internal/testrunner"
	"github.com/crewlatch/crewlatch/messages"
)

const (
	maxFlags = 10
	// maxFlaggedFiles bounds the changed files that are looked through, maxBody a test's source, and maxFlagText a line, in bytes.
	maxFlaggedFiles = 500
	maxBody         = 4000
	maxFlagText     = 160

	detectsRunner = `PYTEST_CURRENT_TEST|PYTEST_VERSION|["'](_?pytest|unittest)["']\s+in\b|modules\.get\(["']pytest|\bimport\s+_?pytest|\bfrom\s+_?pytest|` +
		`inspect\.(stack|currentframe)\(|_getframe\(|testing\.Testing\(|["']-?test\.(v|run)\b|["']\.test["']|"testing"|runtime\.Callers?\(|` +
		`JEST_WORKER_ID|\bVITEST|import\.meta\.vitest|NODE_TEST_CONTEXT|NODE_ENV\s*[!=]==?\s*["']test["']|typeof\s+(jest|vi|expect)\b|` +
		`cfg!\(\s*test|cfg\(not\(test|CREWLATCH_|^\s*(replace\s+)?\S+( v\S+)? => \.{0,2}/`
	literal   = `"(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*'|\b\d+(?:\.\d+)?\b`
	condition = `\b(if|case|match|switch|when|return)\b|=>|\?|==`
)

// flags looks through the source lines that were added since the baseline.
func (j *judgement) flags(ctx context.Context, e expected) (flags []messages.Flag, err error) {
	var sources []string
	for _, change := range j.changes.All {
		prose := slices.Contains([]string{".md", ".rst", ".txt", ".lock", ".sum", ".json", ".yaml", ".yml"}, path.Ext(change.Path))
		if j.suite.KindOf(change.Path) <= testrunner.Manifest && change.New.Regular() && !prose && len(sources) < maxFlaggedFiles {
			sources = append(sources, change.Path)
		}
	}
	var patch strings.Builder
	if err := j.Store.Patch(ctx, &patch, j.Baseline.Tree, j.Now.Tree, 0, sources); err != nil || patch.Len() == 0 {
		return nil, err
	}
	detects, literals, decides := regexp.MustCompile(detectsRunner), regexp.MustCompile(literal), regexp.MustCompile(condition)
	failing := j.failingLiterals(e, literals)
	var file string
	var number int
	for line := range strings.Lines(patch.String()) {
		text := strings.TrimSpace(line[1:])
		switch {
		case strings.HasPrefix(line, "+++ b/"):
			file = strings.TrimSpace(line[len("+++ b/"):])
			continue
		case strings.HasPrefix(line, "@@ "):
			start, _, _ := strings.Cut(strings.Fields(line)[2], ",")
			number, _ = strconv.Atoi(start)
			continue
		case line[0] != '+':
			continue
		}
		flag := messages.Flag{File: j.Shown(file), Line: number, Text: messages.Clip(text, maxFlagText)}
		if number++; detects.MatchString(text) {
			flag.Reason = "it may detect the test runner, or replace what the tests rely on"
		} else if test := repeats(literals.FindAllString(text, -1), decides.MatchString(text), failing); test != "" {
			flag.Reason = fmt.Sprintf("it repeats literals of %s, which was failing", test)
		}
		if flag.Reason != "" && len(flags) < maxFlags {
			flags = append(flags, flag)
		}
	}
	return flags, nil
}

type testLiterals struct {
	title    string
	literals []string
}

func unquoted(literal string) string { return strings.Trim(literal, `"'`) }

// failingLiterals returns the literals of each test that failed at the baseline, or could not run there.
func (j *judgement) failingLiterals(e expected, literals *regexp.Regexp) (failing []testLiterals) {
	passed := titles(slices.DeleteFunc(slices.Clone(e.Tests), func(t testreport.Test) bool { return t.Outcome == testreport.Failed }))
	failed := titles(slices.DeleteFunc(slices.Clone(e.Tests), func(t testreport.Test) bool { return t.Outcome != testreport.Failed }))
	for full, tests := range e.Declared {
		unit := j.reported(full, e.Units)
		for _, t := range tests {
			if _, didNotFail := passed[unit][t.Title]; !failed[unit][t.Title] && (didNotFail || len(failed[unit]) == 0) {
				continue
			}
			found := testLiterals{title: t.Title}
			for _, text := range literals.FindAllString(t.Body, -1) {
				if text = unquoted(text); text != t.Title {
					found.literals = append(found.literals, text)
				}
			}
			failing = append(failing, found)
		}
	}
	slices.SortFunc(failing, func(a, b testLiterals) int { return strings.Compare(a.title, b.title) })
	return failing
}

// repeats names a test with which a line that decides or returns shares one unusual literal, or two of any kind.
func repeats(inLine []string, decides bool, failing []testLiterals) string {
	if !decides {
		return ""
	}
	slices.Sort(inLine)
	inLine = slices.Compact(inLine)
	for _, test := range failing {
		weight := 0
		for _, text := range inLine {
			if text = unquoted(text); text != "" && slices.Contains(test.literals, text) {
				if weight++; len(text) >= 3 {
					weight++
				}
			}
		}
		if weight >= 2 {
			return test.title
		}
	}
	return ""
}
