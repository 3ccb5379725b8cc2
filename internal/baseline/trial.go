package baseline

import (
	"context"
	"path/filepath"
	"slices"

	"github.com/crewlatch/crewlatch/internal/snapshot"
	"github.com/crewlatch/crewlatch/internal/testreport"
	"github.com/crewlatch/crewlatch/messages"
)

// Try runs the command once on Now, and judges nothing.
func (c Check) Try(ctx context.Context) (tried messages.TriedGate, err error) {
	j, end := c.begin(ctx)
	defer end()
	run, err := j.runOwn(ctx, nil)
	if err != nil {
		return tried, err
	}
	tried = messages.TriedGate{
		ExitCode: run.ExitCode, Output: run.Output, TookS: run.Took.Seconds(), NoReport: run.noReport != nil, Failed: namesOf(specific(failures(run.Tests))),
	}
	for _, t := range run.Tests {
		if t.Outcome == testreport.Passed {
			tried.Passed++
		}
	}
	if run.TimedOut {
		tried.Trouble = "it did not end in " + messages.TrialTimeout.String()
	}
	if !c.IsCommit {
		return tried, nil
	}
	rewritten, err := j.place.Rewritten(ctx)
	if tried.Rewrote = len(rewritten) > 0; !run.passed() {
		tried.Lacks = Lacks(ctx, c.Places)
	} else if err == nil {
		err = j.learnPass(ctx, run)
	}
	return tried, err
}

// InPlace calls use with the project's root in a place that shows Now, but for the changed files that asBase picks.
// Without asBase the place is one to run things in, and has its dependencies too.
func (c Check) InPlace(ctx context.Context, asBase func(name string) bool, use func(dir string, env map[string]string)) error {
	j := &judgement{Check: c}
	defer j.close()
	changes, err := j.Store.Diff(ctx, c.Baseline.Tree, c.Now.Tree)
	if err != nil {
		return err
	}
	tree, err := j.Store.Edit(ctx, c.Now.Tree, oldFiles(slices.DeleteFunc(changes, func(change snapshot.Change) bool { return asBase == nil || !asBase(change.Path) })))
	if err == nil {
		err = j.show(ctx, tree)
	}
	if err == nil && asBase == nil {
		err = j.place.Furnish(ctx)
	}
	if err != nil {
		return err
	}
	env, err := j.place.Env()
	if err == nil {
		use(filepath.Join(j.place.Top, j.Store.Prefix), env)
	}
	return err
}
