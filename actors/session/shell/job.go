package shell

import (
	"context"
	"time"

	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/messages"
)

// maxListedCommand is in bytes.
const maxListedCommand = 120

// Job is the address of a command that has been accepted. While the command lasts, each method is a message to its
// actor. The actor's last act is to leave its final status here. It is safe for concurrent use.
type Job struct {
	id, label, slot string
	private         bool
	ticket          int
	actor, table    *actors.Ref
	// final is set when done is closed, and never changes after that.
	final status
	done  chan struct{}
}

// status is how a job stands at one moment.
type status struct {
	ending
	began  time.Time
	took   time.Duration
	output output
}

// ID returns the job's id, which no other job of any session has.
func (j *Job) ID() string { return j.id }

// Done is closed when the job has ended and, if it was cut off, its processes are gone.
func (j *Job) Done() <-chan struct{} { return j.done }

// Cancel ends the job and returns when it is done.
func (j *Job) Cancel() {
	j.actor.Tell(interrupt{context.Canceled})
	<-j.done
}

// Detach notes that no call waits for the job any more, so that it is remembered as long as a background job.
func (j *Job) Detach() { j.table.Tell(jobDetached{j}) }

// Result returns the job as it stands, with the output's page at offset or, for nil, its head and tail.
// The error says why a job that is done never started.
func (j *Job) Result(offset *int64) (messages.ShellResult, error) {
	now := j.status()
	s := j.summary(now)
	r := messages.ShellResult{State: s.State, ExitCode: s.ExitCode, DurationMS: s.DurationMS, JobID: j.id, Notice: s.Notice}
	now.output.show(&r, offset)
	return r, now.err
}

func (j *Job) status() status {
	if !closed(j.done) {
		if now, err := actors.Ask(context.Background(), j.actor, actors.Origin{}, getStatus{}); err == nil {
			return now
		}
		<-j.done // Only an actor that is ending fails to answer.
	}
	return j.final
}

func (j *Job) summary(now status) messages.ShellJobSummary {
	s := messages.ShellJobSummary{JobID: j.id, Command: j.label, Slot: j.slot, Ticket: j.ticket, State: now.state, Notice: now.notice, DurationMS: now.took.Milliseconds()}
	if now.state.Final() {
		s.ExitCode = new(now.code)
	} else if !now.began.IsZero() {
		s.DurationMS = time.Since(now.began).Milliseconds()
	}
	return s
}

func closed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
