// Package reporting writes a report on tasks as Markdown, for the terminal and for pull requests.
package reporting

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/crewlatch/crewlatch/messages"
)

// maxTitle is in bytes.
const maxTitle = 60

// MaxDetail is how many bytes of a reason are shown.
const MaxDetail = 300

// State returns a task's state, which never shows unverified work as plainly done.
func State(t messages.Task) string {
	if t.Unverified {
		return string(t.State) + " (unverified)"
	}
	return string(t.State)
}

// States counts tasks by their states.
func States(states map[messages.TaskState]int) string {
	var counts []string
	for _, state := range messages.TaskStates {
		if states[state] > 0 {
			counts = append(counts, fmt.Sprintf("%d %s", states[state], state))
		}
	}
	return strings.Join(counts, ", ")
}

func localTime(t time.Time) string { return t.Local().Format(time.DateTime) }

// Seconds returns a time to the second.
func Seconds(s float64) string {
	return time.Duration(s * float64(time.Second)).Round(time.Second).String()
}

// Dollars returns a cost to the cent.
func Dollars(usd float64) string {
	if usd < 0.005 {
		return "under $0.01"
	}
	return fmt.Sprintf("$%.2f", usd)
}

// markdownText keeps an agent's text from becoming a link, a tag or another cell.
func markdownText(text string, most int) string {
	escape := strings.NewReplacer(`\`, `\\`, "|", `\|`, "<", `\<`, "[", `\[`, "*", `\*`, "_", `\_`, "`", "\\`", "~", `\~`, "&", `\&`)
	unprintable := func(r rune) bool {
		return unicode.IsSpace(r) || unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r)
	}
	return escape.Replace(strings.Join(strings.FieldsFunc(messages.Clip(text, most), unprintable), " "))
}

// Markdown returns the whole report.
func Markdown(r messages.Report) string {
	text := "# Report"
	if !r.Since.IsZero() {
		text += " since " + localTime(r.Since)
	}
	text += "\n\nTasks: " + cmp.Or(States(r.States), "none") + ".\n"
	section := func(heading string, lines []string) {
		if len(lines) > 0 {
			text += "\n## " + heading + "\n\n" + strings.Join(lines, "\n") + "\n"
		}
	}
	section("Needs you", needsLines(r))
	var looks, pauses []string
	for _, t := range r.Tasks {
		for _, c := range t.Concerns {
			looks = append(looks, fmt.Sprintf("- %s %s. **%s**: %s", t.ID, markdownText(t.Title, maxTitle), c.Kind, markdownText(c.Detail, MaxDetail)))
		}
	}
	section("Deserves a look", looks)
	section("Tasks", taskLines(r))
	for _, p := range r.Pauses {
		pauses = append(pauses, fmt.Sprintf("- %s, for %s: %s", localTime(p.Began), Seconds(p.Ended.Sub(p.Began).Seconds()), markdownText(p.Reason, MaxDetail)))
	}
	section("Pauses", pauses)
	return text
}

func needsLines(r messages.Report) (lines []string) {
	for _, item := range r.NeedsYou {
		subject := item.Subject + " " + markdownText(item.Title, maxTitle)
		for _, t := range r.Tasks {
			if t.Landing == item.Subject {
				subject = fmt.Sprintf("%s %s (%s)", t.ID, markdownText(t.Title, maxTitle), item.Subject)
			}
		}
		if item.Kind == messages.ItemMail {
			subject = markdownText(item.Title, maxTitle)
		}
		lines = append(lines, fmt.Sprintf("- %s. **%s**: %s", subject, item.Kind, markdownText(item.Detail, MaxDetail)))
	}
	if lines == nil {
		return nil
	}
	return append(lines, "", "`crewlatch review` goes through these.")
}

// Header names the cells of Cells. Those from FirstNumber on are aligned to the right.
var Header = []string{"Task", "State", "Proof", "Tests added", "Change", "Laps", "Time", "Tokens", "Cost"}

// FirstNumber is the index of the first cell that holds a number.
const FirstNumber = 3

// Cells leaves empty what is not known.
func Cells(name, state string, t messages.TaskReport) []string {
	var tests, change, laps, took, tokens, cost string
	if t.TestsAdded != nil {
		tests = strconv.Itoa(*t.TestsAdded)
	}
	if c := t.Change; c != nil {
		change = strings.Replace(fmt.Sprintf("+%d -%d in %d files", c.Added, c.Removed, c.Files), " 1 files", " 1 file", 1)
	}
	if t.TimeS > 0 {
		laps, took, tokens = strconv.Itoa(t.Laps), Seconds(t.TimeS), strconv.FormatInt(t.Tokens, 10)
	}
	if t.CostUSD > 0 {
		cost = Dollars(t.CostUSD)
	}
	return []string{name, state, string(cmp.Or(t.Proof, &messages.Proof{}).Kind), tests, change, laps, took, tokens, cost}
}

func taskLines(r messages.Report) []string {
	if len(r.Tasks) == 0 {
		return []string{"No task was worked on."}
	}
	rows, total := [][]string{Header}, messages.TaskReport{Effort: r.Total}
	for _, t := range r.Tasks {
		rows = append(rows, Cells(t.ID+" "+markdownText(t.Title, maxTitle), State(t.Task), t))
		if t.TestsAdded != nil {
			total.TestsAdded = new(*t.TestsAdded + *cmp.Or(total.TestsAdded, new(0)))
		}
		if c, sum := t.Change, cmp.Or(total.Change, &messages.ChangeSize{}); c != nil {
			total.Change = &messages.ChangeSize{Files: sum.Files + c.Files, Added: sum.Added + c.Added, Removed: sum.Removed + c.Removed}
		}
	}
	lines := markdownTable(append(rows, Cells("**Total**", "", total)))
	if r.LeftOut > 0 {
		lines = append(lines, "", fmt.Sprintf("The %d oldest tasks are left out, and count only towards laps, time, tokens and cost.", r.LeftOut))
	}
	if phases := Phases(r.Total); phases != "" {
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
		if rule += strings.Repeat("-", widths[i]+1); i < FirstNumber {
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

// Phases says what the time went on.
func Phases(e messages.Effort) string {
	var parts []string
	for _, phase := range []messages.Phase{
		messages.PhasePreparing, messages.PhaseAgent, messages.PhaseGate, messages.PhaseQueue, messages.PhaseWaiting, messages.PhasePaused,
	} {
		if s, spent := e.PhaseS[phase]; spent {
			parts = append(parts, string(phase)+" "+Seconds(s))
		}
	}
	return strings.Join(parts, ", ")
}
