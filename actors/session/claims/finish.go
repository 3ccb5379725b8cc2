package claims

import (
	"cmp"
	"context"
	"strings"
	"time"

	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/actors/session/lander"
	"github.com/crewlatch/crewlatch/actors/session/loop"
	"github.com/crewlatch/crewlatch/messages"
)

// Finish commits a task's work, runs the gate on it and lands it. On a task that is landing or done, it only waits or reports.
func (c *Claims) Finish(ctx context.Context, req messages.TaskFinish, progress func(string)) (messages.Finish, error) {
	deadline := time.Now().Add(messages.WaitFor(req.WaitS))
	task, err := actors.AskHub(ctx, c.hub, messages.AwaitTask{ID: req.ID})
	switch {
	case err != nil:
	case task.State == messages.TaskDone || task.State == messages.TaskLanding:
	case task.Gate == messages.NoGate:
		task, err = actors.AskHub(ctx, c.hub, messages.SubmitTask{ClaimFence: fenceOf(task), Note: req.Note})
	default:
		// Nothing is touched in a tree that may be another's by now.
		if _, err := actors.AskHub(ctx, c.hub, messages.RecordWork{ClaimFence: fenceOf(task)}); err != nil {
			return messages.Finish{}, err
		}
		offered := task
		failure, pending, err := runStep(ctx, c, stepKey{fenceOf(task), "running the gate in its work tree"}, deadline, progress, func(ctx context.Context) (*messages.TaskFailure, error) {
			return c.offer(ctx, offered, req.Note, strings.TrimSpace(req.Dispute))
		})
		switch {
		case err != nil:
			return messages.Finish{}, err
		case pending:
			return messages.Finish{ID: task.ID, State: task.State, Pending: true, Next: "The gate is still running. Change nothing, and call task_finish again."}, nil
		case failure != nil:
			return failed(task, *failure), nil
		}
		task.State, task.Landing = messages.TaskLanding, ""
	}
	if err != nil {
		return messages.Finish{}, err
	}
	if task.Gate == messages.NoGate || task.Unverified {
		return messages.Finish{ID: task.ID, State: task.State, Unverified: true}, nil
	}
	return c.follow(ctx, task, deadline, progress)
}

func failed(task messages.Task, failure messages.TaskFailure) messages.Finish {
	next := "The task is still yours. Fix this in its work tree, and call task_finish again. If a test is wrong, do not bend the code to it: correct it and pass dispute, and a person decides."
	if len(failure.Files) > 0 {
		next = "The task is still yours. Resolve the conflicts in its work tree by editing these files, and call task_finish again."
	}
	return messages.Finish{ID: task.ID, State: task.State, TaskFailure: failure, Next: next}
}

// offer takes the work as far as the queue. It returns, and records, what the agent has to fix first.
func (c *Claims) offer(ctx context.Context, task messages.Task, note, dispute string) (*messages.TaskFailure, error) {
	w, err := c.open(ctx, task)
	if err != nil {
		return nil, err
	}
	tip, err := w.target.Tip(ctx)
	if err != nil {
		return nil, err
	}
	failure, err := w.commit(ctx, tip, note)
	if failure == nil && err == nil {
		if dropped := w.droppedBase(ctx, tip); dropped != "" || task.Last != nil && task.Last.InQueue {
			failure, err = w.mergeTarget(ctx, tip, dropped)
		}
	}
	var b branchState
	if failure == nil && err == nil {
		w.publish(ctx)
		if b, err = w.branch(ctx, tip); err == nil {
			failure, err = w.judge(ctx, tip, b, dispute != "")
		}
	}
	submission := &messages.Submission{Branch: task.Tree.Branch, Head: b.head, Dispute: dispute}
	switch {
	case err != nil:
	case failure != nil:
		_, err = actors.AskHub(ctx, c.hub, messages.RecordWork{ClaimFence: fenceOf(task), Failure: failure, Note: note})
	default:
		if err = c.Lander.Prepare(ctx, w.target, submission); err == nil {
			_, err = actors.AskHub(ctx, c.hub, messages.SubmitTask{ClaimFence: fenceOf(task), Note: note, Submission: submission})
		}
	}
	return failure, err
}

// branchState is a task's commit, the newest one that it shares with the target, and the files that differ between them.
type branchState struct {
	head, fork string
	changed    []string
}

func (w *work) branch(ctx context.Context, tip string) (b branchState, err error) {
	if b.head, err = w.repo.ResolveCommit(ctx, "HEAD"); err == nil {
		b.fork, err = w.target.ForkPoint(ctx, tip, b.head)
	}
	if err == nil {
		b.changed, err = w.repo.ChangedBetween(ctx, b.fork, b.head)
	}
	return b, err
}

