package baseline

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/crewlatch/crewlatch/internal/snapshot"
	"github.com/crewlatch/crewlatch/internal/testreport"
	"github.com/crewlatch/crewlatch/internal/testrunner"
	"github.com/crewlatch/crewlatch/messages"
)

// lacksName matches the failure of a test that only misses a name on the old code, as an empty test of a new function would.
const lacksName = `undefined|is not a (function|constructor)|not defined|has no attribute|does not have the attribute|cannot import|No module named|does not exist|` +
	`Cannot find (module|package)|does not provide an export|hasattr`

// prove finds out whether a test fails without the change that has just passed. It runs only the tests that the work has written.
func (j *judgement) prove(ctx context.Context, e expected, own ran, added []testreport.Test) (*messages.Proof, error) {
	if j.Gate.Tests == "" {
		return &messages.Proof{Kind: messages.ProofUnknown, Reason: "the gate knows no runner"}, nil
	}
	mended := mendedTests(e, own)
	if before := j.Before; before != "" && before != j.Baseline.Tree {
		changes, err := j.Changes(ctx, before, j.Now.Tree)
		if err != nil {
			return nil, err
		}
		j = &judgement{Check: j.Check, place: j.place, changes: changes}
		j.Baseline.Tree = before
	}
	mayHoldTests := func(c snapshot.Change) bool { return j.suite.KindOf(c.Path) != testrunner.Source }
	sources, undone, err := j.sourceChanges(ctx)
	switch {
	case err != nil:
		return nil, err
	case len(sources) == 0:
		return &messages.Proof{Kind: messages.ProofNoSource, Reason: "only tests, docs or settings have changed"}, nil
	case len(j.changes.Tests)+len(added)+len(mended) == 0 && (!j.suite.Selectable() || !slices.ContainsFunc(j.changes.All, mayHoldTests)):
		return &messages.Proof{Kind: messages.ProofUntested, Reason: "no test was added or changed"}, nil
	case len(mended) == 0 && !j.suite.Selectable():
		return &messages.Proof{Kind: messages.ProofUnknown, Reason: "the gate knows no runner whose tests it can run one by one"}, nil
	}
	l, err := j.layout(ctx)
	if err != nil {
		return nil, err
	}
	candidates, fresh, err := j.candidates(ctx, l, own, added)
	if err != nil || len(candidates)+len(mended) == 0 {
		return &messages.Proof{Kind: messages.ProofUntested, Reason: "no test was added or changed"}, err
	}
	oldCode, err := j.Store.Edit(ctx, j.Now.Tree, undone)
	if err != nil {
		return nil, err
	}
	newest := slices.DeleteFunc(slices.Clone(candidates), func(t testreport.Test) bool { _, isFresh := fresh[t.Name]; return !isFresh })
	// try runs some of the tests on the old code, as a part of the suite unless only is nil. A part may give no proof.
	try := func(tests []testreport.Test, only *testrunner.Selection) (*messages.Proof, error) {
		run, err := j.runOn(ctx, oldCode, only, max(minBaselineTime, baselineFactor*own.Took))
		if err != nil {
			return nil, err
		}
		// A test that failed at the baseline only by chance shows nothing.
		if again := mendedTests(expected{Report: run.Report}, ran{Report: testreport.Report{Tests: mended}}); len(again) > 0 {
			return &messages.Proof{Kind: messages.ProofTested, Tests: cut(namesOf(again)), Reason: "they failed at the baseline"}, nil
		}
		if only != nil && len(mended) > 0 && len(run.Tests) == 0 {
			return nil, nil
		}
		return j.weigh(ctx, l, sources, sortOut(tests, fresh, run), only != nil)
	}
	if j.suite.Selectable() {
		// The tests that the work has written mostly show enough, and then the others of their files need not run.
		if len(newest) > 0 && len(newest) < len(candidates) {
			proof, err := try(newest, j.selecting(l, slices.Concat(newest, mended)))
			if err != nil || proof != nil && proof.Kind == messages.ProofTested {
				return proof, err
			}
		}
		if proof, err := try(candidates, j.selecting(l, slices.Concat(candidates, mended))); err != nil || proof != nil {
			return proof, err
		}
	}
	// The command will not be kept to a part, as when it runs built copies of the tests.
	return try(candidates, nil)
}

// mendedTests returns the tests that pass, and that failed at the baseline or could not be loaded there.
func mendedTests(e expected, own ran) (mended []testreport.Test) {
	before := byName(e.Tests)
	for _, t := range own.Tests {
		was, ran := before[t.Name]
		if t.Outcome == testreport.Passed && (was.Outcome == testreport.Failed || !ran && before[t.Unit].Whole) {
			mended = append(mended, t)
		}
	}
	return mended
}

