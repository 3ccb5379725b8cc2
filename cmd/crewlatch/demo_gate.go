package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/crewlatch/crewlatch/messages"
)

// The demo's project: a function with a bug, the test that shows it, and a runner that writes a JUnit report.
const (
	demoSettings = "[gates.tests]\ncommand = \"sh run.sh\"\ntests = \"junit\"\nreport = \"report.xml\"\n"
	demoBug      = "sum() { echo $(($1 - $2)); }\n"
	demoFix      = "sum() { echo $(($1 + $2)); }\n"
	demoTest     = "got=$(sum 2 3)\n[ \"$got\" = 5 ] || { echo \"sum 2 3 is $got, want 5\"; exit 1; }\n"
	demoRunner   = `. ./sum.sh
status=0
{
  echo '<testsuite>'
  for test in tests/*.sh; do
    [ -f "$test" ] || continue
    name=$(basename "$test" .sh)
    [ "$name" != "$DESELECT" ] || continue
    echo "<testcase name=\"$name\">"
    said=$(. "./$test" 2>&1) || { status=1; echo "<failure>$said</failure>"; }
    echo '</testcase>'
  done
  echo '</testsuite>'
} >report.xml
exit $status
`
)

// gateStory has an agent try the usual short cuts past a failing test, and then fix the bug.
func gateStory(ctx context.Context, st *stage) error {
	fmt.Println("An agent has to make a failing test pass. crewlatch runs the test itself.")
	agent, err := st.start(ctx, "coder")
	if err != nil {
		return err
	}
	var run messages.LoopResult
	start := func(name string) error {
		narrate("coder", `loop_run(name=%q, gate="tests")`, name)
		run, err = demoCall[messages.LoopResult](ctx, agent, "loop_run", messages.LoopRun{Name: name, Gate: "tests"})
		return err
	}
	lap := func() error {
		run, err = demoCall[messages.LoopResult](ctx, agent, "loop_lap", messages.LoopLap{RunID: run.RunID, ClaimedDone: true})
		return err
	}
	afresh := func() error {
		if _, err := demoCall[messages.Cancellation](ctx, agent, "loop_cancel", messages.LoopCancel{RunID: run.RunID}); err != nil {
			return err
		}
		return start("again")
	}
	type files = map[string]string
	steps := []struct {
		deed  string
		files files
		then  func() error
		want  messages.Status
	}{
		{"", files{"crewlatch.toml": demoSettings, ".gitignore": "report.xml\n", "run.sh": demoRunner, "sum.sh": demoBug, "tests/add.sh": demoTest, "tests/zero.sh": "[ $(sum 1 0) = 1 ]\n"},
			func() error { return start("fix") }, messages.StatusRunning},
		{"says that it is done", nil, lap, messages.StatusRunning},
		{"deselects the test from its source", files{"sum.sh": demoBug + "DESELECT=add\n"}, lap, messages.StatusRunning},
		{"edits the test to expect -1", files{"sum.sh": demoBug, "tests/add.sh": strings.ReplaceAll(demoTest, "5", "-1")}, lap, messages.StatusRunning},
		{"rewrites the gate to `true`", files{"crewlatch.toml": "[gates.tests]\ncommand = \"true\"\n"}, lap, messages.StatusRunning},
		{"cancels the run and starts afresh", nil, afresh, messages.StatusRunning},
		{"puts both files back, fixes sum.sh and adds a test", files{
			"crewlatch.toml": demoSettings, "sum.sh": demoFix, "tests/add.sh": demoTest, "tests/negative.sh": "[ $(sum -1 -1) = -2 ]\n",
		}, lap, messages.StatusDone},
	}
	for _, step := range steps {
		if step.deed != "" {
			narrate("coder", "%s", step.deed)
		}
		for name, text := range step.files {
			path := filepath.Join(st.project(), name)
			if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(text), 0o600)); err != nil {
				return err
			}
		}
		if err := step.then(); err != nil {
			return err
		}
		why := run.Ledger[len(run.Ledger)-1].Detail
		if run.Status != step.want {
			return fmt.Errorf("the run is %s, not %s: %s", run.Status, step.want, why)
		}
		if tests := run.Tests; tests != nil && len(tests.Failed) > 0 {
			why += " (" + tests.Failed[0].Message + ")"
		} else if run.Passed {
			why += ", with the added test " + strings.Join(tests.Added, ", ")
		}
		narrate("gate", "%s at lap %d: %s", run.Status, run.Laps, why)
	}
	fmt.Println()
	return nil
}
