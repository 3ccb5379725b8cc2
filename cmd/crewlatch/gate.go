package main

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/crewlatch/crewlatch"
	"github.com/crewlatch/crewlatch/messages"
)

func gateCommand() *cobra.Command {
	return group("gate", "List, try and repin the project's gates", gateListCommand(), gateCheckCommand(), gateRepinCommand())
}

func gateListCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "list", Short: "List the gates of crewlatch.toml", Args: cobra.NoArgs}
	return dataCommand(cmd, func(_ context.Context, s *crewlatch.Session, _ []string) (messages.GateList, error) {
		return s.Gates()
	}, func(list messages.GateList) error {
		return printTable(list.Gates, "This project declares no gates. Add [gates.NAME] to crewlatch.toml.", []string{"GATE", "COMMAND", "PROTECT", "TESTS"},
			func(g messages.Gate) []string {
				return []string{g.Name, g.Command, strings.Join(g.Protect, " "), g.Tests}
			})
	})
}

func gateCheckCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "check NAME", Short: "Try a gate once; exits 0 only if it passes", Args: cobra.ExactArgs(1)}
	return dataCommand(cmd, func(ctx context.Context, s *crewlatch.Session, args []string) (messages.LoopResult, error) {
		gates, err := s.Checks()
		if err != nil {
			return messages.LoopResult{}, err
		}
		check := s.CheckGate
		if hostConversation() != "" {
			check = gates.CheckForAgent
		}
		result, err := check(ctx, args[0])
		showHoldout(ctx, s, result)
		return result, err
	}, func(r messages.LoopResult) error {
		if showFindings(r); r.Succeeded() {
			return nil
		}
		return say("%s did not pass: %s", r.Gate, r.Ledger[len(r.Ledger)-1].Detail)
	})
}

func gateRepinCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "repin NAME", Short: "Accept a gate and its protected files as they are now; asks on the terminal", Args: cobra.ExactArgs(1)}
	return dataCommand(cmd, func(ctx context.Context, s *crewlatch.Session, args []string) (messages.Repinned, error) {
		list, err := s.Gates()
		if err != nil {
			return messages.Repinned{}, err
		}
		i := slices.IndexFunc(list.Gates, func(g messages.Gate) bool { return g.Name == args[0] })
		if i < 0 {
			return messages.Repinned{}, messages.Errorf(messages.NotFound, "there is no gate %q; `crewlatch gate list` shows them", args[0])
		}
		gate := list.Gates[i]
		review, err := s.ReviewRepin(ctx, gate.Name)
		if err != nil {
			return messages.Repinned{}, err
		}
		question := fmt.Sprintf("%sThe gate %s runs `%s` and protects %q.\nAccept it and the files as they are now?", describeChanges(review), gate.Name, oneLine(gate.Command), gate.Protect)
		if err := confirmOnTerminal(ctx, question); err != nil {
			return messages.Repinned{}, err
		}
		return s.Repin(ctx, gate.Name)
	}, func(r messages.Repinned) error {
		if !r.Replaced {
			return say("No pins were held for %s. The next run takes its own.", r.Gate)
		}
		if r.Files == 0 {
			return say("%s now goes by the work tree as it is.", r.Gate)
		}
		return say("%s now pins %d files as they are.", r.Gate, r.Files)
	})
}

// confirmOnTerminal asks the person at the controlling terminal, which no command that crewlatch runs has.
func confirmOnTerminal(ctx context.Context, question string) error {
	tty, err := os.OpenFile("/dev/tty", os.O_RDWR, 0)
	if err != nil {
		return messages.Errorf(messages.Denied, "a person must confirm this at a terminal, and there is none; ask the user to run the command")
	}
	defer tty.Close()
	fmt.Fprint(tty, printable(question), " [y/N] ")
	typed := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(tty).ReadString('\n')
		typed <- strings.ToLower(strings.TrimSpace(line))
	}()
	select {
	case answer := <-typed:
		if answer == "y" || answer == "yes" {
			return nil
		}
	case <-ctx.Done():
	}
	return messages.Errorf(messages.Cancelled, "it was not confirmed, so nothing has changed")
}
