package compress

import (
	"regexp"
	"slices"
	"strings"
	"sync"
)

func lazy(pattern string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(pattern) })
}

var (
	// runnerStamp is what GitHub Actions and Azure Pipelines put before each line, after the
	// job and the step if `gh run view --log` printed it, and what GitLab does.
	runnerStamp = lazy(`^(?:(?:[^\t]*\t[^\t]*\t\x{feff}?)?\d{4}-\d\d-\d\dT[\d:]{8}\.\d{7}Z ?|\d{4}-\d\d-\d\dT[\d:]{8}\.\d{6}Z \w\w[OE][ +])`)
	// anyTime is a time at the start of a line, with or without a date and brackets, or the step and seconds of a Docker build.
	anyTime = lazy(`^(?:\[?(?:\d{4}[-/]\d\d[-/]\d\d[T ]|[A-Z][a-z]{2} [ \d]\d )?\d\d:\d\d:\d\d(?:[.,]\d+)?(?:Z| ?[+-]\d\d:?\d\d| UTC)?\]?:?|#\d+ \d+\.\d+)(?:[ \t]|$)`)
)

// headOf bounds the part of a line in which a prefix is sought.
func headOf(text string) string { return text[:min(len(text), judgedBytes)] }

func withoutRunnerStamp(text string) string {
	if head := headOf(text); strings.Contains(head, "Z") && strings.Contains(head, ":") {
		return text[len(runnerStamp().FindString(head)):]
	}
	return text
}

// timeBytes returns the length of the time that text starts with.
func timeBytes(text string) int {
	const shortest = len("#1 0.1")
	if len(text) < shortest || !isDigit(text[1]) && !isDigit(text[5]) {
		return 0
	}
	return len(anyTime().FindString(headOf(text)))
}

func dropTimes(lines []line) {
	for i := range lines {
		if l := &lines[i]; !l.weighed {
			l.text = withoutRunnerStamp(l.text)
			l.text = l.text[timeBytes(l.text):]
		}
	}
}

var (
	groupStarts = []string{"##[group]", "::group::", "##[section]"}
	groupEnds   = []string{"##[endgroup]", "::endgroup::", "section_start:", "section_end:", "travis_fold:", "travis_time:"}
)

// withoutMarkers keeps of a CI service's groups only their titles. It reuses the memory of lines.
func withoutMarkers(lines []line) []line {
	kept, skipped, title := lines[:0], 0, -1
next:
	for _, l := range lines {
		at := timeBytes(l.text)
		for _, mark := range groupEnds {
			if strings.HasPrefix(l.text[at:], mark) {
				if title >= 0 {
					markStep(kept[title:])
				}
				skipped, title = skipped+l.omitted, -1
				continue next
			}
		}
		for _, mark := range groupStarts {
			if rest, found := strings.CutPrefix(l.text[at:], mark); found {
				l.text, l.step, title = rest, strings.HasPrefix(rest, "Starting: "), len(kept)
			}
		}
		l.omitted, skipped = l.omitted+skipped, 0
		kept = append(kept, l)
	}
	return kept
}

// markStep knows the group with which GitHub Actions opens a step. It echoes the script and its settings, so no word in it reports anything.
func markStep(group []line) {
	isSetting := func(l line) bool {
		return strings.HasPrefix(l.text, "shell: ") || l.text == "with:" || l.text == "env:"
	}
	if strings.HasPrefix(group[0].text, "Run ") && (len(group) == 1 || slices.ContainsFunc(group, isSetting)) {
		for i := range group {
			group[i].weighed, group[i].weight = true, routine
		}
		group[0].step = true
	}
}
