package main

import (
	"fmt"
	"os"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"

	"github.com/spf13/cobra"

	"github.com/crewlatch/crewlatch/messages"
	"github.com/crewlatch/crewlatch/transport/tools"
)

func jsonFlag(cmd *cobra.Command) *bool {
	return cmd.Flags().Bool("json", false, "print the result as one JSON object")
}

// report prints a result with show, or as JSON in the shape of a tool's result.
// A result that has a Succeeded method sets the exit code with it.
func report[R any](asJSON bool, result R, err error, show func(R) error) error {
	switch {
	case err != nil && !asJSON:
		return err
	case err != nil:
		return printResult(tools.Failure(err).JSON())
	case asJSON:
		err = printResult(tools.Result{Value: result}.JSON())
	default:
		err = show(result)
	}
	if judged, ok := any(result).(interface{ Succeeded() bool }); ok && err == nil && !judged.Succeeded() {
		return exitStatus(exitFailure)
	}
	return err
}

// printResult prints a tool's result. JSON escapes the C0 controls itself; the others are escaped here.
func printResult(object []byte, ok bool) error {
	if _, err := fmt.Println(printable(string(object))); err != nil {
		return err
	}
	if !ok {
		return exitStatus(exitFailure)
	}
	return nil
}

// printable spells out the characters with which an agent's text could steer a terminal. It keeps newlines and tabs.
func printable(text string) string {
	var out strings.Builder
	for _, r := range text {
		if r != '\n' && r != '\t' && (unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r)) {
			fmt.Fprintf(&out, `\u%04x`, r)
		} else {
			out.WriteRune(r)
		}
	}
	return out.String()
}

// oneLine is printable for a text that must stay in its line or cell.
func oneLine(text string) string { return printable(strings.Join(strings.Fields(text), " ")) }

// say prints one line, which may hold agents' text.
func say(format string, args ...any) error {
	_, err := fmt.Println(oneLine(fmt.Sprintf(format, args...)))
	return err
}

// maxCell is in bytes. --json has the whole text.
const maxCell = 200

// printTable prints a row for each item under the header, or the text for none.
func printTable[T any](items []T, none string, header []string, row func(T) []string) error {
	if len(items) == 0 {
		return say("%s", none)
	}
	w := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(w, strings.Join(header, "\t"))
	for _, item := range items {
		cells := row(item)
		for i, cell := range cells {
			cells[i] = oneLine(messages.Clip(cell, maxCell))
		}
		fmt.Fprintln(w, strings.Join(cells, "\t"))
	}
	return w.Flush()
}

func localTime(t time.Time) string { return t.Local().Format(time.DateTime) }

// indented returns an agent's text as whole lines that cannot pass for a heading.
func indented(text string) string {
	return "    " + strings.ReplaceAll(printable(strings.TrimRight(text, "\n")), "\n", "\n    ") + "\n"
}
