package main

import "github.com/spf13/cobra"

func shellCommands() []*cobra.Command { return []*cobra.Command{runCommand(), gateCommand()} }
