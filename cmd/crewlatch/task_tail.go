package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/crewlatch/crewlatch"
	"github.com/crewlatch/crewlatch/messages"
)

// tailWait is the longest time that `task tail` takes to see that no worker has the task any more.
const tailWait = time.Second

func taskTailCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "tail ID", Short: "Print what a crew's agents have said and done for a task, and follow that while a worker has it", Args: cobra.ExactArgs(1),
	}
	once := cmd.Flags().Bool("no-follow", false, "print what there is, and exit")
	asJSON := cmd.Flags().Bool("json", false, "print each line as a JSON object")
	return asAgent(cmd, func(ctx context.Context, s *crewlatch.Session, args []string) error {
		req := messages.ReadTranscript{Task: args[0]}
		if err := req.Validate(); err != nil {
			return err
		}
		for {
			// It is read first: a worker that has only just claimed the task has not said so yet.
			list, err := s.TaskList(ctx, messages.TaskList{ID: req.Task})
			var page messages.Transcript
			if err == nil {
				page, err = s.Transcript(ctx, req)
			}
			if errors.Is(err, context.Canceled) {
				return nil
			} else if err != nil {
				return err
			}
			for _, line := range page.Lines {
				if req.After = line.N; *asJSON {
					fmt.Println(printable(string(messages.MustJSON(line))))
				} else {
					fmt.Println(describeLine(line))
				}
			}
			task := list.Tasks[0]
			if justClaimed := task.State == messages.TaskClaimed && req.Wait == 0; !page.HasMore && (*once || !page.Working && !justClaimed) {
				if req.After == 0 {
					fmt.Fprintf(os.Stderr, "%s is %s, and has no transcript.\n", task.ID, task.State)
				}
				return nil
			}
			req.Wait = tailWait
		}
	})
}

// lineMarks keep what an agent says from passing for the worker's word.
var lineMarks = map[messages.LineKind]string{messages.LineSaid: "  | ", messages.LineDid: "  > ", messages.LineHost: "  ! "}

func describeLine(line messages.TranscriptLine) string {
	start := line.At.Local().Format(time.TimeOnly) + " "
	if mark, fromAgent := lineMarks[line.Kind]; fromAgent {
		return start + mark + printable(line.Text)
	}
	return start + oneLine(line.Worker+": "+line.Text)
}
