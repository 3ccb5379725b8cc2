package testrunner

import (
	"path"
	"strings"

	"golang.org/x/mod/modfile"
)

// ModuleFile is the name of the files that Units needs.
const ModuleFile = "go.mod"

// Units tells which unit of a report a test file's tests are in.
type Units struct {
	byPackage bool
	// modules has the path of each Go module by its directory.
	modules map[string]string
}

// Units returns the suite's units, given the contents of each ModuleFile by its path.
func (s Suite) Units(moduleFiles map[string][]byte) Units {
	u := Units{byPackage: s.gate.Tests == "go", modules: map[string]string{}}
	for name, text := range moduleFiles {
		u.modules[path.Dir(name)] = modfile.ModulePath(withoutBOM(text))
	}
	return u
}

// Of returns a file's unit, in full: a Go import path, or else the file's own path.
func (u Units) Of(file string) string {
	if !u.byPackage {
		return file
	}
	for dir, below := path.Dir(file), ""; ; dir, below = path.Dir(dir), path.Join(path.Base(dir), below) {
		if module, found := u.modules[dir]; found || dir == "." {
			return path.Join(module, below)
		}
	}
}

// SameUnit reports whether a report's unit is the one that Of names in full. Runners name files from a directory of their own choice.
func (s Suite) SameUnit(full, reported string) bool {
	return full == reported || s.gate.Tests != "go" && strings.HasSuffix(full, "/"+reported)
}
