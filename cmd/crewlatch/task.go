package main

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/crewlatch/crewlatch"
	"github.com/crewlatch/crewlatch/internal/reporting"
	"github.com/crewlatch/crewlatch/messages"
)

func taskCommand() *cobra.Command {
	return group("task", "Add, list, change and import the project's tasks",
		taskAddCommand(), taskListCommand(), taskShowCommand(), taskEditCommand(),
		taskActionCommand(messages.TaskClose, "Mark tasks done without a landing; asks on the terminal"),
		taskActionCommand(messages.TaskCancel, "Drop tasks, and stop their agents; those that come after them go on waiting"),
		taskActionCommand(messages.TaskUnblock, "Make blocked tasks ready again, with new attempts"),
		taskTellCommand(), taskTailCommand(), taskPlanCommand(), taskRevertCommand(), taskGraphCommand(), taskCleanCommand(), taskImportCommand(), taskExportCommand())
}

// taskFlags declares the flags that add and edit share.
func taskFlags(cmd *cobra.Command) *messages.TaskAdd {
	add, flags := &messages.TaskAdd{Priority: new(int)}, cmd.Flags()
	flags.StringVar(&add.Body, "body", "", "what to do, in full")
	flags.StringSliceVar(&add.After, "after", nil, "the tasks that must be done first")
	flags.IntVar(add.Priority, "priority", messages.DefaultPriority, "0, the most urgent, to 4")
	flags.StringSliceVar(&add.Paths, "paths", nil, "the files and directories that it is expected to change")
	flags.StringVar(&add.Gate, "gate", "", "a gate that must pass beside that of [land], or none for a task that lands nothing")
	return add
}

func taskAddCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "add TITLE", Short: "Add a task, and print its id", Args: cobra.MinimumNArgs(1), Example: `  crewlatch task add "Parse dates" --after task-1`}
	add := taskFlags(cmd)
	return dataCommand(cmd, func(ctx context.Context, s *crewlatch.Session, args []string) (messages.TaskAdded, error) {
		add.Title = strings.Join(args, " ")
		return s.TaskAdd(ctx, *add)
	}, func(added messages.TaskAdded) error { return say("%s", added.ID) })
}

func taskListCommand() *cobra.Command {
	var req messages.TaskList
	cmd := &cobra.Command{Use: "list", Short: "List the tasks, oldest first", Args: cobra.NoArgs}
	cmd.Flags().StringVar((*string)(&req.State), "state", "", "only those that are waiting, ready, claimed, landing, done, blocked or cancelled")
	cmd.Flags().IntVar(&req.Limit, "limit", messages.MaxTaskLimit, "the most to list")
	cmd.Flags().IntVar(&req.Offset, "offset", 0, "how many to skip")
	return dataCommand(cmd, func(ctx context.Context, s *crewlatch.Session, _ []string) (messages.Tasks, error) {
		return s.TaskList(ctx, req)
	}, func(list messages.Tasks) error {
		err := printTable(list.Tasks, "No tasks.", []string{"TASK", "STATE", "P", "OWNER", "AFTER", "TITLE", "REASON"}, func(t messages.Task) []string {
			return []string{t.ID, reporting.State(t), strconv.Itoa(t.Priority), t.Owner, messages.Clip(strings.Join(t.After, ","), 40), messages.Clip(t.Title, 80), t.Reason}
		})
		if list.HasMore {
			return say("There are more: --offset %d. In all: %s.", req.Offset+list.Count, reporting.States(list.States))
		}
		return err
	})
}

func taskShowCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "show ID", Short: "Print a task with its notes, its evidence and what it took", Args: cobra.ExactArgs(1)}
	return dataCommand(cmd, func(ctx context.Context, s *crewlatch.Session, args []string) (shownTask, error) {
		if err := messages.CheckText("the task's id", args[0], messages.MaxTaskTitle); err != nil {
			return shownTask{}, err
		}
		list, err := s.TaskList(ctx, messages.TaskList{ID: args[0]})
		if err != nil {
			return shownTask{}, err
		}
		if list.Tasks[0].Undone, err = s.TaskUndone(ctx, list.Tasks[0]); err != nil {
			return shownTask{}, err
		}
		return withWork(ctx, s, list.Tasks[0])
	}, showTask)
}

func showTask(shown shownTask) error {
	t := shown.Task
	field(t.ID, t.Title)
	field("State", reporting.State(t))
	field("Reverted", t.Undone)
	field("Reason", t.Reason)
	field("Owner", t.Owner)
	field("Priority", strconv.Itoa(t.Priority))
	field("After", strings.Join(t.After, ", "))
	field("Paths", strings.Join(t.Paths, ", "))
	field("Gate", t.Gate)
	if t.Attempts > 0 {
		field("Failed", fmt.Sprintf("%d of %d attempts", t.Attempts, messages.MaxTaskAttempts))
	}
	if t.Tree != nil && t.Commit == "" {
		field("Work tree", t.Tree.Dir+" on "+t.Tree.Machine)
	}
	shown.showWork()
	if t.Body != "" {
		fmt.Println("\n" + printable(t.Body))
	}
	for _, note := range t.Notes {
		fmt.Printf("\n%s, %s:\n%s\n", note.By, localTime(note.At), printable(note.Text))
	}
	if t.Last != nil {
		fmt.Println()
		field("Last verdict", t.Last.Detail)
		field("Files", strings.Join(t.Last.Files, ", "))
		showFailedTests(t.Last.Tests, t.Last.GateOutput)
	}
	if t.Evidence == nil || t.Last != nil && t.Evidence.Status.Ended() {
		return nil
	}
	fmt.Println()
	return showEvidence(*t.Evidence)
}

func taskCleanCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "clean [ID...]", Short: "Remove the work trees whose work has landed, and after asking those of the tasks named"}
	return dataCommand(cmd, func(ctx context.Context, s *crewlatch.Session, args []string) (messages.CleanedTrees, error) {
		if len(args) > 0 {
			if err := confirmOnTerminal(ctx, fmt.Sprintf("Delete the work trees of %s, with all that is not committed in them?", oneLine(strings.Join(args, ", ")))); err != nil {
				return messages.CleanedTrees{}, err
			}
		}
		return s.CleanTasks(ctx, args...)
	}, func(cleaned messages.CleanedTrees) error {
		return printTable(cleaned.Trees, "No task has a work tree here.", []string{"TASK", "WORK TREE", "OUTCOME"}, func(t messages.CleanedTree) []string {
			if t.Removed {
				return []string{t.ID, t.Dir, strings.TrimSuffix("removed. "+t.Saved, ". ")}
			}
			return []string{t.ID, t.Dir, "kept: " + t.Kept}
		})
	})
}
