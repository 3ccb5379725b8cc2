package main

import (
	"github.com/spf13/cobra"

	"github.com/crewlatch/crewlatch"
)

type versionInfo struct {
	Version string `json:"version"`
}

func versionCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "version", Short: "Print the version", Args: cobra.NoArgs}
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(*cobra.Command, []string) error {
		return report(*asJSON, versionInfo{crewlatch.Version()}, nil, func(v versionInfo) error { return say("crewlatch %s", v.Version) })
	}
	return cmd
}
