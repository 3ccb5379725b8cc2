package place

import (
	"encoding/json"
	"errors"
	"maps"
	"path"
	"regexp"
	"slices"

	"github.com/pelletier/go-toml/v2"

	"github.com/crewlatch/crewlatch/internal/textfile"
)

// Package is what crewlatch reads of a package.json.
type Package struct {
	Requirements
	Scripts map[string]string
}

// Requirements is the part of a package.json that decides what is installed.
type Requirements struct {
	Dependencies, DevDependencies, OptionalDependencies, PeerDependencies map[string]string
	Overrides, Resolutions, Workspaces, Pnpm                              json.RawMessage
}

// ReadPackage returns as much of the package.json in a directory as has the usual shape. Only one that is there and is no JSON is an error.
func ReadPackage(dir string) (manifest Package, err error) {
	file := path.Join(dir, "package.json")
	if err, broken := errors.AsType[*json.SyntaxError](json.Unmarshal(textfile.Read(file), &manifest)); broken && exists(file) {
		return manifest, err
	}
	return manifest, nil
}

// declared returns the versions or addresses of all the packages that are asked for.
func (r Requirements) declared() (all []string) {
	for _, kind := range []map[string]string{r.Dependencies, r.DevDependencies, r.OptionalDependencies, r.PeerDependencies} {
		all = slices.AppendSeq(all, maps.Values(kind))
	}
	return all
}

// pyproject is that part of a pyproject.toml. Tools give their entries shapes of their own.
type pyproject struct {
	Project struct {
		Dependencies []string
		Optional     map[string][]string `toml:"optional-dependencies"`
		Scripts      map[string]string
	}
	Groups any `toml:"dependency-groups"`
	Tool   struct {
		Poetry struct{ Dependencies, Group any }
	}
}

// requirements returns what a file in a tree says about dependencies. A change to the rest of it, such as the project's version, installs nothing.
func requirements(top, name string) []byte {
	data := textfile.Read(top + "/" + name)
	var part []byte
	switch path.Base(name) {
	case "package.json":
		if manifest, err := ReadPackage(path.Dir(top + "/" + name)); err == nil {
			part, _ = json.Marshal(manifest.Requirements)
		}
	case "pyproject.toml":
		if manifest := (pyproject{}); toml.Unmarshal(data, &manifest) == nil {
			part, _ = json.Marshal(manifest)
		}
	case "setup.py", "setup.cfg":
		part = regexp.MustCompile(`(?m)^\s*version\s*=.*$`).ReplaceAll(data, nil)
	case "uv.lock":
		part = regexp.MustCompile(`(?m)^version = .*\n(source = \{ (editable|virtual) )`).ReplaceAll(data, []byte("$1"))
	}
	if part == nil {
		return data
	}
	return part
}
