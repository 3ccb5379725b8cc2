package claims

import (
	"context"
	"strings"

	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/internal/settings"
	"github.com/crewlatch/crewlatch/messages"
)

// WorkTree is all that a finish does to git and the gates. Any call may fail, and the session may die within it.
// Only TakeIn changes the agent's files, only Keep puts work on the branch, and only Prepare lets it leave the machine.
type WorkTree interface {
	// Tip returns the target's commit now.
	Tip(ctx context.Context) (string, error)
	// Draft returns the work as it is now.
	Draft(ctx context.Context, tip string) (Draft, error)
	// Screen returns what a commit's history holds that only a person may let pass, or nil.
	Screen(ctx context.Context, tip, commit string) (*messages.Hold, error)
	// Commit runs the repository's hooks, and returns the draft with a real commit or a Refusal.
	Commit(ctx context.Context, d Draft, req messages.TaskFinish) (Draft, error)
	// Merge returns a commit that has the merge with the target, or "" if they conflict.
	Merge(ctx context.Context, tip, commit string) (string, error)
	// Judge runs the gates on such a merge, in a clean place, as if a person had approved the assumed contents.
	Judge(ctx context.Context, tip, merged string, assumed []messages.FileVersion) (messages.CommitVerdict, error)
	// Land returns the target's settings, and Review has the reviewer that they name read a merge.
	Land(ctx context.Context, tip string) (*settings.Land, error)
	Review(ctx context.Context, tip, merged string, found messages.Findings, req messages.TaskFinish) (messages.Reading, error)
	// TakeIn brings the target into the work tree, wholly or not at all, and returns the conflicts if there are any.
	TakeIn(ctx context.Context, tip string) (*messages.TaskFailure, error)
	// Keep moves the task's branch to the draft's commit.
	Keep(ctx context.Context, d Draft) error
	// Prepare completes a submission, and puts it on the remote unless it has a Hold.
	Prepare(ctx context.Context, offer *messages.Submission) error
}

// Draft is a task's work as one commit that no branch points to.
type Draft struct {
	// Refusal says why the work cannot be committed as it is. The other fields are then of no use.
	Refusal *messages.TaskFailure
	// Head is where the branch is. Commit has Tree and Parents, which leave out every commit that was refused.
	Head, Commit, Tree string
	Parents            []string
	// Unresolved are the conflicts without markers, as in a binary file, that are still as the merge left them.
	Unresolved []messages.FileVersion
	// Undone are the files in which it takes back a whole commit that has reached the target while the agent worked.
	Undone []messages.FileVersion
	// Fork is the newest commit that the work shares with the target.
	Fork string
	// Dropped is a commit that the work is built on, and that a person has since amended, rebased or reset off the target.
	Dropped string
	// Empty says that the work changes nothing, and Merged that the target may have got it by its open pull request.
	Empty, Merged bool
}

// Offer takes a claimed task's work as far as the queue. It returns, and records, what the agent has to fix first.
func Offer(ctx context.Context, hub actors.Hub, tree WorkTree, task messages.Task, req messages.TaskFinish) (*messages.TaskFailure, error) {
	o := &offering{hub: hub, tree: tree, task: task, req: req}
	o.Branch, o.Dispute = task.Tree.Branch, strings.TrimSpace(req.Dispute)
	for _, step := range []func(context.Context) (*messages.TaskFailure, error){o.draft, o.screen, o.commit, o.judge, o.weigh} {
		failure, err := step(ctx)
		if failure != nil && err == nil {
			_, err = actors.AskHub(ctx, hub, messages.RecordWork{ClaimFence: fenceOf(task), Failure: failure, Note: req.Note})
		}
		if err != nil {
			return nil, err
		}
		if failure != nil {
			return failure, nil
		}
		if o.work.Merged {
			return nil, o.submitAgain(ctx)
		}
	}
	return nil, o.submit(ctx)
}

// offering is an Offer under way.
type offering struct {
	hub  actors.Hub
	tree WorkTree
	task messages.Task
	req  messages.TaskFinish
	tip  string
	work Draft
	// merged is the commit that was judged.
	merged string
	messages.Submission
}

func (o *offering) draft(ctx context.Context) (_ *messages.TaskFailure, err error) {
	if o.tip, err = o.tree.Tip(ctx); err == nil {
		o.work, err = o.tree.Draft(ctx, o.tip)
	}
	if o.work.Dropped != "" && o.work.Refusal == nil && err == nil { // A plain merge would bring that commit back.
		if conflict, err := o.tree.TakeIn(ctx, o.tip); conflict != nil || err != nil {
			return conflict, err
		}
		o.work, err = o.tree.Draft(ctx, o.tip)
	}
	if o.work.Refusal != nil || err != nil || !o.work.Empty || o.work.Merged || o.work.Unresolved != nil {
		return o.work.Refusal, err
	}
	l, _ := actors.AskHub(ctx, o.hub, messages.GetLanding{Commit: o.work.Head})
	if l.Status == messages.LandingLanded && l.Branch == o.Branch && l.Head == o.work.Head {
		return nil, nil // The agent has landed the branch itself.
	}
	return nil, messages.Errorf(messages.InvalidInput, "nothing has changed in %s, so there is nothing to finish. If the task needs no change, block it and say why", o.task.Tree.Dir)
}

