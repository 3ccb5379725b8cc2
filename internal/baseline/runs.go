package baseline

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/crewlatch/crewlatch/internal/place"
	"github.com/crewlatch/crewlatch/internal/snapshot"
	"github.com/crewlatch/crewlatch/internal/testreport"
	"github.com/crewlatch/crewlatch/internal/testrunner"
	"github.com/crewlatch/crewlatch/messages"
)

// Command is one run of the gate's command.
type Command struct {
	Script, Dir string
	Env         map[string]string
	// Timeout, if it is not 0, applies where the gate's own is longer.
	Timeout time.Duration
	// Slow says that it should wait for its share of the machine's cores.
	Slow bool
	// Lock is that of the place in which it runs, if any.
	Lock *os.File
}

// Result is how a Command ended.
type Result struct {
	ExitCode int
	TimedOut bool
	// Output is cut to what explains a failure.
	Output string
	// Took leaves out the wait for its turn.
	Took time.Duration
}

// ran is a run with its report.
type ran struct {
	Result
	testreport.Report
	// noReport says why there is none.
	noReport error
	// clean says that it ran in a place, and reused that it did so for an earlier judgement.
	clean, reused bool
	// byExit says that it has old tests whose failure only the exit code may tell.
	byExit bool
	// rewritten are the files of its tree that a run in a place has changed, if the gate protects any.
	rewritten []string
	coverage  testreport.Coverage
}

func (r ran) passed() bool {
	return r.ExitCode == 0 && !r.TimedOut && r.noReport == nil && len(failures(r.Tests)) == 0
}

// endedEarly reports whether it failed before any test, as Cargo does on a failed build. Only its output then says why.
func (r ran) endedEarly() bool { return r.ExitCode != 0 && len(r.Tests) == 0 }

// alsoFails tells the failures of another run that this one has too, by themselves or with their whole unit.
func (r ran) alsoFails() func(testreport.Test) bool {
	failed := byName(failures(r.Tests))
	return func(t testreport.Test) bool {
		_, fails := failed[t.Name]
		_, broken := failed[t.Unit]
		return t.Outcome == testreport.Failed && (fails || broken)
	}
}

func failures(tests []testreport.Test) []testreport.Test {
	return slices.DeleteFunc(slices.Clone(tests), func(t testreport.Test) bool { return t.Outcome != testreport.Failed })
}

// runOwn runs the tree that is judged: a work tree where it is, and a commit in a place.
func (j *judgement) runOwn(ctx context.Context, only *testrunner.Selection) (own ran, err error) {
	defer func() { j.noteOutcomes(own.Tests) }()
	if j.IsCommit {
		return j.runOn(ctx, j.Now.Tree, only, 0)
	}
	env, err := j.Places.EnvOf(j.Store.Top)
	if err != nil {
		return ran{}, err
	}
	if j.suite.BuildsByTime() {
		j.Store.Redate(j.Now)
	}
	return j.runIn(ctx, testrunner.Run{Top: j.Store.Top, Env: env, Only: only}, 0)
}

func (j *judgement) runIn(ctx context.Context, run testrunner.Run, timeout time.Duration) (r ran, err error) {
	run.Checkouts = j.Places.Checkouts
	capture, err := j.suite.Capture(run)
	if err != nil {
		return r, err
	}
	defer capture.Close()
	whole := run.Only == nil && !IsLearning(ctx)
	command := Command{
		Script: capture.Script(j.Places.Move(run.Top, j.Gate.Command)), Dir: filepath.Join(run.Top, j.suite.Dir()), Env: capture.Variables(),
		Timeout: timeout, Slow: whole && j.wasSlow(),
	}
	if run.Top != j.Store.Top {
		command.Lock = j.place.Lock()
	}
	r.Result, err = j.Run(ctx, command)
	if err == nil && whole {
		j.noteTime(r.Result)
	}
	if err == nil && j.suite.HasReport() {
		r.Report, r.noReport = capture.Report()
	}
	if run.Only != nil {
		r.coverage = capture.Coverage()
	}
	if run.Top != j.Store.Top {
		r.Output = strings.ReplaceAll(r.Output, run.Top+"/", "")
	}
	return r, err
}

