package crew

import "strings"

// commitLine starts a line of an agent's answer that gives the commit's message.
const commitLine = "crewlatch-commit:"

// commitMessage returns the message of the last such line, or "".
func commitMessage(answer string) (message string) {
	for line := range strings.Lines(answer) {
		if rest, gives := strings.CutPrefix(strings.TrimLeft(line, "`* "), commitLine); gives {
			message = strings.Trim(rest, "`* \r\n")
		}
	}
	return message
}
