package main

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/crewlatch/crewlatch"
	"github.com/crewlatch/crewlatch/internal/pause"
	"github.com/crewlatch/crewlatch/messages"
)

// followEvery is the time between looks at the output of a job that is followed.
const followEvery = 500 * time.Millisecond

func jobsCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "jobs", Short: "List the commands that agents are running on this machine", Args: cobra.NoArgs}
	cmd.AddCommand(jobsTailCommand(), jobsCancelCommand())
	return dataCommand(cmd, func(ctx context.Context, s *crewlatch.Session, _ []string) (messages.AgentJobs, error) {
		return s.AgentJobs(ctx)
	}, func(list messages.AgentJobs) error {
		err := printTable(list.Jobs, "No jobs.", []string{"JOB", "AGENT", "STATE", "SLOT", "TIME", "COMMAND"}, func(j messages.AgentJob) []string {
			return []string{j.JobID, j.Agent, string(j.State), j.Slot, (time.Duration(j.DurationMS) * time.Millisecond).Round(time.Second).String(), j.Command}
		})
		if err == nil && len(list.Silent) > 0 {
			err = say("Not reporting: %s.", strings.Join(list.Silent, ", "))
		}
		return err
	})
}

func jobsTailCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "tail JOB_ID", Short: "Print the last lines of a job's output", Args: cobra.ExactArgs(1)}
	follow := cmd.Flags().BoolP("follow", "f", false, "go on printing until the job ends")
	asJSON := jsonFlag(cmd)
	return asAgent(cmd, func(ctx context.Context, s *crewlatch.Session, args []string) error {
		var printed string // the start of a line that was unfinished
		show := func(tail messages.JobTail) error {
			text, continues := strings.CutPrefix(tail.Output+tail.Unfinished, printed)
			if !continues {
				text = "\n" + text
			}
			if printed = tail.Unfinished; printed != "" && !*follow {
				text += "\n"
			}
			return showTail(tail, text)
		}
		for req := (messages.TailJob{JobID: args[0]}); ; {
			tail, err := s.TailJob(ctx, req)
			if ctx.Err() != nil {
				return nil //nolint:nilerr // Ctrl-C is how following ends
			}
			over := !*follow || tail.State.Final() && !tail.HasMore
			if err != nil || over || tail.Output != "" || !*asJSON && len(tail.Unfinished) > len(printed) {
				if err := report(*asJSON, tail, err, show); err != nil || over {
					return err
				}
			}
			if req.Offset = &tail.NextOffset; !tail.HasMore {
				_ = pause.For(ctx, followEvery) // The next call sees an interruption.
			}
		}
	})
}

func showTail(tail messages.JobTail, text string) error {
	_, err := fmt.Print(printable(text))
	if !tail.State.Final() || tail.HasMore {
		return err
	}
	if tail.Output != "" && !strings.HasSuffix(tail.Output, "\n") {
		fmt.Println()
	}
	return cmp.Or(err, say("[%s, exit code %d]", tail.State, *tail.ExitCode))
}

func jobsCancelCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "cancel JOB_ID", Short: "End a job and all its processes", Args: cobra.ExactArgs(1)}
	return dataCommand(cmd, func(ctx context.Context, s *crewlatch.Session, args []string) (messages.JobTail, error) {
		return s.CancelJob(ctx, args[0])
	}, func(job messages.JobTail) error { return say("%s of %s is %s.", job.JobID, job.Agent, job.State) })
}
