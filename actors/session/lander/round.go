package lander

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/internal/git"
	"github.com/crewlatch/crewlatch/internal/pause"
	"github.com/crewlatch/crewlatch/internal/settings"
	"github.com/crewlatch/crewlatch/messages"
)

// maxSquashedSubjects bounds the subjects that a squashed commit's message lists.
const maxSquashedSubjects = 100

// round is one step of a queue, under its lease.
type round struct {
	*Lander
	messages.Round
	target *Target
	report messages.EndRound
	// moving says that the hub has this round's pass, so that the report must reach it even as the session ends.
	moving bool
}

func (r *round) run(session context.Context) error {
	ctx, void := context.WithCancelCause(session)
	var keeper sync.WaitGroup
	defer keeper.Wait()
	defer void(nil)
	keeper.Go(func() { void(r.keepLease(ctx)) })

	r.report = messages.EndRound{RoundFence: r.RoundFence, Outcome: messages.RoundUnknown}
	err := r.work(ctx)
	switch {
	case ctx.Err() != nil && !r.moving:
		return context.Cause(ctx)
	case messages.CodeOf(err) == messages.Denied || messages.CodeOf(err) == messages.HubUnreachable:
		return err
	case err != nil:
		r.stopRest(messages.StoppedLanding{Status: messages.LandingBlocked, Cause: messages.BlockedByRepository, Detail: messages.AsError(err).Message})
	}
	for i := range r.report.Stopped {
		r.report.Stopped[i].Detail = r.Mask(r.report.Stopped[i].Detail)
	}
	if r.moving {
		session = context.WithoutCancel(session)
	}
	r.unpublish(ctx)
	_, err = actors.AskHub(session, r.Hub, r.report) // The report itself ends the round, and with it ctx.
	return err
}

// keepLease returns when the round is void or ctx has ended.
func (r *round) keepLease(ctx context.Context) error {
	for {
		_, err := actors.AskHub(ctx, r.Hub, messages.KeepRound{RoundFence: r.RoundFence, Wait: messages.RoundLease / 4})
		if messages.CodeOf(err) == messages.Denied || err != nil && pause.For(ctx, time.Second) != nil {
			return err
		}
	}
}

func (r *round) stop(id string, why messages.StoppedLanding) {
	if !slices.ContainsFunc(r.report.Stopped, func(s messages.StoppedLanding) bool { return s.ID == id }) {
		why.ID, why.Files = id, Named(why.Files)
		r.report.Stopped = append(r.report.Stopped, why)
	}
}

func (r *round) stopRest(why messages.StoppedLanding) {
	for _, member := range r.Members {
		r.stop(member.ID, why)
	}
}

func (r *round) member(id string) messages.Landing {
	return r.Members[slices.IndexFunc(r.Members, func(l messages.Landing) bool { return l.ID == id })]
}

func (r *round) work(ctx context.Context) error {
	if r.Kind == messages.RoundRecheck {
		return r.recheck(ctx)
	}
	tip, err := r.target.Tip(ctx)
	if err != nil {
		return err
	}
	if pass := r.Pass; pass != nil {
		held, err := r.target.Repo.Contains(ctx, tip, pass.Tested)
		if err != nil {
			return err
		}
		// The pass may have been made on another machine, and is then of use only if it reached the remote.
		if have, _ := r.target.Repo.ResolveCommit(ctx, pass.Tested); held || have != "" && pass.Base == tip {
			r.report.Trial = pass.Trial
			return r.move(ctx, held)
		}
	}
	r.report.Outcome, r.report.Trial = messages.RoundUnmoved, messages.Trial{Base: tip, Tested: tip}
	project, err := r.target.Settings(ctx, tip)
	if err != nil {
		return err
	}
	if r.Kind == messages.RoundTest {
		if err := r.merge(ctx, project.Land.Style); err != nil || len(r.report.Trial.Merged) == 0 {
			return err
		}
	}
	needsPerson, err := r.judge(ctx, project)
	if err != nil {
		return err
	}
	if r.report.Outcome = messages.RoundJudged; r.Kind == messages.RoundTarget || !r.report.Trial.Verdict.Passed {
		return nil
	}
	unapproved := false
	for _, merged := range r.report.Trial.Merged {
		if needsPerson && r.member(merged.ID).ApprovedBy == "" {
			unapproved = true
			r.stop(merged.ID, messages.StoppedLanding{Status: messages.LandingAwaitingApproval, Detail: "the gate passed, and requires a person's approval"})
		}
	}
	if unapproved {
		return nil
	}
	return r.move(ctx, false)
}

