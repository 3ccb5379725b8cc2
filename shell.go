package crewlatch

import (
	"context"
	"os"
	"time"

	"github.com/crewlatch/crewlatch/actors/session/shell"
	"github.com/crewlatch/crewlatch/messages"
	"github.com/crewlatch/crewlatch/transport/tools"
)

// ServeHelper lets this program be the parent of its sessions' commands. Call it
// first in main. It returns at once, except in a process that was started as a
// helper, where it never does. Without it or ShellOptions.Helper, commands run
// directly, with the notice no_helper.
func ServeHelper() { shell.ServeHelper() }

// ShellRun runs a command in a shell. One that outlasts messages.ShellPatience
// is returned as running. When ctx ends first, it is returned as cancelled.
func (s *Session) ShellRun(ctx context.Context, req messages.ShellRun) (messages.ShellResult, error) {
	return call[messages.ShellResult](ctx, s, "shell_run", req)
}

// ShellJob reads, awaits or cancels a job. ShellJobs is the way to list them.
func (s *Session) ShellJob(ctx context.Context, req messages.ShellJob) (messages.ShellResult, error) {
	if req.Action == messages.JobList {
		return messages.ShellResult{}, messages.Errorf(messages.InvalidInput, "use ShellJobs to list jobs")
	}
	return call[messages.ShellResult](ctx, s, "shell_job", req)
}

// ShellJobs lists the session's commands, from the row at offset.
func (s *Session) ShellJobs(ctx context.Context, offset int64) (messages.ShellJobs, error) {
	return call[messages.ShellJobs](ctx, s, "shell_job", messages.ShellJob{Action: messages.JobList, Offset: &offset})
}

// Program is a program for Session.Exec.
type Program struct {
	// Args are its name and arguments. No shell reads them.
	Args []string
	// Timeout counts from its start. 0 is none.
	Timeout time.Duration
	// Slot is the slot to wait for, if any.
	Slot string
}

// Exec runs a program to its end on this process's standard streams, contained
// like any command. It is not a tool call. When ctx ends, the program is cancelled.
func (s *Session) Exec(ctx context.Context, p Program) (messages.ShellResult, error) {
	if len(p.Args) == 0 || p.Args[0] == "" {
		return messages.ShellResult{}, messages.Errorf(messages.InvalidInput, "the program has no name")
	}
	if err := messages.CheckSlot(p.Slot); err != nil {
		return messages.ShellResult{}, err
	}
	sh, err := tools.ShellOf(s.inner)
	if err != nil {
		return messages.ShellResult{}, err
	}
	return sh.Run(ctx, shell.Command{Args: p.Args, Timeout: p.Timeout, Slot: p.Slot, Streams: &[3]*os.File{os.Stdin, os.Stdout, os.Stderr}, Private: true})
}
