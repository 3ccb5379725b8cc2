package tasks

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/internal/failpoint"
	"github.com/crewlatch/crewlatch/messages"
	"github.com/crewlatch/crewlatch/persistence"
)

// The rule of this file: what another writes on a claimed task is news, and no work is submitted while its agent has not heard all of it.

// unheard is answered with the caller's claimed tasks that have news.
type unheard struct {
	messages.Local[[]messages.TaskRecord]
	id string
}

func (t *task) hasNews() bool { return t.Heard < t.News && !failpoint.On(failpoint.DropNews) }

// takesNews fails while another note could push one that the agent has not heard out of those that are kept.
func (t *task) takesNews() error {
	if t.active() && t.hasNews() && t.NoteCount-t.Heard >= messages.MaxUnheardNotes {
		return messages.Errorf(messages.NotReady, "%s has %d notes that its agent has not read yet; write again once it has", t.ID, t.NoteCount-t.Heard)
	}
	return nil
}

// steer makes news of the task's newest note. A person's word also takes back work that has not landed yet.
func (t *task) steer(by string) {
	t.News, t.recalled = t.NoteCount, t.recalled || t.State == messages.TaskLanding && messages.IsPerson(by)
}

// noteUpdate writes the notes of an update that has been made.
func (b *backlog) noteUpdate(t *task, req messages.UpdateTask, by messages.Caller, now time.Time) {
	before, another := t.NoteCount, t.active() && !t.ownedBy(by)
	if another && (req.Title != nil || req.Body != nil || req.Paths != nil) {
		b.note(t, by.Agent, "I have edited the task.", now)
		t.notes[len(t.notes)-1].Edit = true
	}
	if b.note(t, by.Agent, req.Note, now); another && t.NoteCount > before {
		t.steer(by.Agent)
	}
}

func (b *servedBacklog) relayMail(call actors.Call[messages.Done], req messages.RelayMail) {
	t, err := b.fenced(req.ClaimFence, call.Caller, time.Now())
	if err == nil && t.State == messages.TaskLanding && !messages.IsPerson(req.From) {
		err = b.notReady(t)
	}
	if err == nil {
		err = t.takesNews()
	}
	if err == nil {
		b.note(t, req.From, req.Text, time.Now())
		t.steer(req.From)
		defer b.recall(t)
	}
	commit(b, call, messages.Done{}, err)
}

func (b *servedBacklog) heardNews(call actors.Call[messages.Done], req messages.HeardNews) {
	t, err := b.fenced(req.ClaimFence, call.Caller, time.Now())
	if err == nil {
		t.Heard = max(t.Heard, min(req.Through, t.NoteCount))
		b.touch(t)
	}
	commit(b, call, messages.Done{}, err)
}

func (b *servedBacklog) unheard(call actors.Call[[]messages.TaskRecord], req unheard) {
	var records []messages.TaskRecord
	for _, t := range b.byState[messages.TaskClaimed].Values() {
		if t.ownedBy(call.Caller) && t.hasNews() && (req.id == "" || t == b.get(req.id)) {
			records = append(records, t.TaskRecord)
		}
	}
	if records == nil { // Every tool call of every agent asks, and need not wait for a commit to be told of nothing.
		call.Reply(nil)
		return
	}
	call.ReplySettled(records)
}

func (r reader) readNews(ctx context.Context, ref *actors.Ref, from actors.Origin, req messages.ReadNews) ([]messages.TaskNews, error) {
	records, err := actors.Ask(ctx, ref, from, unheard{id: req.ID})
	if err != nil {
		return nil, err
	}
	all := make([]messages.TaskNews, len(records))
	for i, record := range records {
		news, notes := &all[i], notesKey(from.Tenant, record)
		news.Heard = messages.HeardNews{ClaimFence: messages.ClaimFence{ID: record.ID, Claim: record.Claim}, Through: record.NoteCount}
		err := r.store.View(func(snap persistence.Snapshot) (err error) {
			news.Notes, _, err = notes.Page(snap, persistence.Range[messages.TaskNote]{From: notes.Num(record.Heard + 1)}, 0, messages.MaxTaskNotes)
			return err
		})
		if err != nil {
			return nil, err
		}
		news.Notes = slices.DeleteFunc(news.Notes, func(n messages.TaskNote) bool { return n.By == record.Owner })
		// A note that is no longer kept may have been of an edit.
		if record.NoteCount-record.Heard > messages.MaxTaskNotes || slices.ContainsFunc(news.Notes, func(n messages.TaskNote) bool { return n.Edit }) {
			task, err := r.whole(from.Tenant, record, false)
			if err != nil {
				return nil, err
			}
			news.Edited = &messages.Task{ID: task.ID, Title: task.Title, Body: task.Body, Paths: task.Paths}
		}
	}
	return all, nil
}

// recall cancels the landing of a task that a person has written on. One that has begun to move the target goes on.
func (b *servedBacklog) recall(t *task) {
	if !t.recalled || t.State != messages.TaskLanding || t.Landing == "" {
		return
	}
	b.askAsHub(t.Machine, messages.CancelLanding{ID: t.Landing})
}

// followUpdate takes back the task's landing if that is due, or writes to the agent whose claim the update has ended.
func (b *servedBacklog) followUpdate(t *task, owner, by string) {
	if b.recall(t); t.active() || owner == "" || owner == by || messages.IsPerson(owner) {
		return
	}
	text := fmt.Sprintf("Your claim on %s was ended by %s, and the task is now %s. Stop working on it; its work tree stays as it is. %s",
		t.ID, messages.Attribution(by), t.State, t.Reason)
	b.askAsHub("", messages.PostMail{Send: messages.Send{To: owner, Message: messages.Clip(text, messages.MaxMessageBytes)}})
}

// askAsHub makes one attempt at a request, once what has changed is stored.
func (b *servedBacklog) askAsHub(machine string, request messages.Message) {
	from := actors.Origin{Caller: messages.Caller{Tenant: b.tenant, Key: machine, Agent: messages.TasksAuthor, Project: b.project}}
	b.hub.self.Settled(func() {
		b.hub.self.Go(func(ctx context.Context) func() {
			if _, err := b.hub.env.Ask(ctx, from, request); err != nil {
				b.hub.self.Log().Debug("a task's owner was not reached", "request", messages.Name(request), "error", err)
			}
			return nil
		})
	})
}
