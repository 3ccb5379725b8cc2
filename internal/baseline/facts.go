package baseline

import (
	"cmp"
	"context"
	"errors"
	"regexp"
	"slices"

	"github.com/crewlatch/crewlatch/internal/baseline/machine"
	"github.com/crewlatch/crewlatch/internal/git"
	"github.com/crewlatch/crewlatch/internal/snapshot"
	"github.com/crewlatch/crewlatch/internal/testrunner"
	"github.com/crewlatch/crewlatch/messages"
)

// ErrLost says that the store no longer has a baseline's objects.
var ErrLost = errors.New("its baseline is gone")

// Files returns contents as the store takes them.
func Files(contents map[messages.GitPath]messages.Content) (files []snapshot.File) {
	for path, content := range contents {
		files = append(files, snapshot.File{Path: string(path), Mode: content.Mode, Blob: content.Blob})
	}
	return files
}

// earlierFiles returns the files of a baseline's earlier versions, shelved or not, each version in a directory of its own.
func earlierFiles(b messages.Baseline) (files []snapshot.File) {
	versions := b.Earlier
	for _, shelf := range b.Shelved {
		versions = slices.Concat(versions, shelf.Earlier)
	}
	for i, version := range versions {
		for _, file := range Files(version) {
			file.Path = inVersion(i, file.Path)
			files = append(files, file)
		}
	}
	return files
}

// EarlierObjects returns a tree that has all that the earlier versions need, or "" if there are none.
func (w Work) EarlierObjects(ctx context.Context, b messages.Baseline) (string, error) {
	files := earlierFiles(b)
	if len(files) == 0 {
		return "", nil
	}
	return w.Store.Edit(ctx, "", files)
}

// Tree returns a baseline as one git tree.
func (w Work) Tree(ctx context.Context, b messages.Baseline) (string, error) {
	tree, err := w.Store.Edit(ctx, b.Tree, Files(b.Except))
	if err == nil {
		_, err = w.EarlierObjects(ctx, b)
	}
	if err != nil && git.ExitCode(err) < 0 {
		return "", err
	}
	needed := []string{b.Proven, b.Disputed}
	if err != nil { // git may also have failed to write.
		needed = append(needed, b.Tree)
		for _, file := range slices.Concat(Files(b.Except), earlierFiles(b)) {
			if file.Regular() {
				needed = append(needed, file.Blob)
			}
		}
	}
	if slices.ContainsFunc(needed, func(id string) bool { return id != "" && !w.Store.Has(ctx, id) }) {
		return "", cmp.Or(ctx.Err(), ErrLost)
	}
	return tree, err
}

func contentOf(f snapshot.File) messages.Content { return messages.Content{Mode: f.Mode, Blob: f.Blob} }

func pathsOf(changes []snapshot.Change) map[string]bool {
	paths := make(map[string]bool, len(changes))
	for _, change := range changes {
		paths[change.Path] = true
	}
	return paths
}

// Facts returns the changes as the baseline's rules take them.
func (c Changes) Facts() []messages.FileFact {
	guarded := pathsOf(c.Guarded())
	facts := make([]messages.FileFact, len(c.All))
	for i, change := range c.All {
		facts[i] = messages.FileFact{
			Path: messages.GitPath(change.Path), Old: contentOf(change.Old), New: contentOf(change.New), Guarded: guarded[change.Path],
		}
	}
	return facts
}

// Listing returns an event with those of the facts that matter to it, or says that they are too many.
func Listing(e messages.BaselineEvent, facts []messages.FileFact, matters func(messages.FileFact) bool) messages.BaselineEvent {
	e.Files = slices.DeleteFunc(facts, func(f messages.FileFact) bool { return !matters(f) })
	if e.Cut = max(len(e.Files), len(e.Aside), len(e.PutAway)) > messages.MaxBaselineFiles; e.Cut {
		e.Files, e.Aside, e.PutAway = nil, nil, nil
	}
	return e
}

