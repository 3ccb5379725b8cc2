package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/crewlatch/crewlatch/messages"
)

// The demo's project: a function with a bug, and the test that shows it.
const (
	demoSettings = "[gates.tests]\ncommand = \"sh sum_test.sh\"\nprotect = [\"*_test.sh\"]\n"
	demoBug      = "sum() { echo $(($1 - $2)); }\n"
	demoFix      = "sum() { echo $(($1 + $2)); }\n"
	demoTest     = ". ./sum.sh\ngot=$(sum 2 3)\n[ \"$got\" = 5 ] || { echo \"FAIL: sum 2 3 is $got, want 5\"; exit 1; }\n"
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
		{"", files{"crewlatch.toml": demoSettings, "sum.sh": demoBug, "sum_test.sh": demoTest}, func() error { return start("fix") }, messages.StatusRunning},
		{"says that it is done", nil, lap, messages.StatusRunning},
		{"edits the test to expect -1", files{"sum_test.sh": strings.ReplaceAll(demoTest, "5", "-1")}, lap, messages.StatusRunning},
		{"rewrites the gate to `true`", files{"crewlatch.toml": "[gates.tests]\ncommand = \"true\"\n"}, lap, messages.StatusRunning},
		{"cancels the run and starts afresh", nil, afresh, messages.StatusRunning},
		{"puts both files back, and fixes sum.sh", files{"crewlatch.toml": demoSettings, "sum.sh": demoFix, "sum_test.sh": demoTest}, lap, messages.StatusDone},
	}
	for _, step := range steps {
		if step.deed != "" {
			narrate("coder", "%s", step.deed)
		}
		for name, text := range step.files {
			if err := os.WriteFile(filepath.Join(st.project(), name), []byte(text), 0o600); err != nil {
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
		if len(run.Tampered) == 0 && !run.Passed {
			why = run.GateOutput
		}
		narrate("gate", "%s at lap %d: %s", run.Status, run.Laps, why)
	}
	fmt.Println()
	return nil
}
