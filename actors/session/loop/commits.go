package loop

import (
	"context"
	"slices"

	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/internal/baseline"
	"github.com/crewlatch/crewlatch/internal/cores"
	"github.com/crewlatch/crewlatch/internal/snapshot"
	"github.com/crewlatch/crewlatch/messages"
)

// Candidate is a commit that is to land.
type Candidate struct {
	// Dir is the project's root in a clean work tree, at that commit.
	Dir string
	// Gate is as the target declares it, and Base is the target's commit, which is the baseline.
	Gate messages.Gate
	Base string
	// Accepted has the contents that a person has approved.
	Accepted []messages.FileVersion
}

// JudgeCommit judges a candidate as a lap would a work tree. It leaves nothing in the hub.
func (g *Gates) JudgeCommit(ctx context.Context, c Candidate) (messages.CommitVerdict, error) {
	defer cores.Widen()()
	work, now, err := g.snapshot(ctx, c.Dir, c.Gate)
	if err != nil {
		return messages.CommitVerdict{}, err
	}
	// What the tree has beside the commit, such as the files of a setup command, is part of both sides.
	beside, err := work.Store.Diff(ctx, now.Head, now.Tree)
	if err != nil {
		return messages.CommitVerdict{}, err
	}
	changes, err := work.Store.Diff(ctx, c.Base, now.Head)
	if err != nil {
		return messages.CommitVerdict{}, err
	}
	accepted, _ := baseline.Among(changes, c.Accepted)
	beside = slices.DeleteFunc(beside, func(b snapshot.Change) bool {
		return slices.ContainsFunc(changes, func(c snapshot.Change) bool { return c.Path == b.Path })
	})
	base, err := work.Accept(ctx, c.Base, slices.Concat(accepted, beside))
	if err != nil {
		return messages.CommitVerdict{}, err
	}
	v, err := g.check(ctx, c.Dir, baseline.Check{Work: work, Baseline: messages.Baseline{Tree: base}, Now: now})
	found := &v.Finding
	found.Pass = &messages.GatePass{Flags: v.Flags}
	g.maskFinding(found)
	return messages.CommitVerdict{
		Passed: v.Passed, Detail: g.mask(v.Detail), Output: found.Output, ExitCode: found.ExitCode, Tests: found.Tests,
		Flags: v.Flags, NeedsApproval: baseline.Versions(v.Blocked),
	}, err
}

// Accepted returns the contents that people have approved through disputes in the session's project.
func (g *Gates) Accepted(ctx context.Context) ([]messages.FileVersion, error) {
	return actors.AskHub(ctx, g.session, messages.ListAccepted{})
}
