package worktree

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/crewlatch/crewlatch/internal/globs"
)

// patterns are the globs of a gate's protected files.
type patterns struct {
	globs []string
	// spelled holds the paths that a glob names in full, or passes through before its first wildcard.
	spelled map[string]bool
}

// CheckPatterns says what is wrong with the first bad one.
func CheckPatterns(protect []string) error {
	for _, glob := range protect {
		switch clean := path.Clean(glob); {
		case strings.TrimSpace(glob) == "" || !doublestar.ValidatePattern(glob):
			return fmt.Errorf("protect has %q, which is not a valid glob", glob)
		case path.IsAbs(clean) || clean == ".." || strings.HasPrefix(clean, "../"):
			return fmt.Errorf("protect has %q; write it from the project's root, and inside it", glob)
		case strings.HasPrefix(glob, "!"):
			return fmt.Errorf("protect has %q; a glob cannot be negated", glob)
		case strings.Contains(glob, `\`) && !strings.Contains(glob, "/"):
			return fmt.Errorf("protect has %q; separate directories with /", glob)
		}
	}
	return nil
}

func newPatterns(protect []string) patterns {
	p := patterns{spelled: map[string]bool{}}
	for _, glob := range protect {
		if glob = path.Clean(glob); glob == "." {
			glob = "**"
		}
		p.globs = append(p.globs, globs.Spellings(glob)...)
		for at := glob; at != "." && at != "/"; at = path.Dir(at) {
			p.spelled[at] = true
		}
	}
	return p
}

func (p patterns) match(name string) bool {
	return slices.ContainsFunc(p.globs, func(glob string) bool { return doublestar.MatchUnvalidated(glob, name) })
}

// matchByName reports whether a glob matches that asks more of a file's name than its extension, as *_test.go does.
func (p patterns) matchByName(name string) bool {
	return slices.ContainsFunc(p.globs, func(glob string) bool {
		stem := strings.TrimSuffix(path.Base(glob), path.Ext(glob))
		return strings.Trim(stem, "*") != "" && doublestar.MatchUnvalidated(glob, name)
	})
}

// cover reports whether a glob matches the path or a directory above it.
func (p patterns) cover(name string) bool {
	for ; name != "." && name != "/"; name = path.Dir(name) {
		if p.match(name) {
			return true
		}
	}
	return false
}

// litter is what tools leave beside tests, whether or not a project ignores it.
var litter = []string{".git", "node_modules", "__pycache__", ".pytest_cache", ".DS_Store"}

// ignored goes by the rules as they were pinned.
func (m *manifest) ignored(name string, isDir bool) bool {
	return slices.Contains(litter, path.Base(name)) || globs.Rules{Inner: m.Ignore, Outer: m.OuterIgnore}.Ignored(name, isDir)
}
