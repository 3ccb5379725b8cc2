package lander

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/crewlatch/crewlatch/internal/git"
	"github.com/crewlatch/crewlatch/internal/settings"
	"github.com/crewlatch/crewlatch/messages"
)

// maxSquashedSubjects bounds the subjects that a squashed commit's message lists.
const maxSquashedSubjects = 100

// repository is the Repository of a real target.
type repository struct {
	*Target
	lander *Lander
}

func (r repository) Contains(ctx context.Context, commit, part string) (bool, error) {
	return r.Repo.Contains(ctx, commit, part)
}

func (r repository) Changed(ctx context.Context, from, to string) ([]string, error) {
	return r.Repo.ChangedBetween(ctx, from, to)
}

func (r repository) Obstructed(ctx context.Context, files []string) error {
	return r.Repo.Obstructed(ctx, r.Common, r.Name, files)
}

func (r repository) Judge(ctx context.Context, base, commit string, members []messages.Landing) (Judgement, error) {
	judged, err := r.lander.Judge(ctx, r.Target, base, commit, members)
	if err != nil || len(members) != 1 {
		return judged, err
	}
	return r.withAllCauses(ctx, judged, base, commit, members[0])
}

// withAllCauses adds to a verdict that needs approval what else would need it after that, so that a person is asked once.
func (r repository) withAllCauses(ctx context.Context, j Judgement, base, commit string, member messages.Landing) (Judgement, error) {
	for all, more := &j.Verdict, j.Verdict.NeedsApproval; len(more) > 0 && len(all.NeedsApproval) <= messages.MaxApprovalFiles; {
		member.Approved = slices.Concat(member.Approved, more)
		next, err := r.lander.Judge(ctx, r.Target, base, commit, []messages.Landing{member})
		if err != nil {
			return j, err
		}
		more = slices.DeleteFunc(next.Verdict.NeedsApproval, func(v messages.FileVersion) bool { return slices.Contains(member.Approved, v) })
		if len(more) > 0 {
			all.NeedsApproval, all.Detail = slices.Concat(all.NeedsApproval, more), all.Detail+". Also, "+next.Verdict.Detail
			all.Tests, all.Flags = cmp.Or(all.Tests, next.Verdict.Tests), slices.Compact(slices.Concat(all.Flags, next.Verdict.Flags))
		}
	}
	return j, nil
}

func (r repository) Merge(ctx context.Context, base, onto string, member messages.Landing) (string, *messages.StoppedLanding, error) {
	fork, err := "", r.fetch(ctx, member)
	if err == nil {
		fork, err = r.ForkPoint(ctx, onto, member.Head)
	}
	kept := true
	if err == nil && member.BuiltOn != "" && member.BuiltOn != base {
		kept, err = r.Contains(ctx, base, member.BuiltOn)
	}
	if err != nil {
		return "", new(blockedBy(err)), nil
	}
	if !kept {
		detail := fmt.Sprintf("it is built on %.12s, which has since been taken off %s, and would bring that back. Rebase its own commits onto %[2]s", member.BuiltOn, r.Name)
		return "", &messages.StoppedLanding{Status: messages.LandingConflict, Detail: detail}, nil
	}
	ours, theirs := onto, member.Head
	if fork != onto {
		pulled, err := r.lander.pulled(ctx, r.Target)
		if err != nil {
			return "", nil, err
		}
		u, inBranch, err := r.undone(ctx, base, member.Branch, member.Head, pulled)
		if len(u.Files) > 0 && !inBranch {
			detail := u.describe(r.Name) + ". After merging " + r.Name + ", put back in the branch what is to land again"
			return "", &messages.StoppedLanding{Status: messages.LandingConflict, Detail: detail, Files: u.Files}, err
		}
		if err == nil {
			ours, theirs, err = r.lander.Sides(ctx, r.Target, onto, member.Head, member.Task)
		}
		if err != nil {
			return "", nil, err
		}
	}
	if fork == member.Head {
		return onto, nil, nil
	}
	// A member that builds on another of its batch can change that one's tests, so they must be on the target first.
	if onto != base {
		shared, err := r.ForkPoint(ctx, ours, member.Head)
		if landed, unknown := r.Contains(ctx, base, shared); !landed {
			return "", &messages.StoppedLanding{Status: messages.LandingConflict}, cmp.Or(err, unknown)
		}
	}
	m, err := r.Target.Merge(ctx, ours, theirs)
	if m.Conflicts != nil || err != nil {
		return "", &messages.StoppedLanding{Status: messages.LandingConflict, Detail: "it conflicts with " + r.Name, Files: m.Conflicts}, err
	}
	project, err := r.Settings(ctx, base)
	if err != nil {
		return "", nil, err
	}
	commit, err := r.commit(ctx, member, onto, ours, m.Tree, project.Land.Style)
	return commit, nil, err
}

