package testreport

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
)

// jestFile is one test file in the JSON that jest and vitest write.
type jestFile struct {
	Name, Status, Message string
	AssertionResults      []struct {
		AncestorTitles, FailureMessages []string
		Title, Status                   string
		// Failing marks a test that passes by failing.
		Failing bool
	}
}

// ParseJest reads the report of `jest --json` or `vitest --reporter=json`.
func ParseJest(data []byte) (r Report, err error) {
	var results struct{ TestResults []jestFile }
	if err := json.Unmarshal(data, &results); err != nil {
		return r, fmt.Errorf("it is no JSON report: %w", err)
	}
	for _, file := range results.TestResults {
		r.Units = append(r.Units, file.Name)
		explained := false
		for _, a := range file.AssertionResults {
			t := Test{Name: strings.Join(slices.Concat([]string{file.Name}, a.AncestorTitles, []string{a.Title}), " > "), Unit: file.Name, Title: a.Title, Group: file.Name}
			switch a.Status {
			case "passed":
				if a.Failing {
					t.Outcome = Skipped
				}
			case "failed":
				t.Outcome, t.Message, explained = Failed, message(strings.Join(a.FailureMessages, "\n")), true
			default:
				t.Outcome = Skipped
			}
			r.Tests = append(r.Tests, t)
		}
		if file.Status == "failed" && !explained {
			r.Tests = append(r.Tests, brokenUnit(file.Name, file.Message))
		}
	}
	numberRepeats(r.Tests)
	return r, nil
}
