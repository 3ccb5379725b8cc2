package main

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
)

// purposes group the commands in the help, everyday ones first. Each is given by an example, which starts with its name.
var purposes = []struct {
	title    string
	examples []string
}{
	{"Every day", []string{"init", "status", "review", "dashboard --port 7070", "doctor", "demo"}},
	{"Get work done and checked", []string{
		"task import plan.md", "crew --agents 3 --host claude", "report --since 12h", "land fix-parser", "loop list", "gate check tests", "pause --for 2h", "resume",
		"jobs", "run --slot build -- make",
	}},
	{"Talk to agents", []string{
		"peers", `send broadcast "main is frozen"`, "inbox --ack", "locks break src/cart.js", "events --follow", "representative bind --coordinator lead",
	}},
	{"What agents know", []string{"memory search database port", "entity import bug bugs.csv"}},
	{"Share a hub with a team", []string{
		"hub --listen :7443", "tenant create acme", "invite --tenant acme", "join < invitation.txt", "leave", "key list", "audit verify --tenant acme", "cluster status",
	}},
	{"Look after the data", []string{"backup crewlatch.backup", "restore crewlatch.backup", "export > records.jsonl", "clean", "uninstall"}},
	{"For hosts and scripts", []string{"serve --agent builder", "hook --pre-commit", `call recall '{"query":"port"}'`, "version"}},
}

// groupHelp has the root's help list its commands by purpose, and gives each command its example.
func groupHelp(root *cobra.Command) {
	plain := root.UsageFunc()
	for _, purpose := range purposes {
		for _, example := range purpose.examples {
			if cmd := commandOf(root, example); cmd != nil {
				cmd.Example = cmp.Or(cmd.Example, "  crewlatch "+example)
			}
		}
	}
	root.SetUsageFunc(func(cmd *cobra.Command) error {
		if cmd != root {
			return plain(cmd)
		}
		out := cmd.OutOrStderr()
		fmt.Fprintln(out, "Usage:\n  crewlatch COMMAND [flags]")
		for _, purpose := range purposes {
			fmt.Fprintf(out, "\n%s:\n", purpose.title)
			for _, example := range purpose.examples {
				if sub := commandOf(root, example); sub != nil {
					fmt.Fprintf(out, "  %-15s %s\n  %15s   $ crewlatch %s\n", sub.Name(), sub.Short, "", example)
				}
			}
		}
		_, err := fmt.Fprintln(out, "\n`crewlatch COMMAND --help` says more about one, and `crewlatch completion --help` sets up your shell's completion.")
		return err
	})
}

func commandOf(root *cobra.Command, example string) *cobra.Command {
	name, _, _ := strings.Cut(example, " ")
	if at := slices.IndexFunc(root.Commands(), func(cmd *cobra.Command) bool { return cmd.Name() == name }); at >= 0 {
		return root.Commands()[at]
	}
	return nil
}
