// Package baseline judges a work tree against its baseline: the state in which the agent found it. The old tests must
// still pass, and so must the new. The package also holds the rules by which a baseline moves.
package baseline

import (
	"bytes"
	"cmp"
	"context"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/crewlatch/crewlatch/internal/globs"
	"github.com/crewlatch/crewlatch/internal/settings"
	"github.com/crewlatch/crewlatch/internal/snapshot"
	"github.com/crewlatch/crewlatch/internal/testrunner"
	"github.com/crewlatch/crewlatch/messages"
)

// Work is a work tree as one gate sees it. Its paths are from the top of the repository.
type Work struct {
	Store *snapshot.Store
	Gate  messages.Gate
	// Target is the branch that finished work goes to. Empty is the repository's default branch.
	Target string
	// Remote is the one that the settings have it on, if any.
	Remote string
	suite  testrunner.Suite
}

// NewWork returns a store's work tree under a gate.
func NewWork(store *snapshot.Store, gate messages.Gate) Work {
	return Work{Store: store, Gate: gate, suite: testrunner.SuiteOf(gate, store.Prefix).WithHidden(knownHidden(store))}
}

// Take takes a snapshot, with the ignored files that are protected, declare tests, configure the runner or are generated code.
func (w Work) Take(ctx context.Context) (snapshot.State, error) { return w.Store.Take(ctx, w.included) }

// Retake is Take, unless another gate's snapshot of the same moment has the same files. earlier may be zero.
func (w Work) Retake(ctx context.Context, earlier snapshot.State) (snapshot.State, error) {
	if earlier.Includes(w.included) {
		return earlier, nil
	}
	return w.Take(ctx)
}

func (w Work) included(outside []string) (included []string) {
	for _, name := range outside {
		if strings.HasSuffix(name, "/") && strings.HasPrefix(w.suite.Dir(), name) {
			included = append(included, name) // It may be a repository of its own.
		}
		if strings.HasSuffix(name, "/") {
			included = append(included, w.protectedIn(name)...)
		} else if w.suite.KindOf(name) >= testrunner.Config || w.isLargeFixture(name) || w.suite.IsCode(name) || name == w.settingsFile() || w.protectsByName(name) {
			included = append(included, name)
		}
	}
	if w.Gate.Tests == "" && len(w.Gate.Protect) > 0 { // Nothing else would notice a change to a protected file in one.
		included = append(included, w.Store.Submodules()...)
	}
	return included
}

// isLargeFixture holds for a fixture that is left out of a snapshot for its size alone.
func (w Work) isLargeFixture(name string) bool {
	return w.suite.KindOf(name) == testrunner.Support && w.Store.IsLargeData(name)
}

// protectsByName holds for a file that a glob picks by more than its directory and extension, so that what a build writes stays out.
func (w Work) protectsByName(name string) bool {
	inRoot, rooted := strings.CutPrefix(name, w.Store.Prefix)
	return rooted && slices.ContainsFunc(w.Gate.Protect, func(glob string) bool {
		stem := strings.TrimSuffix(path.Base(glob), path.Ext(glob))
		return path.Clean(glob) == inRoot || strings.Trim(stem, "*") != "" && doublestar.MatchUnvalidated(path.Clean(glob), inRoot)
	})
}

// protectedIn returns the protected files in an ignored directory that a glob spells out.
func (w Work) protectedIn(dir string) (names []string) {
	for _, glob := range w.Gate.Protect {
		if glob = w.Store.Path(glob); strings.HasPrefix(glob+"/", dir) {
			for _, pattern := range []string{glob, glob + "/**"} {
				found, _ := doublestar.Glob(os.DirFS(w.Store.Top), pattern, doublestar.WithFilesOnly(), doublestar.WithNoFollow()) // The glob was checked when the gate was read.
				names = append(names, found...)
			}
		}
	}
	return names
}

func (w Work) settingsFile() string { return w.Store.Path(settings.ProjectFile) }

// Protects reports whether a file may not change at all.
func (w Work) Protects(name string) bool {
	inRoot, rooted := strings.CutPrefix(name, w.Store.Prefix)
	return name == w.settingsFile() || rooted && globs.Covers(w.Gate.Protect, inRoot)
}

