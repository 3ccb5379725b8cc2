package main

import (
	"github.com/spf13/cobra"

	"github.com/crewlatch/crewlatch"
)

func generatedFlags(*cobra.Command, *crewlatch.SessionOptions) {}
