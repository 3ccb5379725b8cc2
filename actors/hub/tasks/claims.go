package tasks

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/crewlatch/crewlatch/internal/failpoint"
	"github.com/crewlatch/crewlatch/messages"
)

const hubAuthor = messages.TasksAuthor

func (b *backlog) note(t *task, by, text string, now time.Time) {
	if text = strings.TrimSpace(text); text != "" {
		t.notes = append(t.notes, messages.TaskNote{By: by, At: messages.Stamp(now), Text: text})
		t.NoteCount++
		b.touch(t)
	}
}

func (t *task) ownedBy(by messages.Caller) bool {
	return t.active() && t.Owner == by.Agent && t.Machine == by.Key
}

// claim gives a ready task to an agent, for as long as a session lives or, with none, for a lease.
func (b *backlog) claim(t *task, by messages.Caller, session string, now time.Time) {
	b.move(t, messages.TaskClaimed, now)
	t.Claim, t.stops, t.Heard = t.Claim+1, 0, t.NoteCount // The claim comes with the notes.
	if t.Owner, t.Machine, t.Session = by.Agent, by.Key, session; session == "" {
		t.ExpiresAt = now.Add(messages.TaskLease)
	}
}

func (b *backlog) notReady(t *task) error {
	why := string(t.State)
	switch view := b.view(t); {
	case t.State == messages.TaskWaiting:
		unmet := slices.DeleteFunc(slices.Clone(t.After), func(id string) bool { return b.get(id) == nil || b.get(id).State == messages.TaskDone })
		why = messages.Clip("waiting for "+strings.Join(unmet, ", "), 500)
		if view.Reason != "" {
			why += "; " + view.Reason
		}
	case t.Owner != "":
		why += ", and belongs to " + t.Owner
	case view.Reason != "":
		why += ": " + view.Reason
	}
	refusal := messages.Errorf(messages.NotReady, "%s is %s", t.ID, why)
	refusal.Retryable = !t.State.Ended()
	return refusal
}

func (b *backlog) nothingToClaim() messages.Claim {
	var counts []string
	for _, state := range messages.TaskStates {
		if n := b.count(state); n > 0 {
			counts = append(counts, fmt.Sprintf("%d %s", n, state))
		}
	}
	none := messages.Claim{Idle: b.idle(), Why: "no task is ready: " + strings.Join(counts, ", ")}
	if counts == nil {
		none.Why = "this project has no tasks; task_add adds one"
	} else if !none.Idle {
		none.Why += ". Pass wait_s to wait for one"
	}
	return none
}

// endClaim makes a task ready again, or blocks it if this was its last attempt.
func (b *backlog) endClaim(t *task, failed bool, now time.Time) {
	if failed {
		t.Attempts++
	}
	if !failed || t.Attempts < messages.MaxTaskAttempts {
		b.move(t, messages.TaskReady, now)
		return
	}
	if t.Reason = fmt.Sprintf("%d attempts have failed", t.Attempts); t.Last != nil {
		t.Reason += "; the last verdict: " + t.Last.Detail
	}
	b.move(t, messages.TaskBlocked, now)
}

// abandon ends the claim of an owner that is gone. A landing goes on without it.
func (b *backlog) abandon(t *task, why string, now time.Time) {
	if t.State == messages.TaskLanding {
		t.Owner, t.Session, t.ExpiresAt = "", "", time.Time{}
		b.touch(t)
		return
	}
	b.note(t, hubAuthor, fmt.Sprintf("The claim of %s ended: %s.", t.Owner, why), now)
	b.endClaim(t, true, now)
}

// hold returns the claimed tasks that keep an agent from ending its turn. One that it goes on ignoring is blocked, for a person to see.
func (b *backlog) hold(by messages.Caller, now time.Time) (held []messages.Task) {
	for _, t := range b.byState[messages.TaskClaimed].Values() {
		if !t.ownedBy(by) {
			continue
		}
		if t.stops++; t.stops > messages.MaxTaskStops {
			t.Reason = fmt.Sprintf("%s has stopped %d times without finishing it", t.Owner, t.stops)
			b.move(t, messages.TaskBlocked, now)
		}
		held = append(held, t.Task)
	}
	return held
}

