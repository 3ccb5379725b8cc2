package loop

import (
	"cmp"
	"context"

	"github.com/crewlatch/crewlatch/internal/baseline"
	"github.com/crewlatch/crewlatch/internal/snapshot"
)

// meanwhile is work that only saves time later.
type meanwhile struct{ do func(context.Context) error }

// Meanwhile begins work that only saves time later, unless such work is under way. It ends with the session.
func (g *Gates) Meanwhile(do func(context.Context) error) {
	if laps, err := g.laps(); err == nil {
		laps.Tell(meanwhile{do})
	}
}

func (p *pendingLaps) meanwhile(work meanwhile) {
	if p.learning {
		return
	}
	p.learning = true
	p.self.Go(func(ctx context.Context) func() {
		if err := work.do(ctx); err != nil {
			p.self.Log().Debug("the baseline's tests are left to the first lap", "error", err)
		}
		return func() { p.learning = false }
	})
}

// LearnBaselines finds out which tests the work tree's baselines have, where that saves the next lap a slow run.
func (g *Gates) LearnBaselines(ctx context.Context) error {
	held, err := g.baselines(ctx)
	for _, pin := range held.Pins {
		if pin.Gate.Tests == "" || pin.Baseline == nil || pin.Baseline.Pause.Tree != "" {
			continue
		}
		c := baseline.Check{Baseline: *pin.Baseline, Now: snapshot.State{Head: pin.Baseline.Head}}
		var failure error
		if c.Work, failure = g.workOf(ctx, g.root, pin.Gate); failure == nil {
			failure = g.equip(g.root, g.land(), &c)
		}
		if failure == nil {
			failure = c.Learn(ctx)
		}
		err = cmp.Or(err, failure)
	}
	return err
}

// LearnCommit is LearnBaselines for a candidate's base.
func (g *Gates) LearnCommit(ctx context.Context, c Candidate) error {
	if c.Gate.Tests == "" {
		return nil
	}
	check, err := g.checkOf(ctx, c)
	if err != nil {
		return err
	}
	return check.Learn(ctx)
}
