package lander

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/crewlatch/crewlatch/internal/git"
	"github.com/crewlatch/crewlatch/messages"
)

// The trailers of the queue's commits. A squash names the branch's commit, since it does not have that as a parent.
const (
	landingTrailer  = "Landing"
	squashedTrailer = "Squashed"
)

const (
	// maxCommitsRead bounds how far back the target's landings, and a branch's own commits, are read.
	// Most branches began within fewCommits, so those are read first.
	maxCommitsRead, fewCommits = 10_000, 100
	// maxLandingsChecked bounds the landings of one branch that are checked for a revert, and
	// maxSuspects the later commits to the same files among which the revert is looked for.
	maxLandingsChecked = 50
	maxSuspects        = 200
)

// landingCommit is one with which work has reached the target. head is the branch's commit that it brought.
type landingCommit struct {
	id, head string
	squash   bool
	// change stands in for a forge's merge, which may be several commits: it has all the work, on top of its parent.
	change string
}

// landingsSince returns those that tip has and since lacks, the newest first.
func (t *Target) landingsSince(ctx context.Context, tip, since string) (landings []landingCommit, err error) {
	entries, err := t.Repo.With("trailer.separators=:").Fields(ctx, "log", "-z", "--topo-order", "--no-show-signature", fmt.Sprint("--max-count=", maxCommitsRead),
		"--basic-regexp", "--grep=^"+landingTrailer+": ", "--format=%H %P%n%(trailers:key="+squashedTrailer+",valueonly)", since+".."+tip, "--")
	for _, entry := range entries {
		commits, squashed, _ := strings.Cut(strings.TrimSpace(entry), "\n")
		switch ids := strings.Fields(commits); {
		case len(ids) == 3:
			landings = append(landings, landingCommit{id: ids[0], head: ids[2]})
		case len(ids) == 2 && len(squashed) == len(ids[0]) && strings.Trim(squashed, "0123456789abcdef") == "":
			landings = append(landings, landingCommit{id: ids[0], head: squashed, squash: true})
		}
	}
	return landings, err
}

// Sides returns commits with the trees of tip and head whose merge brings only newer work: they also descend from the
// commits that were squashed or rebased into tip since head left it. task is the one whose work head is, if any.
func (l *Lander) Sides(ctx context.Context, t *Target, tip, head, task string) (ours, theirs string, err error) {
	landings, err := t.landingsSince(ctx, tip, head)
	if err != nil {
		return "", "", err
	}
	merged, err := l.mergedHeads(ctx, t, tip, head, task)
	squashed := slices.Clone(merged)
	for _, landing := range landings {
		if landing.squash {
			squashed = append(squashed, landing.head)
		}
	}
	if err == nil {
		ours, err = t.withParents(ctx, tip, squashed)
	}
	if err == nil {
		theirs, err = t.withParents(ctx, head, merged)
	}
	return ours, theirs, err
}

// withParents passes over those that have been pruned, or are on another machine.
func (t *Target) withParents(ctx context.Context, commit string, parents []string) (string, error) {
	if len(parents) == 0 {
		return commit, nil
	}
	present, err := t.Repo.Run(ctx, slices.Concat([]string{"rev-list", "--no-walk", "--ignore-missing", commit}, parents, []string{"--"})...)
	if err != nil {
		return "", err
	}
	return t.Repo.ScratchCommit(ctx, commit, strings.Fields(present)...)
}

// mergedHeads returns the earlier commits of a branch or a task that pull requests have brought to tip. One may have been
// merged while it was sent back or cancelled, which only the content shows.
func (l *Lander) mergedHeads(ctx context.Context, t *Target, tip, head, task string) (heads []string, err error) {
	pulled, err := l.pulled(ctx, t)
	if pulled == nil || err != nil {
		return nil, err
	}
	own, err := t.Repo.Run(ctx, "rev-list", fmt.Sprint("--max-count=", maxCommitsRead), head, "^"+tip, "--")
	for _, old := range pulled {
		merged := false
		switch ours := strings.Contains(own, old.Head); {
		case err != nil || old.Pull.Work != old.Head:
		case old.Status == messages.LandingLanded && ours:
			var taken bool
			if taken, err = t.Repo.Contains(ctx, head, old.Commit); !taken && err == nil {
				merged, err = t.Repo.Contains(ctx, tip, old.Commit)
			}
		case old.Status != messages.LandingLanded && (ours || task != "" && old.Task == task):
			var merge landingCommit
			merge, err = t.mergeOf(ctx, tip, old)
			merged = merge.id != ""
		}
		if merged {
			heads = append(heads, old.Head)
		}
	}
	return heads, err
}

