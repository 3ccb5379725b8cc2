package shell

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"sync/atomic"
	"time"

	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/messages"
)

// maxListedCommand is in bytes.
const maxListedCommand = 120

// Job is a command that has been accepted. It is safe for concurrent use.
type Job struct {
	id, label, slot string
	private         bool
	interrupt       context.CancelCauseFunc
	output          output
	// standing is published by the job's actor.
	standing atomic.Pointer[standing]
	// settled is closed once the job runs or waits for its slot, and done once it has ended.
	settled, done chan struct{}
	background    atomic.Bool
}

type standing struct {
	ending
	began time.Time
	took  time.Duration
}

// ID returns the job's id, which no other job of any session has.
func (j *Job) ID() string { return j.id }

// Done is closed when the job has ended and, if it was cut off, its processes are gone.
func (j *Job) Done() <-chan struct{} { return j.done }

// Cancel ends the job and returns when it is done.
func (j *Job) Cancel() {
	j.interrupt(context.Canceled)
	<-j.done
}

// Detach notes that no call waits for the job any more, so that it is remembered as long as a background job.
func (j *Job) Detach() { j.background.Store(true) }

// Err says why a job that is done never started, or is nil.
func (j *Job) Err() error { return j.standing.Load().err }

// Result returns the job as it stands, with the output's page at offset or, for nil, its head and tail.
func (j *Job) Result(offset *int64) (messages.ShellResult, error) {
	s := j.summary()
	r := messages.ShellResult{State: s.State, ExitCode: s.ExitCode, DurationMS: s.DurationMS, JobID: j.id, Notice: s.Notice}
	j.output.show(&r, offset)
	return r, j.Err()
}

func (j *Job) summary() messages.ShellJobSummary {
	now := j.standing.Load()
	s := messages.ShellJobSummary{JobID: j.id, Command: j.label, Slot: j.slot, State: now.state, Notice: now.notice, DurationMS: now.took.Milliseconds()}
	if now.state.Final() {
		s.ExitCode = new(now.code)
	} else if !now.began.IsZero() {
		s.DurationMS = time.Since(now.began).Milliseconds()
	}
	return s
}

// shellSession is the actor of one command. It has no restarts, because a command is never started twice.
type shellSession struct {
	self    *actors.Self
	shell   *Shell
	job     *Job
	command Command
	program program
	// ticket is nil without a slot.
	ticket *ticket
	ctx    context.Context //nolint:containedctx // its end is the command's
}

// launch is the only message of a shellSession that does not come from its own work.
type launch struct{}

var sessionRoutes = []actors.Route{actors.On((*shellSession).launch)}

func (s *shellSession) launch(launch) {
	s.self.Go(func(alive context.Context) func() {
		defer context.AfterFunc(alive, func() { s.job.interrupt(context.Canceled) })()
		end := s.execute()
		return func() { s.finish(end) }
	})
}

// execute runs outside the mailbox.
func (s *shellSession) execute() ending {
	if s.ticket != nil {
		defer s.ticket.file.Close()
		if !s.ticket.due() {
			s.self.Later(s.settle)
			s.ticket.await(s.ctx)
		}
		s.program.slot = s.ticket.file
	}
	var sink io.Writer = &s.job.output
	if s.command.Tee != nil {
		sink = io.MultiWriter(sink, s.command.Tee)
	}
	streams, err := openStreams(s.command, sink)
	if err != nil {
		return ending{err: err}
	}
	defer streams.close()
	s.program.streams, s.program.output = streams.child, streams.pipe
	x := execution{pool: &s.shell.pool, log: s.self.Log(), program: s.program, streams: streams, started: func(notice messages.ShellNotice) {
		began := time.Now()
		s.self.Later(func() { s.running(began, notice) })
	}}
	return x.run(s.ctx)
}

func (s *shellSession) running(began time.Time, notice messages.ShellNotice) {
	s.job.standing.Store(&standing{ending: ending{state: messages.ShellRunning, notice: notice}, began: began})
	if s.command.Timeout > 0 {
		s.self.After(time.Until(began.Add(s.command.Timeout)), func() { s.job.interrupt(errTimedOut) })
	}
	s.settle()
}

func (s *shellSession) settle() {
	if !closed(s.job.settled) {
		close(s.job.settled)
	}
}

func (s *shellSession) finish(end ending) {
	if end.err != nil {
		code := messages.Overloaded
		if _, ofProgram := errors.AsType[*fs.PathError](end.err); ofProgram {
			code = startFailure(end.err)
		}
		end.state, end.code = messages.ShellLost, messages.ExitLost
		end.err = messages.Errorf(code, "the command could not start, and nothing ran: %v", end.err)
	}
	final := standing{ending: end, began: s.job.standing.Load().began}
	if !final.began.IsZero() {
		final.took = time.Since(final.began)
	}
	s.job.standing.Store(&final)
	s.shell.ended(s.job)
	s.self.Stop()
}

func startFailure(err error) messages.Code {
	var passing interface{ Temporary() bool }
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return messages.NotFound
	case errors.As(err, &passing) && passing.Temporary():
		return messages.Overloaded
	default:
		return messages.InvalidInput
	}
}

func closed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
