package main

import (
	"os"

	"github.com/spf13/cobra"

	"github.com/crewlatch/crewlatch"
)

// toolsKeyVariable is the only source of the key: a flag would show in the process list, and a project's file is shared.
const toolsKeyVariable = "CREWLATCH_TOOLS_KEY"

func generatedFlags(cmd *cobra.Command, opts *crewlatch.SessionOptions) {
	cmd.Flags().StringVar(&opts.Generated.URL, "tools-url", "", "take the generated tools from this server of the retriever API, with the key in $"+toolsKeyVariable)
	cmd.PersistentPreRunE = func(*cobra.Command, []string) error {
		opts.Generated.Key = os.Getenv(toolsKeyVariable)
		return os.Unsetenv(toolsKeyVariable) // Neither the agent's commands nor a hub that this session starts inherit it.
	}
}