// screen refuses what only a person may let pass. With a dispute it has the landing wait for one.
func (o *offering) screen(ctx context.Context) (_ *messages.TaskFailure, err error) {
	if o.work.Unresolved != nil && o.Dispute == "" {
		return &messages.TaskFailure{Detail: "these files are still as the conflict left them. " + unmarkedAdvice, Files: pathsOf(o.work.Unresolved)}, nil
	}
	if o.work.Undone != nil && o.Dispute == "" {
		return &messages.TaskFailure{Files: pathsOf(o.work.Undone), Detail: "the work takes back what others have meanwhile landed in these files, as happens after " +
			"`git reset --soft` to a target that has moved. Put their changes back, or say why in a dispute"}, nil
	}
	if o.Hold, err = o.tree.Screen(ctx, o.tip, o.work.Commit); o.Hold != nil && o.Dispute == "" {
		return &messages.TaskFailure{Detail: "nothing was committed: " + o.Hold.Why + ". Remove that, or have git ignore the file, " +
			"after `git rm --cached` if git has it already. If it belongs in the repository, say why in a dispute"}, err
	}
	for _, file := range o.work.Unresolved {
		o.Hold = o.Hold.And(file.Path+" had a conflict, and one side's version would land as it is", file)
	}
	for _, file := range o.work.Undone {
		o.Hold = o.Hold.And(file.Path+" would lose what somebody else has landed", file)
	}
	return nil, err
}

func (o *offering) commit(ctx context.Context) (_ *messages.TaskFailure, err error) {
	screened := o.work.Tree
	if o.work, err = o.tree.Commit(ctx, o.work, o.req); o.work.Refusal != nil || err != nil || o.work.Tree == screened {
		return o.work.Refusal, err
	}
	return o.screen(ctx) // A hook has changed it.
}

// judge spares the queue work that cannot pass, and lets the agent see the merge that failed.
func (o *offering) judge(ctx context.Context) (*messages.TaskFailure, error) {
	merged, err := o.tree.Merge(ctx, o.tip, o.work.Commit)
	if err != nil {
		return nil, err
	}
	if merged == "" {
		if conflict, err := o.tree.TakeIn(ctx, o.tip); conflict != nil || err != nil {
			return conflict, err
		}
		return &messages.TaskFailure{Detail: "the work tree has changed during the finish; finish again"}, nil
	}
	verdict, err := o.tree.Judge(ctx, o.tip, merged, nil)
	if o.Own, o.merged = new(verdict.Findings()), merged; err != nil || verdict.Passed {
		return nil, err
	}
	if o.Dispute != "" && len(verdict.NeedsApproval) > 0 { // The queue asks a person. The proof is that of the work as they would accept it.
		accepted, err := o.tree.Judge(ctx, o.tip, merged, verdict.NeedsApproval)
		o.Own.Proof = accepted.Proof
		return nil, err
	}
	failure := &messages.TaskFailure{Detail: verdict.Detail, Tests: verdict.Tests, GateOutput: verdict.Output}
	if conflict, _ := o.tree.TakeIn(ctx, o.tip); conflict != nil { // The verdict stands if that fails.
		failure.Detail, failure.Files = failure.Detail+". Also, "+conflict.Detail, conflict.Files
	}
	return failure, nil
}

func (o *offering) submit(ctx context.Context) error {
	// The gates took their time, and an owner that has lost its claim meanwhile may touch neither the branch nor the remote.
	_, err := actors.AskHub(ctx, o.hub, messages.RecordWork{ClaimFence: fenceOf(o.task)})
	if o.Head, o.BuiltOn = o.work.Commit, o.work.Fork; err == nil {
		err = o.tree.Keep(ctx, o.work)
	}
	if err != nil {
		return err
	}
	return o.queue(ctx)
}

// submitAgain offers the last landing's commit with what was found of it. The queue then sees that people have merged it.
func (o *offering) submitAgain(ctx context.Context) error {
	last := o.task.Evidence
	o.Head, o.BuiltOn, o.Own = last.Pull.Work, last.BuiltOn, &messages.Findings{Flags: last.Flags, Proof: last.Proof, Review: last.Review}
	return o.queue(ctx)
}

func (o *offering) queue(ctx context.Context) error {
	err := o.tree.Prepare(ctx, &o.Submission)
	if err == nil {
		_, err = actors.AskHub(ctx, o.hub, messages.SubmitTask{ClaimFence: fenceOf(o.task), Note: o.req.Note, Submission: &o.Submission})
	}
	return err
}
