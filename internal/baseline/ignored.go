package baseline

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"slices"
	"time"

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
// Such files can be stale, so this run can only fail the work. They can be incomplete, so it does only where the work's own tests pass with them.
func (j *judgement) runWithIgnored(ctx context.Context, e expected, own ran, changed []TestChange) (finding, error) {
	if kept, err := j.keepOldTests(ctx, Changes{Tests: changed}); err != nil || kept || j.IsCommit {
		return finding{}, err
	}
	var old []snapshot.File
	var times []time.Time
	for _, change := range changed {
		old, times = append(old, change.Old), append(times, changedAt(j.Store.Top, change.Change))
	}
	// A later file may be made from the work's own fixtures.
	if j.lent = place.Lendable(ctx, j.Store.Top, slices.MinFunc(times, time.Time.Compare)); len(j.lent) == 0 {
		return finding{}, nil
	}
	defer func() { j.lent = nil }()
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

// changedAt goes by its directory for a file that has come or gone, since one that is moved keeps its own time.
func changedAt(top string, change snapshot.Change) time.Time {
	name := filepath.Join(top, change.Path)
	if change.Old.Blob == "" {
		name = filepath.Dir(name)
	}
	for ; ; name = filepath.Dir(name) {
		if info, err := os.Lstat(name); err == nil {
			return info.ModTime()
		}
	}
}