// fenced returns the task of a claim that the caller still has.
func (b *backlog) fenced(fence messages.ClaimFence, by messages.Caller, now time.Time) (*task, error) {
	t, err := b.find(fence.ID)
	if err == nil && (!t.ownedBy(by) || t.Claim != fence.Claim) {
		err = messages.Errorf(messages.Denied, "you have no claim on %s: %s. A claim ends with its session; task_claim takes a ready task again", t.ID, messages.AsError(b.notReady(t)).Message)
	}
	if err == nil && t.Session == "" {
		t.ExpiresAt = now.Add(messages.TaskLease)
		b.touch(t)
	}
	return t, err
}

func (b *backlog) recordWork(t *task, req messages.RecordWork, now time.Time) {
	if t.Tree = cmp.Or(req.Tree, t.Tree); req.Failure != nil {
		t.Last, t.ClaimFailed, t.stops = req.Failure, true, 0
		t.SentBack, t.Review = *cmp.Or(req.Failure.SentBack, &t.SentBack), cmp.Or(req.Failure.Review, t.Review)
	}
	b.note(t, t.Owner, req.Note, now)
	b.touch(t)
}

func (b *backlog) submit(t *task, req messages.SubmitTask, now time.Time) error {
	switch {
	case t.State != messages.TaskClaimed:
		return nil
	case t.hasNews():
		return messages.Errorf(messages.Steered, "%s has news that its agent has not been given", t.ID)
	case t.Gate == messages.NoGate && strings.TrimSpace(req.Note) == "":
		return messages.Errorf(messages.InvalidInput, "%s lands nothing, so its note is its result; give one", t.ID)
	case t.Gate != messages.NoGate && req.Submission == nil:
		return messages.Errorf(messages.Denied, "%s is done only when its work has landed", t.ID)
	}
	b.note(t, t.Owner, req.Note, now)
	if t.Gate == messages.NoGate {
		t.Unverified = true
		b.move(t, messages.TaskDone, now)
		return nil
	}
	t.Submission, t.SubmittedBy, t.Landing, t.recalled = req.Submission, t.Owner, "", false
	b.move(t, messages.TaskLanding, now)
	return nil
}

// landingEnded is the only way in which a task becomes done and verified.
func (b *backlog) landingEnded(t *task, l messages.Landing, now time.Time) {
	own := messages.Findings{}
	if t.Submission != nil && t.Submission.Own != nil {
		own = *t.Submission.Own
	}
	if t.Submission = nil; l.Status == messages.LandingLanded || failpoint.On(failpoint.DoneUnlanded) {
		t.Commit, t.Target, t.Last, t.Review = l.Commit, l.Target, nil, nil
		own.Proof = cmp.Or(l.Proof, own.Proof) // The agent may have landed the branch before it finished the task.
		t.Proof, t.Reason = own.Proof, cmp.Or(l.Unverified, own.Doubt())
		t.Unverified = t.Reason != ""
		b.move(t, messages.TaskDone, now)
		return
	}
	t.Last = &messages.TaskFailure{Detail: l.Detail, Files: l.Files, Tests: l.Tests, GateOutput: l.GateOutput, InQueue: true}
	if l.Pull.Is(messages.PullClosed) {
		t.Reason = l.Detail
		b.move(t, messages.TaskBlocked, now)
		return
	}
	if t.Owner == "" {
		b.endClaim(t, !l.Pull.Is(messages.PullReturned), now) // A pull request has a bound of its own.
		return
	}
	b.move(t, messages.TaskClaimed, now)
	if t.ClaimFailed = true; t.Session == "" {
		t.ExpiresAt = now.Add(messages.TaskLease)
	}
}

// reopen blocks a task that is done with a commit whose work the target has lost. Its next claim starts afresh. Any other task stays as it is.
func (b *backlog) reopen(t *task, req messages.ReopenTask, now time.Time) {
	if t.State != messages.TaskDone || t.Commit == "" || req.Commit != t.Commit {
		return
	}
	b.note(t, hubAuthor, fmt.Sprintf("It landed as %s, and was reopened: %s.", t.Commit, req.Reason), now)
	t.Reason, t.Commit, t.Target, t.Landing, t.Tree, t.EndedAt = req.Reason, "", "", "", nil, time.Time{}
	t.Unverified, t.Proof, t.SentBack = false, nil, messages.SentBack{}
	b.move(t, messages.TaskBlocked, now)
	for _, dependent := range t.dependents {
		b.unindex(dependent)
		dependent.unmet++
		b.index(dependent)
	}
}