// Protection fills in what a pass says of the protected files in a baseline, which was taken at a commit or at none.
func (w Work) Protection(ctx context.Context, pass *messages.GatePass, base, commit string) error {
	if pass.Protected = 1; len(w.Gate.Protect) == 0 {
		return nil // The settings always are.
	}
	files, err := w.Store.List(ctx, base)
	files = slices.DeleteFunc(files, func(f snapshot.File) bool { return !w.Protects(f.Path) })
	pass.Protected = len(files)
	for _, glob := range w.Gate.Protect {
		if !slices.ContainsFunc(files, func(f snapshot.File) bool { return globs.Covers([]string{glob}, w.Shown(f.Path)) }) {
			pass.Unmatched = append(pass.Unmatched, glob)
		}
	}
	if commit != "" {
		changes, _ := w.Store.Diff(ctx, commit, base) // git may have dropped that commit.
		for _, change := range changes {
			if w.Protects(change.Path) {
				pass.Uncommitted = append(pass.Uncommitted, w.Shown(change.Path))
			}
		}
	}
	pass.Uncommitted = messages.Shortened(pass.Uncommitted)
	return err
}

// Shown returns a path as results name it: from the project's root, if it is in that.
func (w Work) Shown(name string) string { return strings.TrimPrefix(name, w.Store.Prefix) }

// Changes is the difference between a baseline and the work on it.
type Changes struct {
	All []snapshot.Change
	// Protected may not change at all.
	Protected []snapshot.Change
	// Tests are the test, fixture and runner files.
	Tests []TestChange
}

// TestChange is a changed file that tests consist of or depend on.
type TestChange struct {
	snapshot.Change
	Kind testrunner.Kind
	// Restored is the file in the run of the baseline's tests.
	Restored snapshot.File
	// inPart says that it has source too.
	inPart bool
}

// Changes compares two trees.
func (w Work) Changes(ctx context.Context, base, now string) (c Changes, err error) {
	if c.All, err = w.Store.Diff(ctx, base, now); err != nil {
		return c, err
	}
	helpers, err := w.helpers(ctx, base, c.All)
	doctested, failure := w.doctested(ctx, base, c.All)
	texts, unread := w.testTexts(ctx, base, c.All)
	modules, unseen := w.inTestModules(ctx, base, c.All)
	configs, unnamed := w.namedSettings(ctx, base, c.All)
	if err = cmp.Or(err, failure, unread, unseen, unnamed); err != nil {
		return c, err
	}
	var manifests []snapshot.File
	for _, change := range c.All {
		inner, restored, err := w.inSubmodule(ctx, now, change)
		if err != nil {
			return c, err
		}
		if w.Protects(change.Path) || len(inner.Protected) > 0 {
			c.Protected = append(c.Protected, change)
		}
		switch kind := w.suite.KindOf(change.Path); {
		case len(inner.Tests) > 0:
			c.Tests = append(c.Tests, TestChange{change, testrunner.Support, restored, true})
		case slices.Contains(configs, change.Path):
			c.Tests = append(c.Tests, TestChange{change, testrunner.Config, change.Old, false})
		case helpers[change.Path] || slices.Contains(texts, change.Path) || slices.Contains(modules, change.Path):
			c.Tests = append(c.Tests, TestChange{change, testrunner.Support, change.Old, false})
		case kind > testrunner.Manifest:
			c.Tests = append(c.Tests, TestChange{change, kind, change.Old, false})
		case kind == testrunner.Manifest || slices.Contains(doctested, change.Path):
			manifests = append(manifests, formerly(change, c.All), change.New)
		}
	}
	parts, added, err := w.testParts(ctx, manifests, doctested)
	// A new file's own tests are no old ones. They need be taken out only along with others, which they may build on.
	if c.Tests = append(c.Tests, parts...); len(c.Tests) > 0 {
		c.Tests = append(c.Tests, added...)
	}
	return c, err
}

// testParts returns the files whose part about tests has changed, and the new source files that have tests. Each file comes after its former version.
func (w Work) testParts(ctx context.Context, files []snapshot.File, doctested []string) (changed, added []TestChange, err error) {
	contents, err := w.Store.ReadAll(ctx, files)
	var edits []testrunner.Edit
	for i := 0; i < len(files) && err == nil; i += 2 {
		edits = append(edits, testrunner.Edit{Name: files[i+1].Path, Was: contents[i], Now: contents[i+1]})
	}
	testrunner.FollowModules(edits)
	for i := 0; i < len(edits) && err == nil; i++ {
		was, file, e := files[2*i], files[2*i+1], edits[i]
		isNew := len(e.Was) == 0 && w.suite.HoldsCode(file.Path)
		var restored []byte
		if isNew {
			restored = w.suite.Code(file.Path, e.Now)
		} else {
			restored = w.suite.Restore(file.Path, e.Was, e.Now)
		}
		if bytes.Equal(restored, e.Now) {
			continue
		}
		change := TestChange{snapshot.Change{Path: file.Path, Old: was, New: file}, testrunner.Manifest, file, true}
		if isNew || slices.Contains(doctested, file.Path) { // It has no settings, which could have dropped a step of the command.
			change.Kind = testrunner.Support
		}
		change.Restored.Mode = snapshot.ModeFile
		change.Restored.Blob, err = w.Store.Write(ctx, restored)
		if isNew {
			added = append(added, change)
		} else {
			changed = append(changed, change)
		}
	}
	return changed, added, err
}

