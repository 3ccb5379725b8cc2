package main

import (
	"fmt"

	"github.com/crewlatch/crewlatch/transport/retriever"
)

// checkWitness fails for each outside server of generated tools that has diverged.
func (d *diagnosis) checkWitness(home string) {
	for _, found := range retriever.Divergences(home) {
		d.add("witness", "", fmt.Errorf("at %s, %s did not know a head of its own audit chain", localTime(found.At), found.Server),
			"Ask its operator whether it was rolled back or replaced. To accept its state, delete "+found.File+".")
	}
}
