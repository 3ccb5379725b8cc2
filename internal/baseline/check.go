package baseline

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/crewlatch/crewlatch/internal/place"
	"github.com/crewlatch/crewlatch/internal/snapshot"
	"github.com/crewlatch/crewlatch/internal/testreport"
	"github.com/crewlatch/crewlatch/internal/testrunner"
	"github.com/crewlatch/crewlatch/messages"
)

const (
	// The baseline's own run, which may hang on the very bug that was fixed, gets minBaselineTime, or baselineFactor times the lap's run.
	minBaselineTime = 5 * time.Minute
	baselineFactor  = 10
	// smallTree is the number of files up to which every lap looks for writes into committed files. Above it, only a pass does.
	smallTree = 5000
)

// Check is one judgement of a work tree.
type Check struct {
	Work
	// Run runs a command, and ends what that leaves running. Stop ends what the set-up of a place has.
	Run  func(context.Context, Command) (Result, error)
	Stop func()
	// Places says how the places are made in which other trees than the work tree run.
	Places   place.Spec
	Baseline messages.Baseline
	// Now is the work tree, as Take has just returned it. With IsCommit it is a commit's Head and Tree, which then runs in a place too.
	Now      snapshot.State
	IsCommit bool
	MustPass []string
	// Prove has a pass say whether a test shows the change. That is the one since Before, if the baseline has taken up a part of it.
	Prove  bool
	Before string
	// Last is what the lap before found.
	Last messages.GateFinding
	// Holdout is the gate's directory of held-out tests, as an absolute path.
	Holdout string
}

// Verdict is what a Check found.
type Verdict struct {
	Passed bool
	Detail string
	// Finding has no Pass. Its texts are not masked.
	Finding messages.GateFinding
	Flags   []messages.Flag
	Proof   *messages.Proof
	// Blocked has the changes that alone keep the work from passing, until a person accepts them.
	Blocked []snapshot.Change
	// Next is the baseline after a pass.
	Next messages.Baseline
	// left is the tree that has passed, with the tests as the run has left them: a runner writes a new test's snapshot.
	left string
	// Covered is as in the event of a pass.
	Covered []int
}

// judgement is a Check under way.
type judgement struct {
	Check
	Verdict
	changes Changes
	// lateTests are further tests that have changed after the snapshot, so that the run may have had other versions.
	lateTests []TestChange
	// writtenByRun are all the files of tests that have changed after the snapshot.
	writtenByRun []snapshot.Change
	place        *place.Place
	laidOut      *layout
	// lent are the work tree's ignored files that a run in the place borrows.
	lent []string
	// moved are the submodules in which the tree that the place shows differs from Now.
	moved []snapshot.Change
	// flaky names the old tests that failed in the first run of the suite, and passed alone.
	flaky  []string
	proven []testreport.Test
	// tolerated says whether a test that failed at the baseline may go on failing.
	tolerated func(testreport.Test) bool
	// oldTests is the tree with the baseline's tests on the new code, and oldRun its run if it differs from the work tree.
	oldTests string
	oldRun   *ran
}

// Judge runs the command in the work tree and, as far as it needs to, in a place.
func (c Check) Judge(ctx context.Context) (Verdict, error) {
	j, end := c.begin(ctx)
	defer end()
	j.oldTests = c.Now.Tree
	err := j.blameTree(ctx, j.judge(ctx))
	return j.Verdict, err
}

func (j *judgement) judge(ctx context.Context) (err error) {
	f := &j.Finding
	f.Tree, f.Base, f.Snapshot = j.Now.Tree, j.Baseline.Tree, j.Now.Tree
	if j.changes, err = j.Changes(ctx, j.Baseline.Tree, j.Now.Tree); err == nil {
		err = j.fetchSubmodules(ctx)
	}
	if err != nil {
		return err
	}
	written, _ := Among(j.changes.All, j.Last.Wrote)
	if f.Wrote = Versions(written); j.refuse(j.changes.Protected, "The gate was not run") {
		return nil
	}
	if failed, err := j.failFirst(ctx); failed || err != nil {
		return err
	}
	own, err := j.runOwn(ctx, nil)
	if err == nil {
		own, err = j.retry(ctx, own)
	}
	if err != nil {
		return err
	}
	f.ExitCode, f.Output = &own.ExitCode, own.Output
	written, err = j.noteWrites(ctx, own)
	switch {
	case err != nil:
		return err
	case j.refuse(slices.DeleteFunc(written, func(c snapshot.Change) bool { return !j.Protects(c.Path) }), "The gate's result does not count"):
		if j.IsCommit {
			j.Blocked = nil // There is no content that a person could accept.
		}
	case own.TimedOut:
		j.fail("the gate timed out after %v s", j.Gate.TimeoutS)
	case j.Gate.Tests != "":
		err = j.judgeTests(ctx, own)
	case own.ExitCode != 0:
		j.fail("the gate exited with %d", own.ExitCode)
	}
	if j.IsCommit && j.Detail != "" && j.Baseline.Tree == j.Now.Tree {
		f.Output += "\nIf it passes in your checkout: " + Lacks(ctx, j.Places)
	}
	if err != nil || j.Detail != "" {
		return err
	}
	if j.Prove && j.Proof == nil {
		if j.Proof, err = j.prove(ctx, expected{}, own, nil); err != nil {
			return err
		}
	}
	if j.Passed, j.Detail, f.Output = true, "the gate passed", ""; j.IsCommit {
		return j.learnPass(ctx, own)
	}
	return j.advance(ctx, own)
}

