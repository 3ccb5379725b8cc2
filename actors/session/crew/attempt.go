package crew

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"
	"sync"
	"time"

	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/actors/session/loop"
	"github.com/crewlatch/crewlatch/internal/headless"
	"github.com/crewlatch/crewlatch/messages"
)

// attempt is one claim's loop. The loop's steps run one after the other.
type attempt struct {
	*worker
	claim messages.Claim
	task  messages.Task
	host  string
	began time.Time
	work  *loop.Work
	lap   int
	// feedback is for the agent's next lap. steered says that the last lap was cut short by news, and has not failed.
	feedback string
	steered  bool
	// unjudged says that work.Answer ends work that has had no verdict yet.
	unjudged bool
	// blocked is the agent's reason for giving up, and trouble what has ended the attempt through no fault of the work's.
	blocked string
	trouble *messages.Trouble
	// active is until when the task has had the use of its time.
	active time.Time
}

func (a *attempt) fence() messages.ClaimFence {
	return messages.ClaimFence{ID: a.task.ID, Claim: a.task.Claim}
}

func (a *attempt) enter(phase messages.Phase) {
	span := messages.Span{Task: a.task.ID, Claim: a.task.Claim, Lap: a.lap, Phase: phase, Host: a.host}
	if phase == messages.PhaseAgent {
		span.Dir = a.claim.Dir
	}
	a.log.enter(entered{span: span, title: a.task.Title})
}

// attempt works on a claimed task until it is done or its bounds are spent. It reports false if the crew may make no more attempts.
func (w *worker) attempt(ctx context.Context, claim messages.Claim, host string) (admitted bool, err error) {
	a, after := &attempt{worker: w, claim: claim, task: *claim.Task, host: host, began: wallClock()}, context.WithoutCancel(ctx)
	used, _ := actors.Ask(after, w.crew, actors.Origin{}, admit{task: a.task.ID}) // It fails only when the crew has ended.
	if used == nil {
		return false, a.end(after, messages.TaskRelease, "", false)
	}
	bounds := messages.Bounds{MaxIterations: w.Bounds.TaskLaps, MaxWallclock: max(w.Bounds.TaskTime-used.time, time.Millisecond)}
	if w.Bounds.TaskTokens > 0 {
		bounds.MaxTokens = max(w.Bounds.TaskTokens-used.tokens, 1)
	}
	a.enter(messages.PhasePreparing)
	w.log.ref.Tell(tokensSoFar(used.tokens))
	w.log.say(true, "claimed: %s", a.task.Title)
	a.prepare(ctx, bounds.MaxTokens, used.rest)

	looping, leave := context.WithCancel(ctx)
	var watching sync.WaitGroup
	var lost *messages.Task
	watching.Go(func() {
		if lost = a.watchClaim(looping); lost != nil {
			leave()
		}
	})
	started := time.Now()
	result, err := loop.Run(looping, w.Session, loop.Loop{Name: a.task.ID, Task: a.task.ID, Bounds: bounds, Runner: a.runAgent, Gate: a.finish})
	leave()
	watching.Wait()

	outcome := attempted{task: a.task.ID, time: time.Since(started)}
	if a.trouble = cmp.Or(a.trouble, troubleOf(err)); a.trouble != nil && lost == nil {
		if task, err := actors.AskHub(ctx, w.Session, messages.AwaitTask{ID: a.task.ID}); err == nil && a.isLost(task) {
			lost = &task // A step has found that out before the watch.
		}
	}
	if a.trouble != nil && lost == nil {
		outcome.time, outcome.rest = max(a.active.Sub(started), 0), a.interrupted()
	}
	w.crew.Tell(outcome)
	switch {
	case result.Status == messages.StatusDone:
		return true, nil
	case lost != nil:
		if lost.State == messages.TaskBlocked {
			w.crew.Tell(forget{a.task.ID})
		}
		w.log.say(true, "%s", strings.TrimSuffix(fmt.Sprintf("is %s, so its agent is stopped and its work kept: %s", lost.State, lost.Reason), ": "))
		return true, nil
	case ctx.Err() != nil || messages.CodeOf(err) == messages.Cancelled:
		return false, errors.Join(err, a.end(after, messages.TaskRelease, "", false))
	case a.trouble != nil:
		w.suffer(ctx, a.trouble, a.began)                 // It comes first, so that no other worker takes the task into the same trouble.
		_ = a.end(after, messages.TaskRelease, "", false) // Otherwise the worker takes it up again.
		return true, nil                                  //nolint:nilerr // the trouble is dealt with
	default:
		return true, a.giveUp(after, result)
	}
}

