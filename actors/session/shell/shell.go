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
	"slices"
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
		Start: func(self *actors.Self) (any, error) {
			jobs.discard = func(o output) {
				self.Go(func(context.Context) func() {
					o.close()
					return nil
				})
			}
			return jobs, nil
		},
	})
	return &Shell{opts: opts, supervisor: supervisor, table: ref, pool: pool{binary: opts.Helper, idle: make(chan *helperLink, maxIdleHelpers)}}, err
}

func ask[R any](s *Shell, request messages.Request[R]) (R, error) {
	return actors.Ask(context.Background(), s.table, actors.Origin{}, request)
}

// Start returns once the command runs, waits for its slot, or has ended. With an error, nothing ran.
func (s *Shell) Start(ctx context.Context, c Command) (*Job, error) {
	work := &commandWork{pool: &s.pool, command: c}
	var err error
	if work.program, err = c.program(s.opts.Dir); err != nil {
		return nil, err
	}
	if work.ticket, err = s.queue(c.Slot); err != nil {
		return nil, err
	}
	job, err := s.launch(work)
	if err != nil {
		return nil, err
	}
	now, err := actors.Ask(ctx, job.actor, actors.Origin{}, awaitStart{})
	if err != nil {
		now = job.status()
	}
	return job, now.err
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

func (s *Shell) launch(work *commandWork) (job *Job, err error) {
	c := work.command
	job = &Job{
		id: "job-" + strings.ToLower(rand.Text()[:12]), slot: c.Slot, private: c.Private, table: s.table, done: make(chan struct{}),
		label: strings.Clone(messages.Clip(cmp.Or(c.Script, strings.Join(c.Args, " ")), maxListedCommand)),
	}
	if work.ticket != nil {
		job.ticket = work.ticket.number
	}
	session := &shellSession{job: job, work: work, timeout: c.Timeout, status: status{ending: ending{state: messages.ShellQueued}}}
	job.actor, err = s.supervisor.Spawn(actors.Spec{
		Name: "shell-session", Temporary: true, Inline: true, Routes: sessionRoutes, Ended: session.ended,
		Start: func(self *actors.Self) (any, error) {
			session.self = self
			return session, nil
		},
	})
	if err != nil {
		session.ended(false) // No actor came to own it.
		return nil, err
	}
	if _, err := ask(s, admit{job: job}); err != nil {
		job.actor.Stop()
		return nil, err
	}
	job.actor.Tell(launch{})
	job.actor.Begin()
	return job, nil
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

// Home returns the data directory.
func (s *Shell) Home() (string, error) { return s.opts.Home() }

// Find returns a job that is unfinished or still remembered.
func (s *Shell) Find(id string) (*Job, error) { return ask(s, find{id: id}) }

// List returns a page of the jobs.
func (s *Shell) List(offset int64) (messages.ShellJobs, error) {
	jobs, err := ask(s, list{})
	jobs = jobs[min(offset, int64(len(jobs))):]
	page := messages.ShellJobs{Jobs: []messages.ShellJobSummary{}, Count: min(len(jobs), listPage), HasMore: len(jobs) > listPage}
	for _, job := range jobs[:page.Count] {
		page.Jobs = append(page.Jobs, job.summary(job.status()))
	}
	if page.HasMore {
		page.NextOffset = offset + listPage
	}
	return page, err
}

// CountPrivate counts the private commands that have not ended.
func (s *Shell) CountPrivate() int {
	jobs, _ := ask(s, list{private: true}) // It fails only as the session ends.
	return len(slices.DeleteFunc(jobs, func(j *Job) bool { return closed(j.done) }))
}

// Close cancels the unfinished commands, or leaves the running ones if the options say so.
func (s *Shell) Close() {
	jobs, _ := ask(s, shut{})
	for _, job := range jobs {
		if s.opts.LeaveRunning && !job.private {
			job.actor.Tell(interrupt{errLeft})
		}
		job.actor.Tell(interrupt{context.Canceled})
	}
	for _, job := range jobs {
		<-job.done
		job.final.output.close()
	}
	s.pool.close()
}
