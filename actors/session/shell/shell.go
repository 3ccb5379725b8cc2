// Package shell runs a session's commands so that they leave no orphans and never start twice.
//
// Each command is an actor, and the child of a helper: a process that adopts
// all of the command's descendants, and ends them when it is told to or when
// the session dies. The helper's own code is here too.
package shell

import (
	"cmp"
	"context"
	"crypto/rand"
	"strings"

	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/messages"
)

// listPage is how many jobs one list shows.
const listPage = 50

// Options configure New.
type Options struct {
	messages.ShellOptions
	// Dir is where commands run by default.
	Dir string
	// Home returns the data directory, which holds the slots.
	Home func() (string, error)
}

// Shell is the commands of one session. It is safe for concurrent use.
type Shell struct {
	opts       Options
	supervisor *actors.Supervisor
	table      *actors.Ref
	pool       pool
}

// New starts no helper yet. Close must be called before the supervisor stops.
func New(supervisor *actors.Supervisor, opts Options) (*Shell, error) {
	jobs := &table{} // The jobs' processes outlive a restart of the actor, so its state does too.
	ref, err := supervisor.Start(actors.Spec{
		Name: "jobs", Restarts: actors.StandardBudget, Inline: true, Routes: tableRoutes,
		Start: func(*actors.Self) (any, error) { return jobs, nil },
	})
	return &Shell{opts: opts, supervisor: supervisor, table: ref, pool: pool{binary: opts.Helper, idle: make(chan *helperLink, maxIdleHelpers)}}, err
}

func ask[R any](s *Shell, request messages.Request[R]) (R, error) {
	return actors.Ask(context.Background(), s.table, actors.Origin{}, request)
}

// Start returns once the command runs, waits for its slot, or has ended. With an error, nothing ran.
func (s *Shell) Start(ctx context.Context, c Command) (*Job, error) {
	session := &shellSession{shell: s, command: c}
	var err error
	if session.program, err = c.program(s.opts.Dir); err != nil {
		return nil, err
	}
	if session.ticket, err = s.queue(c.Slot); err != nil {
		return nil, err
	}
	job := &Job{
		id: "job-" + strings.ToLower(rand.Text()[:12]), slot: c.Slot, private: c.Private,
		label:   strings.Clone(messages.Clip(cmp.Or(c.Script, strings.Join(c.Args, " ")), maxListedCommand)),
		settled: make(chan struct{}), done: make(chan struct{}),
	}
	job.standing.Store(&standing{ending: ending{state: messages.ShellQueued}})
	session.job = job
	session.ctx, job.interrupt = context.WithCancelCause(context.Background())
	if err := s.launch(session); err != nil {
		if session.ticket != nil {
			closeAll(session.ticket.file)
		}
		return nil, err
	}
	select {
	case <-job.settled:
	case <-job.done:
	case <-ctx.Done():
	}
	return job, job.Err()
}

func (s *Shell) queue(slot string) (*ticket, error) {
	if slot == "" || holdsSlot(slot) {
		return nil, nil
	}
	home, err := s.opts.Home()
	if err != nil {
		return nil, err
	}
	return takeTicket(home, slot)
}

func (s *Shell) launch(session *shellSession) error {
	job := session.job
	if _, err := ask(s, admit{job: job}); err != nil {
		return err
	}
	ref, err := s.supervisor.Start(actors.Spec{
		Name: "shell-session", Temporary: true, Inline: true, Routes: sessionRoutes,
		Start: func(self *actors.Self) (any, error) {
			session.self = self
			return session, nil
		},
	})
	if err != nil {
		s.ended(job)
		return err
	}
	ref.Tell(launch{})
	go func() { // An actor that fails has its command ended as it stops, but cannot say so itself.
		if <-ref.Done(); !closed(job.done) {
			job.standing.Store(&standing{ending: lost("")})
			s.ended(job)
		}
	}()
	return nil
}

func (s *Shell) ended(job *Job) {
	s.table.Tell(jobEnded{job})
	close(job.done)
}

// Run runs a command to its end. When ctx ends, the command is cancelled.
func (s *Shell) Run(ctx context.Context, c Command) (messages.ShellResult, error) {
	if err := ctx.Err(); err != nil {
		return messages.ShellResult{}, messages.AsError(err)
	}
	job, err := s.Start(ctx, c)
	if err != nil {
		return messages.ShellResult{}, err
	}
	select {
	case <-job.done:
	case <-ctx.Done():
		job.Cancel()
	}
	return job.Result(nil)
}

// Find returns a job that is unfinished or still remembered.
func (s *Shell) Find(id string) (*Job, error) { return ask(s, find{id: id}) }

// List returns a page of the jobs.
func (s *Shell) List(offset int64) (messages.ShellJobs, error) {
	jobs, err := ask(s, list{})
	jobs = jobs[min(offset, int64(len(jobs))):]
	page := messages.ShellJobs{Jobs: []messages.ShellJobSummary{}, Count: min(len(jobs), listPage), HasMore: len(jobs) > listPage}
	for _, job := range jobs[:page.Count] {
		page.Jobs = append(page.Jobs, job.summary())
	}
	if page.HasMore {
		page.NextOffset = offset + listPage
	}
	return page, err
}

// Close cancels the unfinished commands, or leaves the running ones if the options say so.
func (s *Shell) Close() {
	jobs, _ := ask(s, shut{})
	for _, job := range jobs {
		if s.opts.LeaveRunning && !job.private {
			job.interrupt(errLeft)
		}
		job.interrupt(context.Canceled)
	}
	for _, job := range jobs {
		<-job.done
		job.output.close()
	}
	s.pool.close()
}
