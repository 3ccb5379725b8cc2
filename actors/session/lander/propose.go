package lander

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/crewlatch/crewlatch/internal/forge"
	"github.com/crewlatch/crewlatch/internal/git"
	"github.com/crewlatch/crewlatch/internal/policy"
	"github.com/crewlatch/crewlatch/internal/settings"
	"github.com/crewlatch/crewlatch/messages"
)

// proposal is the Repository of a round that ends on the branch of a pull request, and not on the target.
// That branch only ever moves forward, so nothing that a person has pushed there is lost.
type proposal struct {
	*Pulls
	pull *messages.PullRequest
	// head is where the branch is, if it exists, and said what the remote has answered to the push.
	head, said string
}

// propose does a test round if the target takes pull requests, and reports whether it does.
func (p *Pulls) propose(ctx context.Context, r *round, tip string) (proposes bool, err error) {
	if err := p.readSettings(ctx, tip); err != nil {
		return true, err
	}
	if pass := r.Pass; pass != nil {
		where := tip
		if pass.Pull != nil {
			where, err = p.BranchHead(ctx, pass.Pull)
		}
		held := false
		if where != "" && err == nil {
			held, err = p.Contains(ctx, where, pass.Tested)
		}
		if err != nil {
			return true, err
		}
		if held && pass.Pull != nil {
			r.repo = &proposal{Pulls: p} // The target has not moved, and the user's own branch must not follow.
		} else if pass.Pull != nil {
			r.Pass = nil
		}
		if held {
			r.report.Trial = pass.Trial
			return true, r.move(ctx, true)
		}
	}
	if p.land.Via != settings.ViaPullRequest {
		return false, nil
	}
	member, proposal := r.Members[0], &proposal{Pulls: p}
	r.Members, r.repo = r.Members[:1], proposal
	r.report.Outcome, r.report.Trial = messages.RoundUnmoved, messages.Trial{Base: tip, Tested: tip}
	if settled, err := proposal.begin(ctx, member, tip, r.NotBefore); err != nil {
		r.report.NotBefore = forge.Refusal(err).RetryAt
		r.stop(member.ID, messages.StoppedLanding{Status: messages.LandingBlocked, Cause: forgeCause(err), Detail: err.Error()})
		return true, nil
	} else if settled != nil {
		r.report.Reviewed = append(r.report.Reviewed, *settled)
		return true, nil
	}
	if err := r.merge(ctx); err != nil || len(r.report.Trial.Merged) == 0 {
		return true, err
	}
	if r.report.Trial.Tested == tip { // The target has it all, so it lands as it would without a pull request.
		r.repo = p.repository
	} else {
		r.report.Trial.Pull = proposal.pull
	}
	return true, r.judge(ctx)
}

// begin chooses the pull request. It returns what becomes of the member instead, if people have ended that meanwhile.
func (p *proposal) begin(ctx context.Context, member messages.Landing, tip string, limited time.Time) (settled *messages.ReviewedLanding, err error) {
	if err := p.connect(ctx, limited); err != nil {
		return nil, err
	}
	var now forge.Pull
	if member.Pull != nil && member.Pull.Number != 0 && p.forge != nil {
		now, err = p.forge.Pull(ctx, member.Pull.Number)
	}
	switch {
	case err != nil:
		return nil, err
	case now.Closed && member.Pull.Work == member.Head:
		return new(keep(member, messages.PullChecking, "its pull request has ended")), nil
	case now.Closed && !now.Merged:
		return new(closed(member)), nil
	case member.Pull != nil && !now.Merged:
		p.pull = new(*member.Pull)
		if kept, err := p.Contains(ctx, tip, cmp.Or(p.pull.Base, tip)); !kept || err != nil {
			return new(reviewedAs(member, messages.LandingFailed, messages.PullClosed, bringsBack(member))), err
		}
	default:
		p.pull = &messages.PullRequest{Branch: pullBranch(member, member.Head)}
	}
	p.pull.Dispute = cmp.Or(member.Dispute, p.pull.Dispute)
	p.head, err = p.BranchHead(ctx, p.pull)
	return nil, err
}

