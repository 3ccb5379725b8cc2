package main

import (
	"github.com/spf13/cobra"

	"github.com/crewlatch/crewlatch"
)

func policyFlags(cmd *cobra.Command, opts *crewlatch.SessionOptions) {
	cmd.Flags().BoolVar(&opts.Policy.Governed, "governed", false, "protect the session even without a [policy] table in crewlatch.toml")
	cmd.Flags().StringVar(&opts.Policy.Role, "role", "", "add the rules of [policy.roles.NAME]")
}
