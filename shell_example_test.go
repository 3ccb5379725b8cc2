package crewlatch_test

import (
	"context"
	"fmt"

	"github.com/crewlatch/crewlatch"
	"github.com/crewlatch/crewlatch/messages"
)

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
