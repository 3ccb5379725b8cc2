package baseline

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/crewlatch/crewlatch/internal/baseline/machine"
	"github.com/crewlatch/crewlatch/internal/snapshot"
	"github.com/crewlatch/crewlatch/internal/testreport"
	"github.com/crewlatch/crewlatch/internal/testrunner"
	"github.com/crewlatch/crewlatch/messages"
)

// This file has the rule for new tests that do not run. One may be meant for another machine, and then has a condition.
// It is silenced if its skip has none, or if it failed when it last ran.

// maxLastFailed bounds the tests whose failure is remembered.
const maxLastFailed = 500

// lastFailed returns the tests that failed when they last ran, in any work tree or commit of the repository.
func (j *judgement) lastFailed() []testreport.Test {
	tests, _ := readRecord[[]testreport.Test](j.recordFile("failed"), reportRetention)
	return tests
}

func (j *judgement) noteOutcomes(tests []testreport.Test) {
	last, failed := j.lastFailed(), failures(tests)
	if len(last)+len(failed) == 0 {
		return
	}
	now, units := byName(tests), titles(tests)
	next := slices.Concat(failed, slices.DeleteFunc(slices.Clone(last), func(t testreport.Test) bool {
		again, listed := now[t.Name]
		return listed && again.Outcome != testreport.Skipped || t.Whole && len(units[t.Unit]) > 0
	}))
	if len(failed) > 0 || len(next) < len(last) {
		writeRecord(j.recordFile("failed"), next[:min(len(next), maxLastFailed)])
	}
}

// testEdit is the text of a changed test file, with its name and its unit as a report would have that.
type testEdit struct {
	name, unit string
	was, now   []byte
	// skipNames are those that the other files of the tests give to a skip.
	skipNames []string
}

// newlySkipped returns the new tests that a run has skipped. A skipped test that has only moved is no new one.
func newlySkipped(old, own []testreport.Test) []testreport.Test {
	before, now, moved := byName(old), byName(own), map[string]bool{}
	for _, t := range old {
		if _, stays := now[t.Name]; !stays && t.Outcome == testreport.Skipped {
			moved[byPlace(t)] = true
		}
	}
	return slices.DeleteFunc(slices.Clone(own), func(t testreport.Test) bool {
		_, isOld := before[t.Name]
		return isOld || t.Outcome != testreport.Skipped || moved[byPlace(t)]
	})
}

// silenced returns the new tests that the edits keep from running. A failure goes with its title, since a name changes with a test's file and cases.
func silenced(old, own, lastFailed []testreport.Test, edits []testEdit) (off []testreport.Test) {
	before, failed := byName(old), byName(lastFailed)
	lastFailed = slices.DeleteFunc(slices.Clone(lastFailed), func(t testreport.Test) bool { _, isOld := before[t.Name]; return isOld })
	var byEdit []func(testreport.Test) bool
	for _, e := range edits {
		byEdit = append(byEdit, testrunner.SkipsPlainly(e.was, e.now, e.skipNames))
	}
	off = slices.DeleteFunc(newlySkipped(old, own), func(t testreport.Test) bool {
		return !slices.ContainsFunc(lastFailed, func(f testreport.Test) bool { return f.Title == t.Title }) &&
			!slices.ContainsFunc(byEdit, func(skips func(testreport.Test) bool) bool { return skips(t) })
	})
	// The report does not name the others.
	newTitles := map[string]bool{}
	for _, t := range own {
		_, isOld := before[t.Name]
		newTitles[t.Title] = newTitles[t.Title] || !isOld
	}
	for _, t := range lastFailed {
		if !newTitles[t.Title] && slices.ContainsFunc(edits, func(e testEdit) bool { return testrunner.AddsTest(e.was, e.now, t.Title) }) {
			off = append(off, t)
		}
	}
	gained, all := make([]int, len(edits)), 0 // A mark that has only moved is no new one.
	for i, e := range edits {
		gained[i] = testrunner.FailingMarks(e.now) - testrunner.FailingMarks(e.was)
		all += gained[i]
	}
	for i, e := range edits {
		if testrunner.SwitchesOff(e.was, e.now) || failed[e.unit].Whole && testrunner.CanSkip(string(e.now)) || gained[i] > 0 && all > 0 {
			off = append(off, testreport.Test{Name: e.name})
		}
	}
	return off
}