// firstParents follows some revisions by first parents alone, for up to most commits. It returns the commits, the newest first, and the first parent of each.
func (t *Target) firstParents(ctx context.Context, most int, revisions ...string) (commits []string, parents map[string]string, err error) {
	var out strings.Builder
	err = t.Repo.Stream(ctx, strings.NewReader(strings.Join(revisions, "\n")+"\n"), &out,
		"rev-list", "--ignore-missing", "--parents", "--first-parent", fmt.Sprint("--max-count=", most), "--stdin")
	parents = map[string]string{}
	for line := range strings.Lines(out.String()) {
		ids := append(strings.Fields(line), "")
		commits, parents[ids[0]] = append(commits, ids[0]), ids[1]
	}
	return commits, parents, err
}

// ownCommits returns the commits that lead to heads by first parents and do not lead to tip in that way, each with its
// first parent. starts are the target's commits at which they begin, the newest first.
func (t *Target) ownCommits(ctx context.Context, tip string, heads []string, most int) (own map[string]string, starts []string, err error) {
	commits, own, err := t.firstParents(ctx, most, append(heads, tip)...)
	line := map[string]bool{}
	for commit := tip; commit != ""; {
		line[commit] = true
		parent := own[commit]
		delete(own, commit)
		commit = parent
	}
	cut := slices.ContainsFunc(heads, func(head string) bool { return !line[head] && own[head] == "" })
	for _, commit := range commits {
		if parent := own[commit]; line[parent] {
			starts = append(starts, parent)
		} else if parent != "" && own[parent] == "" {
			cut = true
		}
	}
	if cut && len(commits) == most && most < maxCommitsRead {
		return t.ownCommits(ctx, tip, heads, maxCommitsRead)
	}
	return own, starts, err
}

// landingsOf returns the landings that brought a branch's own commits, newest first. Some may be of a branch that was built on it.
// No trailer marks a forge's merges, so those are taken from pulled.
func (t *Target) landingsOf(ctx context.Context, tip, branch, head string, pulled []messages.Landing) (all []landingCommit, err error) {
	// A branch that has been fast-forwarded to the target knows its own commits only by its reflog. What is no branch has none.
	was, _ := t.Repo.Run(ctx, "rev-list", "--walk-reflogs", fmt.Sprint("--max-count=", maxCommitsRead), git.BranchPrefix+branch, "--")
	own, starts, err := t.ownCommits(ctx, tip, append(strings.Fields(was), head), fewCommits)
	for _, old := range pulled {
		_, found := own[old.Head]
		if found = found || old.Branch == branch && (old.Task != "" || strings.Contains(was, old.Head)); !found || len(all) == maxLandingsChecked || err != nil {
			continue
		}
		var l landingCommit
		if l, err = t.mergeOf(ctx, tip, old); l.id != "" {
			all = append(all, l)
		}
	}
	if starts == nil || err != nil {
		return all, err
	}
	landings, err := t.landingsSince(ctx, tip, starts[len(starts)-1])
	if landings == nil || err != nil {
		return all, err
	}
	revisions := []string{"^" + starts[len(starts)-1]}
	for _, l := range landings {
		revisions = append(revisions, l.head)
	}
	_, parents, err := t.firstParents(ctx, maxCommitsRead, revisions...)
	landings = slices.DeleteFunc(landings, func(l landingCommit) bool {
		for commit := l.head; commit != ""; commit = parents[commit] {
			if _, found := own[commit]; found {
				return false
			}
		}
		return true
	})
	return append(all, landings[:min(len(landings), maxLandingsChecked-len(all))]...), err
}

// mergeOf returns the commit with which a landing's pull request has brought its work to tip. It has no id if there is none.
// People may merge one that was sent back or cancelled, and since nobody was looking then, only the content shows that.
func (t *Target) mergeOf(ctx context.Context, tip string, old messages.Landing) (l landingCommit, err error) {
	from := t.began(ctx, old.Pull.Seen, old.Head)
	if old.Status == messages.LandingLanded {
		if held, _ := t.Repo.Contains(ctx, tip, old.Commit); held {
			l.id = old.Commit
		}
	} else if old.Pull.Work == old.Head && from != "" {
		var files, suspects []string
		if files, err = t.Repo.ChangedBetween(ctx, from, old.Head); len(files) > 0 {
			suspects, err = t.touching(ctx, old.Pull.Seen, tip, files)
		}
		for i := 0; i < len(suspects) && l.id == "" && err == nil; i++ {
			var has bool
			if has, err = t.hasWork(ctx, suspects[i], old.Pull.Seen, old.Head); has {
				l.id = suspects[i]
			}
		}
	}
	if l.head = old.Head; l.id != "" && from != "" && err == nil {
		l.change, err = t.Repo.ScratchCommit(ctx, old.Head, from)
	}
	return l, err
}