func (b *backlog) update(t *task, req messages.UpdateTask, by messages.Caller, now time.Time) error {
	if err := b.mayUpdate(t, req, by); err != nil {
		return err
	}
	switch req.Action {
	case messages.TaskEdit:
		if err := b.edit(t, req); err != nil {
			return err
		}
	case messages.TaskRelease:
		b.endClaim(t, req.Failed || t.ClaimFailed && !req.Interrupted && !req.Person, now)
	case messages.TaskBlock:
		t.Reason = req.Note
		b.move(t, messages.TaskBlocked, now)
	case messages.TaskUnblock:
		t.Reason, t.Attempts = "", 0
		b.move(t, messages.TaskReady, now)
	case messages.TaskCancel:
		t.Reason = cmp.Or(req.Note, "cancelled by "+by.Agent)
		b.move(t, messages.TaskCancelled, now)
	case messages.TaskClose:
		t.Reason, t.Unverified = "closed by "+by.Agent, true
		b.move(t, messages.TaskDone, now)
	}
	if t.ownedBy(by) && t.Session == "" {
		t.ExpiresAt = now.Add(messages.TaskLease)
	}
	b.noteUpdate(t, req, by, now)
	b.touch(t)
	return nil
}

func (b *backlog) mayUpdate(t *task, req messages.UpdateTask, by messages.Caller) error {
	switch {
	case (req.Action == messages.TaskNoteAction || req.Action == messages.TaskEdit) && !t.ownedBy(by) && t.takesNews() != nil:
		return t.takesNews()
	case req.Action == messages.TaskNoteAction:
		return nil
	case t.State.Ended():
		return messages.Errorf(messages.InvalidInput, "%s is %s, and takes only notes", t.ID, t.State)
	case t.State == messages.TaskLanding:
		return messages.Errorf(messages.InvalidInput, "%s is landing; wait for that, or run `crewlatch land cancel %s`", t.ID, t.Landing)
	case req.Action == messages.TaskUnblock && t.State != messages.TaskBlocked, req.Action == messages.TaskRelease && t.State != messages.TaskClaimed:
		return messages.Errorf(messages.InvalidInput, "%s is %s, so there is nothing to %s", t.ID, t.State, req.Action)
	case t.State == messages.TaskClaimed && !t.ownedBy(by) && !req.Person:
		return messages.Errorf(messages.Denied, "%s belongs to %s; leave a note, or send it mail", t.ID, t.Owner)
	default:
		return nil
	}
}

func (b *backlog) edit(t *task, req messages.UpdateTask) (err error) {
	if req.Revision != nil && *req.Revision != t.Revision {
		return messages.Errorf(messages.StateConflict, "another has edited %s meanwhile, so nothing was saved", t.ID)
	}
	after := t.After
	if req.After != nil {
		if after, err = resolve(*req.After, b.get); err != nil {
			return err
		}
		edited := &task{TaskRecord: messages.TaskRecord{Task: messages.Task{ID: t.ID, After: after}}}
		lookUp := func(id string) *task { return cmp.Or(map[string]*task{t.ID: edited}[id], b.get(id)) }
		if err := findCycle([]*task{edited}, lookUp, func(t *task) string { return t.ID }); err != nil {
			return err
		}
		if t.active() && slices.ContainsFunc(after, func(id string) bool { return b.get(id).State != messages.TaskDone }) {
			return messages.Errorf(messages.InvalidInput, "%s is claimed, and cannot wait for a task that is not done; release it first", t.ID)
		}
	}
	b.unindex(t)
	b.unlink(t)
	t.After, t.Revision = after, t.Revision+1
	assign(&t.Title, req.Title)
	assign(&t.Priority, req.Priority)
	assign(&t.Paths, req.Paths)
	assign(&t.Gate, req.Gate)
	if req.Body != nil {
		t.body, t.HasBody = req.Body, *req.Body != ""
	}
	b.link(t)
	b.index(t)
	return nil
}

func assign[T any](field, value *T) {
	if value != nil {
		*field = *value
	}
}
