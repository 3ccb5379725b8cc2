package loop

import (
	"context"

	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/internal/baseline"
	"github.com/crewlatch/crewlatch/internal/cores"
	"github.com/crewlatch/crewlatch/internal/project"
	"github.com/crewlatch/crewlatch/internal/settings"
	"github.com/crewlatch/crewlatch/internal/snapshot"
	"github.com/crewlatch/crewlatch/messages"
)

// Candidate is a commit that is to land.
type Candidate struct {
	// Root is the project's root in the main checkout.
	Root string
	// Commit need be on no branch. Base is the target's commit, which is the baseline.
	Commit, Base string
	// Gate and Land are as the target declares them.
	Gate messages.Gate
	Land *settings.Land
	// Prove asks whether a test shows the change, unless Land has that off.
	Prove bool
	// Accepted has the contents that a person has approved.
	Accepted []messages.FileVersion
}

// JudgeCommit judges a candidate in a clean place, as a lap would a work tree. It leaves nothing in the hub.
// A failure that is owed to the place is a *place.Error.
func (g *Gates) JudgeCommit(ctx context.Context, c Candidate) (messages.CommitVerdict, error) {
	defer cores.Widen()()
	if tree := project.WorkTreeOf(c.Root); tree.Dir == "" || tree.Main != project.WorkTreeOf(g.root).Main {
		c.Root = g.root // The repository is bare.
	}
	work, err := g.workOf(ctx, c.Root, c.Gate)
	if err != nil {
		return messages.CommitVerdict{}, err
	}
	changes, err := work.Store.Diff(ctx, c.Base, c.Commit)
	if err != nil {
		return messages.CommitVerdict{}, err
	}
	accepted, _ := baseline.Among(changes, c.Accepted)
	check := baseline.Check{Work: work, Now: snapshot.State{Head: c.Commit}, IsCommit: true, Prove: c.Prove}
	if check.Baseline.Tree, err = work.Accept(ctx, c.Base, accepted); err == nil {
		check.Now.Tree, err = work.Store.Edit(ctx, c.Commit, nil)
	}
	if err != nil {
		return messages.CommitVerdict{}, err
	}
	v, err := g.checkWith(ctx, c.Root, c.Land, check)
	found := &v.Finding
	found.Pass = &messages.GatePass{Flags: v.Flags, Proof: v.Proof}
	g.maskFinding(found)
	return messages.CommitVerdict{
		Passed: v.Passed, Detail: g.mask(v.Detail), Output: found.Output, ExitCode: found.ExitCode, Tests: found.Tests,
		Flags: v.Flags, Proof: v.Proof, NeedsApproval: baseline.Versions(v.Blocked),
	}, err
}

// Accepted returns the contents that people have approved through disputes in the session's project.
func (g *Gates) Accepted(ctx context.Context) ([]messages.FileVersion, error) {
	return actors.AskHub(ctx, g.session, messages.ListAccepted{})
}