// sourceChanges returns the changes to the product's code, and the files that undo them and keep the work's tests.
func (j *judgement) sourceChanges(ctx context.Context) (sources []snapshot.Change, undone []snapshot.File, err error) {
	wholly := map[string]bool{}
	for _, test := range j.changes.Tests {
		wholly[test.Path] = !test.inPart
	}
	for _, change := range j.changes.All {
		kind, old := j.suite.KindOf(change.Path), change.Old
		if wholly[change.Path] || !testrunner.IsProduct(change.Path) || !strings.HasPrefix(change.Path, j.suite.Dir()) {
			continue
		}
		if kind == testrunner.Manifest && change.Old.Regular() && change.New.Regular() {
			contents, err := j.Store.ReadAll(ctx, []snapshot.File{change.Old, change.New})
			if err != nil {
				return nil, nil, err
			}
			if slices.EqualFunc(bytes.Fields(j.suite.Code(change.Path, contents[0])), bytes.Fields(j.suite.Code(change.Path, contents[1])), bytes.Equal) {
				continue
			}
			if old.Blob, err = j.Store.Write(ctx, j.suite.Restore(change.Path, contents[1], contents[0])); err != nil {
				return nil, nil, err
			}
		}
		sources, undone = append(sources, change), append(undone, old)
	}
	return sources, undone, nil
}

// candidates returns the tests that have passed and that the work has written, or whose file or fixture it has changed.
// fresh has the source of the former by their names, which is empty where no file declares one.
func (j *judgement) candidates(ctx context.Context, l *layout, own ran, added []testreport.Test) (tests []testreport.Test, fresh map[string]string, err error) {
	touched, err := j.writtenTests(ctx, l, true)
	if err != nil {
		return nil, nil, err
	}
	rewritten, err := j.writtenTests(ctx, l, false)
	for _, change := range j.changes.Tests {
		// A fixture belongs to the test files that are nearest to it.
		for dir, found := change.Path, change.Kind != testrunner.Support; !found && dir != "."; {
			dir = path.Dir(dir)
			for i, file := range l.files {
				if j.suite.KindOf(file.Path) == testrunner.Tests && (path.Dir(file.Path) == dir || strings.HasPrefix(file.Path, dir+"/")) {
					touched, found = append(touched, written{Test: testreport.Test{Unit: l.full[i]}}), true
				}
			}
		}
	}
	fresh = map[string]string{}
	for _, t := range added {
		fresh[t.Name] = ""
	}
	for _, t := range own.Tests {
		_, isAdded := fresh[t.Name]
		if i := slices.IndexFunc(rewritten, func(w written) bool { return j.isWritten(w, t) || isAdded && w.Title == t.Title }); i >= 0 {
			fresh[t.Name] = rewritten[i].body
		}
		if _, isFresh := fresh[t.Name]; t.Outcome == testreport.Passed && (isFresh || slices.ContainsFunc(touched, func(w written) bool { return j.isWritten(w, t) })) {
			tests = append(tests, t)
		}
	}
	return tests, fresh, err
}

// onOldCode is what the candidates did on the baseline's source.
type onOldCode struct {
	// failed for what the code does. unbuilt are the work's own that only lacked a name, and check something.
	failed  []testreport.Test
	unbuilt []written
	// passed and hollow name the work's own that passed, and that lacked a name and check nothing.
	passed, hollow []string
}

func sortOut(candidates []testreport.Test, fresh map[string]string, run ran) (o onOldCode) {
	results, lacks, parents := byName(run.Tests), regexp.MustCompile(lacksName), map[string]bool{}
	for _, t := range failures(run.Tests) {
		parents[t.Group] = true
	}
	for _, t := range candidates {
		body, isFresh := fresh[t.Name]
		switch result, ran := results[t.Name]; {
		case ran && result.Outcome == testreport.Failed && parents[t.Name] && result.Message == "":
		case ran && result.Outcome == testreport.Failed && (!lacks.MatchString(result.Message) || !isFresh):
			o.failed = append(o.failed, t)
		case !isFresh:
		case ran && result.Outcome != testreport.Failed:
			o.passed = append(o.passed, t.Name)
		case body != "" && !testrunner.Asserts(body):
			o.hollow = append(o.hollow, t.Name)
		default:
			t.Whole = !ran
			o.unbuilt = append(o.unbuilt, written{t, body})
		}
	}
	return o
}

