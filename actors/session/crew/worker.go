package crew

import (
	"context"
	"strings"
	"time"

	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/internal/pause"
	"github.com/crewlatch/crewlatch/messages"
)

const (
	// claimWait is the time between an idle worker's looks at whether all that is left waits for a person.
	claimWait = 2 * time.Second
	// checkoutPatience is how long a crew outlasts a git command of the person's that keeps a landing out of their checkout.
	checkoutPatience = 5 * time.Minute
)

type worker struct {
	Member
	Options
	crew *actors.Ref
	log  workLog
	// obstructed has, by landing, when it was first seen to wait for a git command of the person's.
	obstructed map[string]time.Time
	// current is the task that it has claimed last, if that was in its present turn.
	current string
	// mail is what the worker has got, and no task has taken yet. shared is the newest of what agents have sent to many.
	mail, shared []messages.Mail
	// tidies says that it removes the work trees of what lands while the crew watches. done counted the tasks when it last did.
	tidies bool
	done   int
}

// run works on tasks until there are none to be had. An error stops the whole crew.
func (w *worker) run(ctx context.Context) (err error) {
	if w.log, err = startLog(w.Session, w.crew, w.Claims.Lander.Mask); err != nil {
		return err
	}
	defer w.log.close(context.WithoutCancel(ctx))
	w.obstructed = map[string]time.Time{}
	for goOn := true; goOn && ctx.Err() == nil; {
		next, err := actors.Ask(ctx, w.crew, actors.Origin{}, lookAhead{})
		began := wallClock()
		switch {
		case err != nil:
		case next.trouble != nil:
			goOn = w.rest(ctx, next)
		case next.over:
			return nil
		default:
			goOn, err = w.work(ctx, next)
		}
		if ctx.Err() != nil || messages.CodeOf(err) == messages.Cancelled { // The latter says that the session has ended.
			return err
		}
		if err != nil {
			goOn = true
			w.suffer(ctx, troubleOf(err), began)
		}
	}
	return nil
}

// rest waits a little for trouble to pass. It reports whether that is of any use.
func (w *worker) rest(ctx context.Context, next prospect) (goOn bool) {
	if stalled, _ := w.stalled(ctx); stalled && !w.Watch { // A hub that is out of reach may be the trouble.
		return false
	}
	if next.over {
		w.crew.Tell(giveUp{next.trouble.Error()})
		return false
	}
	w.log.enter(entered{span: messages.Span{Phase: messages.PhasePaused, Outcome: messages.Clip(next.trouble.Error(), messages.MaxLapDetail)}, until: next.trouble.Until})
	w.log.show(next.describe(time.Now()))
	return pause.For(ctx, min(time.Until(next.trouble.Until), claimWait)) == nil
}

// work waits a little for a task, and makes an attempt at it. It reports whether there may be more. An error is trouble.
func (w *worker) work(ctx context.Context, next prospect) (goOn bool, err error) {
	w.current = ""
	w.log.enter(entered{span: messages.Span{Phase: messages.PhaseWaiting}})
	w.log.show("waiting for a task")
	if trouble := fullDisk(w.Claims.Lander.Root); trouble != nil {
		return true, trouble
	}
	claim, err := w.claim(ctx, next.last)
	switch {
	case messages.CodeOf(err) == messages.NotReady:
		w.log.say(true, "%s", messages.AsError(err).Message)
		return true, nil
	case err != nil:
		return true, err
	case claim.Claimed:
		w.current = claim.Task.ID
		return w.attempt(ctx, claim, next.host)
	case w.Watch:
		return true, w.tidy(ctx)
	case claim.Idle:
		return false, nil
	default:
		stalled, err := w.stalled(ctx)
		return !stalled, err
	}
}

// claim first takes up a task of its own again, whose landing has failed since the worker left it waiting.
func (w *worker) claim(ctx context.Context, last []string) (messages.Claim, error) {
	req := messages.ClaimTask{TaskClaim: messages.TaskClaim{WaitS: claimWait.Seconds()}, UntilIdle: !w.Watch, Last: last}
	own, err := actors.AskHub(ctx, w.Session, messages.ListTasks{TaskList: messages.TaskList{State: messages.TaskClaimed}, Owner: w.Session.Agent()})
	if err != nil {
		return messages.Claim{}, err
	}
	if own.Count > 0 {
		req.ID = own.Tasks[0].ID
	}
	return w.Claims.Claim(ctx, req, messages.MaxGateWallclock, func(text string) {
		id, doing, _ := strings.Cut(text, ": ")
		if w.current == "" && messages.TaskNumber(id) > 0 {
			w.current = id
			w.log.enter(entered{span: messages.Span{Task: id, Phase: messages.PhasePreparing}})
		}
		w.log.show(doing)
	})
}

// tidy removes the work trees of the tasks that have landed while no worker waited for them.
func (w *worker) tidy(ctx context.Context) error {
	if !w.tidies {
		return nil
	}
	list, err := actors.AskHub(ctx, w.Session, messages.TaskList{Limit: 1})
	if done := list.States[messages.TaskDone]; err == nil && done != w.done {
		w.done = done
		_, _ = w.Claims.Clean(ctx, nil) // It can be done later.
	}
	return err
}

// stalled reports whether nothing is under way but landings that wait for a person.
func (w *worker) stalled(ctx context.Context) (bool, error) {
	landing := messages.TaskList{State: messages.TaskLanding, Limit: messages.MaxTaskLimit}
	before, err := actors.AskHub(ctx, w.Session, landing)
	if err != nil || before.States[messages.TaskReady]+before.States[messages.TaskClaimed] > 0 {
		return false, err
	}
	for _, task := range before.Tasks {
		if l, _ := actors.AskHub(ctx, w.Session, messages.GetLanding{ID: task.Landing}); !w.needsPerson(l, time.Now()) {
			return false, nil
		}
	}
	now, err := actors.AskHub(ctx, w.Session, landing)
	return now.States[messages.TaskReady]+now.States[messages.TaskClaimed] == 0 && now.Count == before.Count, err
}

// needsPerson reports whether a landing will not go on by itself. One that a git command keeps out of the checkout may, for a while.
func (w *worker) needsPerson(l messages.Landing, now time.Time) bool {
	if l.Status == messages.LandingInReview || l.Cause == messages.BlockedByRateLimit {
		return l.Status == messages.LandingInReview && l.Pull.Is(messages.PullWaiting)
	}
	if l.Status != messages.LandingBlocked || l.Cause != messages.BlockedByCheckout || len(l.Files) > 0 {
		return l.Status == messages.LandingBlocked || l.Status == messages.LandingAwaitingApproval
	}
	if w.obstructed[l.ID].IsZero() {
		w.obstructed[l.ID] = now
	}
	return now.Sub(w.obstructed[l.ID]) >= checkoutPatience
}
