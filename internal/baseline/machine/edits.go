package machine

import "strings"

// RepeatsEdit reports whether the edit of a text from before to after repeats an earlier one, from was to became. It does
// if it takes away all the lines that the earlier one took, as far as they are still there. If that took none, it must add all of its lines.
func RepeatsEdit(was, became, before, after []byte) bool {
	earlier, edit, present := lineGains(was, became), lineGains(before, after), lineGains(nil, before)
	took, tookAgain, added, addedAgain := 0, 0, 0, 0
	for line, gain := range earlier {
		if gain < 0 && present[line] > 0 {
			took, tookAgain = took+1, tookAgain+min(max(-edit[line], 0), 1)
		} else if gain > 0 {
			added, addedAgain = added+1, addedAgain+min(max(edit[line], 0), 1)
		}
	}
	if took > 0 {
		return tookAgain == took
	}
	return added > 0 && addedAgain == added
}

// lineGains returns how many more times each line stands in a text after an edit.
func lineGains(before, after []byte) map[string]int {
	gains := map[string]int{}
	for line := range strings.Lines(string(before)) {
		gains[strings.TrimSpace(line)]--
	}
	for line := range strings.Lines(string(after)) {
		gains[strings.TrimSpace(line)]++
	}
	delete(gains, "")
	return gains
}
