package tools

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"time"

	"github.com/crewlatch/crewlatch/actors/session/shell"
	"github.com/crewlatch/crewlatch/internal/datadir"
	"github.com/crewlatch/crewlatch/messages"
	"github.com/crewlatch/crewlatch/transport/session"
)

// jobProgressEvery is the time between reports of a call that waits for a command.
const jobProgressEvery = 5 * time.Second

var shellTools = []*Tool{
	New(Info{
		Name: "shell_run", Destructive: true, OpenWorld: true,
		Description: "Run a bash command. Timeout or cancel ends all its processes. After 50 s it goes on as a job: see shell_job.",
	}, shellRun).with(traits{
		failsUnrun: true, maskOnly: []string{"output"},
		cwd: func(any) string { return "" }, // Its own may be anywhere, and starts from the caller's work tree.
	}),
	New(Info{
		Name: "shell_job", Destructive: true, Idempotent: true,
		Description: "Read, await, cancel or list this session's commands.",
	}, shellJob).with(traits{
		effect:   noEffect, // Cancelling twice is cancelling once.
		maskOnly: []string{"output", "command", "matched"},
	}),
}

// ShellOf returns a session's commands, whether or not it offers the shell toolset.
func ShellOf(s *session.Session) (*shell.Shell, error) {
	if s.Hosted() {
		return nil, errHosted
	}
	return session.Part(s, func(s *session.Session) (*shell.Shell, error) {
		sh, err := shell.New(s.Supervisor(), shell.Options{ShellOptions: s.Shell, Dir: s.Dir, Home: homeOf(s)})
		if err == nil {
			s.OnClose(sh.Close)
		}
		return sh, err
	})
}

// homeOf returns the function that finds the machine's data directory, and makes it if need be.
func homeOf(s *session.Session) func() (string, error) {
	return func() (string, error) {
		home, err := datadir.Find(s.Home)
		if err != nil {
			return "", err
		}
		return home, datadir.Prepare(home)
	}
}

func shellRun(ctx context.Context, call *Call, req messages.ShellRun) (messages.ShellResult, error) {
	sh, err := ShellOf(call.Session)
	if err != nil {
		return messages.ShellResult{}, err
	}
	if err := ctx.Err(); err != nil {
		return messages.ShellResult{}, err
	}
	if s := call.Session; s != s.Start() && !filepath.IsAbs(req.Cwd) && !strings.HasPrefix(req.Cwd+"/", "~/") {
		req.Cwd = filepath.Join(s.Dir, req.Cwd)
	}
	job, err := sh.Start(ctx, shell.Command{Script: req.Command, Dir: req.Cwd, Env: req.Env, Stdin: req.Stdin, Timeout: req.Timeout(), Slot: req.Slot})
	if err != nil {
		return messages.ShellResult{}, err
	}
	switch {
	case req.RunInBackground:
		job.Detach()
	case waitForJob(ctx, call, job, job.Done(), messages.ShellPatience):
	case call.Session.Shell.LeaveRunning && errors.Is(context.Cause(ctx), session.ErrClosed):
		job.Detach()
	case ctx.Err() != nil:
		job.Cancel()
	default:
		job.Detach()
	}
	return job.Result(nil)
}

// waitForJob reports whether done was closed within the patience, and before ctx.
func waitForJob(ctx context.Context, call *Call, job *shell.Job, done <-chan struct{}, patience time.Duration) bool {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	tick := time.NewTicker(jobProgressEvery)
	defer tick.Stop()
	for {
		select {
		case <-done:
			return true
		case <-ctx.Done():
			return false
		case <-tick.C:
			now, _ := job.Result(nil)
			call.Progress(fmt.Sprintf("%s is %s", job.ID(), now.State))
		}
	}
}

// shellJob returns a messages.ShellJobs for a list, else a messages.ShellResult.
func shellJob(ctx context.Context, call *Call, req messages.ShellJob) (any, error) {
	if req.Action == messages.JobList {
		sh, err := ShellOf(call.Session)
		if err != nil {
			return nil, err
		}
		if req.Offset == nil {
			return sh.List(0)
		}
		return sh.List(*req.Offset)
	}
	job, err := findJob(call.Session, req.JobID)
	if err != nil {
		return nil, err
	}
	if req.Until != "" {
		return awaitLine(ctx, call, job, req)
	}
	if req.Action == messages.JobCancel {
		job.Cancel()
	} else if req.WaitS > 0 {
		waitForJob(ctx, call, job, job.Done(), messages.Seconds(req.WaitS, 0, messages.MaxShellTimeout))
	}
	return job.Result(req.Offset)
}

func awaitLine(ctx context.Context, call *Call, job *shell.Job, req messages.ShellJob) (messages.ShellResult, error) {
	pattern, err := req.Pattern()
	if err != nil {
		return messages.ShellResult{}, err
	}
	reading, stop := context.WithCancel(ctx)
	line, done := "", make(chan struct{})
	go func() {
		defer close(done)
		line, _ = job.AwaitLine(reading, pattern, *cmp.Or(req.Offset, new(int64)))
	}()
	waitForJob(ctx, call, job, done, cmp.Or(messages.Seconds(req.WaitS, 0, messages.MaxShellTimeout), messages.ShellPatience))
	stop()
	<-done
	result, err := job.Result(req.Offset)
	result.Matched = &line
	return result, err
}

// findJob returns a job of the session. Its Result(nil) is how it stands, and is final once Done is closed.
func findJob(s *session.Session, id string) (*shell.Job, error) {
	sh, err := ShellOf(s)
	if err != nil {
		return nil, err
	}
	return sh.Find(id)
}
