package crewlatch_test

import (
	"context"
	"fmt"
	"os"

	"github.com/crewlatch/crewlatch"
)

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