// weigh lets a test that merely lacks a name on the old code count only if it runs added lines.
// After a part of the suite, it returns no proof if that part does not come to those tests on the new code either.
func (j *judgement) weigh(ctx context.Context, l *layout, sources []snapshot.Change, o onOldCode, part bool) (*messages.Proof, error) {
	proof := &messages.Proof{Kind: messages.ProofTested, Tests: cut(namesOf(o.failed))}
	measured := slices.Clone(o.failed)
	for _, t := range o.unbuilt {
		measured = append(measured, t.Test)
	}
	switch {
	case len(measured) == 0 && len(o.hollow) > 0:
		return &messages.Proof{Kind: messages.ProofUntested, Reason: "the new tests check nothing: " + strings.Join(cut(o.hollow), ", ")}, nil
	case len(measured) == 0:
		return &messages.Proof{Kind: messages.ProofUntested, Reason: strings.TrimSuffix("the added and changed tests pass without the change too: "+strings.Join(cut(o.passed), ", "), ": ")}, nil
	case len(o.failed) > 0 && !j.IsCommit:
		return proof, nil
	}
	lines, _, err := j.addedLines(ctx, sources)
	if err != nil {
		return nil, err
	}
	only := j.selecting(l, measured)
	for _, change := range sources {
		if change.New.Regular() && (j.Gate.Tests != "go" || j.suite.IsCode(change.Path)) {
			only.Cover = append(only.Cover, l.Of(change.Path))
		}
	}
	var run ran
	if only.Cover = slices.Compact(only.Cover); part {
		if run, err = j.runOn(ctx, j.Now.Tree, only, 0); err != nil {
			return nil, err
		}
		results := byName(run.Tests)
		if len(o.failed) == 0 && !slices.ContainsFunc(measured, func(t testreport.Test) bool {
			result, ran := results[t.Name]
			return ran && result.Outcome == testreport.Passed
		}) {
			return nil, nil
		}
	}
	hit, missed := reached(lines, func(file string) map[int]testreport.Line { return linesOf(run.coverage, file, l.Of(file)) })
	proof.Uncovered = cut(j.ranges(missed))
	switch {
	case len(o.failed) > 0:
	case hit > 0:
		proof.Tests, proof.Reason = cut(namesOf(measured)), "they need the new code, and run its lines"
	case len(missed) > 0:
		proof.Kind, proof.Reason = messages.ProofUntested, "the new tests need the new code, and run none of its lines: "+first(measured)
	default:
		old, err := j.Store.ReadAll(ctx, oldFiles(sources))
		proof.Tests = cut(usingNewNames(o.unbuilt, lines, string(bytes.Join(old, nil))))
		if proof.Reason = "they need the new code; this is the weaker proof, since no coverage shows that they run it"; len(proof.Tests) == 0 {
			proof.Kind, proof.Reason = messages.ProofUntested, "the new tests need the new code, and use none of it: "+first(measured)
		}
		return proof, err
	}
	return proof, nil
}

func oldFiles(changes []snapshot.Change) (files []snapshot.File) {
	for _, change := range changes {
		files = append(files, change.Old)
	}
	return files
}

// linesOf finds a file in a coverage, whose tools name it by its import path, or from a directory of their own choice.
func linesOf(coverage testreport.Coverage, file, unit string) map[int]testreport.Line {
	for name, lines := range coverage {
		if name == unit+"/"+path.Base(file) || strings.HasSuffix("/"+name, "/"+file) || strings.HasSuffix(file, "/"+name) {
			return lines
		}
	}
	return nil
}

// reached counts the added lines that were run, and returns those that were not. A line that loading its file runs is neither.
func reached(lines []addedLine, coverage func(file string) map[int]testreport.Line) (hit int, missed []addedLine) {
	for _, line := range lines {
		text := strings.TrimSpace(line.text)
		switch covered, known := coverage(line.file)[line.number]; {
		case !known || strings.Trim(text, "{}()[];,") == "" || isComment(text) || !covered.InFunction && text == strings.TrimRight(line.text, " \t\r"):
		case covered.Hit:
			hit++
		default:
			missed = append(missed, line)
		}
	}
	return hit, missed
}

func (j *judgement) ranges(lines []addedLine) (ranges []string) {
	for i := 0; i < len(lines); i++ {
		start := lines[i]
		for i+1 < len(lines) && lines[i+1].file == start.file && lines[i+1].number <= lines[i].number+2 {
			i++
		}
		ranges = append(ranges, strings.TrimSuffix(fmt.Sprintf("%s:%d-%d", j.Shown(start.file), start.number, lines[i].number), fmt.Sprint("-", start.number)))
	}
	return ranges
}

// usingNewNames stands in for coverage. It leaves out a test that mocks a name which the change has brought,
// and one that was only not built with its unit, and uses no such name.
func usingNewNames(tests []written, lines []addedLine, oldCode string) (names []string) {
	word := regexp.MustCompile(`[A-Za-z_]\w*`)
	isNew := map[string]bool{}
	for _, line := range lines {
		for _, name := range word.FindAllString(line.text, -1) {
			isNew[name] = isNew[name] || !isComment(strings.TrimSpace(line.text))
		}
	}
	for _, name := range append(word.FindAllString(oldCode, -1), strings.Fields("let fn mut assert assert_eq test const await async new true false")...) {
		delete(isNew, name)
	}
	usesOne := func(text string) bool {
		return slices.ContainsFunc(word.FindAllString(text, -1), func(name string) bool { return isNew[name] })
	}
	mocks := regexp.MustCompile(`\b(spyOn|mock|patch|stub|setattr)\w*(\.\w+)?\(.*`)
	for _, t := range tests {
		_, code, _ := strings.Cut(t.body, "{")
		if !slices.ContainsFunc(mocks.FindAllString(t.body, -1), usesOne) && (t.body == "" || !t.Whole || usesOne(cmp.Or(code, t.body))) {
			names = append(names, t.Name)
		}
	}
	return names
}
