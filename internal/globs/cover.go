package globs

import (
	"path"

	"github.com/bmatcuk/doublestar/v4"
)

// Covers reports whether a pattern matches or spells the path, or a directory above it. Patterns and path start at the same root.
func Covers(patterns []string, name string) bool {
	for _, pattern := range patterns {
		if pattern = path.Clean(pattern); pattern == "." {
			return true
		}
		for at := name; at != "." && at != "/"; at = path.Dir(at) {
			if at == pattern || doublestar.MatchUnvalidated(pattern, at) {
				return true
			}
		}
	}
	return false
}