// pullBranch names the branch of a new pull request. The commit's id keeps two hubs' landings apart, and two requests of one landing.
func pullBranch(l messages.Landing, commit string) string {
	const longest = 60
	words := strings.FieldsFunc(strings.ToLower(strings.TrimPrefix(l.Branch, messages.TaskBranchPrefix)), func(r rune) bool {
		return (r < 'a' || r > 'z') && (r < '0' || r > '9')
	})
	name := strings.Join(words, "-")
	return messages.PullBranchPrefix + strings.TrimPrefix(fmt.Sprintf("%s-%s-%.7s", name[:min(len(name), longest)], l.ID, commit), "-")
}

// Merge returns a commit that descends from the target and from the branch, and has the member's work with what others have pushed.
func (p *proposal) Merge(ctx context.Context, base, _ string, member messages.Landing) (string, *messages.StoppedLanding, error) {
	pull, fresh := p.pull, p.head == "" || p.pull.Work != member.Head
	ours, theirs, stopped, err := base, p.head, (*messages.StoppedLanding)(nil), error(nil)
	if fresh {
		if ours, stopped, err = p.repository.Merge(ctx, base, base, member); stopped != nil || err != nil {
			return "", stopped, err
		}
	}
	own, err := p.Repo.Resolve(ctx, ours+"^{tree}")
	tree := own
	if p.head != "" && (!fresh || p.head != pull.Taken) && err == nil {
		conflict := "it conflicts with " + p.Name
		if fresh {
			conflict = "it conflicts with commits that were pushed to its pull request's branch, " + pull.Branch
			ours, theirs, err = p.Since(ctx, cmp.Or(pull.Taken, pull.Work, member.Head), ours, p.head)
		}
		var m git.Merge
		if err == nil {
			m, err = p.Target.Merge(ctx, ours, theirs)
		}
		if tree = m.Tree; m.Conflicts != nil {
			return "", &messages.StoppedLanding{Status: messages.LandingConflict, Detail: conflict, Files: m.Conflicts}, err
		}
	}
	before, failure := p.Repo.Resolve(ctx, base+"^{tree}")
	lost := before == tree
	if err = cmp.Or(err, failure); err == nil && !lost && !fresh && p.head != pull.Pushed {
		lost, err = p.Lacks(ctx, pull, before, tree)
	}
	if err != nil {
		return "", nil, err
	}
	if lost { // Either the target has the work, or people have taken it off the branch.
		if !fresh {
			if ours, stopped, err = p.repository.Merge(ctx, base, base, member); stopped != nil || err != nil {
				return "", stopped, err
			}
			own, err = p.Repo.Resolve(ctx, ours+"^{tree}")
		}
		if own == before || err != nil {
			return base, nil, err
		}
		return "", &messages.StoppedLanding{Status: messages.LandingFailed, Detail: "commits on " + pull.Branch + " have taken all its work back"}, nil
	}
	commit, err := p.history(ctx, base, tree, member)
	switch {
	case fresh && tree == own || !fresh && p.head == pull.Taken:
		pull.Taken = commit
	case fresh:
		pull.Taken = ""
	}
	pull.Pushed, pull.Work, pull.Base, pull.Seen, pull.Passed, pull.Enqueued = commit, member.Head, base, base, "", false
	return commit, nil, err
}

// history returns a commit with a tree. A fix is a plain commit after any merge, since a forge's rebase drops merges.
func (p *proposal) history(ctx context.Context, base, tree string, member messages.Landing) (commit string, err error) {
	keeps, message, err := p.ownCommits(ctx, base, member)
	commit, joined := p.head, []string{base}
	if keeps {
		joined = []string{member.Head, base}
	}
	for _, other := range joined {
		if err == nil {
			commit, err = p.join(ctx, commit, other, tree)
		}
	}
	if err != nil {
		return "", err
	}
	if has, err := p.Repo.Resolve(ctx, commit+"^{tree}"); has == tree || err != nil {
		return commit, err
	}
	return Commit(ctx, p.Repo, tree, message, commit)
}

