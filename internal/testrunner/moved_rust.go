package testrunner

import (
	"bytes"
	"path"
	"regexp"
	"slices"
	"strings"
)

// This file finds what a Rust module was before it moved, since its tests then keep their names.

// FormerFile returns the index of the deleted file that a new one has been, or -1. A module can move from a.rs to a/mod.rs,
// or with its crate. Of several crates, the one whose directory has kept its name is meant.
func FormerFile(name string, deleted []string) int {
	split := func(name string) (crate, module string) {
		at := max(strings.LastIndex("/"+name, "/src/"), 0)
		return path.Base(name[:at]), strings.TrimSuffix(strings.TrimSuffix(name[at:], "/mod.rs"), ".rs")
	}
	crate, module := split(name)
	found := -1
	for i, old := range deleted {
		if c, m := split(old); path.Ext(name) == ".rs" && m == module && (found < 0 || c == crate) {
			found = i
		}
	}
	return found
}

// Edit is a file's text before and after a change. Either is empty where there is no such file.
type Edit struct {
	Name     string
	Was, Now []byte
}

// FollowModules rewrites what files were, so that each Rust module stands where it does now: inside its parent, or in a file of its own.
func FollowModules(edits []Edit) {
	parents := map[string][]*Edit{} // A directory may have both lib.rs and main.rs.
	for i, e := range edits {
		if module := moduleOf(e.Name); path.Ext(e.Name) == ".rs" && len(e.Was) > 0 && len(e.Now) > 0 {
			parents[module] = append(parents[module], &edits[i])
		}
	}
	for i := range edits {
		child := &edits[i]
		dir, name := path.Split(moduleOf(child.Name))
		for _, parent := range parents[path.Clean(dir)] {
			switch {
			case path.Ext(child.Name) != ".rs":
			case len(child.Was) == 0:
				child.Was = inlineModule(parent.Was, name)
			case len(child.Now) == 0 && inlineModule(parent.Now, name) != nil:
				body := regexp.MustCompile(`(?m)^(.)`).ReplaceAll(withoutBOM(child.Was), []byte("    $1"))
				parent.Was = regexp.MustCompile(`\bmod `+regexp.QuoteMeta(name)+`;`).ReplaceAllLiteral(parent.Was, slices.Concat([]byte("mod "+name+" {\n"), body, []byte("}")))
			}
		}
	}
}

// inlineModule returns what is between the braces of a file's top-level module, without its indent, or nil.
func inlineModule(source []byte, name string) []byte {
	at := regexp.MustCompile(`(?m)^(?:pub(?:\(.*?\))? )?mod ` + regexp.QuoteMeta(name) + ` \{\s*\n([ \t]*)`).FindSubmatchIndex(source)
	if at == nil {
		return nil
	}
	body := source[at[2]:max(at[0]+rustItemEnd(source[at[0]:])-1, at[2])]
	return bytes.ReplaceAll(append([]byte("\n"), body...), append([]byte("\n"), source[at[2]:at[3]]...), []byte("\n"))[1:]
}