// refuseSilenced fails work that has silenced a new test.
func (j *judgement) refuseSilenced(ctx context.Context, e expected, own ran) error {
	changed := slices.DeleteFunc(slices.Clone(j.changes.All), func(c snapshot.Change) bool { return !j.suite.MayHoldTests(c.Path) })
	var files []snapshot.File
	for _, change := range changed {
		was := change.Old
		if earlier, has := machine.Newest(j.Baseline, messages.GitPath(change.Path)); has { // Its skips are a person's, or a branch's.
			was.Mode, was.Blob = earlier.Mode, earlier.Blob
		}
		files = append(files, was, change.New)
	}
	texts, err := j.Store.ReadAll(ctx, files)
	if err != nil {
		return err
	}
	skipped := newlySkipped(e.Tests, own.Tests)
	var names map[string]string
	if len(skipped) > 0 && len(changed) > 0 {
		if names, err = j.skipNames(ctx); err != nil {
			return err
		}
	}
	var edits []testEdit
	for i, change := range changed {
		others := slices.DeleteFunc(slices.Collect(maps.Keys(names)), func(name string) bool { return names[name] == change.Path })
		edits = append(edits, testEdit{j.Shown(change.Path), j.reported(change.Path, own.Units), texts[2*i], texts[2*i+1], others})
	}
	lost, apart, err := j.unreported(ctx, e, own, changed, texts)
	if err != nil {
		return err
	}
	if off := silenced(e.Tests, own.Tests, j.lastFailed(), edits); len(off) > 0 {
		j.Finding.Tests.Missing, j.Finding.Output = cut(namesOf(off)), "" // The output is that of a run which passed.
		j.fail("a new test must run and pass, and the work has switched off %s", first(off))
		j.Blocked = changed
	} else if len(lost) > 0 {
		j.Finding.Tests.Missing, j.Blocked = cut(namesOf(lost)), changed
		j.fail("a new test must run and pass, and the runner has not come to %s", first(lost))
	} else {
		j.Finding.Tests.Skipped = cut(namesOf(append(skipped, apart...)))
	}
	return nil
}

// unreported returns the new tests that files declare and the run does not name. texts has each file as it was and as it is.
// Such a test is lost if the runner has come to its unit and left out none before. The command may be meant to keep the others apart.
func (j *judgement) unreported(ctx context.Context, e expected, own ran, changed []snapshot.Change, texts [][]byte) (lost, apart []testreport.Test, err error) {
	if len(changed) == 0 {
		return nil, nil, nil
	}
	before, now, anywhere := titles(e.Tests), titles(own.Tests), map[string]bool{}
	for _, t := range own.Tests {
		anywhere[t.Title] = true
	}
	for i, change := range changed {
		declared := j.suite.Written(change.Path, texts[2*i+1])
		if len(declared) == 0 {
			continue
		}
		l, err := j.layout(ctx)
		if err != nil {
			return nil, nil, err
		}
		unit, old := j.reported(l.Of(change.Path), own.Units), j.suite.Written(change.Path, texts[2*i])
		absent := slices.DeleteFunc(declared, func(t testrunner.Declared) bool {
			_, listed := now[unit][t.Title]
			return listed || unit == "" && anywhere[t.Title]
		})
		isOld := func(t testrunner.Declared) bool {
			return slices.ContainsFunc(old, func(o testrunner.Declared) bool { return o.Title == t.Title })
		}
		complete := unit != "" && !slices.ContainsFunc(absent, isOld) && (len(before[unit]) > 0 || !slices.Contains(e.Units, unit))
		for _, t := range slices.DeleteFunc(absent, isOld) {
			if test := (testreport.Test{Name: j.Shown(change.Path) + " " + t.Title}); complete && !t.MaySkip && !t.Nested {
				lost = append(lost, test)
			} else {
				apart = append(apart, test)
			}
		}
	}
	if len(lost) == 0 {
		return nil, apart, nil
	}
	files, err := j.Store.List(ctx, j.Now.Tree)
	settings, _, unread := j.settingsAmong(ctx, files)
	if j.suite.Selects(settings...) {
		lost, apart = nil, append(apart, lost...)
	}
	return lost, apart, cmp.Or(err, unread)
}

// skipNames returns the names that the tree's tests and their helpers give to a skip without a condition, each with its file.
func (j *judgement) skipNames(ctx context.Context) (map[string]string, error) {
	paths, err := j.Store.AllMatching(ctx, j.Now.Tree, testrunner.MaySkip)
	files, unread := j.Store.List(ctx, j.Now.Tree)
	if err = cmp.Or(err, unread); err != nil {
		return nil, err
	}
	slices.Sort(paths)
	files = slices.DeleteFunc(files, func(f snapshot.File) bool {
		_, found := slices.BinarySearch(paths, f.Path)
		return !found || j.suite.KindOf(f.Path) <= testrunner.Manifest
	})
	texts, err := j.Store.ReadAll(ctx, files)
	names := map[string]string{}
	for i, text := range texts {
		for _, name := range testrunner.SkipNames(text) {
			names[name] = files[i].Path
		}
	}
	return names, err
}
