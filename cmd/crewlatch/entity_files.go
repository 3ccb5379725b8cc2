package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"

	"github.com/google/renameio/v2"
	"github.com/spf13/cobra"

	"github.com/crewlatch/crewlatch"
	"github.com/crewlatch/crewlatch/messages"
)

// importProgressInterval is the time between two lines of an import's progress.
const importProgressInterval = 500 * time.Millisecond

func entityImportCommand() *cobra.Command {
	var opts messages.ImportOptions
	cmd := &cobra.Command{
		Use:   "import NAME FILE",
		Short: "Load CSV, TSV, JSON or JSON Lines, all or nothing; - reads standard input",
		Args:  cobra.MatchAll(cobra.ExactArgs(2), func(*cobra.Command, []string) error { return opts.Validate() }),
	}
	cmd.Flags().StringVar(&opts.DateOrder, "date-order", "", "dmy or mdy, for dates like 01/02/2025")
	cmd.Flags().StringVar(&opts.Decimal, "decimal", "", "point or comma, for numbers like 1,234")
	cmd.Flags().StringVar(&opts.Encoding, "encoding", "", "the encoding of a file that is not UTF-8, such as windows-1251 or shift_jis")
	return dataCommand(cmd, func(ctx context.Context, s *crewlatch.Session, args []string) (done messages.Imported, err error) {
		file := os.Stdin
		if args[1] != "-" {
			if file, err = os.Open(args[1]); err != nil {
				return done, messages.Errorf(messages.InvalidInput, "%v", err)
			}
			defer file.Close()
		}
		report, stop := showImportProgress()
		defer stop()
		return s.EntityImport(crewlatch.WithProgress(ctx, report), args[0], file, opts)
	}, showImported)
}

// showImportProgress prints the latest report at intervals, so a quick import prints none.
func showImportProgress() (report func(string), stop func()) {
	var latest atomic.Pointer[string]
	latest.Store(new("reading the file"))
	stopped := make(chan struct{})
	go func() {
		for tick := time.Tick(importProgressInterval); ; {
			select {
			case <-stopped:
				return
			case <-tick:
				if text := latest.Swap(nil); text != nil {
					fmt.Fprintln(os.Stderr, *text)
				}
			}
		}
	}()
	return func(text string) { latest.Store(&text) }, func() { stopped <- struct{}{} }
}

func showImported(done messages.Imported) error {
	lines := done.Notes
	if done.Inferred != nil {
		lines = append(lines, "Inferred this declaration; to change it, edit this line and run it:",
			"crewlatch entity declare "+done.Entity+" "+spellEntityFields(done.Inferred))
	}
	if done.Undeclared != nil {
		lines = append(lines, "Stored, but hidden until declared: "+strings.Join(done.Undeclared, ", "))
	}
	for _, line := range lines {
		if err := say("%s", line); err != nil {
			return err
		}
	}
	return say("Imported into %s: %d created, %d updated, %d in all.", done.Entity, done.Created, done.Updated, done.Records)
}

func entityExportCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "export NAME [FILE]", Short: "Write an entity's records to a file or standard output", Args: cobra.RangeArgs(1, 2)}
	named := cmd.Flags().String("format", "", "csv, tsv, json or jsonl (default: by the file's extension, else csv)")
	asJSON := cmd.Flags().Bool("json", false, "the same as --format json")
	cmd.MarkFlagsMutuallyExclusive("format", "json")
	return asAgent(cmd, func(ctx context.Context, s *crewlatch.Session, args []string) error {
		path := append(args, "-")[1]
		format := messages.ExportFormat(strings.ToLower(*named))
		switch extension := strings.ToLower(strings.TrimPrefix(filepath.Ext(path), ".")); {
		case *asJSON:
			format = messages.ExportJSON
		case format != "":
		case extension == "ndjson":
			format = messages.ExportJSONLines
		case extension == "" || extension == "txt":
			format = messages.ExportCSV
		default:
			format = messages.ExportFormat(extension)
		}
		if err := format.Validate(); err != nil {
			return usageError{err}
		}
		return writeExport(path, func(out io.Writer) (int, error) { return s.EntityExport(ctx, args[0], out, format) })
	})
}

// writeExport replaces a file only once the whole export has succeeded.
func writeExport(path string, export func(io.Writer) (int, error)) error {
	if path == "-" {
		return streamExport(os.Stdout, export)
	}
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() { // A pipe or a device is written to, not replaced.
		stream, err := os.OpenFile(path, os.O_WRONLY, 0)
		if err != nil {
			return err
		}
		defer stream.Close()
		return streamExport(stream, export)
	}
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	file, err := renameio.NewPendingFile(path, renameio.WithPermissions(0o666), renameio.WithExistingPermissions(), renameio.WithTempDir(filepath.Dir(path)))
	if err != nil {
		return err
	}
	defer func() { _ = file.Cleanup() }()
	records, err := export(file)
	if err == nil {
		err = file.CloseAtomicallyReplace()
	}
	if err != nil {
		return err
	}
	return say("Records written to %s: %d.", path, records)
}

// streamExport spells out control characters for a terminal, and for nothing else.
func streamExport(out *os.File, export func(io.Writer) (int, error)) error {
	if info, err := out.Stat(); err != nil || info.Mode()&os.ModeCharDevice == 0 {
		_, err := export(out)
		return err
	}
	var text strings.Builder
	if _, err := export(&text); err != nil {
		return err
	}
	_, err := io.WriteString(out, printable(text.String()))
	return err
}
