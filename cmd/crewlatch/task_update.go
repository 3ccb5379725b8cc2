package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/crewlatch/crewlatch"
	"github.com/crewlatch/crewlatch/internal/reporting"
	"github.com/crewlatch/crewlatch/messages"
)

// given returns value if its flag was given, else nil.
func given[T any](cmd *cobra.Command, flag string, value *T) *T {
	if cmd.Flags().Changed(flag) {
		return value
	}
	return nil
}

func taskEditCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "edit ID...", Short: "Change tasks; a new gate asks on the terminal", Args: cobra.MinimumNArgs(1)}
	edit := taskFlags(cmd)
	cmd.Flags().StringVar(&edit.Title, "title", "", "the new title")
	return updateCommand(cmd, func(ctx context.Context, ids string) (messages.UpdateTask, error) {
		req := messages.UpdateTask{Gate: given(cmd, "gate", &edit.Gate), TaskUpdate: messages.TaskUpdate{
			Action: messages.TaskEdit, Title: given(cmd, "title", &edit.Title), Body: given(cmd, "body", &edit.Body),
			After: given(cmd, "after", &edit.After), Priority: given(cmd, "priority", edit.Priority), Paths: given(cmd, "paths", &edit.Paths),
		}}
		if req.Gate != nil {
			return req, confirmOnTerminal(ctx, fmt.Sprintf("Change the gate of %s to %q?", ids, edit.Gate))
		}
		return req, nil
	})
}

func taskActionCommand(action, short string) *cobra.Command {
	cmd := &cobra.Command{Use: action + " ID...", Short: short, Args: cobra.MinimumNArgs(1)}
	if action == messages.TaskUnblock {
		all := cmd.Flags().Bool("all", false, "all the project's blocked tasks")
		cmd.Args = func(_ *cobra.Command, ids []string) error {
			if *all == (len(ids) > 0) {
				return errors.New("give the ids of tasks, or --all")
			}
			return nil
		}
	}
	return updateCommand(cmd, func(ctx context.Context, ids string) (messages.UpdateTask, error) {
		req := messages.UpdateTask{TaskUpdate: messages.TaskUpdate{Action: action}}
		if action == messages.TaskClose {
			return req, confirmOnTerminal(ctx, fmt.Sprintf("Mark %s done, although nothing has tested or landed it?", ids))
		}
		return req, nil
	})
}

// updatedTasks is the result for several tasks. One that is refused does not hold up the others.
type updatedTasks struct {
	Tasks   []messages.Task `json:"tasks"`
	Refused []refusedTask   `json:"refused,omitempty"`
}

type refusedTask struct {
	ID string `json:"id"`
	*messages.Error
}

// Succeeded sets the exit code.
func (u updatedTasks) Succeeded() bool { return len(u.Refused) == 0 }

// updateCommand makes one update of each task that is named, or with none of each that is blocked.
func updateCommand(cmd *cobra.Command, update func(ctx context.Context, ids string) (messages.UpdateTask, error)) *cobra.Command {
	note, asJSON := cmd.Flags().String("note", "", "a note to add"), jsonFlag(cmd)
	return asAgent(cmd, func(ctx context.Context, s *crewlatch.Session, ids []string) error {
		req, err := update(ctx, oneLine(strings.Join(ids, ", ")))
		if req.Note = *note; len(ids) == 1 || err != nil {
			var task messages.Task
			if err == nil {
				req.ID = ids[0]
				task, err = s.OverruleTask(ctx, req)
			}
			return report(*asJSON, task, err, showTaskState)
		}
		if len(ids) == 0 {
			ids, err = blockedTasks(ctx, s)
		}
		result := updatedTasks{Tasks: []messages.Task{}}
		for _, req.ID = range ids {
			if task, err := s.OverruleTask(ctx, req); err != nil {
				result.Refused = append(result.Refused, refusedTask{req.ID, messages.AsError(err)})
			} else {
				result.Tasks = append(result.Tasks, task)
			}
		}
		return report(*asJSON, result, err, showUpdated)
	})
}

func blockedTasks(ctx context.Context, s *crewlatch.Session) (ids []string, err error) {
	tasks, err := s.AllTasks(ctx)
	for _, task := range tasks {
		if task.State == messages.TaskBlocked {
			ids = append(ids, task.ID)
		}
	}
	return ids, err
}

func showTaskState(t messages.Task) error {
	return say("%s is %s: %s", t.ID, reporting.State(t), t.Title)
}

func showUpdated(u updatedTasks) (err error) {
	for _, task := range u.Tasks {
		err = showTaskState(task)
	}
	for _, refused := range u.Refused {
		fmt.Fprintln(os.Stderr, "crewlatch:", oneLine(refused.Message))
	}
	if len(u.Tasks)+len(u.Refused) == 0 {
		return say("No task is blocked.")
	}
	return err
}