// merge puts the members on top of the target one by one. One that conflicts only with those before it waits for their outcome.
func (r *round) merge(ctx context.Context, style string) error {
	repo, trial := r.target.Repo, &r.report.Trial
	for _, member := range r.Members {
		if err := r.fetch(ctx, member); err != nil {
			r.stop(member.ID, messages.StoppedLanding{Status: messages.LandingBlocked, Cause: messages.BlockedByRepository, Detail: err.Error()})
			continue
		}
		fork, err := r.target.ForkPoint(ctx, trial.Tested, member.Head)
		if err != nil {
			r.stop(member.ID, messages.StoppedLanding{Status: messages.LandingBlocked, Cause: messages.BlockedByRepository, Detail: messages.AsError(err).Message})
			continue
		}
		earlier := history{ours: trial.Tested}
		if fork != trial.Tested {
			if earlier, err = r.target.history(ctx, trial.Tested, member.Head); err != nil {
				return err
			}
		}
		if earlier.reverted != "" {
			if trial.Merged == nil {
				r.stop(member.ID, messages.StoppedLanding{Status: messages.LandingConflict, Detail: fmt.Sprintf(
					"work of this branch landed as %.12s, and has since been reverted on %s. After merging %[2]s, put back in the branch what is to land again", earlier.reverted, r.target.Name)})
			}
			continue
		}
		if fork != member.Head {
			tree, conflicts, err := repo.MergeTrees(ctx, earlier.ours, member.Head)
			if err != nil {
				return err
			}
			if conflicts != nil {
				if trial.Merged == nil {
					r.stop(member.ID, messages.StoppedLanding{Status: messages.LandingConflict, Detail: "it conflicts with " + r.target.Name, Files: conflicts})
				}
				continue
			}
			if trial.Tested, err = r.commit(ctx, member, earlier.ours, tree, style); err != nil {
				return err
			}
		}
		trial.Merged = append(trial.Merged, messages.MergedLanding{ID: member.ID, Commit: trial.Tested})
	}
	return nil
}

// fetch sees that the repository has a member's commit.
func (r *round) fetch(ctx context.Context, member messages.Landing) error {
	have, err := r.target.Repo.ResolveCommit(ctx, member.Head)
	if have == "" && err == nil && r.target.Remote != "" {
		have, err = r.target.Repo.Fetch(ctx, r.target.Remote, publishedRef(member.Head))
	}
	if have == "" && err == nil {
		return fmt.Errorf("the commit %s is gone; land the branch again, or cancel this landing", member.Head)
	}
	return err
}

// commit returns the commit that adds a member's tree to what is merged so far. The ancestors of ours have landed before.
func (r *round) commit(ctx context.Context, member messages.Landing, ours, tree, style string) (string, error) {
	repo, onto, trailers := r.target.Repo, r.report.Trial.Tested, landingTrailer+": "+member.ID+"\n"
	message, parents := fmt.Sprintf("Merge branch '%s' into %s\n", member.Branch, r.target.Name), []string{onto, member.Head}
	if style == settings.StyleSquash {
		if before, err := repo.Resolve(ctx, onto+"^{tree}"); before == tree || err != nil {
			return onto, err
		}
		log, err := repo.Fields(ctx, "log", "-z", "--no-merges", "--no-show-signature", "--reverse", "--format=%an%n%ae%n%B", ours+".."+member.Head)
		if err != nil {
			return "", err
		}
		message, repo.Env = squashed(member.Branch, log)
		parents, trailers = parents[:1], trailers+squashedTrailer+": "+member.Head+"\n"
	}
	commit, err := repo.CommitTree(ctx, tree, strings.TrimSpace(message)+"\n\n"+trailers, parents...)
	if err == nil {
		return commit, nil
	}
	if err := repo.CheckIdentity(ctx); err != nil {
		return "", err
	}
	return "", fmt.Errorf("the merge could not be committed (%w). Where commit.gpgSign is on, signing must work without a prompt: unlock the key in its agent", err)
}

// squashed returns the message and the author for one commit in place of those in log, each its author's name, address and message.
func squashed(branch string, log []string) (message string, author []string) {
	var subjects []string
	for _, entry := range log {
		parts := append(strings.SplitN(entry, "\n", 3), "", "")
		if author == nil {
			author, message = []string{"GIT_AUTHOR_NAME=" + parts[0], "GIT_AUTHOR_EMAIL=" + parts[1]}, parts[2]
		}
		subject, _, _ := strings.Cut(parts[2], "\n")
		subjects = append(subjects, subject)
	}
	if len(subjects) > 1 {
		message = subjects[0] + "\n\n* " + strings.Join(subjects[1:min(len(subjects), maxSquashedSubjects)], "\n* ")
	}
	return cmp.Or(strings.TrimSpace(message), "Squash branch '"+branch+"'"), author
}

