package baseline

import (
	"context"
	"slices"

	"github.com/crewlatch/crewlatch/internal/snapshot"
	"github.com/crewlatch/crewlatch/internal/testreport"
	"github.com/crewlatch/crewlatch/messages"
)

// advance records what a pass has shown: Next has the code that passed, and its tests if none of the old ones was touched.
// The ledger decides what becomes of the baseline.
func (j *judgement) advance(ctx context.Context, own ran) (err error) {
	if j.Next = j.Baseline; own.ExitCode != 0 {
		j.Finding.Output = own.Output // A stop tolerates known failures only to see past them, and then shows them.
	}
	changes := j.changes
	if j.left = j.Now.Tree; len(j.writtenByRun) > 0 {
		if j.left, err = j.Accept(ctx, j.Now.Tree, j.writtenByRun); err == nil {
			changes, err = j.Changes(ctx, j.Baseline.Tree, j.left)
		}
		if err != nil {
			return err
		}
	}
	j.Next.Tree, j.Next.Passed, j.Next.Proven, j.Next.Disputed = j.left, j.Now.Tree, "", ""
	written, err := j.Store.Diff(ctx, j.Now.Tree, j.Finding.Tree)
	if !slices.ContainsFunc(written, func(c snapshot.Change) bool { return c.Old.Blob != "" }) {
		j.Next.Passed = j.Finding.Tree // An edit that was made while the command ran must not count as checked.
	}
	if err != nil || j.Gate.Tests == "" {
		return err
	}
	if j.oldRun != nil { // A known failure is one even where the work tree's own version of the test passes.
		for _, t := range j.oldRun.Tests {
			if known := &j.Finding.Tests.Known; t.Outcome == testreport.Failed && len(*known) == 0 {
				*known = cut([]string{t.Name})
			}
		}
	}
	if err := j.rememberRun(ctx, j.left, own); err != nil {
		return err
	}
	if kept, err := j.keepOldTests(ctx, changes); err != nil || kept {
		return err
	}
	if err := j.rememberRun(ctx, j.oldTests, *j.oldRun); err != nil {
		return err
	}
	j.Next.Tree = j.oldTests
	// Cases are left out, since their names may be made up at run time.
	var proven []testreport.Test
	for _, t := range own.Tests {
		if t.Outcome == testreport.Passed && (t.Group == "" || t.Group == t.Unit) {
			proven = append(proven, t)
		}
	}
	j.Next.Proven, err = j.Store.Write(ctx, messages.MustJSON(proven))
	return err
}
