package shell

import (
	"slices"

	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/messages"
)

// The messages of a table.
type (
	admit struct {
		messages.Local[messages.Done]
		job *Job
	}
	jobEnded struct {
		job    *Job
		output output
	}
	jobDetached struct{ job *Job }
	find        struct {
		messages.Local[*Job]
		id string
	}
	// list asks for the unfinished jobs, then the others, each newest first: the private ones, or the rest.
	list struct {
		messages.Local[[]*Job]
		private bool
	}
	// shut is list, after which nothing is admitted.
	shut struct{ messages.Local[[]*Job] }
)

var tableRoutes = []actors.Route{
	actors.Handle((*table).admit), actors.On((*table).ended), actors.On((*table).detached), actors.Handle((*table).find),
	actors.Handle((*table).list), actors.Handle((*table).shut),
}

// table is the actor that knows a session's jobs.
type table struct {
	// Both are oldest first.
	unfinished, finished []entry
	keptBytes            int64
	closed               bool
	// discard closes an output's file outside the mailbox.
	discard func(output)
}

type entry struct {
	*Job
	// output is set once the job has ended.
	output     output
	background bool
}

func (t *table) admit(call actors.Call[messages.Done], req admit) {
	switch {
	case t.closed:
		call.Fail(messages.Errorf(messages.Cancelled, "the session has ended"))
	case len(t.unfinished) >= messages.MaxShellJobs:
		call.Fail(messages.Errorf(messages.Overloaded, "this session has %d unfinished commands; wait for some or cancel them with shell_job", len(t.unfinished)))
	default:
		t.unfinished = append(t.unfinished, entry{Job: req.job})
		call.Reply(messages.Done{})
	}
}

// ended makes room among jobs of the same kind, so that quick commands do not push out a job that nobody has read yet.
func (t *table) ended(e jobEnded) {
	at := slices.IndexFunc(t.unfinished, func(j entry) bool { return j.Job == e.job })
	if at < 0 {
		return // It was not admitted.
	}
	latest := t.unfinished[at]
	latest.output, t.unfinished = e.output, slices.Delete(t.unfinished, at, at+1)
	if latest.private {
		t.free(latest)
		return
	}
	t.finished, t.keptBytes = append(t.finished, latest), t.keptBytes+latest.output.kept()
	alike, oldest := 0, 0
	for i, j := range slices.Backward(t.finished) {
		if j.background == latest.background {
			alike, oldest = alike+1, i
		}
	}
	if alike > keptJobs {
		t.forget(oldest)
	}
	for t.keptBytes > messages.KeptSessionOutputBytes {
		t.forget(slices.IndexFunc(t.finished, func(j entry) bool { return j.output.kept() > tailBytes }))
	}
}

func (t *table) detached(e jobDetached) {
	for _, entries := range [][]entry{t.unfinished, t.finished} {
		if at := slices.IndexFunc(entries, func(j entry) bool { return j.Job == e.job }); at >= 0 {
			entries[at].background = true
		}
	}
}

func (t *table) forget(i int) {
	t.free(t.finished[i])
	t.keptBytes -= t.finished[i].output.kept()
	t.finished = slices.Delete(t.finished, i, i+1)
}

func (t *table) free(e entry) {
	if e.output.file != nil {
		t.discard(e.output)
	}
}

func (t *table) all() []*Job {
	jobs := make([]*Job, 0, len(t.finished)+len(t.unfinished))
	for _, j := range slices.Concat(t.finished, t.unfinished) {
		jobs = append(jobs, j.Job)
	}
	slices.Reverse(jobs)
	return jobs
}

func (t *table) find(call actors.Call[*Job], req find) {
	for _, j := range t.all() {
		if j.id == req.id && !j.private {
			call.Reply(j)
			return
		}
	}
	call.Fail(messages.Errorf(messages.NotFound, "this session has no job %q. A job belongs to the session that started it, which remembers the last %d",
		messages.Clip(req.id, 80), keptJobs))
}

func (t *table) list(call actors.Call[[]*Job], req list) {
	call.Reply(slices.DeleteFunc(t.all(), func(j *Job) bool { return j.private != req.private }))
}

func (t *table) shut(call actors.Call[[]*Job], _ shut) {
	t.closed = true
	call.Reply(t.all())
}