// move records the pass, and then takes the target to it unless it holds it already.
func (r *round) move(ctx context.Context, held bool) (err error) {
	t, trial := r.target, r.report.Trial
	if _, err := actors.AskHub(ctx, r.Hub, messages.BeginMove{RoundFence: r.RoundFence, Trial: trial}); err != nil {
		return err
	}
	r.moving, r.report.Outcome = true, messages.RoundUnknown
	why := "crewlatch " + trial.Merged[0].ID
	switch {
	case held:
	case t.Remote == "":
		held, err = t.Repo.FastForward(ctx, t.Common, t.Name, trial.Base, trial.Tested, why)
	default:
		held, err = r.push(ctx)
	}
	obstacle, blocked := errors.AsType[*git.Obstacle](err)
	if err != nil && !blocked {
		return err
	}
	if r.report.Outcome = messages.RoundUnmoved; held {
		r.report.Outcome, r.report.Note = messages.RoundMoved, r.followRemote(ctx, why)
	} else if blocked {
		r.blockOn(ctx, obstacle)
	}
	return nil
}

// push decides by what the remote has afterwards, since a push that fails may have arrived.
func (r *round) push(ctx context.Context) (moved bool, err error) {
	t, trial := r.target, r.report.Trial
	refusal := t.Repo.PushOver(ctx, t.Remote, t.Name, trial.Base, trial.Tested)
	if refusal == nil {
		return true, nil
	}
	tip, err := t.Tip(ctx)
	switch {
	case err != nil:
		return false, err
	case tip != trial.Base:
		return t.Repo.Contains(ctx, tip, trial.Tested)
	default:
		return false, &git.Obstacle{Reason: fmt.Sprintf("%s refused the push to %s. If the branch is protected, allow this machine's account to push to it, or land on another target (%v)", t.Remote, t.Name, refusal)}
	}
}

// followRemote brings this repository's own branch up to what was pushed, or says why it stays behind.
func (r *round) followRemote(ctx context.Context, why string) string {
	t, pushed := r.target, r.report.Trial.Tested
	if t.Remote == "" {
		return ""
	}
	local, err := t.Repo.ResolveCommit(ctx, git.BranchPrefix+t.Name)
	if err != nil || local == "" || local == pushed {
		return ""
	}
	if behind, _ := t.Repo.Contains(ctx, pushed, local); !behind {
		err = errors.New("it has commits of its own")
	} else if _, err = t.Repo.FastForward(ctx, t.Common, t.Name, local, pushed, why); err == nil {
		return ""
	}
	return fmt.Sprintf("it is on %s. The local %s in %s stays as it was: %v", t.Remote, t.Name, t.Repo.Dir, err)
}

// blockOn blocks the members that change the files in the way, or all of them if it is not a matter of files.
func (r *round) blockOn(ctx context.Context, obstacle *git.Obstacle) {
	why := messages.StoppedLanding{Status: messages.LandingBlocked, Cause: messages.BlockedByCheckout, Detail: obstacle.Reason}
	if r.target.Remote != "" {
		why.Cause = messages.BlockedByRemote
	}
	before := r.report.Trial.Base
	for _, merged := range r.report.Trial.Merged {
		changed, err := r.target.Repo.ChangedBetween(ctx, before, merged.Commit)
		why.Files = slices.DeleteFunc(changed, func(file string) bool { return !slices.Contains(obstacle.Files, file) })
		if before = merged.Commit; len(why.Files) > 0 || obstacle.Files == nil || err != nil {
			r.stop(merged.ID, why)
		}
	}
}

// recheck clears the members whose obstacle is gone, and those whose obstacle only another attempt can show.
func (r *round) recheck(ctx context.Context) error {
	t := r.target
	tip, err := t.Tip(ctx)
	if err != nil {
		return err
	}
	r.report.Outcome, r.report.Trial.Base = messages.RoundUnmoved, tip
	for _, member := range r.Members {
		cleared := member.Cause != messages.BlockedByTarget
		if member.Cause == messages.BlockedByCheckout {
			checkout, err := t.Repo.CheckoutOf(ctx, t.Common, t.Name)
			var left []string
			if checkout != nil && len(member.Files) > 0 {
				left, err = git.Repo{Dir: checkout.Dir}.InTheWay(ctx, member.Files)
			}
			cleared = err == nil && len(left) == 0
		}
		if cleared {
			r.report.Cleared = append(r.report.Cleared, member.ID)
		}
	}
	return nil
}

// unpublish takes the commits of the members that this round ends off the remote. A ref that stays does no harm.
func (r *round) unpublish(ctx context.Context) {
	var refs []string
	for _, member := range r.Members {
		ends := r.Kind == messages.RoundTarget && r.report.Trial.Verdict.Passed && r.report.Trial.Base == member.Base ||
			r.report.Outcome == messages.RoundMoved && slices.ContainsFunc(r.report.Trial.Merged, func(m messages.MergedLanding) bool { return m.ID == member.ID }) ||
			slices.ContainsFunc(r.report.Stopped, func(s messages.StoppedLanding) bool { return s.ID == member.ID && s.Status.Ended() })
		if ends {
			refs = append(refs, publishedRef(member.Head))
		}
	}
	if r.target.Remote != "" && refs != nil {
		_ = r.target.Repo.Unpublish(ctx, r.target.Remote, refs...)
	}
}