// formerly returns a file as it was, which for a Rust module may be under another path.
func formerly(change snapshot.Change, all []snapshot.Change) snapshot.File {
	if change.Old.Blob != "" {
		return change.Old
	}
	var deleted []snapshot.File
	var names []string
	for _, c := range all {
		if c.New.Blob == "" {
			deleted, names = append(deleted, c.Old), append(names, c.Path)
		}
	}
	if i := testrunner.FormerFile(change.Path, names); i >= 0 {
		change.Old.Mode, change.Old.Blob = deleted[i].Mode, deleted[i].Blob
	}
	return change.Old
}

// Guarded returns the changes that only a person can accept into a baseline.
func (c Changes) Guarded() []snapshot.Change {
	guarded := slices.Clone(c.Protected)
	for _, change := range c.Tests {
		guarded = append(guarded, change.Change)
	}
	slices.SortFunc(guarded, func(a, b snapshot.Change) int { return strings.Compare(a.Path, b.Path) })
	return slices.Compact(guarded)
}

// onlyAddTests reports whether the changes leave every old test as strong as it was.
func (c Changes) onlyAddTests() bool {
	return !slices.ContainsFunc(c.Tests, func(t TestChange) bool {
		return t.Old.Blob != "" || t.Kind != testrunner.Tests && t.Kind != testrunner.Support
	})
}

// keepOldTests is onlyAddTests, but also lets tests be added to a file that has others, be it a source file.
func (w Work) keepOldTests(ctx context.Context, c Changes) (bool, error) {
	return w.eachEdit(ctx, c, func(t TestChange, was, now []byte) bool {
		return t.Kind != testrunner.Support && w.suite.OnlyAddsTests(t.Path, was, now)
	})
}

// onlyAddedTo returns the test files whose change keeps their old tests, and which are not protected.
func (w Work) onlyAddedTo(ctx context.Context, c Changes) (added map[messages.GitPath]bool, err error) {
	added = map[messages.GitPath]bool{}
	for i := 0; i < len(c.Tests) && err == nil; i++ {
		if name := c.Tests[i].Path; !w.Protects(name) {
			added[messages.GitPath(name)], err = w.keepOldTests(ctx, Changes{Tests: c.Tests[i : i+1]})
		}
	}
	return added, err
}

// eachEdit reports whether the changes only add files of tests and fixtures, or edit such files in a way that is allowed.
func (w Work) eachEdit(ctx context.Context, c Changes, allowed func(t TestChange, was, now []byte) bool) (bool, error) {
	for _, t := range c.Tests {
		if (Changes{Tests: []TestChange{t}}).onlyAddTests() {
			continue
		}
		contents, err := w.Store.ReadAll(ctx, []snapshot.File{t.Restored, t.New})
		tests := t.Kind == testrunner.Tests || t.Kind == testrunner.Support || t.Kind == testrunner.Manifest && w.suite.HoldsCode(t.Path)
		if err != nil || !tests || !allowed(t, contents[0], contents[1]) {
			return false, err
		}
	}
	return true, nil
}

// withOldTests returns the tree now with the baseline's tests in place of its own.
func (w Work) withOldTests(ctx context.Context, now string, c Changes) (string, error) {
	restored := make([]snapshot.File, len(c.Tests))
	for i, change := range c.Tests {
		restored[i] = change.Restored
	}
	return w.Store.Edit(ctx, now, restored)
}

// Accept returns base with the changes made in it.
func (w Work) Accept(ctx context.Context, base string, changes []snapshot.Change) (string, error) {
	files := make([]snapshot.File, len(changes))
	for i, change := range changes {
		files[i] = change.New
	}
	return w.Store.Edit(ctx, base, files)
}

// Versions returns the contents that changes lead to.
func Versions(changes []snapshot.Change) (versions []messages.FileVersion) {
	for _, change := range changes {
		versions = append(versions, messages.FileVersion{Path: change.Path, Blob: change.New.Blob})
	}
	return versions
}

// Among returns the changes that lead to one of the versions, and the others.
func Among(changes []snapshot.Change, versions []messages.FileVersion) (in, out []snapshot.Change) {
	known := make(map[messages.FileVersion]bool, len(versions))
	for _, v := range versions {
		known[v] = true
	}
	for _, change := range changes {
		if known[messages.FileVersion{Path: strings.ToValidUTF8(change.Path, "\uFFFD"), Blob: change.New.Blob}] {
			in = append(in, change)
		} else {
			out = append(out, change)
		}
	}
	return in, out
}
