package shell

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"slices"
	"time"

	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/messages"
)

// The messages of a shellSession.
type (
	launch struct{}
	// awaitStart is answered once the command runs, waits for its slot, or has ended.
	awaitStart struct{ messages.Local[status] }
	getStatus  struct{ messages.Local[status] }
	// awaitOutput is answered once the command has written more than after bytes.
	awaitOutput struct {
		messages.Local[status]
		after int64
	}
	// interrupt ends the command. The first cause counts.
	interrupt struct{ cause error }
	// wrote has the output as it is after the command's latest write.
	wrote struct{ output output }
)

var sessionRoutes = []actors.Route{
	actors.On((*shellSession).launch), actors.Handle((*shellSession).awaitStart), actors.Handle((*shellSession).getStatus),
	actors.On((*shellSession).interrupt), actors.On((*shellSession).wrote), actors.Handle((*shellSession).awaitOutput),
}

// shellSession is the actor of one command. It has no restarts, because a command is never started twice.
type shellSession struct {
	self *actors.Self
	job  *Job
	// work is handed to a goroutine at the launch.
	work *commandWork

	status  status
	timeout time.Duration
	// stopWork ends the command. cause holds an interruption that came before the launch.
	stopWork context.CancelCauseFunc
	cause    error
	// settled is set once the command runs or waits for its slot. Until then starters wait.
	settled  bool
	starters []actors.Call[status]
	// readers wait for more output.
	readers []actors.Call[status]
}

// commandWork is the blocking part of a command. It reports to the actor by messages.
type commandWork struct {
	pool    *pool
	command Command
	program program
	// ticket is nil without a slot.
	ticket *ticket
	actor  *actors.Ref
	output output
}

// Write takes the command's output.
func (w *commandWork) Write(p []byte) (int, error) {
	if len(p) > 0 {
		_, _ = w.output.Write(p)
		w.actor.Tell(wrote{w.output})
	}
	return len(p), nil
}

func (s *shellSession) launch(launch) {
	ctx, stop := context.WithCancelCause(context.Background())
	if s.stopWork = stop; s.cause != nil {
		stop(s.cause)
	}
	work, self := s.work, s.self
	s.work, work.actor = nil, self.Ref()
	self.Go(func(alive context.Context) func() {
		defer context.AfterFunc(alive, func() { stop(context.Canceled) })()
		defer stop(nil)
		end := work.run(ctx, self, s.settle, s.running)
		return func() { s.finish(end) }
	})
}

// run has queued and running called as continuations.
func (w *commandWork) run(ctx context.Context, self *actors.Self, queued func(), running func(time.Time, messages.ShellNotice)) ending {
	if w.ticket != nil {
		defer w.ticket.file.Close()
		if !w.ticket.due() {
			self.Later(queued)
			w.ticket.await(ctx)
		}
		w.program.slot = w.ticket.file
	}
	var sink io.Writer = w
	if w.command.Tee != nil {
		sink = io.MultiWriter(sink, w.command.Tee)
	}
	streams, err := openStreams(w.command, sink)
	if err != nil {
		return ending{err: err}
	}
	defer streams.close()
	w.program.streams, w.program.output = streams.child, streams.pipe
	x := execution{pool: w.pool, log: self.Log(), program: w.program, streams: streams, leftovers: w.command.Leftovers, started: func(notice messages.ShellNotice) {
		began := time.Now()
		self.Later(func() { running(began, notice) })
	}}
	return x.run(ctx)
}

func (s *shellSession) awaitStart(call actors.Call[status], _ awaitStart) {
	if s.starters = append(s.starters, call); s.settled {
		s.settle()
	}
}

func (s *shellSession) getStatus(call actors.Call[status], _ getStatus) { call.Reply(s.status) }

func (s *shellSession) wrote(msg wrote) {
	s.status.output = msg.output
	for _, call := range s.readers {
		call.Reply(s.status)
	}
	s.readers = nil
}

func (s *shellSession) awaitOutput(call actors.Call[status], req awaitOutput) {
	if s.status.output.total > req.after {
		call.Reply(s.status)
		return
	}
	s.readers = append(s.readers, call)
	call.Park(func() {
		s.readers = slices.DeleteFunc(s.readers, func(other actors.Call[status]) bool { return other == call })
		call.Reply(s.status)
	})
}

func (s *shellSession) interrupt(msg interrupt) {
	if s.stopWork != nil {
		s.stopWork(msg.cause)
	} else if s.cause == nil {
		s.cause = msg.cause
	}
}

func (s *shellSession) running(began time.Time, notice messages.ShellNotice) {
	s.status.ending, s.status.began = ending{state: messages.ShellRunning, notice: notice}, began
	if s.timeout > 0 {
		s.self.After(time.Until(began.Add(s.timeout)), func() { s.interrupt(interrupt{errTimedOut}) })
	}
	s.settle()
}

func (s *shellSession) settle() {
	for _, call := range s.starters {
		call.Reply(s.status)
	}
	s.settled, s.starters = true, nil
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
	s.publish(end)
	s.settle()
	s.self.Stop()
}

// ended speaks for an actor that failed or was stopped. Its command was ended with it.
func (s *shellSession) ended(bool) {
	if s.work != nil && s.work.ticket != nil {
		closeAll(s.work.ticket.file)
	}
	if !closed(s.job.done) {
		s.publish(lost(""))
	}
}

// publish tells the table first, so that whoever sees the job done also finds it among the finished.
func (s *shellSession) publish(end ending) {
	if s.status.ending = end; !s.status.began.IsZero() {
		s.status.took = time.Since(s.status.began)
	}
	s.status.output.seal()
	s.job.final = s.status
	s.job.table.Tell(jobEnded{s.job, s.status.output})
	close(s.job.done)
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
