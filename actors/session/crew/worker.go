package crew

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/actors/session/loop"
	"github.com/crewlatch/crewlatch/internal/pause"
	"github.com/crewlatch/crewlatch/messages"
)

const (
	// claimWait is the time between an idle worker's looks at whether all that is left waits for a person.
	claimWait = 2 * time.Second
	// checkoutPatience is how long a crew outlasts a git command of the person's that keeps a landing out of their checkout.
	checkoutPatience = 5 * time.Minute
)

// outagePauses come before the further tries of a step that needs what is out of reach, such as the remote.
var outagePauses = []time.Duration{time.Second, 4 * time.Second, 16 * time.Second, 64 * time.Second}

type worker struct {
	Member
	Options
	crew *actors.Ref
	// obstructed has, by landing, when it was first seen to wait for a git command of the person's.
	obstructed map[string]time.Time
}

// patiently takes a step again for as long as its failure is an outage, up to the end of outagePauses.
func patiently[R any](ctx context.Context, say func(string), step func() (R, error)) (R, error) {
	result, err := step()
	for _, rest := range outagePauses {
		if messages.CodeOf(err) != messages.Unavailable {
			break
		}
		if say(fmt.Sprintf("%s; trying again in %s", messages.AsError(err).Message, rest)); pause.For(ctx, rest) != nil {
			break
		}
		result, err = step()
	}
	return result, err
}

func (w *worker) report(status messages.WorkerStatus) {
	status.Worker = w.Session.Agent()
	w.crew.Tell(status)
}

// run works on tasks until there are none to be had. An error stops the whole crew.
func (w *worker) run(ctx context.Context) error {
	defer w.report(messages.WorkerStatus{Doing: "finished"})
	w.obstructed = map[string]time.Time{}
	for ctx.Err() == nil {
		w.report(messages.WorkerStatus{Doing: "waiting for a task"})
		claim, err := w.claim(ctx)
		switch {
		case ctx.Err() != nil && !claim.Claimed:
		case messages.CodeOf(err) == messages.NotReady:
			w.report(messages.WorkerStatus{Doing: messages.AsError(err).Message, Milestone: true})
		case err != nil:
			return err
		case claim.Claimed:
			if admitted, err := w.attempt(ctx, claim); !admitted || err != nil {
				return err
			}
		case claim.Idle:
			return nil
		default:
			if stalled, err := w.stalled(ctx); stalled || err != nil {
				return err
			}
		}
	}
	return nil
}

// claim first takes up a task of its own again, whose landing has failed since the worker left it waiting.
func (w *worker) claim(ctx context.Context) (messages.Claim, error) {
	req := messages.ClaimTask{TaskClaim: messages.TaskClaim{WaitS: claimWait.Seconds()}, UntilIdle: true}
	own, err := actors.AskHub(ctx, w.Session, messages.ListTasks{TaskList: messages.TaskList{State: messages.TaskClaimed}, Owner: w.Session.Agent()})
	if err != nil {
		return messages.Claim{}, err
	}
	if own.Count > 0 {
		req.ID = own.Tasks[0].ID
	}
	say := func(text string) { w.report(messages.WorkerStatus{Doing: text}) }
	return patiently(ctx, say, func() (messages.Claim, error) { return w.Claims.Claim(ctx, req, messages.MaxGateWallclock, say) })
}

