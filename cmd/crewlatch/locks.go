package main

import (
	"context"
	"os"
	"path/filepath"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/crewlatch/crewlatch"
	"github.com/crewlatch/crewlatch/messages"
)

func locksCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "locks", Short: "List the locks on files", Args: cobra.NoArgs}
	cmd.AddCommand(breakLockCommand())
	return dataCommand(cmd, func(ctx context.Context, s *crewlatch.Session, _ []string) (messages.LockList, error) {
		return s.Locks(ctx)
	}, func(list messages.LockList) error {
		return printTable(list.Locks, "No locks.", []string{"PATH", "BY", "SINCE", "TOKEN", "UNTIL"}, func(l messages.LockRecord) []string {
			until := "its session ends"
			if !l.ExpiresAt.IsZero() {
				until = localTime(l.ExpiresAt)
			}
			return []string{l.FilePath, l.By, localTime(l.Since), strconv.FormatUint(l.FencingToken, 10), until}
		})
	})
}

func breakLockCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "break PATH", Short: "Free a lock, whoever holds it", Args: cobra.ExactArgs(1)}
	return dataCommand(cmd, func(ctx context.Context, s *crewlatch.Session, args []string) (messages.LockRecord, error) {
		path := args[0]
		if !filepath.IsAbs(path) {
			dir, err := os.Getwd()
			if err != nil {
				return messages.LockRecord{}, err
			}
			path = dir + "/" + path // Join would resolve ".." before the links.
		}
		return s.BreakLock(ctx, path)
	}, func(l messages.LockRecord) error { return say("Broke the lock of %s on %s.", l.By, l.FilePath) })
}
