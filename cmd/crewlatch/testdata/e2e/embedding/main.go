// Command embedding is a module of its own that embeds crewlatch, and has a crew land a task.
package main

import (
	"context"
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
	sys, err := crewlatch.Open(crewlatch.Options{Dir: "../data"})
	if err != nil {
		return err
	}
	defer sys.Close()
	s, err := sys.NewSession(crewlatch.SessionOptions{Agent: "embedder"})
	if err != nil {
		return err
	}
	if _, err := s.TaskAdd(ctx, messages.TaskAdd{Title: "Greet"}); err != nil {
		return err
	}
	_, err = sys.RunCrew(ctx, crewlatch.CrewOptions{Agent: crewlatch.Agent{Runner: "echo hello >greeting"}})
	return err
}
