package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/crewlatch/crewlatch"
	"github.com/crewlatch/crewlatch/messages"
)

func taskImportCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "import FILE", Short: "Add the tasks of a Markdown checklist or of `bd export`, all or none; - is standard input", Args: cobra.ExactArgs(1)}
	skipUnknown := cmd.Flags().Bool("skip-unknown", false, "leave out dependencies on issues that the export does not have")
	return dataCommand(cmd, func(ctx context.Context, s *crewlatch.Session, args []string) (messages.TasksImported, error) {
		text, err := readTask(args[0])
		if err != nil {
			return messages.TasksImported{}, messages.Errorf(messages.InvalidInput, "%v", err)
		}
		return s.ImportTasks(ctx, []byte(text), *skipUnknown)
	}, func(r messages.TasksImported) error {
		return say("Tasks added: %d. Already there: %d.", r.Added, r.Known)
	})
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
		for n, stage := range graph.Stages {
			fmt.Printf("Stage %d\n", n+1)
			for _, t := range stage {
				fmt.Println(" ", strings.TrimSuffix(fmt.Sprintf("%s [%s] %s ← %s", t.ID, stateOf(t), oneLine(t.Title), strings.Join(t.After, ", ")), " ← "))
			}
		}
		if len(graph.Stages) == 0 {
			return say("No tasks.")
		}
		return nil
	})
}

func printDot(graph taskGraph) error {
	quote := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "&", "&amp;")
	fmt.Println("digraph tasks {\n  rankdir=LR; node [shape=box];")
	for _, stage := range graph.Stages {
		for _, t := range stage {
			fmt.Printf("  %q [label=\"%s, %s\\n%s\"];\n", t.ID, t.ID, stateOf(t), quote.Replace(oneLine(t.Title)))
			for _, before := range t.After {
				fmt.Printf("  %q -> %q;\n", before, t.ID)
			}
		}
	}
	return say("}")
}
