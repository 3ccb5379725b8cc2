package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/crewlatch/crewlatch"
	"github.com/crewlatch/crewlatch/internal/reporting"
	"github.com/crewlatch/crewlatch/messages"
)

func taskImportCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "import FILE|--issues LABEL", Args: cobra.MaximumNArgs(1),
		Short: "Add the tasks of a Markdown plan, of Taskmaster's tasks.json or of `bd export`, or the forge's issues, all or none; - is standard input",
	}
	var opts messages.PlanOptions
	cmd.Flags().BoolVar(&opts.DryRun, "dry-run", false, "show the tasks and their order, and add nothing")
	cmd.Flags().BoolVar(&opts.SkipUnknown, "skip-unknown", false, "leave out dependencies on issues that the export does not have")
	cmd.Flags().StringVar(&opts.Encoding, "encoding", "", "the encoding of a file that is not Unicode, such as windows-1251")
	cmd.Flags().StringVar(&opts.Tag, "tag", "", "which of Taskmaster's lists to read, if not master")
	var issues messages.IssueOptions
	cmd.Flags().StringVar(&issues.Label, "issues", "", "in place of a file, the forge's open issues with this label, by people who may write to the repository")
	cmd.Flags().IntSliceVar(&issues.Numbers, "issue", nil, "in place of a file, the issues with these numbers, whoever wrote them")
	cmd.PreRunE = func(_ *cobra.Command, args []string) error {
		if (len(args) == 1) == (issues.Label != "" || issues.Numbers != nil) {
			return usageError{errors.New("name either a file, or issues with --issues LABEL or --issue NUMBER")}
		}
		return nil
	}
	return dataCommand(cmd, func(ctx context.Context, s *crewlatch.Session, args []string) (messages.PlanImported, error) {
		if issues.DryRun = opts.DryRun; len(args) == 0 {
			return s.ImportIssues(ctx, issues)
		}
		file, err := readPlanFile(args[0])
		if err != nil {
			return messages.PlanImported{}, messages.Errorf(messages.InvalidInput, "%v", err)
		}
		return s.ImportPlan(ctx, file, opts)
	}, func(r messages.PlanImported) error {
		if opts.DryRun {
			showPlan(r, map[bool]string{false: "line ", true: "issue "}[issues.Label != "" || issues.Numbers != nil])
		}
		for _, notice := range r.Notices {
			fmt.Println(oneLine(notice))
		}
		if opts.DryRun {
			return say("Tasks to add: %d. Already there: %d. This was a dry run, and nothing was added.", r.Added, r.Known)
		}
		return say("Tasks added: %d. Already there: %d.", r.Added, r.Known)
	})
}

// readPlanFile reads one byte more than a plan may have, which tells that it is too large.
func readPlanFile(path string) (data []byte, err error) {
	file := os.Stdin
	if path != "-" {
		if file, err = os.Open(path); err != nil {
			return nil, err
		}
		defer file.Close()
	}
	return io.ReadAll(io.LimitReader(file, messages.MaxPlanFile+1))
}

// showPlan puts origin before the number that says where a task is from.
func showPlan(r messages.PlanImported, origin string) {
	var tasks []messages.Task
	details := map[string]string{}
	for _, t := range r.Tasks {
		said := []string{fmt.Sprint(origin, t.Line)}
		add := func(given bool, text string) {
			if given {
				said = append(said, text)
			}
		}
		add(t.Known, "already there")
		add(t.Priority != messages.DefaultPriority, fmt.Sprint("priority: ", t.Priority))
		add(t.Paths != nil, "paths: "+strings.Join(t.Paths, ", "))
		add(t.Gate != "", "gate: "+t.Gate)
		tasks, details[t.ID] = append(tasks, t.Task), " ("+oneLine(strings.Join(said, "; "))+")"
	}
	printStages(graphOf(tasks), details)
	if r.Context != "" {
		fmt.Printf("Agents get the text outside the tasks as the plan's context: %d bytes, which --json shows.\n", len(r.Context))
	}
}

func taskExportCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "export", Short: "Print the tasks in a form that `task import` reads", Args: cobra.NoArgs}
	format := cmd.Flags().String("format", "markdown", "markdown, or jsonl as `bd export` writes it")
	asJSON := cmd.Flags().Bool("json", false, "the same as --format jsonl")
	return asAgent(cmd, func(ctx context.Context, s *crewlatch.Session, _ []string) error {
		if *format != "markdown" && *format != "jsonl" {
			return usageError{errors.New("--format must be markdown or jsonl")}
		}
		var text strings.Builder
		if err := s.ExportTasks(ctx, &text, *format == "markdown" && !*asJSON); err != nil {
			return err
		}
		_, err := os.Stdout.WriteString(printable(text.String()))
		return err
	})
}

// taskGraph is the tasks in brief, in stages: each task comes after some of the stage before, and after none of a later one.
type taskGraph struct {
	Stages [][]messages.Task `json:"stages"`
}

func graphOf(tasks []messages.Task) taskGraph {
	byID, stages, graph := map[string]messages.Task{}, map[string]int{}, taskGraph{Stages: [][]messages.Task{}}
	for _, t := range tasks {
		byID[t.ID] = t
	}
	var stageOf func(id string) int
	stageOf = func(id string) int {
		if t, exists := byID[id]; exists && stages[id] == 0 {
			latest := 0
			for _, before := range t.After {
				latest = max(latest, stageOf(before))
			}
			stages[id] = latest + 1
		}
		return stages[id]
	}
	for _, t := range tasks {
		for len(graph.Stages) < stageOf(t.ID) {
			graph.Stages = append(graph.Stages, nil)
		}
		graph.Stages[stages[t.ID]-1] = append(graph.Stages[stages[t.ID]-1], t.Brief())
	}
	return graph
}

func taskGraphCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "graph", Short: "Print the tasks in the stages in which they can be done", Args: cobra.NoArgs}
	dot := cmd.Flags().Bool("dot", false, "print it for Graphviz")
	return dataCommand(cmd, func(ctx context.Context, s *crewlatch.Session, _ []string) (taskGraph, error) {
		tasks, err := s.AllTasks(ctx)
		return graphOf(tasks), err
	}, func(graph taskGraph) error {
		if *dot {
			return printDot(graph)
		}
		printStages(graph, nil)
		if len(graph.Stages) == 0 {
			return say("No tasks.")
		}
		return nil
	})
}

// printStages ends the line of each task with its details, if it has any.
func printStages(graph taskGraph, details map[string]string) {
	for n, stage := range graph.Stages {
		fmt.Printf("Stage %d\n", n+1)
		for _, t := range stage {
			line := fmt.Sprintf("%s [%s] %s ← %s", t.ID, reporting.State(t), oneLine(t.Title), strings.Join(t.After, ", "))
			fmt.Println(" ", strings.TrimSuffix(line, " ← ")+details[t.ID])
		}
	}
}

func printDot(graph taskGraph) error {
	quote := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "&", "&amp;")
	fmt.Println("digraph tasks {\n  rankdir=LR; node [shape=box];")
	for _, stage := range graph.Stages {
		for _, t := range stage {
			fmt.Printf("  %q [label=\"%s, %s\\n%s\"];\n", t.ID, t.ID, reporting.State(t), quote.Replace(oneLine(t.Title)))
			for _, before := range t.After {
				fmt.Printf("  %q -> %q;\n", before, t.ID)
			}
		}
	}
	return say("}")
}
