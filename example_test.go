package crewlatch_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"os/exec"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/crewlatch/crewlatch"
	"github.com/crewlatch/crewlatch/messages"
)

// orPanic keeps the examples short.
func orPanic[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// One agent waits on a gate that only another can pass.
func Example() {
	ctx := context.Background()
	sys := orPanic(crewlatch.Open(crewlatch.Options{})) // in memory; set Dir to keep the data
	defer sys.Close()
	a := orPanic(sys.NewSession(crewlatch.SessionOptions{Agent: "a"}))
	b := orPanic(sys.NewSession(crewlatch.SessionOptions{Agent: "b"}))

	ended := make(chan messages.LoopResult)
	go func() { ended <- orPanic(a.LoopRun(ctx, messages.LoopRun{Name: "ship", GateQuery: "build passed"})) }()
	orPanic(b.Remember(ctx, messages.Remember{Content: "The build passed on main"}))

	run := <-ended
	fmt.Println(run.Status, run.Reason, run.Evidence.Author)
	// Output: DONE gate-passed b
}

// The runner claims to be done on every lap. Only the gate decides.
func ExampleSession_Drive() {
	sys := orPanic(crewlatch.Open(crewlatch.Options{}))
	defer sys.Close()
	s := orPanic(sys.NewSession(crewlatch.SessionOptions{Agent: "fixer"}))

	failing := 3
	run := orPanic(s.Drive(context.Background(), crewlatch.Loop{
		Name:   "green",
		Bounds: messages.Bounds{MaxIterations: 5},
		Runner: func(context.Context, crewlatch.Turn) (crewlatch.Report, error) {
			failing--
			return crewlatch.Report{ClaimedDone: true, Changed: true}, nil
		},
		Gate: func(context.Context, crewlatch.Turn) (crewlatch.Verdict, error) {
			return crewlatch.Verdict{Passed: failing == 0, Detail: fmt.Sprint(failing, " failing")}, nil
		},
	}))
	for _, row := range run.Ledger {
		fmt.Println(row.Lap, row.Decision, row.Detail)
	}
	// Output:
	// 1 continue 2 failing
	// 2 continue 1 failing
	// 3 done 0 failing
}

// A tool of your own, served over MCP on a transport of your choice.
func ExampleNewTool() {
	type args struct {
		Name string `json:"name" required:"true"`
	}
	type greeting struct {
		Text string `json:"text"`
	}
	greet := crewlatch.NewTool(crewlatch.ToolInfo{Name: "greet", Description: "Say hello.", ReadOnly: true},
		func(_ context.Context, call crewlatch.ToolCall, a args) (greeting, error) {
			return greeting{call.Agent() + " greets " + a.Name}, nil
		})

	ctx := context.Background()
	sys := orPanic(crewlatch.Open(crewlatch.Options{}))
	defer sys.Close()
	s := orPanic(sys.NewSession(crewlatch.SessionOptions{Agent: "host", Tools: []crewlatch.Tool{greet}}))
	serverEnd, clientEnd := mcp.NewInMemoryTransports()
	served := make(chan error)
	go func() { served <- s.ServeMCP(ctx, serverEnd) }()

	client := orPanic(mcp.NewClient(&mcp.Implementation{Name: "example"}, nil).Connect(ctx, clientEnd, nil))
	result := orPanic(client.CallTool(ctx, &mcp.CallToolParams{Name: "greet", Arguments: args{"you"}}))
	fmt.Println(result.Content[0].(*mcp.TextContent).Text)
	fmt.Println(client.Close(), <-served)
	// Output:
	// {"ok":true,"text":"host greets you"}
	// <nil> <nil>
}

// One agent imports a table, and another queries it with a tool that was generated for it.
func ExampleSession_EntityImport() {
	ctx := context.Background()
	sys := orPanic(crewlatch.Open(crewlatch.Options{}))
	defer sys.Close()
	planner := orPanic(sys.NewSession(crewlatch.SessionOptions{Agent: "planner"}))
	worker := orPanic(sys.NewSession(crewlatch.SessionOptions{Agent: "worker"}))

	file := strings.NewReader("id,title,done\n1,Fix the login,true\n2,Write the manual,false\n")
	orPanic(planner.EntityImport(ctx, "ticket", file, messages.ImportOptions{}))
	type ticket struct {
		Title string `json:"title"`
		Done  bool   `json:"done"`
	}
	records := orPanic(messages.NewRecords(ticket{Title: "Tag the release"}))
	orPanic(planner.EntityPut(ctx, messages.EntityPut{Entity: "ticket", Records: records}))

	open := orPanic(worker.Call(ctx, "cr_filter_ticket_by_done", map[string]bool{"done": false}))
	fmt.Println(string(open))
	// Output:
	// {"ok":true,"results":[{"id":2,"title":"Write the manual","done":false},{"id":3,"title":"Tag the release","done":false}],"meta":{"total_count":2,"limit":20,"offset":0}}
}

// The runner first adds a test of its own, which fails the lap, and then does the work.
func ExampleSession_DriveCommand() {
	dir, err := os.MkdirTemp("", "project")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(dir)
	sys, err := crewlatch.Open(crewlatch.Options{})
	if err != nil {
		panic(err)
	}
	defer sys.Close()
	s, err := sys.NewSession(crewlatch.SessionOptions{Agent: "coder", Dir: dir})
	if err != nil {
		panic(err)
	}
	result, err := s.DriveCommand(context.Background(), crewlatch.CommandLoop{
		Name: "fix", GateCommand: "test -e fixed", Protect: []string{"*_test.sh"},
		Runner: "if grep -q tampered; then rm easy_test.sh; touch fixed; else touch easy_test.sh; fi",
	})
	if err != nil {
		panic(err)
	}
	for _, lap := range result.Ledger {
		fmt.Println(lap.Decision, "-", lap.Detail)
	}
	// Output:
	// continue - tampered: easy_test.sh (added)
	// done - the gate passed
}

// A real program calls crewlatch.ServeHelper first in main, so that its commands have a helper.
func ExampleSession_ShellRun() {
	sys, err := crewlatch.Open(crewlatch.Options{})
	if err != nil {
		panic(err)
	}
	defer sys.Close()
	s, err := sys.NewSession(crewlatch.SessionOptions{Agent: "builder"})
	if err != nil {
		panic(err)
	}
	r, err := s.ShellRun(context.Background(), messages.ShellRun{Command: "tr a-z A-Z; exit 3", Stdin: "hello"})
	if err != nil {
		panic(err)
	}
	fmt.Println(r.State, *r.ExitCode, r.Output)
	// Output: completed 3 HELLO
}

func ExampleSession_ServeDashboard() {
	sys, err := crewlatch.Open(crewlatch.Options{})
	if err != nil {
		log.Fatal(err)
	}
	defer sys.Close()
	viewer, _ := sys.NewSession(crewlatch.SessionOptions{Agent: "dashboard", Beside: true})

	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	err = viewer.ServeDashboard(ctx, crewlatch.DashboardOptions{Ready: func(url, _ string) {
		fmt.Println(strings.HasPrefix(url, "http://127.0.0.1:"))
		stop() // A real program shows the URL and goes on serving.
	}})
	fmt.Println(err)
	// Output:
	// true
	// <nil>
}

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
