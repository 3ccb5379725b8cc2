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
	"github.com/crewlatch/crewlatch/messages"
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

// runProven runs the tests that earlier passes or a person have added as they were then, if one has been rewritten since.
// The baseline lacks them where their file is held for other changes.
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
	if edited := j.Baseline.Edited; edited != "" && !slices.Contains(passes, edited) {
		passes = append(passes, edited)
	}
	for _, pass := range passes {
		if !j.Store.Has(ctx, pass) {
			continue
		}
		since, err := j.Changes(ctx, pass, j.Now.Tree)
		when := "at an earlier pass"
		if pass == j.Baseline.Edited { // In the other files, a person's later changes have become the baseline's.
			when = "when a person last edited them"
			since.Tests = slices.DeleteFunc(since.Tests, func(c TestChange) bool { return !j.Baseline.Held[messages.GitPath(c.Path)] })
		}
		rewritten := false
		for i := 0; i < len(since.Tests) && err == nil && !rewritten; i++ {
			rewritten, err = j.rewritesAdded(ctx, since.Tests[i])
		}
		if err != nil {
			return err
		} else if !rewritten {
			continue
		}
		failed, output, err := j.failingSince(ctx, since, held[pass])
		if failed = specific(slices.DeleteFunc(failed, func(t testreport.Test) bool { return before[t.Name].Name != "" })); err != nil {
			return err
		} else if len(failed) > 0 {
			j.Finding.Output = "You have rewritten some tests, so they were also run as they were " + when + ":\n" + output
			j.summarize(j.Finding.Tests, own, mine, comparison{failed: failed})
			j.fail("as they were %s, %s failed: %s", when, count(len(failed)), first(failed))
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
