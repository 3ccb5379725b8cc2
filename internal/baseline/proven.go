package baseline

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"github.com/crewlatch/crewlatch/internal/snapshot"
	"github.com/crewlatch/crewlatch/internal/testreport"
	"github.com/crewlatch/crewlatch/internal/testrunner"
)

// maxEarlier bounds the passes before the last to which tests are held. Each costs every lap a run of those tests.
const maxEarlier = 3

// provenTest is a test of the last pass. Earlier is the tree of a pass that had added it, if a later one has rewritten added tests.
type provenTest struct {
	testreport.Test
	Earlier string `json:"earlier,omitempty"`
}

func (j *judgement) readProven(ctx context.Context) error {
	if j.Baseline.Proven == "" {
		return nil
	}
	var tests []provenTest
	if data, err := j.Store.Read(ctx, j.Baseline.Proven); err != nil || json.Unmarshal(data, &tests) != nil {
		return fmt.Errorf("the tests of the last pass cannot be read: %w", err)
	}
	j.proven, j.earlier = nil, map[string]string{}
	for _, t := range tests {
		if j.proven = append(j.proven, t.Test); t.Earlier != "" {
			j.earlier[t.Name] = t.Earlier
		}
	}
	return nil
}

// runProven runs the tests that earlier passes have added as they were then, if one has been rewritten since.
// The baseline lacks them where their file had other changes too.
func (j *judgement) runProven(ctx context.Context, e expected, own ran, mine comparison) error {
	before, held := byName(e.Tests), map[string][]testreport.Test{}
	for _, t := range j.proven {
		if tree := j.earlier[t.Name]; tree != "" {
			held[tree] = append(held[tree], t)
		}
	}
	passes := slices.Sorted(maps.Keys(held))
	if last := j.Baseline.Passed; j.Baseline.Proven != "" && held[last] == nil {
		passes = append(passes, last)
	}
	for _, pass := range passes {
		if !j.Store.Has(ctx, pass) {
			continue
		}
		since, err := j.Changes(ctx, pass, j.Now.Tree)
		rewritten, unread := j.rewritesAny(ctx, since)
		if err = cmp.Or(err, unread); err != nil {
			return err
		} else if !rewritten {
			continue
		}
		failed, output, err := j.failingSince(ctx, since, held[pass])
		if failed = specific(slices.DeleteFunc(failed, func(t testreport.Test) bool { return before[t.Name].Name != "" })); err != nil {
			return err
		} else if len(failed) > 0 {
			j.Finding.Output = "The tests of an earlier pass were run on your code too, since you have rewritten some:\n" + output
			j.summarize(j.Finding.Tests, own, mine, comparison{failed: failed})
			j.fail("as they were at an earlier pass, %s failed: %s", count(len(failed)), first(failed))
			return nil
		}
		for _, t := range j.proven {
			if pass == j.Baseline.Passed && len(held) < maxEarlier && j.suite.Selectable() && before[t.Name].Name == "" && j.earlier[t.Name] == "" {
				j.earlier[t.Name] = pass
			}
		}
	}
	return nil
}

// failingSince returns what fails or is missing with the tests as they were before some changes. It wants the given tests, or else
// all that are proven. The former run alone, and only if that fails with the whole suite, since a test may need those before it.
func (j *judgement) failingSince(ctx context.Context, since Changes, tests []testreport.Test) (failed []testreport.Test, output string, err error) {
	tree, err := j.withOldTests(ctx, j.Now.Tree, since)
	l, unread := j.layout(ctx)
	if err = cmp.Or(err, unread); err != nil {
		return nil, "", err
	}
	parts := []*testrunner.Selection{j.selecting(l, tests), nil}
	if tests == nil {
		tests, parts = j.proven, parts[1:]
	}
	for _, only := range parts {
		run, err := j.runOn(ctx, tree, only, 0)
		c := j.compare(expected{}.with(tests), run.Report, j.tolerated)
		if failed, output = slices.Concat(c.failed, c.missing), run.Output; err != nil || len(failed) == 0 {
			return nil, "", err
		}
	}
	return failed, output, nil
}

// runEdited runs the held files as a person has left them, if one of their tests has been rewritten or no longer runs.
func (j *judgement) runEdited(ctx context.Context, own ran, mine comparison) error {
	files, unrun, tree := Files(j.Baseline.Edited), map[string]bool{}, j.Now.Tree
	contents, err := j.Store.ReadAll(ctx, files)
	for i := 0; i < len(files) && err == nil; i++ {
		base, _ := j.Store.Read(ctx, j.Baseline.Tree+":"+files[i].Path) // It may be new.
		for _, t := range j.suite.Rewritten(files[i].Path, base, contents[i]) {
			unrun[t.Title] = true
		}
	}
	for _, t := range own.Tests {
		if t.Outcome != testreport.Skipped {
			delete(unrun, t.Title)
		}
	}
	if len(unrun) > 0 { // The runner's settings may be why.
		tree = j.oldTests
	}
	tree, failure := j.Store.Edit(ctx, tree, files)
	if err = cmp.Or(err, failure); err != nil {
		return err
	}
	since, err := j.Changes(ctx, tree, j.Now.Tree)
	rewritten, unread := j.rewritesAny(ctx, since)
	if err = cmp.Or(err, unread); err != nil || len(since.Tests) == 0 || !rewritten && len(unrun) == 0 {
		return err
	}
	if tree, err = j.withOldTests(ctx, j.Now.Tree, since); err != nil {
		return err
	}
	run, err := j.runOn(ctx, tree, nil, 0)
	c := comparison{failed: specific(slices.DeleteFunc(failures(run.Tests), j.tolerated))}
	c.missing = slices.DeleteFunc(slices.Clone(run.Tests), func(t testreport.Test) bool { return t.Outcome != testreport.Passed || !unrun[t.Title] })
	var what string
	switch {
	case err != nil:
		return err
	case len(c.failed) > 0:
		what = fmt.Sprintf("%s failed: %s", count(len(c.failed)), first(c.failed))
	case run.TimedOut || run.ExitCode != 0 && len(run.Tests) == 0:
		what = "the tests did not build or did not end"
	case len(c.missing) > 0:
		what = fmt.Sprintf("your run lacks %s: %s", count(len(c.missing)), first(c.missing))
	default:
		return nil
	}
	j.Finding.Output = "The tests were also run as a person left them, since yours differ:\n" + run.Output
	j.summarize(j.Finding.Tests, own, mine, c)
	j.fail("with the test files as a person left them, %s", what)
	return nil
}

func (j *judgement) rewritesAny(ctx context.Context, since Changes) (rewritten bool, err error) {
	for i := 0; i < len(since.Tests) && err == nil && !rewritten; i++ {
		rewritten, err = j.rewritesAdded(ctx, since.Tests[i])
	}
	return rewritten, err
}

// rewritesAdded reports whether a change since a pass alters a test, or drops a line, that the baseline does not have.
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