// ownCommits reports whether the member's commits can be pushed as they are, and returns a message for one commit in their place.
// They cannot if they replace what the branch has, if a person has taken one off it, or if an agent's message would close an issue.
func (p *proposal) ownCommits(ctx context.Context, base string, member messages.Landing) (keeps bool, message string, err error) {
	log, err := p.Repo.Fields(ctx, "log", "-z", "--no-merges", "--no-show-signature", "--format=%B", base+".."+member.Head, "--")
	byAgent := func(message string) bool {
		return !messages.IsPerson(member.Author) || strings.Contains(message, "\nTask: task-")
	}
	keeps = !slices.ContainsFunc(log, func(message string) bool { return byAgent(message) && forge.ClosingNothing(message) != message })
	if keeps && p.head != "" && err == nil {
		// Where it cannot tell, one commit is always right.
		if extended, _ := p.Contains(ctx, member.Head, p.pull.Work); extended {
			keeps, _ = p.Contains(ctx, p.head, p.pull.Work)
		} else {
			keeps, err = p.Contains(ctx, member.Head, p.head)
		}
	}
	return keeps, forge.ClosingNothing(append(log, "Update "+member.Branch+"\n")[0]), err
}

// join returns a commit that descends from two, of which the first may be missing. Where they conflict, it has the tree resolved.
func (p *proposal) join(ctx context.Context, commit, other, resolved string) (string, error) {
	if commit == "" {
		return other, nil
	}
	switch fork, err := p.Repo.CommonAncestor(ctx, commit, other); {
	case err != nil || fork == other:
		return commit, err
	case fork == commit:
		return other, nil
	}
	m, err := p.Target.Merge(ctx, commit, other)
	if err != nil {
		return "", err
	}
	if m.Conflicts == nil {
		resolved = m.Tree
	}
	return Commit(ctx, p.Repo, resolved, fmt.Sprintf("Merge %.12s into %s\n", other, p.pull.Branch), commit, other)
}

// Judge leaves changes to old tests to the person who merges, if the gates pass with them and a pull request can show them.
// Any other change that needs approval gets it before the push, since the forge's checks would run it.
func (p *proposal) Judge(ctx context.Context, base, commit string, members []messages.Landing) (Judgement, error) {
	judged, err := p.lander.Judge(ctx, p.Target, base, commit, members)
	if p.pull.Unapproved = nil; err != nil {
		return judged, err
	}
	wanted, tests := judged.Verdict.NeedsApproval, judged.Verdict.Findings().Changed
	onlyTests := !slices.ContainsFunc(wanted, func(v messages.FileVersion) bool { return !slices.Contains(tests, v.Path) })
	if len(wanted) > 0 && len(wanted) <= messages.MaxNamedFiles && onlyTests && p.forge != nil {
		member := members[0]
		member.Approved = slices.Concat(member.Approved, wanted)
		again, err := p.lander.Judge(ctx, p.Target, base, commit, []messages.Landing{member})
		if len(again.Verdict.NeedsApproval) == 0 || err != nil {
			p.pull.Unapproved = wanted
			return again, err
		}
	}
	return p.withAllCauses(ctx, judged, base, commit, members[0])
}

// Move decides the push by what the remote has afterwards, since one that fails may have arrived.
func (p *proposal) Move(ctx context.Context, trial messages.Trial) (bool, error) {
	var said string
	refusal := p.lander.push(ctx, p.Target, trial.Base, trial.Tested, func(repo git.Repo) (err error) {
		said, err = repo.PushBranch(ctx, p.Remote, p.pull.Branch, trial.Tested)
		return err
	})
	if p.said = p.lander.Mask(policy.Printable(said)); refusal == nil {
		return true, nil
	}
	switch head, err := p.BranchHead(ctx, p.pull); {
	case err != nil:
		return false, errors.Join(refusal, err)
	case head != p.head && head != "":
		return p.Contains(ctx, head, trial.Tested)
	default:
		return false, &git.Obstacle{Reason: fmt.Sprintf("%s refused the push to %s (%v)", p.Remote, p.pull.Branch, refusal)}
	}
}

func (p *proposal) Moved(context.Context, messages.Trial) string { return p.said }