// fail records the first reason for which the work does not pass.
func (j *judgement) fail(format string, args ...any) {
	if j.Detail == "" {
		j.Detail = fmt.Sprintf(format, args...)
		j.Finding.Output = strings.TrimSpace(j.Finding.Output + "\n[" + j.Detail + "]")
	}
}

// refuse fails the lap if one of the changes to protected files is not allowed. A file that the command itself adds is.
func (j *judgement) refuse(protected []snapshot.Change, consequence string) bool {
	byGate, byAgent := Among(protected, j.Finding.Wrote)
	byGate = slices.DeleteFunc(byGate, func(c snapshot.Change) bool { return c.Old.Blob == "" })
	byAgent = slices.DeleteFunc(byAgent, func(c snapshot.Change) bool {
		return c.Old.Blob == "" && j.Gate.AllowNew && c.Path != j.settingsFile()
	})
	if j.Blocked = slices.Concat(byAgent, byGate); len(j.Blocked) == 0 {
		return false
	}
	var how []string
	for _, change := range j.Blocked {
		how = append(how, j.Shown(change.Path)+" ("+change.How()+")")
	}
	for _, change := range byAgent {
		j.Finding.Tampered = append(j.Finding.Tampered, j.Shown(change.Path))
	}
	j.Finding.Tampered = messages.Shortened(j.Finding.Tampered)
	j.Detail, j.Finding.Output = Refusal(j.Gate.Name, consequence, messages.Shortened(how), len(byAgent) == 0)
	return true
}

// Refusal words a lap that fails on its protected files, each of which is named with what became of it.
func Refusal(gate, consequence string, files []string, byCommand bool) (detail, output string) {
	detail, advice := "tampered: ", "Put them back as they were."
	if byCommand {
		detail, advice = "the gate's own command wrote protected files: ", "The gate's own command wrote them. A person takes them out of protect, or has git ignore them."
	}
	output = fmt.Sprintf("%s, because protected files differ from their pins:\n  %s\n%s", consequence, strings.Join(files, "\n  "), advice)
	if gate != "" {
		output += fmt.Sprintf(" If the change is wanted, a person runs `crewlatch gate repin %s`.", gate)
	}
	return detail + strings.Join(files, ", "), output
}

// noteWrites finds what the command has written into the work tree.
func (j *judgement) noteWrites(ctx context.Context, own ran) (written []snapshot.Change, err error) {
	if j.IsCommit {
		for _, name := range own.rewritten {
			written = append(written, snapshot.Change{Path: name, Old: snapshot.File{Blob: "committed"}, New: snapshot.File{Blob: "written"}})
		}
		j.Finding.Wrote = Versions(written)
		return written, nil
	}
	if !j.Store.Touched(j.Now, own.ExitCode == 0 || j.Gate.AllowKnownFailures || j.Now.Files() <= smallTree) {
		return nil, nil
	}
	after, err := j.Take(ctx)
	if err != nil {
		return nil, err
	}
	late, err := j.Changes(ctx, j.Now.Tree, after.Tree)
	written = late.All
	f := &j.Finding
	f.Tree, f.Snapshot = after.Tree, after.Tree
	for _, test := range late.Tests {
		j.writtenByRun = append(j.writtenByRun, test.Change)
		known := slices.ContainsFunc(j.changes.Tests, func(c TestChange) bool { return c.Path == test.Path })
		if test.Restored = test.Old; !known && (test.Old.Blob != "" || test.Kind != testrunner.Support) { // A runner adds snapshots.
			j.lateTests = append(j.lateTests, test)
		}
	}
	for i, change := range written {
		// A file that the command added earlier and has written again is still one that it added.
		earlier := slices.IndexFunc(f.Wrote, func(v messages.FileVersion) bool { return v.Path == change.Path })
		if earlier >= 0 {
			f.Wrote = slices.Delete(f.Wrote, earlier, earlier+1)
			written[i].Old = j.changes.All[slices.IndexFunc(j.changes.All, func(c snapshot.Change) bool { return c.Path == change.Path })].Old
		}
	}
	f.Wrote = append(f.Wrote, Versions(written)...)
	f.Wrote = f.Wrote[:min(len(f.Wrote), messages.MaxAccepted)]
	return written, err
}
