package lander

import (
	"context"
	"fmt"
	"slices"
	"strings"
)

// The trailers of the queue's commits. A squash names the branch's commit, since it does not have that as a parent.
const (
	landingTrailer  = "Landing"
	squashedTrailer = "Squashed"
)

const (
	// maxLandingsRead bounds how far back the target's landings are read, and maxLandingsChecked those of one branch that are checked for a revert.
	maxLandingsRead    = 10_000
	maxLandingsChecked = 50
)

// history is what has become of a branch's earlier landings, which git's merge does not know.
type history struct {
	// ours has the target's tree, and also descends from the commits that were squashed into it. A merge with it brings only newer work.
	ours string
	// reverted is a landing of the branch whose change the target has lost, and the branch has not. No merge would bring that again.
	reverted string
}

// landingCommit is one that the queue has made. head is the branch's commit that it brought.
type landingCommit struct {
	id, head string
	squash   bool
}

// landingsSince returns those that tip has and head lacks, the newest first.
func (t *Target) landingsSince(ctx context.Context, tip, head string) (landings []landingCommit, err error) {
	entries, err := t.Repo.With("trailer.separators=:").Fields(ctx, "log", "-z", "--topo-order", "--no-show-signature", fmt.Sprint("--max-count=", maxLandingsRead),
		"--basic-regexp", "--grep=^"+landingTrailer+": ", "--format=%H %P%n%(trailers:key="+squashedTrailer+",valueonly)", head+".."+tip, "--")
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

// history reads what the target at tip has gained since the branch at head has left it.
func (t *Target) history(ctx context.Context, tip, head string) (history, error) {
	h := history{ours: tip}
	landings, err := t.landingsSince(ctx, tip, head)
	if landings == nil || err != nil {
		return h, err
	}
	own, err := t.Repo.Run(ctx, "rev-list", landings[len(landings)-1].id+"^.."+head, "--")
	if err != nil {
		return h, err
	}
	var squashed []string
	checked := 0
	for _, l := range landings {
		if l.squash {
			squashed = append(squashed, l.head)
		}
		if checked == maxLandingsChecked || !strings.Contains(own, l.head) {
			continue
		}
		checked++
		if reverted, err := t.isReverted(ctx, tip, head, l); reverted || err != nil {
			return history{reverted: l.id}, err
		}
	}
	if squashed == nil {
		return h, nil
	}
	// The commits of other branches may have been pruned, or be on another machine.
	present, err := t.Repo.Run(ctx, slices.Concat([]string{"rev-list", "--no-walk", "--ignore-missing", tip}, squashed, []string{"--"})...)
	if err == nil {
		h.ours, err = t.Repo.ScratchCommit(ctx, tip, strings.Fields(present)...)
	}
	return h, err
}

// isReverted reports whether the target has lost a landing's change while the branch has not. It goes by content, since a revert's message can say anything.
func (t *Target) isReverted(ctx context.Context, tip, head string, l landingCommit) (bool, error) {
	revert, err := t.Repo.ScratchCommit(ctx, l.id+"^", l.id)
	if err != nil {
		return false, err
	}
	if lost, err := t.lacks(ctx, tip, l, revert); !lost || err != nil {
		return false, err
	}
	takenBack, err := t.lacks(ctx, head, l, revert)
	return !takenBack, err
}

// lacks reports whether a landing's revert would leave a commit as it is.
func (t *Target) lacks(ctx context.Context, commit string, l landingCommit, revert string) (bool, error) {
	onto, err := t.Repo.ScratchCommit(ctx, commit, l.id)
	if err != nil {
		return false, err
	}
	after, conflicts, err := t.Repo.MergeTrees(ctx, onto, revert)
	if conflicts != nil || err != nil {
		return false, err
	}
	before, err := t.Repo.Resolve(ctx, commit+"^{tree}")
	return after == before, err
}