// fetch sees that the repository has a member's commit.
func (r repository) fetch(ctx context.Context, member messages.Landing) error {
	if r.Remote != "" && !r.Repo.HasWhole(ctx, member.Head) {
		if _, err := r.Repo.Fetch(ctx, r.Remote, publishedRef(member)); err != nil {
			return err
		}
	}
	have, err := r.Repo.ResolveCommit(ctx, member.Head)
	if have == "" && err == nil {
		return fmt.Errorf("this repository does not have the commit %s; run `crewlatch land` in the one that has, or cancel this landing", member.Head)
	}
	return err
}

// commit returns the commit that gives onto the tree of its merge with a member. The ancestors of ours have landed before.
func (r repository) commit(ctx context.Context, member messages.Landing, onto, ours, tree, style string) (string, error) {
	repo, trailers := r.Repo, landingTrailer+": "+member.ID+"\n"
	if member.Unverified != "" {
		trailers += "Unverified: " + strings.Join(strings.FieldsFunc(r.lander.Mask(member.Unverified), unicode.IsControl), " ") + "\n"
	}
	message, parents := fmt.Sprintf("Merge branch '%s' into %s\n", member.Branch, r.Name), []string{onto, member.Head}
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
	return Commit(ctx, repo, tree, strings.TrimSpace(message)+"\n\n"+trailers, parents...)
}

// Commit makes a commit that no branch points to, or says what a person must do first.
func Commit(ctx context.Context, repo git.Repo, tree, message string, parents ...string) (string, error) {
	commit, err := repo.CommitTree(ctx, tree, message, parents...)
	if err == nil {
		return commit, nil
	}
	if err := repo.CheckIdentity(ctx); err != nil {
		return "", err
	}
	return "", fmt.Errorf("git could not make a commit (%w). Where commit.gpgSign is on, signing must work without a prompt: unlock the key in its agent", err)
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

func reflogEntry(trial messages.Trial) string { return "crewlatch " + trial.Merged[0].ID }

// Move decides a push by what the remote has afterwards, since one that fails may have arrived.
func (r repository) Move(ctx context.Context, trial messages.Trial) (bool, error) {
	if r.Remote == "" {
		return r.Repo.FastForward(ctx, r.Common, r.Name, trial.Base, trial.Tested, reflogEntry(trial))
	}
	refusal := r.lander.push(ctx, r.Target, trial.Base, trial.Tested, func(repo git.Repo) error {
		return repo.PushOver(ctx, r.Remote, r.Name, trial.Base, trial.Tested)
	})
	if refusal == nil {
		return true, nil
	}
	switch tip, err := r.Tip(ctx); {
	case err != nil:
		return false, err
	case tip != trial.Base:
		return r.Repo.Contains(ctx, tip, trial.Tested)
	default:
		return false, &git.Obstacle{Reason: fmt.Sprintf(
			"%s refused the push to %s. If the branch is protected, allow this machine's account to push to it, or land on another target (%v)", r.Remote, r.Name, refusal)}
	}
}

// Moved brings this repository's own branch up to what was pushed, or says why it stays behind.
func (r repository) Moved(ctx context.Context, trial messages.Trial) string {
	if r.Remote == "" {
		return ""
	}
	local, err := r.Repo.ResolveCommit(ctx, git.BranchPrefix+r.Name)
	if err != nil || local == "" || local == trial.Tested {
		return ""
	}
	if behind, _ := r.Repo.Contains(ctx, trial.Tested, local); !behind {
		err = errors.New("it has commits of its own")
	} else if _, err = r.Repo.FastForward(ctx, r.Common, r.Name, local, trial.Tested, reflogEntry(trial)); err == nil {
		return ""
	}
	return fmt.Sprintf("it is on %s. The local %s in %s stays as it was: %v", r.Remote, r.Name, r.Repo.Dir, err)
}

// Withdraw leaves the ref of a task that goes on, since that is its handover.
func (r repository) Withdraw(ctx context.Context, ended []messages.Landing) {
	var refs []string
	for _, l := range ended {
		if l.Task == "" || l.Status == messages.LandingLanded {
			refs = append(refs, publishedRef(l))
		}
	}
	if r.Remote != "" && refs != nil {
		_ = r.Repo.Unpublish(ctx, r.Remote, refs...) // Sweep deletes one that stays.
	}
}
