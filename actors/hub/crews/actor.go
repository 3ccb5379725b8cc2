// Package crews is the hub's actor for what the workers of crews are doing, where their time went, and what their agents said.
package crews

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/messages"
	"github.com/crewlatch/crewlatch/persistence"
)

// Spec declares the actor. A restart loses the statuses, which each worker soon sends again.
func Spec(env actors.Env) actors.Spec {
	r := reader{env.Store}
	return actors.Spec{
		Name: "crews", Restarts: actors.StandardBudget,
		Start: func(*actors.Self) (any, error) {
			return &crews{workers: map[worker]messages.WorkerStatus{}, lines: map[task]uint64{}, followers: map[actors.Call[bool]]task{}}, nil
		},
		Routes: []actors.Route{
			actors.Serve(r.logWork), actors.Serve(r.listSpans), actors.Serve(r.readTranscript),
			actors.Handle((*crews).store), actors.Handle((*crews).follow), actors.Handle((*crews).listWorkers), actors.On((*crews).sessionEnded),
		},
	}
}

type worker struct{ tenant, session string }

type task struct {
	tenant, project string
	number          uint64
}

func taskOf(by messages.Caller, project, id string) task {
	return task{by.Tenant, cmp.Or(project, by.Project), messages.TaskNumber(id)}
}

func (t task) transcript() persistence.Key[messages.TranscriptLine] {
	return persistence.Transcripts.In(t.tenant).Str(t.project).Num(t.number)
}

func (t task) spans() persistence.Key[messages.Span] {
	return persistence.Spans.In(t.tenant).Str(t.project).Num(t.number)
}

type crews struct {
	workers map[worker]messages.WorkerStatus
	// lines has the number of each transcript's last line, from its first new one until the tenant has no worker.
	lines     map[task]uint64
	followers map[actors.Call[bool]]task
}

// The requests that reach the mailbox from a reader.
type (
	// store comes with the number of the last line that the store has of each transcript.
	store struct {
		messages.Local[messages.Done]
		log    messages.LogWork
		stored map[task]uint64
	}
	// follow is answered with whether a worker has the task, once there is news of it or the wait is over.
	follow struct {
		messages.Local[bool]
		task  task
		after uint64
	}
)

func (c *crews) store(call actors.Call[messages.Done], req store) {
	var ops []persistence.Op
	for _, span := range req.log.Spans {
		span.Worker = call.Agent
		key := taskOf(call.Caller, "", span.Task).spans().Num(uint64(span.Began.UnixNano())).Str(span.Worker)
		ops = append(ops, key.Put(span).Until(time.Now().Add(messages.SpanRetention)))
	}
	for _, line := range req.log.Lines {
		t := taskOf(call.Caller, "", line.Task)
		c.lines[t] = max(c.lines[t], req.stored[t]) + 1
		line.N, line.Worker = c.lines[t], call.Agent
		ops = append(ops, t.transcript().Num(line.N).Put(line).Until(time.Now().Add(messages.TranscriptRetention)))
		if line.N > messages.MaxTranscriptLines {
			ops = append(ops, t.transcript().Num(line.N-messages.MaxTranscriptLines).Delete())
		}
	}
	w, status := worker{call.Tenant, call.Session}, req.log.Status
	status.Worker, status.Project, status.Milestone = call.Agent, call.Project, false
	if c.workers[w] = status; status.Phase == "" {
		delete(c.workers, w)
	}
	call.Commit(messages.Done{}, ops, func() { c.wake(func(t task) bool { _, grown := req.stored[t]; return grown }) })
}

func (c *crews) working(t task) bool {
	for w, status := range c.workers {
		if t == (task{w.tenant, status.Project, messages.TaskNumber(status.Task)}) {
			return true
		}
	}
	return false
}

func (c *crews) follow(call actors.Call[bool], req follow) {
	if c.lines[req.task] > req.after || !call.MayWait() {
		call.ReplySettled(c.working(req.task))
		return
	}
	c.followers[call] = req.task
	call.Park(func() {
		delete(c.followers, call)
		call.ReplySettled(c.working(req.task))
	})
}

