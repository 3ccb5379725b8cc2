package main

import (
	"context"
	"fmt"
	"os"
	"strings"

	"github.com/crewlatch/crewlatch"
	"github.com/crewlatch/crewlatch/actors/session/loop"
	"github.com/crewlatch/crewlatch/messages"
)

// listLine is a line that names some things, or nothing if there are none.
func listLine(label string, names []string) string {
	if len(names) == 0 {
		return ""
	}
	return label + ": " + oneLine(strings.Join(names, ", ")) + "\n"
}

func describeFlag(f messages.Flag) string {
	return fmt.Sprintf("Look at %s:%d, since %s: %s\n", oneLine(f.File), f.Line, oneLine(f.Reason), oneLine(f.Text))
}

// describeFindings returns whole lines on what a gate found, but for its failures.
func describeFindings(r messages.LoopResult) string {
	var text strings.Builder
	if p := r.Pass; p != nil {
		fmt.Fprintf(&text, "`%s` passed on tree %s.", oneLine(p.Command), p.Tree)
		if r.Tests == nil || p.Protected > 1 {
			fmt.Fprintf(&text, " Protected files: %d, pinned at %s.", p.Protected, localTime(p.PinnedAt))
		}
		text.WriteString("\n" + listLine("These already differed from HEAD then", p.Uncommitted) + listLine("These protect globs matched no file", p.Unmatched))
		if p.Proof != nil && p.Proof.Kind != messages.ProofUnknown {
			text.WriteString("Proof: " + oneLine(p.Proof.String()) + "\n" + listLine("Lines that the new tests never reach", p.Proof.Uncovered))
		}
		for _, f := range p.Flags {
			text.WriteString(describeFlag(f))
		}
	}
	if t := r.Tests; t != nil {
		fmt.Fprintf(&text, "Tests: %d ran, %d passed.\n", t.Ran, t.Passed)
		text.WriteString(listLine("Added", t.Added) + listLine("Added and skipped", t.Skipped) + listLine("Changed test files", t.Changed))
		text.WriteString(listLine("Known to fail", t.Known) + listLine("Flaky", t.Flaky))
	}
	text.WriteString(listLine("Written by the gate's command", r.GateWrote))
	for _, warning := range r.Warnings {
		text.WriteString("Warning: " + oneLine(warning) + "\n")
	}
	return text.String()
}

func showFindings(r messages.LoopResult) {
	if failures := loop.Explain(r.GateOutput, r.Tests); failures != "" {
		fmt.Println(printable(strings.TrimSuffix(failures, "\n")))
	}
	fmt.Print(describeFindings(r))
}

// describeChanges returns whole lines with the changed files and their diff.
func describeChanges(r messages.Review) string {
	if r.NoDiff != "" {
		return r.NoDiff + "\n"
	}
	var text strings.Builder
	fmt.Fprintf(&text, "%s\n%d file(s) changed in %s\n", r.Diff, len(r.Files), oneLine(r.Dir))
	for _, f := range r.Files {
		fmt.Fprintf(&text, "  %-7s %s%s\n", f.How, oneLine(f.Path), map[bool]string{true: " (test or protected)"}[f.Test])
	}
	return text.String()
}

// describeReview ends with what matters most, since a long diff scrolls away.
func describeReview(r messages.Review) string {
	text := describeChanges(r) + describeFindings(*r.Run)
	if r.Dispute != "" {
		if r.Run.Tests != nil {
			text += listLine("These do not run, and approval retires them", r.Run.Tests.Missing)
		}
		text += "The agent disputes a test: " + r.Dispute + "\n"
	}
	return text
}

// showHoldout shows what the held-out tests printed, on the terminal alone: an agent's commands have none.
func showHoldout(ctx context.Context, s *crewlatch.Session, r messages.LoopResult) {
	if r.Tests == nil || r.Tests.HoldoutFailed == 0 {
		return
	}
	tty, err := os.OpenFile("/dev/tty", os.O_WRONLY, 0)
	if err != nil {
		return
	}
	defer tty.Close()
	if review, err := s.Review(ctx, r.RunID); err == nil {
		fmt.Fprintln(tty, "The held-out tests:\n"+printable(review.HoldoutOutput))
	}
}
