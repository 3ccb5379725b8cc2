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

// revertLine starts the line of a commit's message with which git revert names what it takes back.
const revertLine = "This reverts commit "

// history is what has become of a branch's earlier landings, which git's merge does not know.
type history struct {
	// squashed are the branch's commits whose work the target has without having them as ancestors.
	squashed []string
	// revertedSquashes are the target's commits that had such work, and have been reverted.
	revertedSquashes []string
	// revert is a commit of the target that takes back merged work of the branch. No merge would bring that work again.
	revert string
}

// logged is a commit of the target that the queue has made, or that reverts others.
type logged struct {
	id, parent string
	// landed is the branch's commit, if the queue has made this one. squash says that it is no parent.
	landed string
	squash bool
	// reverts may be abbreviated.
	reverts []string
}

func (c logged) takesBack(commit string) bool {
	return slices.ContainsFunc(c.reverts, func(id string) bool { return strings.HasPrefix(commit, id) })
}

// landingsAndReverts returns those that tip has and head lacks, the newest first. A revert that was itself reverted takes back nothing.
func (t *Target) landingsAndReverts(ctx context.Context, tip, head string) (commits []logged, err error) {
	format := fmt.Sprintf("--format=%%H %%P%%n%%(trailers:key=%s,valueonly,separator=%%x20)%%n%%(trailers:key=%s,valueonly,separator=%%x20)%%n%%B", landingTrailer, squashedTrailer)
	entries, err := t.Repo.Fields(ctx, "log", "-z", "--topo-order", "--no-show-signature", "--basic-regexp", "--grep=^"+landingTrailer+": ", "--grep=^"+revertLine, format, head+".."+tip, "--")
	var reverts []logged
	for _, entry := range entries {
		lines := strings.Split(entry, "\n")
		ids := strings.Fields(lines[0])
		if len(ids) < 2 || len(lines) < 3 {
			continue
		}
		c := logged{id: ids[0], parent: ids[1], landed: lines[2], squash: lines[2] != ""}
		if lines[1] != "" && len(ids) > 2 {
			c.landed, c.squash = ids[2], false
		}
		if !slices.ContainsFunc(reverts, func(later logged) bool { return later.takesBack(c.id) }) {
			c.reverts = revertedIn(lines[3:])
		}
		if commits = append(commits, c); c.reverts != nil {
			reverts = append(reverts, c)
		}
	}
	return commits, err
}

func revertedIn(message []string) (ids []string) {
	for _, line := range message {
		rest, found := strings.CutPrefix(line, revertLine)
		if id := strings.TrimSuffix(rest, strings.TrimLeft(rest, "0123456789abcdef")); found && len(id) >= len("abc1234") {
			ids = append(ids, id)
		}
	}
	return ids
}

// history reads the target's commits since the branch at head has left it.
func (t *Target) history(ctx context.Context, tip, head string) (h history, err error) {
	commits, err := t.landingsAndReverts(ctx, tip, head)
	slices.Reverse(commits)
	first := slices.IndexFunc(commits, func(c logged) bool { return c.landed != "" })
	if first < 0 || err != nil || !slices.ContainsFunc(commits, func(c logged) bool { return c.squash || c.reverts != nil }) {
		return h, err
	}
	listed, err := t.Repo.Run(ctx, "rev-list", commits[first].parent+".."+head, "--")
	own := strings.Fields(listed)
	merged := slices.Clone(own)
	var squashes []logged
	for _, c := range commits[first:] {
		if slices.ContainsFunc(merged, c.takesBack) {
			h.revert = c.id
		}
		if i := slices.IndexFunc(squashes, func(s logged) bool { return c.takesBack(s.id) }); i >= 0 {
			h.revertedSquashes, squashes = append(h.revertedSquashes, squashes[i].id), squashes[:i]
		}
		if !slices.Contains(own, c.landed) {
			continue
		}
		if c.squash {
			squashes = append(squashes, c)
		} else {
			merged = append(merged, c.id)
		}
	}
	for _, s := range squashes {
		h.squashed = append(h.squashed, s.landed)
	}
	return h, err
}

// withSquashed returns a commit with the tree of onto that also descends from the squashed commits, so
// that a merge with it brings only what the branch has done since. No branch ever points to it.
func (t *Target) withSquashed(ctx context.Context, onto string, h history) (string, error) {
	if len(h.squashed) == 0 {
		return onto, nil
	}
	return t.Repo.With("commit.gpgSign=false").CommitTree(ctx, onto+"^{tree}", "The target with what it has squashed\n", append([]string{onto}, h.squashed...)...)
}