// prepare makes the attempt's Work, which goes on from rest if that is not nil.
func (a *attempt) prepare(ctx context.Context, maxTokens int64, rest *interrupted) {
	checks, err := checksOf(ctx, a.claim)
	place, noPlace := a.Claims.Lander.Gates.PlaceEnv(a.claim.Dir)
	a.troubled(ctx, cmp.Or(err, noPlace))
	a.work = &loop.Work{
		Agent: a.Agent, Conversation: headless.Start(a.host), Dir: a.claim.Dir, MaxTokens: maxTokens,
		Yields: true, Contained: true, Commands: checks.allowed,
		Task: func(ctx context.Context) string { return a.brief(ctx, checks.lines).prompt() },
		Env:  map[string]string{"CREWLATCH_TASK_ID": a.task.ID, "CREWLATCH_AGENT": a.Session.Agent(), "CREWLATCH_AGENT_TYPE": messages.CrewAgentType},
		OnOutput: func(kind messages.LineKind, line string) {
			id := cmp.Or(a.work.Conversation, &headless.Conversation{}).ID
			a.log.ref.Tell(said{kind: kind, text: line, conversation: id, milestone: kind == messages.LineCrew})
		},
		OnSpent: func(tokens int64, costUSD float64) {
			a.crew.Tell(spent{a.task.ID, tokens, costUSD})
			a.log.ref.Tell(spent{a.task.ID, tokens, costUSD})
		},
	}
	if maps.Copy(a.work.Env, place); a.Bounds.CostUSD > 0 {
		a.work.Budget = func(ctx context.Context) float64 {
			usd, _ := actors.Ask(ctx, a.crew, actors.Origin{}, share{}) // It fails only when the run is over.
			return max(usd, minBudget)
		}
	}
	if rest != nil && rest.conversation != nil && rest.conversation.Host == a.host {
		a.work.Conversation = rest.conversation
	}
	if rest != nil && rest.answer != nil && rest.asked == a.asked() {
		a.work.Answer, a.unjudged = *rest.answer, true
	}
}

// asked returns all that the task asked for when it was claimed. Work that was done for something else is not finished.
func (a *attempt) asked() string {
	return fmt.Sprint(a.task.Title, a.task.Body, a.task.Paths, cmp.Or(a.claim.Handover, &messages.Handover{}).Notes)
}

func (a *attempt) interrupted() *interrupted {
	rest := &interrupted{asked: a.asked()}
	if c := a.work.Conversation; c != nil && c.Tokens+int64(c.Steps) > 0 {
		rest.conversation = c
	}
	if a.unjudged {
		rest.answer = &a.work.Answer
	}
	return rest
}

// giveUp ends an attempt that has not made its task done.
func (a *attempt) giveUp(ctx context.Context, result messages.LoopResult) error {
	switch {
	case result.Reason == messages.ReasonLeftToQueue:
		return nil
	case a.blocked != "":
		return a.end(ctx, messages.TaskBlock, a.blocked, true)
	case result.Reason == messages.ReasonTokenBudget:
		return a.end(ctx, messages.TaskBlock, fmt.Sprintf("its %d tokens are spent", a.Bounds.TaskTokens), true)
	case result.Reason == messages.ReasonWallclock:
		return a.end(ctx, messages.TaskBlock, fmt.Sprintf("its time of %s has run out", a.Bounds.TaskTime), true)
	case a.steered:
		return a.end(ctx, messages.TaskRelease, "", false)
	default:
		return a.end(ctx, messages.TaskRelease, fmt.Sprintf("gave up at lap %d: %s", result.Laps, result.Ledger[len(result.Ledger)-1].Detail), true)
	}
}

