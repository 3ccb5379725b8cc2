package main

import (
	"github.com/spf13/cobra"

	"github.com/crewlatch/crewlatch"
)

func shellFlags(*cobra.Command, *crewlatch.SessionOptions) {}
