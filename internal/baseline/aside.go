package baseline

import (
	"context"
	"errors"
	"slices"

	"github.com/crewlatch/crewlatch/internal/snapshot"
	"github.com/crewlatch/crewlatch/messages"
)

// weakening returns the changes to some files that could make the gate easier if the baseline had them. Source and added tests
// can only where known failures are allowed, since what fails with them would be known.
func (w Work) weakening(ctx context.Context, base, now string, among map[string]bool) ([]snapshot.Change, error) {
	changes, err := w.Changes(ctx, base, now)
	weakens := pathsOf(changes.Protected)
	for _, test := range changes.Tests {
		if err == nil && among[test.Path] && !weakens[test.Path] {
			var kept bool
			kept, err = w.keepOldTests(ctx, Changes{Tests: []TestChange{test}})
			weakens[test.Path] = !kept
		}
	}
	return slices.DeleteFunc(changes.All, func(c snapshot.Change) bool {
		return !among[c.Path] || !weakens[c.Path] && !w.Gate.AllowKnownFailures
	}), err
}

// setAside is the agents' work that a person may bring back into the work tree, and that is then still not theirs. It has the latest on each file.
type setAside struct {
	Work
	files map[string]snapshot.Change
}

func (w Work) setAsideIn(ctx context.Context, b messages.Baseline) (setAside, error) {
	s := setAside{w, map[string]snapshot.Change{}}
	changes, err := w.Store.Diff(ctx, b.SetAside.Before, b.SetAside.After)
	for _, change := range changes {
		s.files[change.Path] = change
	}
	return s, err
}

func (s setAside) store(ctx context.Context) (trees messages.TreeChange, err error) {
	if len(s.files) == 0 {
		return trees, nil
	}
	var before, after []snapshot.File
	for _, change := range s.files {
		before, after = append(before, change.Old), append(after, change.New)
	}
	var afterErr error
	trees.Before, err = s.Store.Edit(ctx, "", before)
	trees.After, afterErr = s.Store.Edit(ctx, "", after)
	return trees, errors.Join(err, afterErr)
}

// add sets aside the work in a tree, but for the files that a commit has in that very state.
func (s setAside) add(ctx context.Context, work []snapshot.Change, commit, tree string) error {
	if len(work) == 0 {
		return nil
	}
	made, err := s.since(ctx, commit, tree)
	differs := pathsOf(made)
	for _, change := range work {
		if differs[change.Path] {
			s.files[change.Path] = change
		}
	}
	return err
}

// forget drops the work that is part of the given changes.
func (s setAside) forget(ctx context.Context, changes []snapshot.Change) {
	for _, change := range changes {
		if work, found := s.files[change.Path]; found && s.holds(ctx, change.New, work) {
			delete(s.files, change.Path)
		}
	}
}

// keepOut returns the tree that is to follow a baseline's, without the work that was set aside, and without unpassed.
// Only the whole of the work on a file counts as come back, since a person may well write some of the same lines.
// Work that the baseline has already was accepted meanwhile, by a pass or a person, and is forgotten.
func (s setAside) keepOut(ctx context.Context, base, next string, unpassed []snapshot.Change) (string, error) {
	if len(s.files)+len(unpassed) == 0 {
		return next, nil
	}
	present := map[string]snapshot.Change{}
	for _, work := range unpassed {
		present[work.Path] = work
	}
	incoming, err := s.Store.Diff(ctx, base, next)
	var undone []snapshot.File
	for _, change := range incoming {
		for _, all := range []map[string]snapshot.Change{present, s.files} {
			switch work, found := all[change.Path]; {
			case !found || err != nil:
			case s.holds(ctx, change.Old, work):
				delete(all, change.Path)
			case s.holds(ctx, change.New, work):
				change.New, err = s.Store.Carry(ctx, change.New, snapshot.Change{Path: work.Path, Old: work.New, New: work.Old})
				undone = append(undone, change.New)
			}
		}
	}
	if err != nil {
		return next, err
	}
	return s.Store.Edit(ctx, next, undone)
}

// holds reports whether a file has all of a change that was made to another version of it. It has not if git has dropped those versions since.
func (s setAside) holds(ctx context.Context, file snapshot.File, change snapshot.Change) bool {
	with, err := s.Store.Carry(ctx, file, change)
	return err == nil && with.Blob == file.Blob
}
