package crewlatch_test

import (
	"context"
	"fmt"
	"os"
	"os/exec"

	"github.com/crewlatch/crewlatch"
	"github.com/crewlatch/crewlatch/messages"
)

// A crew of two lands a plan. A script stands in for the agent, where a real crew has Agent{Host: "claude,codex"}.
func ExampleSystem_RunCrew() {
	dir, err := os.MkdirTemp("", "project")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(dir)
	create := exec.Command("sh", "-ec", `git init -q -b main; git config user.name Example; git config user.email example@example.invalid
printf '[gates.tests]\ncommand = "test ! -e broken"\n[land]\ngate = "tests"\n' >crewlatch.toml; git add -A; git commit -qm Start`)
	if create.Dir = dir; create.Run() != nil {
		panic("the repository could not be made")
	}

	ctx := context.Background()
	sys, err := crewlatch.Open(crewlatch.Options{})
	if err != nil {
		panic(err)
	}
	defer sys.Close()
	s, err := sys.NewSession(crewlatch.SessionOptions{Agent: "lead", Dir: dir})
	if err != nil {
		panic(err)
	}
	if _, err := s.ImportPlan(ctx, []byte("- [ ] Parse\n- [ ] Print (after: Parse)\n"), messages.PlanOptions{}); err != nil {
		panic(err)
	}
	summary, err := sys.RunCrew(ctx, crewlatch.CrewOptions{
		Dir: dir, Agents: 2, Bounds: messages.CrewBounds{CostUSD: 5},
		Agent: crewlatch.Agent{Runner: "head -1 >$CREWLATCH_TASK_ID.txt; echo crewlatch-cost: 0.25"},
	})
	if err != nil {
		panic(err)
	}
	report, err := s.Report(ctx, "12h")
	if err != nil {
		panic(err)
	}
	for _, task := range report.Tasks {
		fmt.Printf("%s is %s after %d lap, +%d, $%.2f\n", task.Title, task.State, task.Laps, task.Change.Added, task.CostUSD)
	}
	fmt.Println(summary.Succeeded(), summary.CostUSD)
	// Output:
	// Parse is done after 1 lap, +1, $0.25
	// Print is done after 1 lap, +1, $0.25
	// true 0.5
}
