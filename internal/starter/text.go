package starter

import (
	"fmt"
	"strings"

	"github.com/crewlatch/crewlatch/messages"
)

// SwitchedOff starts the comment above a gate that is written and not switched on.
const SwitchedOff = "# This gate is switched off."

const noGate = `
# [gates.tests]
# command = "make test"
# tests = "pytest" # or go, jest, vitest, mocha, node, cargo, nextest; junit, with report = "GLOB"; or other
# on_stop = true
`

func quoted(text string) string { return string(messages.MustJSON(text)) }

func commented(text string) string {
	return "# " + strings.ReplaceAll(strings.TrimSuffix(text, "\n"), "\n", "\n# ") + "\n"
}

// Settings returns the text of a settings file. Without land, its [land] is a comment.
func Settings(outcomes []Outcome, land bool) []byte {
	text := "# An agent's work is done only when the project's old tests still pass, by name, and so do the new ones.\n" +
		"# With on_stop, an agent that has changed anything is checked whenever it stops.\n"
	if len(outcomes) == 0 {
		return []byte(text + noGate)
	}
	var landing []string
	hasTests := false
	for _, o := range outcomes {
		section := fmt.Sprintf("[gates.%s]\n", o.Gate.Name)
		for _, key := range [][2]string{{"dir", o.Gate.Dir}, {"command", o.Gate.Command}, {"tests", o.Gate.Tests}, {"report", o.Gate.Report}} {
			if key[1] != "" {
				section += key[0] + " = " + quoted(key[1]) + "\n"
			}
		}
		if o.Gate.KeepProcesses {
			section += "keep_processes = true\n"
		}
		if section += "on_stop = true\non_stop_ignore = [\"**/*.md\"]\n"; !o.On {
			section = SwitchedOff + " Take out the # signs once its command passes.\n" + commented(section)
		}
		if text += "\n" + section; o.Lands {
			landing, hasTests = append(landing, o.Gate.Name), hasTests || !o.check
		}
	}
	if !hasTests {
		return []byte(text)
	}
	if land {
		return []byte(text + Land(landing))
	}
	return []byte(text + "\n# `crewlatch init --land` adds [land], with which finished work is merged into your default branch when these gates pass.\n")
}

// Land returns the section with which work lands through the gates.
func Land(gates []string) string {
	list := make([]string, len(gates))
	for i, name := range gates {
		list[i] = quoted(name)
	}
	value := "[" + strings.Join(list, ", ") + "]"
	if len(list) == 1 {
		value = list[0]
	}
	return "\n# `crewlatch land` and tasks merge branches into your default branch, and only when these gates pass on the merged commit.\n" +
		"# Nothing is pushed. It takes effect when this file is committed on that branch.\n[land]\ngate = " + value + "\n"
}