// touching returns the first maxSuspects of the target's commits after since that change one of the files, the oldest first.
func (t *Target) touching(ctx context.Context, since, tip string, files []string) ([]string, error) {
	var log strings.Builder
	literal := t.Repo
	literal.Env = []string{"GIT_LITERAL_PATHSPECS=1"}
	err := literal.Stream(ctx, strings.NewReader(since+".."+tip+"\n--\n"+strings.Join(files, "\n")+"\n"), &log, "rev-list", "--first-parent", "--reverse", "--stdin")
	commits := strings.Fields(log.String())
	return commits[:min(len(commits), maxSuspects)], err
}

// Undoing is a commit of the target that has taken back some of what a landing brought.
type Undoing struct {
	Landing, By string
	Files       []string
}

func (u Undoing) describe(target string) string {
	return fmt.Sprintf("work of this branch landed as %.12s, and %s has since undone it in %.12s", u.Landing, target, u.By)
}

// undone applies the one rule about reverts. Work of a branch is undone if, since the branch last landed, a commit of
// the target has put some of its lines back as they were before, and the target has not got them again. It goes by
// content, since a revert's message can say anything. What the branch has taken back by itself does not count.
//
// inBranch says that the branch has merged that commit, and has not put the work back. No undoing has no Files.
func (t *Target) undone(ctx context.Context, tip, branch, head string, pulled []messages.Landing) (u Undoing, inBranch bool, err error) {
	landings, err := t.landingsOf(ctx, tip, branch, head, pulled)
	if err != nil {
		return u, false, err
	}
	for _, l := range landings {
		change := cmp.Or(l.change, l.id)
		undoings, err := t.Undoings(ctx, change, landings[0].id, tip)
		if undoings == nil && err == nil {
			continue
		}
		var gone []string
		if err == nil {
			gone, _, err = t.merger.Remains(ctx, change+"^", change, head)
		}
		for i := 0; i < len(undoings) && err == nil; i++ {
			u = undoings[i]
			u.Landing = l.id
			inBranch, err = t.Repo.Contains(ctx, head, u.By)
			if u.Files = slices.DeleteFunc(u.Files, func(file string) bool { return slices.Contains(gone, file) != inBranch }); len(u.Files) > 0 {
				return u, inBranch, err
			}
		}
		if err != nil {
			return Undoing{}, false, err
		}
	}
	return Undoing{}, false, nil
}

// Undoings returns the commits after since that have undone some of a landing's change which tip does not have, the oldest first.
func (t *Target) Undoings(ctx context.Context, landing, since, tip string) (found []Undoing, err error) {
	undoneNow, edited, err := t.merger.Remains(ctx, landing+"^", landing, tip)
	lacking := slices.Concat(undoneNow, edited)
	if len(lacking) == 0 || err != nil {
		return nil, err
	}
	already, _, err := t.merger.Remains(ctx, landing+"^", landing, since)
	if err != nil {
		return nil, err
	}
	suspects, err := t.touching(ctx, since, tip, lacking)
	for i := 0; i < len(suspects) && err == nil; i++ {
		var undone []string
		undone, _, err = t.merger.Remains(ctx, landing+"^", landing, suspects[i])
		undone = slices.DeleteFunc(undone, func(file string) bool { return !slices.Contains(lacking, file) || slices.Contains(already, file) })
		already = append(already, undone...)
		if len(undone) > 0 && err == nil { // The work may have come back as it was by then, with others' edits.
			var restored []string
			restored, _, err = t.merger.Remains(ctx, suspects[i]+"^", suspects[i], tip)
			undone = slices.DeleteFunc(undone, func(file string) bool { return slices.Contains(restored, file) && !slices.Contains(undoneNow, file) })
		}
		if len(undone) > 0 {
			found = append(found, Undoing{Landing: landing, By: suspects[i], Files: undone})
		}
	}
	return found, err
}
