package baseline

import (
	"bytes"
	"context"
	"slices"

	"github.com/crewlatch/crewlatch/internal/snapshot"
	"github.com/crewlatch/crewlatch/internal/testreport"
	"github.com/crewlatch/crewlatch/internal/testrunner"
)

// runProven runs the tests that an earlier pass has added as they were then, if the work has rewritten one.
// The baseline lacks them where their file had other changes too.
func (j *judgement) runProven(ctx context.Context, e expected, own ran, mine comparison) error {
	if j.Baseline.Proven == "" || !j.Store.Has(ctx, j.Baseline.Passed) {
		return nil
	}
	since, err := j.Changes(ctx, j.Baseline.Passed, j.Now.Tree)
	rewritten := false
	for i := 0; i < len(since.Tests) && err == nil && !rewritten; i++ {
		rewritten, err = j.rewritesAdded(ctx, since.Tests[i])
	}
	if err != nil || !rewritten {
		return err
	}
	tree, err := j.withOldTests(ctx, j.Now.Tree, since)
	if err != nil {
		return err
	}
	run, err := j.runOn(ctx, tree, nil, 0)
	before, c := byName(e.Tests), j.compare(expected{}.with(j.proven), run.Report, j.tolerated)
	failed := specific(slices.DeleteFunc(slices.Concat(c.failed, c.missing), func(t testreport.Test) bool { return before[t.Name].Name != "" }))
	if err == nil && len(failed) > 0 {
		j.Finding.Output = "The tests of the last pass were run on your code too, since you have rewritten some:\n" + run.Output
		j.summarize(j.Finding.Tests, own, mine, comparison{failed: failed})
		j.fail("as they were at the last pass, %s failed: %s", count(len(failed)), first(failed))
	}
	return err
}

// rewritesAdded reports whether a change since the last pass alters a test, or drops a line, that the baseline does not have.
func (j *judgement) rewritesAdded(ctx context.Context, change TestChange) (bool, error) {
	contents, err := j.Store.ReadAll(ctx, []snapshot.File{change.Restored, change.New})
	if err != nil {
		return false, err
	}
	base, _ := j.Store.Read(ctx, j.Baseline.Tree+":"+change.Path) // It may be new.
	passed, now, kept := contents[0], contents[1], map[string]bool{}
	for line := range bytes.Lines(slices.Concat(base, []byte("\n"), now)) {
		kept[string(bytes.TrimSpace(line))] = true
	}
	for line := range bytes.Lines(passed) {
		if !kept[string(bytes.TrimSpace(line))] {
			return true, nil
		}
	}
	return change.Old.IsSubmodule() || slices.ContainsFunc(j.suite.Rewritten(change.Path, now, passed), func(t testrunner.Declared) bool {
		return slices.Contains(j.suite.Rewritten(change.Path, base, passed), t)
	}), nil
}
