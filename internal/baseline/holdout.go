package baseline

import (
	"context"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/crewlatch/crewlatch/internal/project"
	"github.com/crewlatch/crewlatch/internal/snapshot"
	"github.com/crewlatch/crewlatch/internal/testreport"
	"github.com/crewlatch/crewlatch/internal/testrunner"
)

// HoldoutDir returns a gate's directory of held-out tests. One that is written as a relative path starts at the
// project's root in the main work tree, so that all work trees mean the same. No agent's file tools may reach it.
func HoldoutDir(root, written string) (string, error) {
	dir, tree := written, project.WorkTreeOf(root)
	if rest, ok := strings.CutPrefix(written, "~/"); ok {
		home, _ := os.UserHomeDir() // Without one the directory is not found.
		dir = filepath.Join(home, rest)
	} else if !filepath.IsAbs(dir) {
		dir = filepath.Join(tree.Main, strings.TrimPrefix(root, tree.Dir), dir)
	}
	dir, err := filepath.EvalSymlinks(dir)
	if err != nil || !isDir(dir) {
		return "", fmt.Errorf("holdout is %q, which is no directory on this machine", written)
	}
	if strings.HasPrefix(dir+"/", root+"/") || tree.Main != "" && project.WorkTreeOf(dir).Main == tree.Main {
		return "", fmt.Errorf("holdout is %q, which agents can read; move it outside the project's work trees", written)
	}
	return dir, nil
}

// runHoldout lays the held-out tests over the baseline's, on the new code. Of what they show, only a count is for the agent.
func (j *judgement) runHoldout(ctx context.Context, e expected) error {
	if err := j.show(ctx, j.oldTests); err != nil {
		return err
	}
	laid, err := j.place.Overlay(ctx, j.Holdout, j.Store.Prefix)
	defer func() {
		for _, name := range laid {
			_ = os.Remove(filepath.Join(j.place.Top, name)) // The place's next use removes it anyway.
		}
	}()
	if err == nil && len(laid) == 0 {
		err = fmt.Errorf("%s has no files", j.Holdout)
	}
	if err != nil {
		return fmt.Errorf("laying out the held-out tests: %w", err)
	}
	held, err := j.heldOut(ctx, j.place.Top, laid)
	if err != nil {
		return err
	}
	run, err := j.runShown(ctx, nil, 0)
	if err != nil {
		return err
	}
	// A held-out file can stand in place of a visible one, so only what it declares is required.
	held.Tests = slices.DeleteFunc(slices.Clone(e.Tests), func(t testreport.Test) bool { return t.Outcome != testreport.Failed })
	held.Selects = j.suite.Selects(j.Gate.Command)
	c := j.compare(held, run.Report, j.tolerated)
	c.missing = slices.DeleteFunc(c.missing, func(t testreport.Test) bool { return t.Outcome == testreport.Failed })
	failed := len(specific(c.failed)) + len(c.missing)
	if run.noReport != nil || run.TimedOut {
		failed = max(failed, 1)
	}
	if failed == 0 {
		if j.sawNothingNew(held, run) {
			return fmt.Errorf("the command ran none of the held-out tests; lay out %s as the project's root is", j.Holdout)
		}
		return nil
	}
	var told strings.Builder
	for _, t := range specific(c.failed) {
		fmt.Fprintf(&told, "%s: %s\n", t.Name, t.Message)
	}
	for _, t := range c.missing {
		fmt.Fprintf(&told, "%s did not run\n", t.Name)
	}
	j.Finding.Tests.HoldoutFailed, j.Finding.HoldoutOutput, j.Finding.Output = failed, told.String()+run.Output, ""
	j.fail("the visible tests pass, and %d held-out test(s) failed", failed)
	return nil
}

// sawNothingNew holds if the command came to none of the units in which held-out files declare tests.
func (j *judgement) sawNothingNew(held expected, run ran) bool {
	for full := range held.Declared {
		if j.reported(full, run.Units) != "" {
			return false
		}
	}
	return len(held.Declared) > 0
}

func (j *judgement) heldOut(ctx context.Context, top string, laid []string) (expected, error) {
	held := expected{Declared: map[string][]testrunner.Declared{}}
	files, err := j.Store.List(ctx, j.oldTests)
	if err != nil {
		return held, err
	}
	units, err := j.units(ctx, slices.DeleteFunc(files, func(f snapshot.File) bool { return path.Base(f.Path) != testrunner.ModuleFile }))
	for _, name := range laid {
		if j.suite.KindOf(name) == testrunner.Tests {
			source, _ := os.ReadFile(filepath.Join(top, name)) // It has just been written.
			if tests := j.suite.Declared(name, source); len(tests) > 0 {
				held.Declared[units.Of(name)] = append(held.Declared[units.Of(name)], tests...)
			}
		}
	}
	return held, err
}