// judge runs the task's gate in its own tree, which spares the queue work that cannot pass. With a dispute, what needs approval is left to the queue.
func (w *work) judge(ctx context.Context, tip string, b branchState, disputed bool) (*messages.TaskFailure, error) {
	if len(b.changed) == 0 || w.isAsSetUp(ctx, b) {
		if l, _ := actors.AskHub(ctx, w.hub, messages.GetLanding{Commit: b.head}); l.Status == messages.LandingLanded && l.Branch == w.task.Tree.Branch && l.Head == b.head {
			return nil, nil // The agent has landed the branch itself.
		}
		return nil, messages.Errorf(messages.InvalidInput, "nothing has changed in %s, so there is nothing to finish. If the task needs no change, block it and say why", w.root())
	}
	project, err := w.target.Settings(ctx, tip)
	if err != nil {
		return nil, err
	}
	gate, err := loop.GateIn(project, cmp.Or(w.task.Gate, project.Land.Gate))
	if err != nil {
		return nil, err
	}
	accepted, err := w.Lander.Gates.Accepted(ctx)
	if err != nil {
		return nil, err
	}
	if w.task.Evidence != nil {
		accepted = append(accepted, w.task.Evidence.Approved...)
	}
	verdict, err := w.Lander.Judge(ctx, loop.Candidate{Root: w.root(), Commit: b.head, Land: project.Land, Gate: gate, Base: b.fork, Accepted: accepted})
	if err != nil || verdict.Passed || disputed && len(verdict.NeedsApproval) > 0 {
		return nil, err
	}
	if len(verdict.NeedsApproval) == 0 && w.mayBeStale(ctx, tip, b, project.Land, verdict.Detail) {
		return nil, nil
	}
	return &messages.TaskFailure{Detail: verdict.Detail, Tests: verdict.Tests, GateOutput: verdict.Output}, nil
}

// follow waits for a task's landing, and then tidies up or prepares the next try.
func (c *Claims) follow(ctx context.Context, task messages.Task, deadline time.Time, progress func(string)) (messages.Finish, error) {
	target, err := lander.FindTarget(ctx, c.Lander.Root)
	for err == nil && task.State == messages.TaskLanding {
		// The hub takes a moment to queue the commit, and to hear of the landing's end.
		wait := time.Second
		if task.Landing != "" && task.Evidence != nil {
			landing, err := c.Lander.Await(ctx, target, *task.Evidence, time.Until(deadline), progress)
			if err != nil || !landing.Status.Ended() {
				return landingOn(task, landing), err
			}
		} else if time.Since(deadline) > wait {
			return landingOn(task, messages.Landing{Status: messages.LandingQueued}), nil
		}
		task, err = actors.AskHub(ctx, c.hub, messages.AwaitTask{ID: task.ID, Seen: task.State, Landing: task.Landing, Wait: wait})
	}
	if err != nil {
		return messages.Finish{}, err
	}
	result := messages.Finish{ID: task.ID, State: task.State}
	w, elsewhere := c.at(ctx, task, target)
	if task.State == messages.TaskDone {
		if result.Commit = task.Commit; elsewhere == nil {
			if kept := w.remove(ctx, false); kept != "" {
				result.Next = "Its work tree is kept, since " + kept
			}
		}
	} else if task.Last != nil {
		result = failed(task, *task.Last)
		if _, lost := actors.AskHub(ctx, c.hub, messages.RecordWork{ClaimFence: fenceOf(task)}); lost != nil {
			result.Next = messages.AsError(lost).Message
		} else if elsewhere == nil {
			result = w.showMerge(ctx, result)
		}
	}
	if result.Landing = task.Landing; task.Evidence != nil {
		result.LandingStatus = task.Evidence.Status
	}
	return result, nil
}

func landingOn(task messages.Task, landing messages.Landing) messages.Finish {
	result := messages.Finish{ID: task.ID, State: task.State, Landing: landing.ID, LandingStatus: landing.Status, Next: lander.Next(landing)}
	if result.Detail, result.Files = landing.Detail, landing.Files; landing.Status.Running() {
		result.Next = "It has not landed yet. Call task_finish again to wait; the outcome also comes as mail."
	}
	return result
}

// showMerge merges the target into the tree after a failed landing. Where it cannot now, the next finish does.
func (w *work) showMerge(ctx context.Context, result messages.Finish) messages.Finish {
	uncommitted, err := w.repo.Uncommitted(ctx, "--untracked-files=no")
	if err != nil || len(uncommitted) > 0 || !w.onOwnBranch(ctx) {
		return result
	}
	tip, err := w.target.Tip(ctx)
	if err != nil {
		return result
	}
	conflict, err := w.mergeTarget(ctx, tip, w.droppedBase(ctx, tip))
	if conflict != nil {
		return failed(w.task, *conflict)
	}
	if err == nil {
		result.Detail += " (on the merge with " + w.target.Name + ", which the work tree now has too)"
	}
	return result
}
