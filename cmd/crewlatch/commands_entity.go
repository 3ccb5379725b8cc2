package main

import "github.com/spf13/cobra"

func entityCommands() []*cobra.Command { return nil }