func (c *crews) wake(grown func(task) bool) {
	for call, t := range c.followers {
		if grown(t) {
			delete(c.followers, call)
			call.ReplySettled(c.working(t))
		}
	}
}

func (c *crews) listWorkers(call actors.Call[[]messages.WorkerStatus], _ messages.ListWorkers) {
	list := []messages.WorkerStatus{}
	for w, status := range c.workers {
		if w.tenant == call.Tenant {
			list = append(list, status)
		}
	}
	slices.SortFunc(list, func(a, b messages.WorkerStatus) int {
		return cmp.Or(cmp.Compare(a.Project, b.Project), cmp.Compare(len(a.Worker), len(b.Worker)), cmp.Compare(a.Worker, b.Worker))
	})
	call.Reply(list)
}

func (c *crews) sessionEnded(n messages.SessionEnded) {
	delete(c.workers, worker{n.Caller.Tenant, n.Caller.Session})
	for w := range c.workers {
		if w.tenant == n.Caller.Tenant {
			return
		}
	}
	maps.DeleteFunc(c.lines, func(t task, _ uint64) bool { return t.tenant == n.Caller.Tenant })
}

// reader serves, beside the mailbox, the part of a request that reads the store.
type reader struct{ store *persistence.Store }

func (r reader) logWork(ctx context.Context, ref *actors.Ref, from actors.Origin, req messages.LogWork) (messages.Done, error) {
	stored := map[task]uint64{}
	err := r.store.View(func(snap persistence.Snapshot) error {
		for _, line := range req.Lines {
			t := taskOf(from.Caller, "", line.Task)
			if _, known := stored[t]; known {
				continue
			}
			stored[t] = 0
			err := t.transcript().Scan(snap, persistence.Range[messages.TranscriptLine]{Reverse: true}, func(last messages.TranscriptLine) bool {
				stored[t] = last.N
				return false
			})
			if err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return messages.Done{}, err
	}
	return actors.Ask(ctx, ref, from, store{log: req, stored: stored})
}

func (r reader) listSpans(_ context.Context, _ *actors.Ref, from actors.Origin, req messages.ListSpans) (messages.SpanList, error) {
	list, t := messages.SpanList{Spans: []messages.Span{}}, taskOf(from.Caller, req.Project, req.Task)
	spans := t.spans()
	if req.Task == "" {
		spans = persistence.Spans.In(t.tenant).Str(t.project)
	}
	err := r.store.View(func(snap persistence.Snapshot) error {
		return spans.Scan(snap, persistence.Range[messages.Span]{}, func(span messages.Span) bool {
			if span.Ended.Before(req.Since) {
				return true
			}
			if req.Offset--; req.Offset >= 0 {
				return true
			}
			if list.HasMore = len(list.Spans) == messages.MaxSpanPage; !list.HasMore {
				list.Spans = append(list.Spans, span)
			}
			return !list.HasMore
		})
	})
	return list, err
}

func (r reader) readTranscript(ctx context.Context, ref *actors.Ref, from actors.Origin, req messages.ReadTranscript) (page messages.Transcript, err error) {
	t := taskOf(from.Caller, req.Project, req.Task)
	read := func(snap persistence.Snapshot) (err error) {
		after := persistence.Range[messages.TranscriptLine]{From: t.transcript().Num(req.After + 1)}
		page.Lines, page.HasMore, err = t.transcript().Page(snap, after, 0, messages.MaxLogBatch)
		return err
	}
	if err := r.store.View(read); err != nil {
		return page, err
	}
	if len(page.Lines) > 0 {
		from.WaitUntil = time.Time{}
	}
	if page.Working, err = actors.Ask(ctx, ref, from, follow{task: t, after: req.After}); err != nil {
		return page, err
	}
	err = r.store.View(read) // A worker's last lines are stored before it is seen to be gone.
	return page, err
}
