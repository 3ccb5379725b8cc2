// Package globs matches paths as .gitignore does, for ignore files, deny_paths and a search's glob.
package globs

import (
	"path"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

// Glob is a pattern over clean, relative, slash-separated paths. With a slash
// before its end it matches the whole path, and otherwise the last name. With a
// slash at its end it matches only directories.
type Glob struct {
	pattern           string
	anchored, dirOnly bool
	// prefix and suffix are the plain text at the pattern's ends, which rules out most paths cheaply.
	prefix, suffix string
	// literally has the pattern's other Spellings.
	literally []Glob
}

var (
	plainBrackets = strings.NewReplacer(`\\`, `\\`, `\[`, `\[`, `\]`, `\]`, `[`, `\[`, `]`, `\]`)
	plainBraces   = strings.NewReplacer(`\\`, `\\`, `\{`, `\{`, `\}`, `\}`, `{`, `\{`, `}`, `\}`)
)

// Spellings returns a pattern, and then the same with its brackets, and its braces too, as plain text.
// Whoever writes app/[id]/keys.txt most likely means the directory of that name.
func Spellings(pattern string) []string {
	brackets := plainBrackets.Replace(pattern)
	all := slices.Compact([]string{pattern, brackets, plainBraces.Replace(brackets)})
	return slices.DeleteFunc(all, func(spelling string) bool { return !doublestar.ValidatePattern(spelling) })
}

// New reads a pattern that a user wrote, in all its Spellings, and reports whether it is valid.
func New(pattern string) (g Glob, valid bool) {
	g, valid = parse(pattern)
	for _, spelling := range Spellings(pattern) {
		if other, _ := parse(spelling); spelling != pattern {
			g.literally = append(g.literally, other)
		}
	}
	return g, valid
}

func parse(pattern string) (g Glob, valid bool) {
	pattern, g.dirOnly = strings.CutSuffix(pattern, "/")
	g.anchored = strings.Contains(pattern, "/")
	g.pattern = strings.TrimPrefix(strings.TrimPrefix(pattern, "./"), "/")
	if strings.HasSuffix(g.pattern, "/**") {
		g.pattern += "/*" // What is inside, and not the directory itself.
	}
	const special = `*?[]{}\`
	g.prefix = g.pattern
	if first := strings.IndexAny(g.pattern, special); first >= 0 {
		g.prefix, g.suffix = g.pattern[:first], g.pattern[strings.LastIndexAny(g.pattern, special+"/")+1:]
	}
	return g, doublestar.ValidatePattern(g.pattern)
}

// Match reports whether the path itself matches, whatever its parents do.
func (g Glob) Match(name string, isDir bool) bool {
	for _, other := range g.literally {
		if other.Match(name, isDir) {
			return true
		}
	}
	if !g.anchored {
		name = name[strings.LastIndexByte(name, '/')+1:]
	}
	return (isDir || !g.dirOnly) && strings.HasPrefix(name, g.prefix) && strings.HasSuffix(name, g.suffix) && doublestar.MatchUnvalidated(g.pattern, name)
}

// Covers reports whether the path or one of its parents matches.
func (g Glob) Covers(name string, isDir bool) bool {
	for ; name != "."; name, isDir = path.Dir(name), true {
		if g.Match(name, isDir) {
			return true
		}
	}
	return false
}
