package main

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/crewlatch/crewlatch"
	"github.com/crewlatch/crewlatch/messages"
)

// maxReportTitle and maxReportDetail are in bytes. --json has the whole text.
const maxReportTitle, maxReportDetail = 60, 300

func reportCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "report", Short: "Print, as Markdown, what needs you, what deserves a look, and what each task took",
		Example: "  crewlatch report --since 12h", Args: cobra.NoArgs,
	}
	since := cmd.Flags().String("since", "", "only the work since an ISO time, or an age like 12h")
	return dataCommand(cmd, func(ctx context.Context, s *crewlatch.Session, _ []string) (messages.Report, error) {
		return s.Report(ctx, messages.Since(*since))
	}, func(r messages.Report) error {
		_, err := fmt.Print(describeReport(r))
		return err
	})
}

func roundSeconds(s float64) string {
	return time.Duration(s * float64(time.Second)).Round(time.Second).String()
}

func dollars(usd float64) string {
	if usd < 0.005 {
		return "under $0.01"
	}
	return fmt.Sprintf("$%.2f", usd)
}

// markdownText keeps an agent's text from becoming a link, a tag or another cell.
func markdownText(text string, most int) string {
	escape := strings.NewReplacer(`\`, `\\`, "|", `\|`, "<", `\<`, "[", `\[`, "*", `\*`, "_", `\_`, "`", "\\`", "~", `\~`, "&", `\&`)
	return escape.Replace(oneLine(messages.Clip(text, most)))
}

func describeReport(r messages.Report) string {
	text := "# Report"
	if !r.Since.IsZero() {
		text += " since " + localTime(r.Since)
	}
	text += "\n\nTasks: " + cmp.Or(countStates(r.States), "none") + ".\n"
	section := func(heading string, lines []string) {
		if len(lines) > 0 {
			text += "\n## " + heading + "\n\n" + strings.Join(lines, "\n") + "\n"
		}
	}
	section("Needs you", needsLines(r))
	var looks, pauses []string
	for _, t := range r.Tasks {
		for _, c := range t.Concerns {
			looks = append(looks, fmt.Sprintf("- %s %s. **%s**: %s", t.ID, markdownText(t.Title, maxReportTitle), c.Kind, markdownText(c.Detail, maxReportDetail)))
		}
	}
	section("Deserves a look", looks)
	section("Tasks", taskLines(r))
	for _, p := range r.Pauses {
		pauses = append(pauses, fmt.Sprintf("- %s, for %s: %s", localTime(p.Began), roundSeconds(p.Ended.Sub(p.Began).Seconds()), markdownText(p.Reason, maxReportDetail)))
	}
	section("Pauses", pauses)
	return text
}

func needsLines(r messages.Report) (lines []string) {
	for _, item := range r.NeedsYou {
		subject := item.Subject + " " + markdownText(item.Title, maxReportTitle)
		for _, t := range r.Tasks {
			if t.Landing == item.Subject {
				subject = fmt.Sprintf("%s %s (%s)", t.ID, markdownText(t.Title, maxReportTitle), item.Subject)
			}
		}
		if item.Kind == messages.ItemMail {
			subject = markdownText(item.Title, maxReportTitle)
		}
		lines = append(lines, fmt.Sprintf("- %s. **%s**: %s", subject, item.Kind, markdownText(item.Detail, maxReportDetail)))
	}
	if lines == nil {
		return nil
	}
	return append(lines, "", "`crewlatch review` goes through these.")
}

// reportHeader names the cells of reportCells. Those from firstNumber on are aligned to the right.
var reportHeader = []string{"Task", "State", "Tests added", "Change", "Laps", "Time", "Tokens", "Cost"}

const firstNumber = 2

// reportCells leaves empty what is not known.
func reportCells(name, state string, t messages.TaskReport) []string {
	var tests, change, laps, took, tokens, cost string
	if t.TestsAdded != nil {
		tests = strconv.Itoa(*t.TestsAdded)
	}
	if c := t.Change; c != nil {
		change = strings.Replace(fmt.Sprintf("+%d -%d in %d files", c.Added, c.Removed, c.Files), " 1 files", " 1 file", 1)
	}
	if t.TimeS > 0 {
		laps, took, tokens = strconv.Itoa(t.Laps), roundSeconds(t.TimeS), strconv.FormatInt(t.Tokens, 10)
	}
	if t.CostUSD > 0 {
		cost = dollars(t.CostUSD)
	}
	return []string{name, state, tests, change, laps, took, tokens, cost}
}

func taskLines(r messages.Report) []string {
	if len(r.Tasks) == 0 {
		return []string{"No task was worked on."}
	}
	rows, total := [][]string{reportHeader}, messages.TaskReport{Effort: r.Total}
	for _, t := range r.Tasks {
		rows = append(rows, reportCells(t.ID+" "+markdownText(t.Title, maxReportTitle), stateOf(t.Task), t))
		if t.TestsAdded != nil {
			total.TestsAdded = new(*t.TestsAdded + *cmp.Or(total.TestsAdded, new(0)))
		}
		if c, sum := t.Change, cmp.Or(total.Change, &messages.ChangeSize{}); c != nil {
			total.Change = &messages.ChangeSize{Files: sum.Files + c.Files, Added: sum.Added + c.Added, Removed: sum.Removed + c.Removed}
		}
	}
	lines := markdownTable(append(rows, reportCells("**Total**", "", total)))
	if r.LeftOut > 0 {
		lines = append(lines, "", fmt.Sprintf("The %d oldest tasks are left out, and count only towards laps, time, tokens and cost.", r.LeftOut))
	}
	if phases := describePhases(r.Total); phases != "" {
		lines = append(lines, "", "The workers' time: "+phases+".")
	}
	if r.Total.Unpriced > 0 {
		lines = append(lines, "", fmt.Sprintf("No cost was reported for %d of the tokens.", r.Total.Unpriced))
	}
	return lines
}

// markdownTable pads the cells, so that the table can also be read as it is. The first row is its header.
func markdownTable(rows [][]string) (lines []string) {
	widths, rule := make([]int, len(rows[0])), "|"
	for i := range widths {
		for _, row := range rows {
			widths[i] = max(widths[i], utf8.RuneCountInString(row[i]))
		}
		if rule += strings.Repeat("-", widths[i]+1); i < firstNumber {
			rule, widths[i] = rule+"-|", -widths[i]
		} else {
			rule += ":|"
		}
	}
	for n, row := range rows {
		line := "|"
		for i, cell := range row {
			line += fmt.Sprintf(" %*s |", widths[i], cell)
		}
		if lines = append(lines, line); n == 0 {
			lines = append(lines, rule)
		}
	}
	return lines
}

func describePhases(e messages.Effort) string {
	var parts []string
	for _, phase := range []messages.Phase{
		messages.PhasePreparing, messages.PhaseAgent, messages.PhaseGate, messages.PhaseQueue, messages.PhaseWaiting, messages.PhasePaused,
	} {
		if s, spent := e.PhaseS[phase]; spent {
			parts = append(parts, string(phase)+" "+roundSeconds(s))
		}
	}
	return strings.Join(parts, ", ")
}

// shownTask is a whole task with its row of the report.
type shownTask struct {
	messages.Task
	Report messages.TaskReport `json:"report"`
	Spans  []messages.Span     `json:"spans,omitempty"`
}

func withWork(ctx context.Context, s *crewlatch.Session, task messages.Task) (shownTask, error) {
	row, spans, err := s.ReportTask(ctx, task)
	return shownTask{task, row, spans}, err
}

// showWork prints that row, the task's laps, and how to go on with its conversations.
func (w shownTask) showWork() {
	for i, cell := range reportCells("", "", w.Report)[firstNumber:] {
		if name := reportHeader[firstNumber+i]; name == "Time" && cell != "" {
			field(name, cell+" ("+describePhases(w.Report.Effort)+")")
		} else {
			field(name, cell)
		}
	}
	for _, c := range w.Report.Concerns {
		field("Look", string(c.Kind)+": "+c.Detail)
	}
	for _, span := range w.Spans {
		if span.Outcome != "" && !span.Void {
			field("Lap "+strconv.Itoa(span.Lap), fmt.Sprintf("%s, %s: %s", localTime(span.Ended), span.Worker, messages.Clip(span.Outcome, maxReportDetail)))
		}
	}
	for _, c := range w.Report.Conversations {
		field("Resume", c.Resume+" (in "+c.Dir+")")
	}
}
