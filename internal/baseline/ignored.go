package baseline

import (
	"cmp"
	"context"
	"slices"

	"github.com/crewlatch/crewlatch/internal/place"
	"github.com/crewlatch/crewlatch/internal/snapshot"
	"github.com/crewlatch/crewlatch/internal/testreport"
	"github.com/crewlatch/crewlatch/internal/testrunner"
)

// holdWithIgnored fails the work if the baseline's tests do with the work tree's ignored files.
func (j *judgement) holdWithIgnored(ctx context.Context, e expected, own ran, mine comparison, changed []TestChange) error {
	f, err := j.runWithIgnored(ctx, e, own, changed)
	if f.fault != "" {
		j.Finding.Output = "The baseline's test files were run on your code too, with your ignored files:\n" + f.output
		j.summarize(j.Finding.Tests, own, mine, f.comparison)
		j.fail("with the baseline's test files, %s", f.fault)
		j.block(changed)
	}
	return err
}

// runWithIgnored runs once more the old tests that a work tree may have weakened, since one may check less without an ignored file.
// Those files can be stale, so this run never passes the work. They can be incomplete, so it fails it by no test whose new version fails with them too.
func (j *judgement) runWithIgnored(ctx context.Context, e expected, own ran, changed []TestChange) (finding, error) {
	if kept, err := j.keepOldTests(ctx, Changes{Tests: changed}); err != nil || kept || j.IsCommit {
		return finding{}, err
	}
	if j.lent = place.Lendable(ctx, j.Store.Top); len(j.lent) == 0 {
		return finding{}, nil
	}
	defer func() {
		j.lent = nil
		_ = j.show(context.WithoutCancel(ctx), j.Now.Tree) // It removes what the tests have made of a secret, as the next run would.
	}()
	var old []snapshot.File
	for _, change := range changed {
		old = append(old, change.Old)
	}
	tree, err := j.withOldTests(ctx, j.Now.Tree, Changes{Tests: changed})
	l, unread := j.layout(ctx)
	if err = cmp.Or(err, unread); err != nil {
		return finding{}, err
	}
	tries := []*testrunner.Selection{nil}
	if units := j.unitsOf(l.Units, old); units != nil && j.suite.Selectable() && !j.suite.SelectsByTitle() {
		tries = []*testrunner.Selection{{Units: units}, nil} // A test that fails in a part may need those before it.
	}
	e.Tests = slices.DeleteFunc(slices.Clone(e.Tests), func(t testreport.Test) bool { return t.Outcome == testreport.Skipped })
	var run ran
	for _, only := range tries {
		if run, err = j.runOn(ctx, tree, only, 0); j.suite.HasReport() {
			run.ExitCode = 0 // The run without these files has judged that.
		}
		if err != nil || j.weighEarlier(e, own, run, j.tolerated).fault == "" {
			return finding{}, err
		}
	}
	control, err := j.runOn(ctx, j.Now.Tree, nil, 0)
	if err != nil || control.endedEarly() || control.TimedOut {
		return finding{}, err
	}
	run.Tests = slices.DeleteFunc(run.Tests, control.alsoFails())
	return j.weighEarlier(e, own, run, j.tolerated), nil
}