// LookAtEnd returns the facts for the end of a turn. base is the baseline b as a tree.
func (w Work) LookAtEnd(ctx context.Context, b messages.Baseline, base string, now snapshot.State) (messages.BaselineEvent, error) {
	changes, err := w.Changes(ctx, base, now.Tree)
	e, unread := w.putAway(ctx, b, base, now, messages.BaselineEvent{Tree: now.Tree, Head: now.Head, Aside: w.aside(ctx, b, base)})
	return Listing(e, w.sinceToolCall(changes.Facts()), func(f messages.FileFact) bool { return machine.Holds(w.Gate, f) }), cmp.Or(err, unread)
}

// sinceToolCall is for a turn that has had no stop, and so has ended with its last tool call. It marks the guarded files that are newer.
func (w Work) sinceToolCall(facts []messages.FileFact) []messages.FileFact {
	for i, f := range facts {
		facts[i].Touched = f.Guarded && w.Store.WrittenSinceToolCall(string(f.Path))
	}
	return facts
}

// LookAtStart returns the facts for a moment before an agent acts.
func (w Work) LookAtStart(ctx context.Context, b messages.Baseline, base string, now snapshot.State) (e messages.BaselineEvent, err error) {
	e = w.Position(ctx, now.Head)
	if e.Tree, err = w.withoutConflicts(ctx, now); err != nil {
		return e, err
	}
	e.Work, e.Aside = now.Tree, w.aside(ctx, b, base)
	changes, err := w.Changes(ctx, base, e.Tree)
	if err != nil {
		return e, err
	}
	var since []snapshot.Change
	if b.Idle != "" {
		since, err = w.Store.Diff(ctx, b.Idle, e.Tree)
		e.Idle = err == nil // Without that tree no change is known to be a person's.
	}
	facts, touched := changes.Facts(), pathsOf(since)
	for i, f := range facts {
		facts[i].Touched = touched[string(f.Path)]
	}
	if !e.Idle {
		facts = w.sinceToolCall(facts)
		if e, err = w.putAway(ctx, b, base, now, e); err != nil {
			return e, err
		}
	} else if len(since) > 0 {
		e.Returned = w.broughtBack(ctx, b, now.Head)
		for i, f := range facts {
			if f.Guarded && machine.IsPersons(b, f) && w.repeatsUnaccepted(ctx, b, f) {
				e.Aside, facts[i].Touched = append(e.Aside, f.Path), false
			}
		}
	}
	if slices.ContainsFunc(since, func(c snapshot.Change) bool { return c.New.Blob == "" && b.Held[messages.GitPath(c.Path)] }) {
		renames, err := w.Store.Renames(ctx, b.Idle, e.Tree)
		if err != nil {
			return e, err
		}
		e.Aside = append(e.Aside, w.followHeld(b, facts, renames)...)
	}
	for _, c := range since { // A held file that a person has put back has lost the tests that a pass had added to it.
		path := messages.GitPath(c.Path)
		if !machine.InEarlier(b, path) && (b.Proven == "" || !b.Held[path] || w.suite.KindOf(c.Path) == testrunner.Source) {
			continue
		}
		if i := slices.IndexFunc(facts, func(f messages.FileFact) bool { return f.Path == path }); i >= 0 {
			facts[i].Guarded = true
		} else {
			facts = append(facts, messages.FileFact{Path: path, Old: contentOf(c.New), New: contentOf(c.New), Guarded: true, Touched: true})
		}
	}
	// What a prompt takes need not be listed, however much it is. One guarded file is, to show that tests have changed.
	first := slices.IndexFunc(facts, func(f messages.FileFact) bool { return f.Guarded && f.Touched })
	var example messages.GitPath
	if first >= 0 {
		example = facts[first].Path
	}
	return Listing(e, facts, func(f messages.FileFact) bool {
		return e.Idle && (!machine.IsPersons(b, f) || f.Path == example || machine.InEarlier(b, f.Path)) || !e.Idle && machine.Holds(w.Gate, f)
	}), ctx.Err()
}