// show lays out a tree in the judgement's place.
func (j *judgement) show(ctx context.Context, tree string) (err error) {
	if j.place == nil {
		if j.place, err = place.Take(ctx, j.Places); err != nil {
			return err
		}
	}
	j.Stop() // What the last set-up has started belongs to its tree.
	// A place can only get the submodules that are checked out or pushed. It is given Now's, and their files are then turned back.
	var present []snapshot.File
	hasAny := len(j.Store.Submodules()) > 0 || slices.ContainsFunc(j.changes.All, func(c snapshot.Change) bool { return c.Old.IsSubmodule() })
	if j.moved = nil; hasAny && (!j.IsCommit || tree != j.Baseline.Tree) {
		changes, err := j.Store.Diff(ctx, tree, j.Now.Tree)
		for _, change := range changes {
			if _, _, opened := j.Store.Open(ctx, change); opened {
				j.moved, present = append(j.moved, change), append(present, change.New)
			}
		}
		if err == nil {
			tree, err = j.Store.Edit(ctx, tree, present)
		}
		if err != nil {
			return err
		}
	}
	return j.place.Show(ctx, j.Store, tree, j.Now.Head)
}

// fetchSubmodules has a place check out the submodules that a commit has moved, if their files cannot be compared without that.
func (j *judgement) fetchSubmodules(ctx context.Context) (err error) {
	lacking := slices.DeleteFunc(slices.Clone(j.changes.All), func(c snapshot.Change) bool {
		return !j.IsCommit || !c.Old.IsSubmodule() || !c.New.IsSubmodule() || j.Store.Has(ctx, c.Old.Blob) && j.Store.Has(ctx, c.New.Blob)
	})
	if len(lacking) == 0 {
		return nil
	}
	if err = j.show(ctx, j.Now.Tree); err == nil {
		err = j.place.Furnish(ctx)
	}
	if err != nil {
		return err
	}
	for _, change := range lacking {
		j.Store.BorrowClone(ctx, j.place.Top, change.Path)
	}
	j.changes, err = j.Changes(ctx, j.Baseline.Tree, j.Now.Tree)
	return err
}

func (j *judgement) close() {
	if j.place != nil {
		j.Stop()
		j.place.Close()
	}
}

// runOn runs a tree in a clean place, unless a run of the whole suite has passed on it in the same surroundings.
func (j *judgement) runOn(ctx context.Context, tree string, only *testrunner.Selection, timeout time.Duration) (ran, error) {
	if err := j.show(ctx, tree); err != nil {
		return ran{}, err
	}
	if only != nil || len(j.lent) > 0 {
		return j.runShown(ctx, only, timeout)
	}
	return j.once(ctx, tree, func() (ran, error) { return j.runShown(ctx, nil, timeout) })
}

func (j *judgement) runShown(ctx context.Context, only *testrunner.Selection, timeout time.Duration) (ran, error) {
	dir := filepath.Join(j.place.Top, j.suite.Dir())
	if err := j.place.Furnish(ctx); err != nil {
		return ran{}, err
	}
	for _, change := range j.moved {
		if err := j.Store.TurnBack(ctx, j.place.Top, change); err != nil {
			return ran{}, err
		}
	}
	if !isDir(dir) {
		return ran{Result: Result{ExitCode: 1}, noReport: fmt.Errorf("there is no directory %s", j.Gate.Dir), clean: true}, nil
	}
	if resolved, _ := filepath.EvalSymlinks(dir); !strings.HasPrefix(resolved+"/", j.place.Top+"/") || j.place.InSubmodule(j.suite.Dir()) && !j.IsCommit {
		return ran{}, fmt.Errorf("its dir %s is a submodule or a link, which has no baseline; declare the gate in that repository", j.Gate.Dir)
	}
	takeBack, err := j.place.Lend(ctx, j.lent)
	defer takeBack()
	if err != nil {
		return ran{}, err
	}
	env, err := j.place.Env()
	var before []string
	guarded := j.IsCommit && len(j.Gate.Protect) > 0
	if err == nil && guarded {
		before, err = j.place.Rewritten(ctx)
	}
	if err != nil {
		return ran{}, err
	}
	r, err := j.runIn(ctx, testrunner.Run{Top: j.place.Top, Env: env, Only: only}, timeout)
	if r.clean = true; err == nil && guarded {
		r.rewritten, err = j.place.Rewritten(ctx)
		r.rewritten = slices.DeleteFunc(r.rewritten, func(name string) bool { return slices.Contains(before, name) || !j.Protects(name) })
	}
	// Tests may speak of a network by design, so it is an outage only if none of them came to run.
	if outage := place.Outage(r.Output); outage != "" && r.ExitCode != 0 && j.suite.HasReport() && !slices.ContainsFunc(r.Tests, func(t testreport.Test) bool { return !t.Whole }) {
		return r, &place.Error{Reason: "the gate could not run its tests in a clean place, since " + outage, Output: r.Output}
	}
	return r, err
}

