package main

import (
	"github.com/spf13/cobra"

	"github.com/crewlatch/crewlatch"
)

func policyFlags(*cobra.Command, *crewlatch.SessionOptions) {}