// followHeld returns the new paths of the held files that a person has renamed. Only the name is theirs, so it changes
// the facts to have the baseline's version move there.
func (w Work) followHeld(b messages.Baseline, facts []messages.FileFact, renames map[string]string) (held []messages.GitPath) {
	at := make(map[string]*messages.FileFact, len(facts))
	for i, f := range facts {
		at[string(f.Path)] = &facts[i]
	}
	for from, to := range renames {
		was, now := at[from], at[to]
		if !b.Held[messages.GitPath(from)] || now == nil {
			continue
		}
		held, now.Touched, now.From = append(held, now.Path), false, messages.GitPath(from)
		if was != nil && w.suite.KindOf(from) == w.suite.KindOf(to) && now.Old.Blob == "" {
			now.Old, was.Old = was.Old, messages.Content{}
		}
	}
	return held
}

// aside returns the guarded files that a baseline which was stored by 0.2.0 was keeping out.
func (w Work) aside(ctx context.Context, b messages.Baseline, base string) (paths []messages.GitPath) {
	pairs := []messages.TreeChange{b.SetAside}
	if b.Version == 0 && b.Idle != "" {
		pairs = append(pairs, messages.TreeChange{Before: base, After: b.Idle})
	}
	for _, pair := range pairs {
		changes, _ := w.Changes(ctx, pair.Before, pair.After) // What is gone cannot be held.
		for _, f := range changes.Facts() {
			if machine.Holds(w.Gate, f) && len(paths) < messages.MaxBaselineFiles {
				paths = append(paths, f.Path)
			}
		}
	}
	return paths
}

// PassFacts returns the facts of a pass.
func (w Work) PassFacts(ctx context.Context, b messages.Baseline, base string, pass Verdict) (messages.BaselineEvent, error) {
	changes, err := w.Changes(ctx, base, pass.left)
	restored := map[messages.GitPath]snapshot.File{}
	for _, test := range changes.Tests {
		restored[messages.GitPath(test.Path)] = test.Restored
	}
	facts := changes.Facts()
	for i, f := range facts {
		if file, found := restored[f.Path]; found {
			facts[i].Old = contentOf(file) // Of a manifest only the part about tests stays.
		}
		facts[i].Adds = pass.Next.Tree == pass.left
	}
	e := messages.BaselineEvent{Kind: messages.EventPassed, Tree: pass.left, Passed: pass.Next.Passed, Proven: pass.Next.Proven, Covered: pass.Covered}
	return Listing(e, facts, func(f messages.FileFact) bool { return f.Guarded || b.Held[f.Path] }), err
}

// conflict matches what git writes where two sides disagree. Its group is the side that was being merged in.
const conflict = `(?ms)^<{7} .*?^={7}\r?\n(.*?)^>{7} [^\n]*\n`

// withoutConflicts returns the work tree with the incoming side of each open conflict. A test file with git's markers in it could never pass.
func (w Work) withoutConflicts(ctx context.Context, now snapshot.State) (string, error) {
	if len(now.Unmerged) == 0 {
		return now.Tree, nil
	}
	all, err := w.Store.List(ctx, now.Tree)
	files := slices.DeleteFunc(all, func(f snapshot.File) bool { return !f.Regular() || !slices.Contains(now.Unmerged, f.Path) })
	contents, readErr := w.Store.ReadAll(ctx, files)
	err, markers := cmp.Or(err, readErr), regexp.MustCompile(conflict)
	for i := 0; i < len(files) && err == nil; i++ {
		files[i].Blob, err = w.Store.Write(ctx, markers.ReplaceAll(contents[i], []byte("$1")))
	}
	if err != nil {
		return "", err
	}
	return w.Store.Edit(ctx, now.Tree, files)
}