// checkPlace follows a failure of the baseline's tests on a work tree's code. If the work tree's own tests, which have just passed
// there, fail alike in a place, then the place lacks something.
func (j *judgement) checkPlace(ctx context.Context, e expected, failed []testreport.Test) error {
	if j.IsCommit || e.Clean {
		return nil
	}
	passing := j.Now.Tree
	if len(j.lateTests) > 0 {
		passing = j.Finding.Tree
	}
	control, err := j.runOn(ctx, passing, nil, 0)
	if err != nil || control.passed() {
		return err
	}
	unlike := slices.DeleteFunc(slices.Clone(failed), control.alsoFails())
	if control.noReport == nil && j.suite.HasReport() && (len(failed) == 0 && len(failures(control.Tests)) > 0 || len(unlike) > 0) {
		return nil
	}
	return &place.Error{Reason: "the baseline's tests could not be tried, since the tests pass in the work tree and not in a clean copy of it. " + Lacks(ctx, j.Places), Output: control.Output}
}

// fillIn completes a run of old tests with those that pass in the work tree and that any place skips, as for want of an ignored file.
// If the work may have weakened one of those, its old version cannot be tried.
func (j *judgement) fillIn(ctx context.Context, own, old ran, changed []TestChange) ([]testreport.Test, error) {
	live := byName(own.Tests)
	unrun := slices.DeleteFunc(slices.Clone(old.Tests), func(t testreport.Test) bool {
		is, listed := live[t.Name]
		return t.Outcome != testreport.Skipped || !listed || is.Outcome != testreport.Passed
	})
	if j.IsCommit || len(unrun) == 0 {
		return old.Tests, nil
	}
	l, err := j.layout(ctx)
	if err != nil {
		return nil, err
	}
	var only *testrunner.Selection
	if j.suite.Selectable() {
		only = j.selecting(l, unrun)
	}
	control, err := j.runOn(ctx, j.Now.Tree, only, 0)
	clean := byName(control.Tests)
	if unrun = slices.DeleteFunc(unrun, func(t testreport.Test) bool { return clean[t.Name].Outcome != testreport.Skipped }); err != nil || len(unrun) == 0 {
		return old.Tests, err
	}
	units := titles(unrun)
	kept, err := j.eachEdit(ctx, Changes{Tests: changed}, func(t TestChange, was, now []byte) bool {
		return t.Kind == testrunner.Tests && units[j.reported(l.Of(t.Path), own.Units)] == nil || t.Kind != testrunner.Support && j.suite.OnlyAddsTests(t.Path, was, now)
	})
	if err == nil && !kept {
		err = &place.Error{Reason: fmt.Sprintf("the baseline's version of %s could not be tried, since a clean copy skips it. %s", first(unrun), Lacks(ctx, j.Places))}
	}
	tests, lacking := slices.Clone(old.Tests), byName(unrun)
	for i, t := range tests {
		if _, lacks := lacking[t.Name]; lacks {
			tests[i] = live[t.Name]
		}
	}
	return tests, err
}

// Lacks says what a place does not have of the checkout, and how to give it that.
func Lacks(ctx context.Context, places place.Spec) string {
	const shown = 8
	ignored := slices.DeleteFunc(place.Ignored(ctx, places.Checkouts[0]), place.IsOurs)
	if len(ignored) == 0 {
		return "A clean copy is in another directory, so look for a test that depends on the checkout's path."
	}
	if len(ignored) > shown {
		ignored = append(ignored[:shown], messages.AndMore(len(ignored)-shown))
	}
	return fmt.Sprintf("A clean copy lacks what git ignores: %s. A person names in %s those that the tests need, and has the gate's command build those that are made from the code.",
		strings.Join(ignored, ", "), place.IncludeFile)
}

// blameTree turns a place that cannot be made ready for a commit into a verdict, if it can be for the commit's baseline.
func (j *judgement) blameTree(ctx context.Context, err error) error {
	failure, is := errors.AsType[*place.Error](err)
	if !is || !failure.ByTree || !j.IsCommit || j.Baseline.Tree == j.Now.Tree {
		return err
	}
	if j.show(ctx, j.Baseline.Tree) != nil || j.place.Furnish(ctx) != nil {
		return err
	}
	j.Finding.Output = failure.Output
	j.fail("%s", failure.Reason)
	return nil
}

func isDir(name string) bool {
	info, err := os.Stat(name)
	return err == nil && info.IsDir()
}
