package crew

import (
	"context"
	"fmt"
	"time"

	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/internal/headless"
	"github.com/crewlatch/crewlatch/messages"
)

// minBudget is the least that a host is allowed to spend, since 0 would be no bound.
const minBudget = 0.0001

// The messages of the crew's actor.
type (
	lookAhead struct{ messages.Local[prospect] }
	// giveUp ends the crew once the attempts under way have ended.
	giveUp struct{ why string }
	// admit asks whether another attempt may begin, and is answered with the task's record.
	admit struct {
		messages.Local[*record]
		task string
	}
	spent struct {
		task    string
		tokens  int64
		costUSD float64
	}
	// attempted follows admit. An attempt that trouble has cut short is handed on in rest, and does not count.
	attempted struct {
		task string
		time time.Duration
		rest *interrupted
	}
	// forget gives a task that waits for a person its bounds anew.
	forget struct{ task string }
	// share is answered with the dollars that one agent may spend before it asks again.
	share    struct{ messages.Local[float64] }
	suffered struct {
		messages.Local[notice]
		trouble messages.Trouble
		task    string
		began   time.Time
	}
	mailed struct {
		host string
		id   uint64
	}
	// passed is answered as pauses.passed is.
	passed struct {
		messages.Local[uint64]
		host  string
		began time.Time
	}
	total struct{ messages.Local[tally] }
)

// record is what a task has had of the crew.
type record struct {
	tokens int64
	time   time.Duration
	rest   *interrupted
}

// interrupted is where the next attempt at a task takes up one that trouble has cut short.
type interrupted struct {
	// conversation is nil unless its agent has begun. answer is set if the work only lacks its verdict.
	conversation *headless.Conversation
	answer       *string
	asked        string
}

// notice is what to say of trouble, and whether that goes into the log and to the person.
type notice struct {
	text           string
	logged, mailed bool
}

// tally is the crew's actor: what all workers have spent and attempted, and what holds them up.
type tally struct {
	Options
	workers int
	stop    context.CancelCauseFunc
	pauses  pauses
	gaveUp  bool
	summary messages.CrewSummary
	records map[string]*record
}

var tallyRoutes = []actors.Route{
	actors.Handle((*tally).lookAhead), actors.Handle((*tally).admit), actors.On((*tally).spent), actors.On((*tally).attempted),
	actors.Handle((*tally).suffered), actors.On((*tally).status),
	actors.On(func(t *tally, n giveUp) { t.gaveUp, t.summary.Stopped = true, n.why }),
	actors.On(func(t *tally, n forget) { t.records[n.task] = &record{} }),
	actors.On(func(t *tally, n mailed) {
		if h := t.pauses.holds[n.host]; h != nil {
			h.mail = n.id
		}
	}),
	actors.Handle(func(t *tally, call actors.Call[uint64], req passed) { call.Reply(t.pauses.passed(req.host, req.began)) }),
	actors.Handle(func(t *tally, call actors.Call[float64], _ share) {
		call.Reply(max((t.Bounds.CostUSD-t.summary.CostUSD)/float64(t.workers), minBudget))
	}),
	actors.Handle(func(t *tally, call actors.Call[tally], _ total) { call.Reply(*t) }),
}

// wallClock goes on while the machine sleeps, as a usage limit does.
func wallClock() time.Time { return time.Now().Round(0) }

func (t *tally) lookAhead(call actors.Call[prospect], _ lookAhead) {
	if t.gaveUp {
		call.Reply(prospect{over: true})
		return
	}
	call.Reply(t.pauses.next(wallClock()))
}

func (t *tally) admit(call actors.Call[*record], req admit) {
	if t.Bounds.Attempts > 0 && t.summary.Attempts >= t.Bounds.Attempts {
		t.summary.Stopped = fmt.Sprintf("the crew's %d attempts are spent", t.Bounds.Attempts)
		call.Reply(nil)
		return
	}
	if t.summary.Attempts++; t.records[req.task] == nil {
		t.records[req.task] = &record{}
	}
	call.Reply(new(*t.records[req.task]))
	t.records[req.task].rest = nil
}

func (t *tally) spent(n spent) {
	t.records[n.task].tokens += n.tokens
	t.summary.Tokens, t.summary.CostUSD = t.summary.Tokens+n.tokens, t.summary.CostUSD+n.costUSD
	if t.Bounds.Tokens > 0 && t.summary.Tokens >= t.Bounds.Tokens {
		t.stop(fmt.Errorf("the crew's %d tokens are spent", t.Bounds.Tokens))
	}
	if t.Bounds.CostUSD > 0 && t.summary.CostUSD >= t.Bounds.CostUSD {
		t.stop(fmt.Errorf("the crew's $%g are spent", t.Bounds.CostUSD))
	}
}

func (t *tally) attempted(n attempted) {
	r := t.records[n.task]
	if r.time, r.rest = r.time+n.time, n.rest; n.rest != nil {
		t.summary.Attempts--
	}
}

func (t *tally) suffered(call actors.Call[notice], req suffered) {
	now := wallClock()
	if req.task != "" && req.trouble.Host == "" {
		t.pauses.suspect(req.task)
	}
	isNew, tell := t.pauses.suffer(req.trouble, req.began, now)
	call.Reply(notice{text: t.pauses.describe(req.trouble.Host, now), logged: isNew || tell, mailed: tell})
}

func (t *tally) status(n messages.WorkerStatus) {
	if t.OnStatus != nil {
		t.OnStatus(n)
	}
}
