package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"github.com/crewlatch/crewlatch"
	"github.com/crewlatch/crewlatch/internal/reporting"
	"github.com/crewlatch/crewlatch/messages"
)

// maxOpenShown bounds the open tasks in a crew's summary. --json has all.
const maxOpenShown = 30

func crewCommand() *cobra.Command {
	var opts crewlatch.CrewOptions
	cmd := &cobra.Command{
		Use:   "crew",
		Short: "Have several agents work through the tasks and land them; exits 0 only if every task is done",
		Example: `  crewlatch crew --agents 3 --host claude
  crewlatch crew --host claude,codex --watch
  crewlatch crew --runner ./agent.sh --max-tokens 2000000`,
		Args:    cobra.NoArgs,
		PreRunE: func(*cobra.Command, []string) error { return opts.Agent.Validate() },
	}
	flags, bounds := cmd.Flags(), &opts.Bounds
	flags.IntVar(&opts.Agents, "agents", messages.DefaultCrewAgents, "how many work at a time")
	flags.StringVar(&opts.Target, "target", "", "the branch to land on (default the one that the settings name)")
	hostFlags(flags, &opts.Agent, messages.DefaultRunnerRetries)
	flags.Lookup("host").Usage += "; of several, with commas, the first that can work"
	flags.BoolVar(&opts.Watch, "watch", false, "stay up for new tasks and for your answers")
	flags.StringVar(&opts.Agent.Runner, "runner", "", "a command to run in place of a host; it gets the task on standard input")
	flags.IntVar(&bounds.TaskLaps, "task-iterations", messages.DefaultTaskLaps, "the most laps of one attempt at a task")
	flags.Int64Var(&bounds.TaskTokens, "task-tokens", 0, "the token budget of one task; 0 is none")
	flags.DurationVar(&bounds.TaskTime, "task-wallclock", messages.DefaultTaskTime, "the longest time for one task")
	flags.Int64Var(&bounds.Tokens, "max-tokens", 0, "the token budget of the whole crew; 0 is none")
	flags.Float64Var(&bounds.CostUSD, "max-cost", 0, "the budget of the whole crew in US dollars, as the host reports them; 0 is none")
	flags.DurationVar(&bounds.Time, "max-wallclock", 0, "the longest run (default 8h, and none with --watch)")
	flags.IntVar(&bounds.Attempts, "max-attempts", 0, "the most attempts at all tasks together; 0 leaves only the three of each task")
	verbose := flags.Bool("verbose", false, "also print all that the agents say")
	return systemCommand(cmd, func(ctx context.Context, sys *crewlatch.System, _ []string) (messages.CrewSummary, error) {
		view := &crewView{out: os.Stderr, verbose: *verbose, size: func() (rows, columns int) {
			if size, err := unix.IoctlGetWinsize(unix.Stderr, unix.TIOCGWINSZ); err == nil && os.Getenv("TERM") != "dumb" {
				return int(size.Row), int(size.Col)
			}
			return 0, 0
		}}
		defer view.erase()
		opts.OnStatus = view.show
		return sys.RunCrew(ctx, opts)
	}, showCrewSummary)
}

// crewView prints a line for each milestone. On a terminal it keeps a line for each worker below those.
type crewView struct {
	out     io.Writer
	verbose bool
	// size is 0 by 0 unless out is a terminal.
	size    func() (rows, columns int)
	workers []messages.WorkerStatus
	drawn   int
}

func describeWorker(s messages.WorkerStatus) string {
	text := s.Worker
	if s.Task != "" {
		text += " " + s.Task
	}
	if s.Lap > 0 {
		text += fmt.Sprintf(" lap %d, %d tokens", s.Lap, s.Tokens)
	}
	return oneLine(text + ": " + s.Doing)
}

func (v *crewView) erase() {
	if v.drawn > 0 {
		fmt.Fprintf(v.out, "\r\x1b[%dA\x1b[J", v.drawn)
		v.drawn = 0
	}
}

func (v *crewView) show(status messages.WorkerStatus) {
	i, known := slices.BinarySearchFunc(v.workers, status, func(a, b messages.WorkerStatus) int {
		return cmp.Or(cmp.Compare(len(a.Worker), len(b.Worker)), cmp.Compare(a.Worker, b.Worker))
	})
	if !known {
		v.workers = slices.Insert(v.workers, i, messages.WorkerStatus{})
	} else if v.workers[i] == status && !status.Milestone {
		return
	}
	v.workers[i] = status
	if v.erase(); status.Milestone || v.verbose {
		fmt.Fprintln(v.out, describeWorker(status))
	}
	rows, columns := v.size()
	for _, worker := range v.workers[:max(min(len(v.workers), rows-1), 0)] {
		// No character is wider than it has bytes, so the line does not wrap.
		fmt.Fprintln(v.out, messages.Clip(describeWorker(worker), columns-1))
		v.drawn++
	}
}

func showCrewSummary(s messages.CrewSummary) error {
	for _, t := range s.Done {
		switch {
		case t.Unverified && t.Commit != "":
			_ = say("Landed on %s as %.12s, unverified: %s %s (%s)", t.Target, t.Commit, t.ID, t.Title, t.Reason)
		case t.Unverified:
			_ = say("Done, unverified: %s %s", t.ID, t.Title)
		default:
			_ = say("Landed on %s as %.12s: %s %s", t.Target, t.Commit, t.ID, t.Title)
		}
	}
	open := slices.Clone(s.Open)
	slices.SortStableFunc(open, func(a, b messages.Task) int { return cmp.Compare(min(len(b.Reason), 1), min(len(a.Reason), 1)) })
	for _, t := range open[:min(len(open), maxOpenShown)] {
		if t.State == messages.TaskWaiting {
			t.Reason = cmp.Or(t.Reason, "it comes after "+strings.Join(t.After, ", "))
		}
		_ = say("%s", strings.TrimSuffix(fmt.Sprintf("Not done, %s: %s %s: %s", t.State, t.ID, t.Title, t.Reason), ": "))
	}
	if s.Stopped != "" {
		fmt.Println(printable("Stopped early: " + s.Stopped))
	}
	if len(s.States) == 0 {
		return say("This project has no tasks. Add some with `crewlatch task import FILE` or `crewlatch task add`.")
	}
	return say("Tasks: %s. Attempts: %d. Spent: %s and %s.", reporting.States(s.States), s.Attempts, describeSpent(s.Tokens, s.CostUSD), reporting.Seconds(s.DurationS))
}

func describeSpent(tokens int64, costUSD float64) string {
	if costUSD > 0 {
		return fmt.Sprintf("%d tokens (%s)", tokens, reporting.Dollars(costUSD))
	}
	return fmt.Sprintf("%d tokens", tokens)
}

// showWorkers prints what the workers of running crews are doing.
func showWorkers(workers []messages.WorkerStatus) error {
	return printTable(workers, "", []string{"WORKER", "PROJECT", "TASK", "PHASE", "FOR", "LAP", "LATEST"}, func(w messages.WorkerStatus) []string {
		task := strings.TrimSpace(w.Task + " " + messages.Clip(w.Title, 40))
		return []string{w.Worker, w.Project, task, string(w.Phase), reporting.Seconds(time.Since(w.Since).Seconds()), strconv.Itoa(w.Lap), w.Doing}
	})
}
