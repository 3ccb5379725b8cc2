package machine

import (
	"cmp"
	"maps"
	"slices"

	"github.com/crewlatch/crewlatch/messages"
)

// LeavesCode reports whether a branch's code stays behind when an agent switches away from it. Of the lines that it has added, the
// work has kept some. A fifth of them may be there by chance. With more, the agent has taken the code along.
func LeavesCode(added, kept int) bool { return 5*kept <= added }

// LeavesTests reports whether its tests stay behind too. older says that its commit is from before the turn, and passed that the
// baseline's tests have passed. Tests that stay without any code must have passed and been committed earlier, and those that have
// not passed must have been committed earlier: otherwise the agent has only put them aside.
func LeavesTests(older, passed bool, added, kept int) bool {
	return LeavesCode(added, kept) && (older && passed || added > 0 && (older || passed))
}

// switchBranch shelves what the baseline and the earlier versions have of a branch that an agent has left, and brings back the
// shelves of those that it has returned to. A held file stays held.
func (s *step) switchBranch() {
	if !s.unmoved || len(s.Except)+len(s.e.Files) > 2*messages.MaxBaselineFiles {
		return
	}
	shelf, accepted := messages.Shelf{Commit: s.e.From, Left: messages.TestVersion{}}, messages.TestVersion{}
	for _, f := range s.e.Files {
		if f.Guarded && f.Old != f.New {
			accepted[f.Path] = f.Old
		}
		if f.Guarded && s.Held[f.Path] {
			shelf.Left[f.Path] = f.Tip
		}
		s.Except[f.Path], s.Moved, s.Failure = f.New, s.Version, messages.Failure{}
	}
	var versions []messages.TestVersion
	for _, v := range s.Earlier {
		rest := editable(v)
		for _, f := range s.e.Files {
			delete(rest, f.Path)
		}
		if versions = append(versions, rest); len(rest) < len(v) {
			whole := editable(accepted) // It was a version of the baseline that had these.
			maps.Copy(whole, v)
			shelf.Earlier = append(shelf.Earlier, whole)
		}
	}
	var shelves []messages.Shelf
	if shelf.Earlier = append(shelf.Earlier, accepted); slices.ContainsFunc(s.e.Files, guarded) {
		shelves = append(shelves, shelf)
		s.forgetPass()
	}
	versions = append(versions, s.takeReturned()...)
	if len(s.e.Files) > 0 { // The target's files that have stayed behind can arrive again.
		s.Merged = cmp.Or(s.e.Merged, s.Merged)
	}
	s.setShelves(append(shelves, s.Shelved...))
	s.setEarlier(versions)
}

// takeReturned removes the shelves whose commits are back, and returns their versions.
func (s *step) takeReturned() (versions []messages.TestVersion) {
	var staying []messages.Shelf
	for _, on := range s.Shelved {
		if slices.Contains(s.e.Returned, on.Commit) {
			versions = append(versions, on.Earlier...)
		} else {
			staying = append(staying, on)
		}
	}
	s.Shelved = staying
	return versions
}

// setShelves drops those without a held file first when there is no room, since their commits have the same tests.
func (s *step) setShelves(shelves []messages.Shelf) {
	slices.SortStableFunc(shelves, func(a, b messages.Shelf) int { return min(len(b.Left), 1) - min(len(a.Left), 1) })
	s.Shelved = shelves[:min(len(shelves), messages.MaxShelved)]
}

// HoldsFrom reports whether a shelf has an earlier version of a file that is held.
func HoldsFrom(b messages.Baseline, shelf messages.Shelf) bool {
	for _, version := range shelf.Earlier {
		for path := range version {
			if b.Held[path] {
				return true
			}
		}
	}
	return false
}
