package baseline

import (
	"maps"
	"slices"
	"strings"

	"github.com/crewlatch/crewlatch/internal/testreport"
)

// comparison is one run's tests beside those that were expected.
type comparison struct {
	// failed are not tolerated, and known are.
	failed, known []testreport.Test
	// missing did not run, or are newly skipped, and added were not expected.
	missing, added []testreport.Test
	ran, passed    int
}

func byName(tests []testreport.Test) map[string]testreport.Test {
	index := make(map[string]testreport.Test, len(tests))
	for _, t := range tests {
		index[t.Name] = t
	}
	return index
}

// names reports whether an entry of must_pass stands for a test: by its whole name, the end of that, its title or its unit.
func names(entry string, t testreport.Test) bool {
	before, ends := strings.CutSuffix(t.Name, entry)
	return ends && (before == "" || strings.ContainsAny(before[len(before)-1:], "./: ")) || t.Title == entry || t.Unit == entry || t.Group == entry
}

// compare holds a run to what is expected. mayFail says whether a test that failed at the baseline is tolerated.
func (w Work) compare(e expected, got testreport.Report, mayFail func(testreport.Test) bool) (c comparison) {
	before, now := byName(e.Tests), byName(got.Tests)
	failing, tolerated := map[string]bool{}, map[string]bool{}
	for _, t := range got.Tests {
		was, existed := before[t.Name]
		if !t.Whole && t.Outcome != testreport.Skipped {
			if c.ran++; !existed {
				c.added = append(c.added, t)
			}
		}
		switch {
		case t.Outcome == testreport.Passed:
			c.passed++
		case t.Outcome == testreport.Skipped:
		case existed && was.Outcome == testreport.Failed && mayFail(t):
			c.known, tolerated[t.Unit] = append(c.known, t), tolerated[t.Unit] || t.Whole
		default:
			// A unit that is broken as a whole is one failure, and not also each of its tests.
			c.failed, failing[t.Unit] = append(c.failed, t), failing[t.Unit] || t.Whole
		}
	}
	for _, t := range e.Tests {
		is, ran := now[t.Name]
		fewer := t.Outcome == testreport.Passed && is.Outcome == testreport.Passed && is.Repeats < t.Repeats
		if !t.Whole && t.Outcome != testreport.Skipped && (!ran || is.Outcome == testreport.Skipped || fewer) && !failing[t.Unit] {
			if t.Outcome == testreport.Passed && is.Outcome == testreport.Skipped { // It still has its name, so byGroup finds it no other.
				t.Outcome = testreport.Skipped
			}
			c.missing = append(c.missing, t)
		}
	}
	// A Rust doc-test is named by its file, of which a module can have either.
	c.excuse(func(t testreport.Test) string { return strings.Replace(t.Name, "/mod.rs - ", ".rs - ", 1) })
	maps.Copy(failing, tolerated)
	c.missing = append(c.missing, w.undeclared(e, got, failing)...)
	declared := map[string]bool{}
	for full, tests := range e.Declared {
		for _, t := range tests {
			declared[w.reported(full, got.Units)+"\x00"+t.Title] = true
		}
	}
	known := titles(e.Tests)
	c.added = slices.DeleteFunc(c.added, func(t testreport.Test) bool {
		_, ranBefore := known[t.Unit][t.Title]
		return declared[t.Unit+"\x00"+t.Title] && !ranBefore
	})
	return c
}

// titles says, by unit and title, whether a test ran rather than being skipped.
func titles(tests []testreport.Test) map[string]map[string]bool {
	units := map[string]map[string]bool{}
	for _, t := range tests {
		if units[t.Unit] == nil {
			units[t.Unit] = map[string]bool{}
		}
		units[t.Unit][t.Title] = units[t.Unit][t.Title] || t.Outcome != testreport.Skipped
	}
	return units
}

// undeclared returns the tests that only their files tell of, and that the run did not have. It looks at the units
// that either run came to, since the command may be meant to leave the others out.
func (w Work) undeclared(e expected, got testreport.Report, excused map[string]bool) (missing []testreport.Test) {
	before, now := titles(e.Tests), titles(got.Tests)
	for _, full := range slices.Sorted(maps.Keys(e.Declared)) {
		unit := w.reported(full, got.Units)
		if unit == "" {
			unit = w.reported(full, e.Units)
		}
		if unit == "" || excused[unit] {
			continue
		}
		some := slices.Contains(slices.Collect(maps.Values(now[unit])), true)
		// Only pytest can skip a file without naming its tests.
		skippedWhole := w.Gate.Tests == "pytest" && len(now[unit]) == 0 && slices.Contains(got.Units, unit)
		for _, t := range e.Declared[full] {
			_, inReport := before[unit][t.Title]
			ran, listed := now[unit][t.Title]
			skippedItself := t.MaySkip && (listed || skippedWhole)
			if !inReport && !ran && !skippedItself && (!e.Selects || !some) {
				missing = append(missing, testreport.Test{Name: unit + " " + t.Title, Unit: unit, Title: t.Title})
			}
		}
	}
	return missing
}

// excuse takes from missing each test that has a stand-in among added, and returns the keys by which they were paired.
// A test without a key has none.
func (c *comparison) excuse(key func(testreport.Test) string) (paired map[string]bool) {
	spare, paired := map[string]int{}, map[string]bool{}
	for _, t := range c.added {
		spare[key(t)]++
	}
	taken := map[string]int{}
	c.missing = slices.DeleteFunc(c.missing, func(t testreport.Test) bool {
		k := key(t)
		if k == "" || spare[k] == 0 {
			return false
		}
		spare[k], taken[k], paired[k] = spare[k]-1, taken[k]+1, true
		return true
	})
	c.added = slices.DeleteFunc(c.added, func(t testreport.Test) bool {
		taken[key(t)]--
		return taken[key(t)] >= 0
	})
	return paired
}

// withoutFailedNewCases is for a run of old tests that the work has kept as they were. A case that the new code gives one of them
// may need a new fixture, which that run lacks, so it counts as in the work's own run. A test that has failed only by such cases passes.
func withoutFailedNewCases(old, own, tests []testreport.Test) []testreport.Test {
	before, live, groups := byName(old), byName(own), map[string]bool{}
	for _, t := range old {
		groups[t.Group] = t.Group != ""
	}
	var cases []string
	tests = slices.DeleteFunc(slices.Clone(tests), func(t testreport.Test) bool {
		_, isOld := before[t.Name]
		is, ran := live[t.Name]
		lacks := t.Outcome == testreport.Failed && ran && is.Outcome == testreport.Passed && !isOld && !t.Literal && groups[t.Group]
		if lacks {
			cases = append(cases, t.Name)
		}
		return lacks
	})
	for i, t := range tests {
		if t.Outcome == testreport.Failed && t.Message == "" && slices.ContainsFunc(cases, func(name string) bool { return strings.HasPrefix(name, t.Name+"/") }) {
			tests[i].Outcome = testreport.Passed
		}
	}
	return tests
}

// byGroup pairs cases whose names differ from run to run. It is for a run with the baseline's own test files.
func byGroup(t testreport.Test) string {
	switch {
	case t.Outcome != testreport.Passed:
		return ""
	case t.Literal:
		return t.Group + "\x00" + t.Title
	default:
		return t.Group
	}
}

// byPlace pairs a test with itself in another file.
func byPlace(t testreport.Test) string {
	return strings.TrimLeft(strings.TrimPrefix(t.Name, t.Unit), ".: >")
}
