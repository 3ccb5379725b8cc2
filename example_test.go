package crewlatch_test

import (
	"context"
	"fmt"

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