// end gives up the claim. A task that is landing, or no longer the worker's, is left as it is.
func (a *attempt) end(ctx context.Context, action, note string, failed bool) error {
	if _, err := actors.AskHub(ctx, a.Session, messages.RecordWork{ClaimFence: a.fence()}); messages.CodeOf(err) == messages.Denied {
		return nil
	}
	update := messages.TaskUpdate{ID: a.task.ID, Action: action, Note: messages.Clip(note, messages.MaxTaskNote)}
	task, err := a.Claims.Update(ctx, messages.UpdateTask{TaskUpdate: update, Failed: failed, Interrupted: !failed})
	if code := messages.CodeOf(err); code == messages.InvalidInput || code == messages.Denied {
		return nil
	}
	if task.State == messages.TaskBlocked {
		a.crew.Tell(forget{a.task.ID})
	}
	if err == nil && failed {
		a.log.say(true, "is %s: %s", task.State, note)
	}
	return err
}

func (a *attempt) runAgent(ctx context.Context, turn loop.Turn) (loop.Report, error) {
	a.lap, a.steered, a.active = turn.Lap, false, time.Now()
	if a.unjudged || a.trouble != nil {
		return loop.Report{}, nil //nolint:nilerr // finish halts the run
	}
	a.enter(messages.PhaseAgent)
	a.log.show("the agent is working")
	news, err := a.hear(ctx)
	if a.troubled(ctx, err); a.trouble != nil {
		return loop.Report{}, nil //nolint:nilerr // as above
	}
	report, err := a.Claims.Lander.Gates.RunAgent(ctx, a.work, turn, strings.TrimLeft(news+"\n\n"+a.feedback, "\n"))
	trouble, _ := errors.AsType[*messages.Trouble](err)
	begun := a.work.Conversation != nil && a.work.Conversation.Steps > 0
	if begun {
		a.passed(ctx, a.host, a.began)
	}
	a.trouble = cmp.Or(trouble, fullDisk(a.claim.Dir)) // Files may be cut short, whatever the agent says.
	if a.active, a.unjudged = a.work.Active, err == nil && a.trouble == nil; a.trouble != nil {
		a.log.ref.Tell(judged{messages.Span{Outcome: a.trouble.Error(), Void: !begun && report.Tokens == 0}})
		return report, nil
	}
	return report, err
}

// troubled takes the error of one of crewlatch's own steps for trouble, unless the attempt has been cut off or the claim lost.
func (a *attempt) troubled(ctx context.Context, err error) {
	if ctx.Err() == nil {
		a.trouble = troubleOf(err)
	}
}

// finish is the loop's gate: only a task that is done passes.
func (a *attempt) finish(ctx context.Context, _ loop.Turn) (loop.Verdict, error) {
	if a.trouble != nil {
		return loop.Halt(messages.ReasonTrouble, a.trouble.Error()), nil //nolint:nilerr // trouble is no error of the run's
	}
	a.enter(messages.PhaseGate)
	a.active = time.Now()
	result, err := a.submit(ctx)
	if err == nil && result.State == messages.TaskClaimed {
		if trouble := fullDisk(a.claim.Dir); trouble != nil {
			err = trouble
		}
	}
	if a.steered = messages.CodeOf(err) == messages.Steered; err != nil && !a.steered {
		if a.troubled(ctx, err); a.trouble == nil {
			return loop.Verdict{}, err
		}
		return loop.Halt(messages.ReasonTrouble, a.trouble.Error()), nil
	}
	a.passed(ctx, "", a.began)
	a.unjudged = false
	verdict, outcome := a.verdictOf(result)
	span := messages.Span{Outcome: outcome}
	if result.State == messages.TaskClaimed {
		span.Failure = loop.Explain(result.GateOutput, result.Tests)
	}
	if result.State == messages.TaskClaimed && result.InQueue && strings.Contains(result.Detail, "conflict") {
		span.Conflicts = result.Files
	}
	a.log.ref.Tell(judged{span})
	a.log.say(a.blocked == "", "%s", outcome)
	return verdict, nil
}

