// Package testreport reads the per-test reports of test runners into one form.
package testreport

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/crewlatch/crewlatch/internal/terminal"
	"github.com/crewlatch/crewlatch/messages"
)

const (
	// MaxBytes bounds one report file.
	MaxBytes = 512 << 20
	// maxMessage is how much of a failure's text is kept, in bytes.
	maxMessage = 2000
)

// Outcome is how a test ended. A worse outcome is greater.
type Outcome int

// The outcomes.
const (
	Passed Outcome = iota
	Skipped
	Failed
)

// Test is one test's result.
type Test struct {
	// Name is unique in its report, and the same wherever the work tree is.
	Name string `json:"name"`
	// Unit is what the runner builds or loads as one: a Go package, a cargo target, or a file.
	Unit string `json:"unit,omitempty"`
	// Title is the name with which the source declares the test, or the test that it is a case of.
	Title string `json:"title,omitempty"`
	// Group is shared by tests whose names may be made up at run time, such as the cases of one table.
	Group string `json:"group,omitempty"`
	// Literal says that its file spells out its title, so that only the rest of its name may be made up.
	Literal bool    `json:"literal,omitempty"`
	Outcome Outcome `json:"outcome,omitempty"`
	Message string  `json:"-"`
	// Repeats counts the further runners of the command that ran a test of this name, which may be another project's.
	Repeats int `json:"repeats,omitempty"`
	// Whole marks no test but its Unit, which failed to build, to load or to finish.
	Whole bool `json:"whole,omitempty"`
}

// Report is the results of one run of a command.
type Report struct {
	Tests []Test `json:"tests"`
	// Units are those that the runner came to, with or without tests.
	Units []string `json:"units"`
	// Hidden are the files, from the top of the tree, that have tests or their expected output, and that no name marks as such.
	Hidden []string `json:"hidden,omitempty"`
}

// Merge joins the reports of one command. A test that ran twice keeps its worse outcome, and one that ran once is not skipped.
func Merge(reports ...Report) (all Report) {
	at := map[string]int{}
	for _, r := range reports {
		all.Units = append(all.Units, r.Units...)
		for _, t := range r.Tests {
			all.Units = append(all.Units, t.Unit)
			i, seen := at[t.Name]
			switch {
			case !seen:
				at[t.Name], all.Tests = len(all.Tests), append(all.Tests, t)
			case all.Tests[i].Outcome == Skipped:
				all.Tests[i] = t
			case t.Outcome == Failed:
				t.Repeats = all.Tests[i].Repeats + 1
				all.Tests[i] = t
			case t.Outcome == Passed:
				all.Tests[i].Repeats++
			}
		}
	}
	slices.SortFunc(all.Tests, func(a, b Test) int { return cmp.Compare(a.Name, b.Name) })
	slices.Sort(all.Units)
	all.Units = slices.Compact(all.Units)
	return all
}

// numberRepeats tells apart tests that one file declares under the same name.
func numberRepeats(tests []Test) {
	seen := map[string]int{}
	for i, t := range tests {
		if seen[t.Name]++; seen[t.Name] > 1 {
			tests[i].Name = fmt.Sprintf("%s #%d", t.Name, seen[t.Name])
		}
	}
}

func brokenUnit(unit, text string) Test {
	return Test{Name: unit, Unit: unit, Outcome: Failed, Whole: true, Message: message(text)}
}

// message is a failure's text without colours, blank lines and the frames of installed packages.
func message(text string) string {
	var kept []string
	for line := range strings.Lines(messages.Clip(text, 16*maxMessage)) {
		line = strings.TrimSpace(terminal.Shown(line))
		foreign := strings.HasPrefix(line, "at ") && (strings.Contains(line, "node_modules") || strings.Contains(line, "node:") || strings.Contains(line, "<anonymous>)"))
		if line != "" && !foreign {
			kept = append(kept, line)
		}
	}
	return messages.Clip(strings.ToValidUTF8(strings.Join(slices.Compact(kept), "\n"), "\uFFFD"), maxMessage)
}

// Under takes the directory in which the tests ran out of names and messages, so that two copies of a tree agree.
func (r Report) Under(dir string) Report {
	strip := strings.NewReplacer("file://"+dir+"/", "", dir+"/", "", dir, ".")
	for i, t := range r.Tests {
		t.Name, t.Unit, t.Group, t.Message = strip.Replace(t.Name), strip.Replace(t.Unit), strip.Replace(t.Group), strip.Replace(t.Message)
		r.Tests[i] = t
	}
	for i, unit := range r.Units {
		r.Units[i] = strip.Replace(unit)
	}
	return r
}
