package main

import (
	"context"
	"os"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"github.com/crewlatch/crewlatch"
	"github.com/crewlatch/crewlatch/actors/session/loop"
	"github.com/crewlatch/crewlatch/internal/project"
	"github.com/crewlatch/crewlatch/messages"
)

func pauseCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "pause", Short: "Switch the checks at stops off for this work tree; needs a terminal", Args: cobra.NoArgs}
	length := cmd.Flags().Duration("for", 0, "switch them on again after this long, such as 2h")
	return dataCommand(cmd, func(ctx context.Context, s *crewlatch.Session, _ []string) (messages.Pause, error) {
		if cmd.Flags().Changed("for") && *length <= 0 {
			return messages.Pause{}, messages.Errorf(messages.InvalidInput, "--for is %s; give a time above 0, such as 2h", *length)
		}
		gates, err := checksOnTerminal(s)
		if err != nil {
			return messages.Pause{}, err
		}
		return gates.Pause(ctx, *length)
	}, func(p messages.Pause) error { return say("The %s.", loop.DescribePause(p)) })
}

func resumeCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "resume", Short: "Switch the checks at stops on again, and list the tests that changed; needs a terminal", Args: cobra.NoArgs}
	return dataCommand(cmd, func(ctx context.Context, s *crewlatch.Session, _ []string) (messages.Resumed, error) {
		gates, err := checksOnTerminal(s)
		if err != nil {
			return messages.Resumed{}, err
		}
		return gates.Resume(ctx)
	}, func(r messages.Resumed) error {
		if !r.WasPaused {
			return say("The checks at stops were not paused.")
		}
		if err := say("Stops are checked again."); err != nil {
			return err
		}
		err := printTable(r.Changed, "No test or protected file has changed meanwhile.", []string{"MEANWHILE", "TEST OR PROTECTED FILE"},
			func(f messages.FileChange) []string { return []string{f.How, f.Path} })
		if err != nil || len(r.Changed) == 0 {
			return err
		}
		return say("Where an agent changed one, its old version still counts. `crewlatch gate repin NAME` shows the diff and accepts it.")
	})
}

// checksOnTerminal is for a command that a person has typed. An agent's shell may share the host's terminal, but does not read from it.
func checksOnTerminal(s *crewlatch.Session) (*loop.Gates, error) {
	tty, err := os.Open("/dev/tty")
	if err == nil {
		defer tty.Close()
	}
	if err != nil || !readsTerminal() {
		return nil, messages.Errorf(messages.Denied, "a person must do this at a terminal, and there is none; ask the user to run the command")
	}
	return s.Checks()
}

// pauseHere returns the pause of the work tree that the command runs in, if there is one.
func pauseHere(ctx context.Context, sys *crewlatch.System) *messages.Pause {
	ctx, cancel := context.WithTimeout(ctx, messages.ReachTimeout)
	defer cancel()
	here, err := project.Find(".")
	if err != nil {
		return nil
	}
	a, _ := sys.Hook(ctx, messages.Hook{Kind: messages.HookStatus, Origin: messages.HookOrigin{Project: here.ID, Root: here.Root}}) // Some keys may not ask.
	return a.Pause
}

func readsTerminal() bool {
	_, err := unix.IoctlGetWinsize(int(os.Stdin.Fd()), unix.TIOCGWINSZ)
	return err == nil
}