// submit takes the agent's work as far as it goes. It fails with messages.Steered if the agent has to hear news first.
func (a *attempt) submit(ctx context.Context) (messages.Finish, error) {
	if err := a.checkHeard(ctx); err != nil {
		return messages.Finish{}, err
	}
	if a.blocked = reasonAfter(blockedLine, a.work.Answer); a.blocked != "" {
		return messages.Finish{}, nil
	}
	req := messages.TaskFinish{ID: a.task.ID, Dispute: messages.Clip(reasonAfter(disputeLine, a.work.Answer), messages.MaxTaskNote), WaitS: new(messages.MaxGateWallclock.Seconds())}
	req.NoTest = messages.Clip(lineAfter(noTestLine, a.work.Answer), messages.MaxTaskNote)
	req.Message = messages.Clip(lineAfter(commitLine, a.work.Answer), messages.MaxTaskNote)
	if a.task.Gate == messages.NoGate || a.Agent.Host != "" { // A host's last message is a summary, and a runner's output may be anything.
		req.Note = messages.Clip(strings.TrimSpace(a.work.Answer), messages.MaxTaskNote)
	}
	stopRelay := a.relayMeanwhile(ctx)
	result, err := a.Claims.Finish(ctx, req, func(text string) { a.log.show(strings.TrimPrefix(text, a.task.ID+": ")) })
	stopRelay()
	switch {
	case messages.CodeOf(err) == messages.InvalidInput: // As for work with no change, which the agent can mend.
		result.State, result.Detail = messages.TaskClaimed, messages.AsError(err).Message
		_, err = actors.AskHub(ctx, a.Session, messages.RecordWork{ClaimFence: a.fence(), Failure: &result.TaskFailure})
	case err == nil && result.LandingStatus == messages.LandingCancelled: // A person's word may have taken it back.
		err = a.checkHeard(ctx)
	}
	return result, err
}

// verdictOf returns a finish as the loop takes it, and as the log has it.
func (a *attempt) verdictOf(result messages.Finish) (verdict loop.Verdict, outcome string) {
	switch {
	case a.steered:
		a.feedback = "Your work is as you left it, and has not landed. Act on what you have been told, and then end as before.\n"
		return loop.Verdict{Detail: "there is news for the agent", Changed: true}, "is held back, since there is news for the agent"
	case a.blocked != "":
		outcome = "the agent has given up: " + a.blocked
		return loop.Halt(messages.ReasonGaveUp, outcome), outcome
	case result.Unverified && result.Commit == "":
		return loop.Verdict{Passed: true, Detail: "it has no gate, and ended with its note"}, "is done, unverified"
	case result.State == messages.TaskDone:
		outcome = strings.TrimSuffix(fmt.Sprintf("landed on %s as %.12s. %s", result.Target, result.Commit, result.Next), ". ")
		if result.Unverified {
			outcome = strings.Replace(outcome, "landed", "landed, unverified,", 1)
		}
		return loop.Verdict{Passed: true, Detail: "it landed on " + result.Target + " as " + result.Commit}, outcome
	case result.State == messages.TaskLanding:
		outcome = describeLanding(result.Landing, result.LandingStatus, strings.TrimSpace(result.URL+" "+result.Detail), result.Files)
		return loop.Halt(messages.ReasonLeftToQueue, outcome), outcome
	}
	a.feedback = "Your work has not been accepted: " + describeFailure(result.TaskFailure) + "\n\nFix that, and stop again.\n"
	detail := withFiles(result.Detail, result.Files)
	return loop.Verdict{Detail: detail, Changed: true}, "failed: " + detail
}
