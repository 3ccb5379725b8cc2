// Command embedding is a module of its own that embeds crewlatch.
package main

import (
	"context"
	"fmt"
	"log"

	"github.com/crewlatch/crewlatch"
	"github.com/crewlatch/crewlatch/messages"
)

func main() {
	crewlatch.ServeHelper()
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	sys, err := crewlatch.Open(crewlatch.Options{})
	if err != nil {
		return err
	}
	defer sys.Close()
	s, err := sys.NewSession(crewlatch.SessionOptions{Agent: "embedder"})
	if err != nil {
		return err
	}
	result, err := s.Drive(ctx, crewlatch.Loop{Name: "greet", Gate: func(ctx context.Context, _ crewlatch.Turn) (crewlatch.Verdict, error) {
		ran, err := s.ShellRun(ctx, messages.ShellRun{Command: "printf hello"})
		return crewlatch.Verdict{Passed: ran.Notice == "", Detail: ran.Output}, err
	}})
	if err != nil {
		return err
	}
	fmt.Println(result.Status, result.Ledger[0].Detail)
	return nil
}