// stalled reports whether nothing is under way but landings that wait for a person.
func (w *worker) stalled(ctx context.Context) (bool, error) {
	landing := messages.TaskList{State: messages.TaskLanding, Limit: messages.MaxTaskLimit}
	before, err := actors.AskHub(ctx, w.Session, landing)
	if err != nil || before.States[messages.TaskClaimed] > 0 {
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
	if l.Status != messages.LandingBlocked || l.Cause != messages.BlockedByCheckout || len(l.Files) > 0 {
		return l.Status == messages.LandingBlocked || l.Status == messages.LandingAwaitingApproval
	}
	if w.obstructed[l.ID].IsZero() {
		w.obstructed[l.ID] = now
	}
	return now.Sub(w.obstructed[l.ID]) >= checkoutPatience
}

// attempt is one claim's loop.
type attempt struct {
	*worker
	task messages.Task
	work *loop.Work
	// feedback is for the agent's next lap.
	feedback string
	// blocked is the agent's reason for giving up, and fatal what ends the crew.
	blocked string
	fatal   error
	// leave ends the loop for a task that no further lap would help.
	leave context.CancelFunc
	// lap and tokens are for the status. The loop's steps run one after the other.
	lap    int
	tokens int64
}

func (a *attempt) say(milestone bool, format string, args ...any) {
	a.report(messages.WorkerStatus{Task: a.task.ID, Title: a.task.Title, Lap: a.lap, Tokens: a.tokens, Doing: fmt.Sprintf(format, args...), Milestone: milestone})
}

// attempt works on a claimed task until it is done or its bounds are spent. It reports false if the crew may make no more attempts.
func (w *worker) attempt(ctx context.Context, claim messages.Claim) (admitted bool, err error) {
	a, after := &attempt{worker: w, task: *claim.Task}, context.WithoutCancel(ctx)
	used, err := actors.Ask(ctx, w.crew, actors.Origin{}, admit{task: a.task.ID})
	if used == nil {
		return false, a.end(after, messages.TaskRelease, "", false)
	}
	bounds := messages.Bounds{MaxIterations: w.Bounds.TaskLaps, MaxWallclock: max(w.Bounds.TaskTime-used.time, time.Millisecond)}
	if a.tokens = used.tokens; w.Bounds.TaskTokens > 0 {
		bounds.MaxTokens = max(w.Bounds.TaskTokens-used.tokens, 1)
	}
	a.work = &loop.Work{
		Agent: w.Agent, Task: prompt(claim), Dir: claim.Dir, Env: map[string]string{"CREWLATCH_TASK_ID": a.task.ID}, MaxTokens: bounds.MaxTokens,
		OnOutput: func(line string) { a.say(strings.HasPrefix(line, "the runner failed"), "%s", line) },
		OnSpent: func(tokens int64, costUSD float64) {
			a.tokens += tokens
			w.crew.Tell(spent{task: a.task.ID, usage: usage{tokens: tokens}, costUSD: costUSD})
		},
	}
	a.say(true, "claimed: %s", a.task.Title)
	looping, leave := context.WithCancel(ctx)
	defer leave()
	began := time.Now()
	a.leave = leave
	result, err := loop.Run(looping, w.Session, loop.Loop{Name: a.task.ID, Bounds: bounds, Runner: a.runAgent, Gate: a.finish})
	w.crew.Tell(spent{task: a.task.ID, usage: usage{time: time.Since(began)}})
	w.crew.Tell(finished{a.task.ID})
	switch {
	case result.Status == messages.StatusDone:
		return true, nil
	case err != nil || a.fatal != nil || ctx.Err() != nil:
		return false, errors.Join(a.fatal, err, a.end(after, messages.TaskRelease, "", false))
	case a.blocked != "":
		return true, a.end(after, messages.TaskBlock, a.blocked, true)
	case result.Reason == messages.ReasonTokenBudget:
		return true, a.end(after, messages.TaskBlock, fmt.Sprintf("its %d tokens are spent", w.Bounds.TaskTokens), true)
	case result.Reason == messages.ReasonWallclock:
		return true, a.end(after, messages.TaskBlock, fmt.Sprintf("its time of %s has run out", w.Bounds.TaskTime), true)
	case result.Status == messages.StatusKilled && looping.Err() != nil:
		return true, nil
	default:
		return true, a.end(after, messages.TaskRelease, fmt.Sprintf("gave up at lap %d: %s", result.Laps, result.Ledger[len(result.Ledger)-1].Detail), true)
	}
}

// end gives up the claim. A task that is landing, or no longer the worker's, is left as it is.
func (a *attempt) end(ctx context.Context, action, note string, failed bool) error {
	update := messages.TaskUpdate{ID: a.task.ID, Action: action, Note: messages.Clip(note, messages.MaxTaskNote)}
	task, err := a.Claims.Update(ctx, messages.UpdateTask{TaskUpdate: update, Failed: failed, Interrupted: !failed})
	if code := messages.CodeOf(err); code == messages.InvalidInput || code == messages.Denied {
		return nil
	}
	if err == nil && failed {
		a.say(true, "is %s: %s", task.State, note)
	}
	return err
}

func (a *attempt) runAgent(ctx context.Context, turn loop.Turn) (loop.Report, error) {
	a.lap = turn.Lap
	a.say(false, "the agent is working")
	report, err := a.Claims.Lander.Gates.RunAgent(ctx, a.work, turn, a.feedback)
	if errors.Is(err, loop.ErrNoRunner) {
		a.fatal = fmt.Errorf("the agent cannot be run: %w", err)
	}
	if a.blocked = reasonAfter(blockedLine, a.work.Answer); a.blocked != "" {
		a.leave()
	}
	return report, err
}

// finish is the loop's gate: only a task that is done passes.
func (a *attempt) finish(ctx context.Context, _ loop.Turn) (loop.Verdict, error) {
	if a.blocked != "" {
		return loop.Verdict{Detail: "the agent has given up: " + a.blocked}, nil
	}
	req := messages.TaskFinish{ID: a.task.ID, Dispute: messages.Clip(reasonAfter(disputeLine, a.work.Answer), messages.MaxTaskNote), WaitS: new(messages.MaxGateWallclock.Seconds())}
	if a.task.Gate == messages.NoGate || a.Agent.Host != "" { // A host's last message is a summary, and a runner's output may be anything.
		req.Note = messages.Clip(strings.TrimSpace(a.work.Answer), messages.MaxTaskNote)
	}
	result, err := patiently(ctx, func(text string) { a.say(true, "%s", text) }, func() (messages.Finish, error) {
		return a.Claims.Finish(ctx, req, func(text string) { a.say(false, "%s", strings.TrimPrefix(text, a.task.ID+": ")) })
	})
	if messages.CodeOf(err) == messages.Unavailable { // No agent can mend that, in this task or another.
		a.fatal = err
	}
	if messages.CodeOf(err) == messages.InvalidInput { // As for work with no change, which the agent can mend.
		result.Detail = messages.AsError(err).Message
		_, err = actors.AskHub(ctx, a.Session, messages.RecordWork{ClaimFence: messages.ClaimFence{ID: a.task.ID, Claim: a.task.Claim}, Failure: &result.TaskFailure})
	}
	switch {
	case err != nil:
		return loop.Verdict{}, err
	case result.Unverified:
		a.say(true, "is done, unverified")
		return loop.Verdict{Passed: true, Detail: "it has no gate, and ended with its note"}, nil
	case result.State == messages.TaskDone:
		a.say(true, "landed as %.12s", result.Commit)
		return loop.Verdict{Passed: true, Detail: "it landed as " + result.Commit}, nil
	case result.State == messages.TaskLanding:
		a.say(true, "%s", describeLanding(result.Landing, result.LandingStatus, result.Detail, result.Files))
		a.leave()
		return loop.Verdict{Detail: result.Detail}, nil
	}
	a.feedback = "Your work has not been accepted: " + describeFailure(result.TaskFailure) + "\n\nFix that, and stop again.\n"
	detail := withFiles(result.Detail, result.Files)
	a.say(true, "failed: %s", detail)
	return loop.Verdict{Detail: detail, Changed: true}, nil
}
