package main

import (
	"context"
	"io"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"
	"github.com/spf13/cobra"

	"github.com/crewlatch/crewlatch"
	"github.com/crewlatch/crewlatch/messages"
	"github.com/crewlatch/crewlatch/persistence"
)

type backupReport struct {
	File    string `json:"file"`
	Records int    `json:"records"`
}

func backupCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "backup FILE", Short: "Save the whole store while the hub runs", Args: cobra.ExactArgs(1)}
	asJSON := jsonFlag(cmd)
	force := cmd.Flags().Bool("force", false, "replace FILE if it exists")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		records, err := saveBackup(cmd.Context(), args[0], *force)
		return report(*asJSON, backupReport{args[0], records}, err, func(r backupReport) error { return say("Saved %d records in %s.", r.Records, r.File) })
	}
	return cmd
}

// saveBackup replaces the file only with a backup that it has read back whole.
func saveBackup(ctx context.Context, path string, replace bool) (records int, err error) {
	if _, err := os.Lstat(path); err == nil && !replace {
		return 0, messages.Errorf(messages.Denied, "%s exists; name another file, or pass --force to replace it", path)
	}
	sys, err := connect(nil)
	if err != nil {
		return 0, err
	}
	defer sys.Close()
	file, err := renameio.NewPendingFile(path, renameio.WithTempDir(filepath.Dir(path)), renameio.WithStaticPermissions(0o600))
	if err != nil {
		return 0, err
	}
	defer func() { _ = file.Cleanup() }()
	if err := sys.Backup(ctx, file); err != nil {
		return 0, err
	}
	if _, err := file.Seek(0, io.SeekStart); err != nil {
		return 0, err
	}
	if records, err = persistence.CheckBackup(file); err != nil {
		return 0, err
	}
	return records, file.CloseAtomicallyReplace()
}

func restoreCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "restore FILE", Short: "Fill a data directory that has no store from a backup", Args: cobra.ExactArgs(1)}
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		result := backupReport{File: args[0]}
		file, err := os.Open(args[0])
		if err == nil {
			defer file.Close()
			result.Records, err = crewlatch.Restore(cmd.Context(), "", file)
		}
		return report(*asJSON, result, err, func(r backupReport) error { return say("Restored %d records from %s.", r.Records, r.File) })
	}
	return cmd
}

func exportCommand() *cobra.Command {
	var tenant string
	cmd := &cobra.Command{Use: "export", Short: "Print every record as JSON Lines", Args: cobra.NoArgs, RunE: func(cmd *cobra.Command, _ []string) error {
		sys, err := connect(nil)
		if err != nil {
			return err
		}
		defer sys.Close()
		return sys.ExportTenant(cmd.Context(), os.Stdout, tenant)
	}}
	cmd.Flags().StringVar(&tenant, "tenant", messages.LocalTenant, "a tenant of a team hub")
	jsonFlag(cmd) // The output is JSON either way.
	return cmd
}
