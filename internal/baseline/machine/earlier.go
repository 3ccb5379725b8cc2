package machine

import (
	"maps"
	"slices"

	"github.com/crewlatch/crewlatch/messages"
)

// This file has the rule for the tests that the baseline cannot take, since they stand beside changes to old ones.
// A version of them that has passed, that a person may have left, or that is in an older commit, counts as old too.
// It does so until a pass has all of it, or a person has changed its file or approved the difference.

// versionOf returns the guarded ones among files as a version, which is empty for a gate that knows no tests.
func (s *step) versionOf(files []messages.FileFact) messages.TestVersion {
	version := messages.TestVersion{}
	for _, f := range files {
		if f.Guarded && s.gate.Tests != "" {
			version[f.Path] = f.New
		}
	}
	return version
}

// keep adds a version. Past the limit nothing passes, so no more need be known.
func (s *step) keep(version messages.TestVersion) {
	if len(s.Earlier) <= messages.MaxEarlier {
		s.setEarlier(append(slices.Clone(s.Earlier), version))
	}
}

// keepTouched keeps the tests that a turn without a stop has left, if a person may have written some since its last tool call.
func (s *step) keepTouched(left []messages.FileFact) {
	if slices.ContainsFunc(left, func(f messages.FileFact) bool { return f.Guarded && f.Touched }) {
		s.keep(s.versionOf(left))
	}
}

// keepBrought keeps the tests of a branch that an agent has checked out or merged, until it leaves that branch again.
func (s *step) keepBrought() {
	var staying []messages.BroughtTests
	for _, brought := range s.Brought {
		same := func(v messages.TestVersion) bool { return maps.Equal(v, brought.Tests) }
		if slices.Contains(s.e.Departed, brought.Commit) {
			s.setEarlier(slices.DeleteFunc(slices.Clone(s.Earlier), same))
		} else if slices.ContainsFunc(s.Earlier, same) && !same(s.e.Brought.Tests) {
			staying = append(staying, brought)
		}
	}
	if s.Brought = staying; len(s.e.Brought.Tests) > 0 {
		s.Brought = append(s.Brought, s.e.Brought)
		s.keep(s.e.Brought.Tests)
	}
}

// setEarlier leaves out the versions that are empty or come twice. A change makes facts stale, as a move does.
func (s *step) setEarlier(versions []messages.TestVersion) {
	var distinct []messages.TestVersion
	for _, v := range versions {
		if len(v) > 0 && !slices.ContainsFunc(distinct, func(other messages.TestVersion) bool { return maps.Equal(v, other) }) {
			distinct = append(distinct, v)
		}
	}
	if !slices.EqualFunc(s.Earlier, distinct, maps.Equal) {
		s.Earlier, s.Moved = distinct, s.Version
	}
}

// InEarlier reports whether an earlier version has a content of its own for a file.
func InEarlier(b messages.Baseline, path messages.GitPath) bool {
	_, has := Newest(b, path)
	return has
}

// Newest returns a file's content in the latest of the earlier versions that have one.
func Newest(b messages.Baseline, path messages.GitPath) (messages.Content, bool) {
	for _, v := range slices.Backward(b.Earlier) {
		if content, has := v[path]; has {
			return content, true
		}
	}
	return messages.Content{}, false
}

// keepArrived lets the files of trusted commits replace the versions that they were made from.
func (s *step) keepArrived(files []messages.FileFact) {
	files = only(files, func(f messages.FileFact) bool { return f.Follows })
	var versions []messages.TestVersion
	for _, v := range s.Earlier {
		versions = append(versions, s.without(v, files))
	}
	s.setEarlier(versions)
}

// keepPersons puts the files that a person has changed into every version that has them, and keeps those that are held.
func (s *step) keepPersons(held []messages.FileFact) {
	held = only(held, func(f messages.FileFact) bool { return f.Guarded && f.New != f.Old })
	left := s.Left
	edited := func(f messages.FileFact) bool { return f.Touched || f.From != "" && f.New != left[f.From] }
	back, touched := s.shelve(s.versionOf(held)), only(s.e.Files, edited)
	var versions []messages.TestVersion
	for _, v := range s.Earlier {
		v = maps.Clone(v)
		for _, f := range held {
			if content, renamed := v[f.From]; renamed {
				v[f.Path] = content
			}
		}
		for _, f := range touched {
			if _, has := v[f.Path]; has && s.Held[f.Path] && f.New != f.Old {
				v[f.Path] = f.New
			} else if f.New != f.Old {
				delete(v, f.Path)
			}
		}
		versions = append(versions, s.without(v, only(touched, func(f messages.FileFact) bool { return f.New == f.Old })))
	}
	s.setEarlier(slices.Concat(back.Earlier, versions))
	if slices.ContainsFunc(held, func(f messages.FileFact) bool { _, returned := back.Left[f.Path]; return edited(f) && !returned }) {
		s.keep(s.versionOf(held)) // Their tests may rest on the other files.
	}
}

// without returns a version less some files, whose content is the baseline's now. If the work has none of its other files
// either, they are leftovers of the same change, such as a file's former name, and nothing remains.
func (s *step) without(version messages.TestVersion, files []messages.FileFact) messages.TestVersion {
	rest := maps.Clone(version)
	for _, f := range files {
		delete(rest, f.Path)
	}
	for path := range rest {
		if _, atWork := s.Left[path]; atWork || len(rest) == len(version) {
			return rest
		}
	}
	return nil
}

// shelve remembers the versions of the tests that a person has changed, and returns the shelf whose files or commit they have brought back.
// A stash or a switch thus neither loses a version, nor makes an agent's failing tests a person's.
func (s *step) shelve(now messages.TestVersion) (back messages.Shelf) {
	if i := slices.IndexFunc(s.Shelved, func(on messages.Shelf) bool { return includes(now, on.Left) && !includes(s.Left, on.Left) }); i >= 0 {
		back, s.Shelved = s.Shelved[i], slices.Concat(s.Shelved[:i], s.Shelved[i+1:])
	}
	back.Earlier = slices.Concat(back.Earlier, s.takeReturned())
	if !includes(now, s.Left) {
		s.Shelved = slices.Concat([]messages.Shelf{{Left: s.Left, Earlier: s.Earlier}}, s.Shelved[:min(len(s.Shelved), messages.MaxShelved-1)])
		if len(now) > 0 && maps.Equal(now, back.Left) {
			s.setEarlier(nil)
		}
	}
	s.Left = now
	return back
}

func includes(whole, part messages.TestVersion) bool {
	for path, content := range part {
		if own, has := whole[path]; !has || own != content {
			return false
		}
	}
	return true
}

// keepPassed lets the tests of a pass stand in for the versions that they cover. If the baseline takes them, the other
// versions go on without them, since a test that has moved would be there twice.
func (s *step) keepPassed(taken bool) {
	var versions []messages.TestVersion
	for i, v := range s.Earlier {
		if slices.Contains(s.e.Covered, i) {
			continue
		}
		v = maps.Clone(v)
		for _, f := range only(s.e.Files, guarded) {
			if _, has := v[f.Path]; taken && !has {
				v[f.Path] = f.Old
			}
		}
		versions = append(versions, v)
	}
	if s.setEarlier(versions); !taken {
		s.keep(s.versionOf(s.e.Files))
	}
}
