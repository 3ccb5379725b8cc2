package overview

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/messages"
)

const (
	// listWait is how long a question about jobs waits for the sessions' reports, and jobWait for the job's own session.
	listWait = 1500 * time.Millisecond
	jobWait  = 5 * time.Second
)

// askJob puts a question to sessions. The reply is nil if none of them has the job.
type askJob struct {
	messages.Local[*messages.JobTail]
	sessions []string
	question messages.InspectJob
}

// jobQuestion is an askJob that waits for the sessions in due.
type jobQuestion struct {
	call actors.Call[*messages.JobTail]
	due  map[sessionKey]bool
}

func (r reader) listJobs(ctx context.Context, ref *actors.Ref, from actors.Origin, _ messages.ListJobs) (messages.AgentJobs, error) {
	list := messages.AgentJobs{Jobs: []messages.AgentJob{}}
	holders, known, err := r.sessions(ctx, ref, from, listWait)
	for _, agent := range slices.Sorted(maps.Keys(holders)) {
		if s := holders[agent]; known.reports[s.ID] != nil {
			for _, job := range known.reports[s.ID].Jobs {
				list.Jobs = append(list.Jobs, messages.AgentJob{ShellJobSummary: job, Agent: agent})
			}
		} else if s.Key == from.Key && !s.Beside {
			list.Silent = append(list.Silent, agent)
		}
	}
	slices.SortStableFunc(list.Jobs, func(a, b messages.AgentJob) int { return cmp.Or(cmp.Compare(a.Slot, b.Slot), a.Ticket-b.Ticket) })
	return list, err
}

func (r reader) tailJob(ctx context.Context, ref *actors.Ref, from actors.Origin, req messages.TailJob) (messages.JobTail, error) {
	return r.inspectJob(ctx, ref, from, messages.InspectJob{TailJob: req})
}

func (r reader) cancelJob(ctx context.Context, ref *actors.Ref, from actors.Origin, req messages.CancelJob) (messages.JobTail, error) {
	return r.inspectJob(ctx, ref, from, messages.InspectJob{TailJob: messages.TailJob{JobID: req.JobID}, Cancel: true})
}

// inspectJob asks only sessions that have just reported, so that no questions pile up before one that is suspended.
func (r reader) inspectJob(ctx context.Context, ref *actors.Ref, from actors.Origin, question messages.InspectJob) (messages.JobTail, error) {
	_, known, err := r.sessions(ctx, ref, from, listWait)
	if err != nil {
		return messages.JobTail{}, err
	}
	patient := actors.Origin{Caller: from.Caller, WaitUntil: time.Now().Add(jobWait)}
	job, err := actors.Ask(ctx, ref, patient, askJob{sessions: slices.Collect(maps.Keys(known.reports)), question: question})
	if job != nil {
		return *job, nil
	}
	if err == nil {
		err = messages.Errorf(messages.NotFound, "no session of this machine that answers has the job %q; `crewlatch jobs` lists them", question.JobID)
	}
	return messages.JobTail{}, err
}

func (i *inspector) askJob(call actors.Call[*messages.JobTail], req askJob) {
	if len(req.sessions) == 0 {
		call.Reply(nil)
		return
	}
	i.last++
	req.question.Question = i.last
	q := &jobQuestion{call, map[sessionKey]bool{}}
	for _, id := range req.sessions {
		q.due[sessionKey{call.Tenant, id}] = true
		i.env.Announce(messages.Notify{Tenant: call.Tenant, Session: id, Event: messages.NewEvent(req.question)})
	}
	i.questions[i.last] = q
	call.Park(func() {
		delete(i.questions, req.question.Question)
		call.Fail(messages.Errorf(messages.Overloaded, "a session has not answered in %s; it may be suspended, or older than the hub", jobWait))
	})
}

func (i *inspector) reportJob(call actors.Call[messages.Done], req messages.ReportJob) {
	call.Reply(messages.Done{})
	q, key := i.questions[req.Question], sessionKey{call.Tenant, call.Session}
	if q == nil || !q.due[key] {
		return
	}
	if req.Job != nil {
		req.Job.Agent = call.Agent
	}
	if delete(q.due, key); req.Job != nil || len(q.due) == 0 {
		delete(i.questions, req.Question)
		q.call.Reply(req.Job)
	}
}
