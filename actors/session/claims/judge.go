package claims

import (
	"context"
	"slices"

	"github.com/crewlatch/crewlatch/messages"
)

// Judge fails with Unavailable, and gives no verdict, if the fault is the target's.
func (w *work) Judge(ctx context.Context, tip, merged string, assumed []messages.FileVersion) (messages.CommitVerdict, error) {
	judged, err := w.Lander.Judge(ctx, w.target, tip, merged, []messages.Landing{{TaskGate: w.task.Gate, Approved: append(assumed, w.approved()...)}})
	needsPerson := len(judged.Verdict.NeedsApproval)+len(assumed) > 0
	if err == nil && !judged.Verdict.Passed && !needsPerson {
		err = w.blameTarget(ctx, tip, judged.Gate)
	}
	if err != nil || judged.Verdict.Passed || needsPerson && w.disputed {
		return judged.Verdict, err
	}
	w.noted.Refused = true
	return judged.Verdict, w.note()
}

// blameTarget fails if a gate that has failed the work also fails the target, and did not when the work began.
// A target that was red from the start is the agent's to deal with, since its task may be to mend that.
func (w *work) blameTarget(ctx context.Context, tip, gate string) error {
	bases := w.bases()
	if len(bases) == 0 || bases[0] == tip {
		return nil
	}
	project, err := w.target.Settings(ctx, tip)
	if err != nil || !slices.Contains(project.Land.Gate, gate) {
		return err
	}
	now, err := w.Lander.Judge(ctx, w.target, tip, tip, nil)
	if err != nil || now.Verdict.Passed {
		return err
	}
	// That commit may have been rewritten away since, and is then not known to have passed.
	if then, _ := w.Lander.Judge(ctx, w.target, bases[0], bases[0], nil); !then.Verdict.Passed {
		return ctx.Err()
	}
	return messages.Errorf(messages.Unavailable, "%s has begun to fail by itself since this task was claimed (%s), so the work is not blamed. Finish again once %[1]s is mended",
		w.target.Name, now.Verdict.Detail).RetryAfter(0)
}
