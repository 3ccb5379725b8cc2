package baseline

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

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

// Command is one run of the gate's command.
type Command struct {
	Script, Dir string
	Env         map[string]string
	// Timeout, if it is not 0, applies where the gate's own is longer.
	Timeout time.Duration
}

// Result is how a Command ended.
type Result struct {
	ExitCode int
	TimedOut bool
	// Output is cut to what explains a failure.
	Output string
}

// Check is one judgement of a work tree.
type Check struct {
	Work
	Run      func(context.Context, Command) (Result, error)
	Baseline messages.Baseline
	// Now is the work tree, as Take has just returned it.
	Now      snapshot.State
	MustPass []string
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
	// Blocked has the changes that alone keep the work from passing, until a person accepts them.
	Blocked []snapshot.Change
	// Next is the baseline after a pass.
	Next messages.Baseline
}

// ran is a run with its report.
type ran struct {
	Result
	testreport.Report
	// noReport says why there is none.
	noReport error
	took     time.Duration
}

// judgement is a Check under way.
type judgement struct {
	Check
	Verdict
	changes Changes
	scratch *snapshot.Scratch
	proven  []testreport.Test
	// tolerated says whether a test that failed at the baseline may go on failing.
	tolerated func(testreport.Test) bool
	// oldTests is the tree with the baseline's tests on the new code, and oldRun its run if it differs from the work tree.
	oldTests string
	oldRun   *ran
}

// Judge runs the command in the work tree and, as far as it needs to, in a scratch copy.
func (c Check) Judge(ctx context.Context) (Verdict, error) {
	j := &judgement{Check: c, oldTests: c.Now.Tree}
	defer func() {
		if j.scratch != nil {
			j.scratch.Close()
		}
	}()
	err := j.judge(ctx)
	return j.Verdict, err
}

func (j *judgement) judge(ctx context.Context) (err error) {
	f := &j.Finding
	f.Tree, f.Base, f.Snapshot = j.Now.Tree, j.Baseline.Tree, j.Now.Tree
	if j.changes, err = j.Changes(ctx, j.Baseline.Tree, j.Now.Tree); err != nil {
		return err
	}
	written, _ := Among(j.changes.All, j.Last.Wrote)
	if f.Wrote = Versions(written); j.refuse(j.changes.Protected, "The gate was not run") {
		return nil
	}
	own, err := j.runIn(ctx, testrunner.Place{Top: j.Store.Top, WorkTree: j.Store.Top, Snapshots: j.Store.Dir}, 0)
	if err != nil {
		return err
	}
	f.ExitCode, f.Output = &own.ExitCode, own.Output
	written, err = j.noteWrites(ctx, own.ExitCode == 0 || j.Gate.AllowKnownFailures)
	switch {
	case err != nil:
		return err
	case j.refuse(slices.DeleteFunc(written, func(c snapshot.Change) bool { return !j.Protects(c.Path) }), "The gate's result does not count"):
	case own.TimedOut:
		j.fail("the gate timed out after %v s", j.Gate.TimeoutS)
	case j.Gate.Tests != "":
		err = j.judgeTests(ctx, own)
	case own.ExitCode != 0:
		j.fail("the gate exited with %d", own.ExitCode)
	}
	if err != nil || j.Detail != "" {
		return err
	}
	j.Passed, j.Detail, f.Output = true, "the gate passed", ""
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
func (j *judgement) noteWrites(ctx context.Context, mayPass bool) ([]snapshot.Change, error) {
	if !j.Store.Touched(j.Now, mayPass || j.Now.Files() <= smallTree) {
		return nil, nil
	}
	after, err := j.Take(ctx)
	if err != nil {
		return nil, err
	}
	written, err := j.Store.Diff(ctx, j.Now.Tree, after.Tree)
	f := &j.Finding
	f.Tree, f.Snapshot = after.Tree, after.Tree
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

func (j *judgement) runIn(ctx context.Context, place testrunner.Place, timeout time.Duration) (r ran, err error) {
	command := Command{Script: j.scriptIn(place.Top), Dir: filepath.Join(place.Top, j.suite.Dir()), Timeout: timeout}
	if j.Gate.Tests == "" {
		r.Result, err = j.Run(ctx, command)
		return r, err
	}
	capture, err := j.suite.Capture(place)
	if err != nil {
		return r, err
	}
	defer capture.Close()
	command.Env = capture.Env()
	began := time.Now()
	if r.Result, err = j.Run(ctx, command); err == nil {
		r.took = time.Since(began)
		r.Report, r.noReport = capture.Report()
		r.Output = strings.ReplaceAll(r.Output, place.Top, j.Store.Top)
	}
	return r, err
}

// scriptIn returns the gate's command with top wherever it spells out the work tree, so that a copy's run stays in the copy.
func (w Work) scriptIn(top string) string {
	if top == w.Store.Top || !utf8.ValidString(w.Store.Top) {
		return w.Gate.Command
	}
	spellings := regexp.QuoteMeta(w.Store.Top)
	if home, err := os.UserHomeDir(); err == nil && strings.HasPrefix(w.Store.Top, home+"/") {
		spellings += `|(?:~|\$HOME|\$\{HOME\})` + regexp.QuoteMeta(w.Store.Top[len(home):])
	}
	return regexp.MustCompile(`(^|[\s"'=:])(?:`+spellings+`)($|[\s/"';&|):])`).ReplaceAllString(w.Gate.Command, "${1}"+strings.ReplaceAll(top, "$", "$$")+"${2}")
}

// show lays out a tree in the scratch copy.
func (j *judgement) show(ctx context.Context, tree string) (place testrunner.Place, err error) {
	if j.scratch == nil {
		j.scratch, err = j.Store.Scratch(ctx)
	}
	if err == nil {
		err = j.scratch.Show(ctx, tree, j.Now)
	}
	if err != nil {
		return place, fmt.Errorf("preparing a scratch copy: %w", err)
	}
	return testrunner.Place{Top: j.scratch.Top, WorkTree: j.Store.Top, Cache: j.scratch.Cache}, nil
}

func (j *judgement) runOn(ctx context.Context, tree string, timeout time.Duration) (ran, error) {
	place, err := j.show(ctx, tree)
	if err != nil {
		return ran{}, err
	}
	if !isDir(filepath.Join(place.Top, j.suite.Dir())) {
		return ran{Result: Result{ExitCode: 1}, noReport: fmt.Errorf("there is no directory %s", j.Gate.Dir)}, nil
	}
	if top, _ := filepath.EvalSymlinks(place.Top); !within(filepath.Join(place.Top, j.suite.Dir()), top) {
		return ran{}, fmt.Errorf("its dir %s is a submodule or a link, which has no baseline; declare the gate in that repository", j.Gate.Dir)
	}
	return j.runIn(ctx, place, timeout)
}

func within(dir, top string) bool {
	dir, err := filepath.EvalSymlinks(dir)
	return err == nil && strings.HasPrefix(dir+"/", top+"/")
}
