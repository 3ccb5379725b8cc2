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
	check, err := g.checkOf(ctx, c)
	if err != nil {
		return messages.CommitVerdict{}, err
	}
	v, err := check.Judge(ctx)
	err = g.masked(err)
	found := &v.Finding
	found.Pass = &messages.GatePass{Flags: v.Flags, Proof: v.Proof}
	g.maskFinding(found)
	return messages.CommitVerdict{
		Passed: v.Passed, Detail: g.mask(v.Detail), Output: found.Output, ExitCode: found.ExitCode, Tests: found.Tests,
		Flags: v.Flags, Proof: v.Proof, NeedsApproval: baseline.Versions(v.Blocked),
	}, err
}

func (g *Gates) checkOf(ctx context.Context, c Candidate) (check baseline.Check, err error) {
	if tree := project.WorkTreeOf(c.Root); tree.Dir == "" || tree.Main != project.WorkTreeOf(g.root).Main {
		c.Root = g.root // The repository is bare.
	}
	check = baseline.Check{Now: snapshot.State{Head: c.Commit}, IsCommit: true, Prove: c.Prove}
	if check.Work, err = g.workOf(ctx, c.Root, c.Gate); err != nil {
		return check, err
	}
	changes, err := check.Store.Diff(ctx, c.Base, c.Commit)
	if accepted, _ := baseline.Among(changes, c.Accepted); err == nil {
		check.Baseline.Tree, err = check.Accept(ctx, c.Base, accepted)
	}
	if err == nil {
		check.Now.Tree, err = check.Store.Edit(ctx, c.Commit, nil)
	}
	if err == nil {
		check.Before, err = check.Store.Edit(ctx, c.Base, nil)
	}
	if err == nil {
		err = g.equip(c.Root, c.Land, &check)
	}
	return check, err
}

// FailsAgain runs the tests that have last failed on a commit on the candidate, and no others. It is an error if the whole suite is about as quick.
func (g *Gates) FailsAgain(ctx context.Context, c Candidate) (bool, error) {
	check, err := g.checkOf(ctx, c)
	if err != nil {
		return false, err
	}
	return check.FailsAgain(ctx)
}

// InPlace calls use with a clean place that shows a candidate, and the variables for it. The changed files that asBase picks are as in the base.
func (g *Gates) InPlace(ctx context.Context, c Candidate, asBase func(name string) bool, use func(dir string, env map[string]string)) error {
	check, err := g.checkOf(ctx, c)
	if err != nil {
		return err
	}
	return g.masked(check.InPlace(ctx, asBase, use))
}

// Accepted returns the contents that people have approved through disputes in the session's project.
func (g *Gates) Accepted(ctx context.Context) ([]messages.Approval, error) {
	return actors.AskHub(ctx, g.session, messages.ListAccepted{})
}
