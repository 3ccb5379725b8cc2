package crew

import "strings"

// commitLine starts a line of an agent's answer that gives the commit's message.
const commitLine = "crewlatch-commit:"

// noTestLine starts the line with which it says why no test can show its change.
const noTestLine = "crewlatch-no-test:"

// lineAfter returns the rest of the last line that has this start, or "".
func lineAfter(start, answer string) (message string) {
	for line := range strings.Lines(answer) {
		if rest, gives := strings.CutPrefix(strings.TrimLeft(line, "`* "), start); gives {
			message = strings.Trim(rest, "`* \r\n")
		}
	}
	return message
}
